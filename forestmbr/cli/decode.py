"""``forestmbr decode``: one choice for each forest, lattice or list."""

from collections.abc import Sequence
from typing import Any

import click

import forestmbr as fm
from forestmbr.cli.options.deciding import deciding_flags
from forestmbr.cli.options.flags import Sectioned, flags
from forestmbr.cli.options.inputs import format_flag, inputs_argument
from forestmbr.cli.options.outputs import run_flags, write_run
from forestmbr.corpus.options import Timing


@click.command(cls=Sectioned)
@inputs_argument
@run_flags
@flags(Timing)
@deciding_flags
@format_flag
def decode(paths: Sequence[str], **options: Any) -> None:
    """Choose an output for each sentence.

    INPUT is the evidence: forests, lattices or candidate lists, as files, folders or - for
    standard input. Parallel inputs join by key where they have keys, and else by position. They
    share the flags for reading, except that --format is for INPUT, and --logprobs and --kind for
    the evidence. --symbols and the scales may be given for each in turn: INPUT, any --hypotheses
    or --evidence, and each --mix.
    """
    write_run(fm.decode, list(paths), **options)
