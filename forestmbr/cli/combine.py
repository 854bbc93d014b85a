"""``forestmbr combine``: system combination by exact MBR."""

from collections.abc import Sequence
from typing import Any

import click

from forestmbr.cli.options.rules import Sectioned, deciding_options
from forestmbr.cli.settings import Numbers
from forestmbr.core.units import UNITS


@click.command(cls=Sectioned)
@click.argument("paths", metavar="FILE...", nargs=-1, required=True)
@click.option(
    "--system-weights",
    type=Numbers(),
    help="How much each file counts as evidence, in their order.  [default: equally]",
)
@click.option(
    "--units",
    type=click.Choice(UNITS),
    default="text",
    help="What the lines are: final tokens, raw text, or subwords to be joined.",
)
@deciding_options
def combine(
    paths: Sequence[str],
    output: str,
    nbest: int | None,
    as_json: bool,
    ids: bool,
    resume: bool,
    **options: Any,
) -> None:
    """Choose each line from several systems' outputs.

    Each FILE has one line for each sentence. The choice is the line that is most like the others.
    """
    from forestmbr.corpus import combine as combining

    run = combining.combine(paths, **options)
    run.write(output, nbest=nbest, as_json=as_json, ids=ids, resume=resume, progress=True)
