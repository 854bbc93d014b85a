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
@click.option(
    "--format",
    type=click.Choice(["text", "ctm"]),
    help="What the FILEs are, if their names and content do not settle it.",
)
def combine(paths: Sequence[str], **options: Any) -> None:
    """Decide each line from several systems' outputs.

    Each FILE has one line for each sentence. By default, the choice is the line that is most like
    the others. Of the flags for reading, --units is for these files, and the rest are for
    --hypotheses, --evidence and --mix.

    Or each FILE is CTM. Recordings are then joined by name and channel, the words vote by their
    times and confidences, and the output is CTM.
    """
    write_run(fm.combine, list(paths), **options)
