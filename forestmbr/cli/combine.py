"""``forestmbr combine``: `decode` with a file for each system."""

from collections.abc import Sequence
from typing import Any

import click

import forestmbr as fm
from forestmbr.cli.options.deciding import deciding_flags
from forestmbr.cli.options.flags import Sectioned, flags
from forestmbr.cli.options.outputs import run_flags, write_run
from forestmbr.corpus.options import Timing


@click.command(cls=Sectioned)
@click.argument("paths", metavar="FILE...", nargs=-1, required=True)
@run_flags
@flags(Timing)
@deciding_flags
def combine(paths: Sequence[str], **options: Any) -> None:
    """Decide each line from several systems' outputs.

    Each FILE has one line for each sentence. By default, the choice is the line that is most like
    the others. Of the flags for reading, --units is for these files, and the rest are for
    --hypotheses, --evidence and --mix.
    """
    write_run(fm.combine, list(paths), **options)
