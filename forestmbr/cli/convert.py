"""``forestmbr convert``."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

import forestmbr as fm
from forestmbr.cli.options.flags import Sectioned
from forestmbr.cli.options.inputs import with_inputs
from forestmbr.cli.options.outputs import output_flag
from forestmbr.core.errors import InputError
from forestmbr.formats.catalog import WRITABLE

if TYPE_CHECKING:
    from forestmbr.core.candidates import Candidates
    from forestmbr.core.forest import Forest
    from forestmbr.corpus.items import Items

_CHOICES = ", ".join(f"{row.name} ({row.suffixes[0]})" for row in WRITABLE.values())


@click.command(cls=Sectioned)
@output_flag
@click.option(
    "--to",
    type=click.Choice(list(WRITABLE)),
    metavar="NAME",
    help=f"The format to write, if the output's suffix does not say: {_CHOICES}.",
)
@click.option("-k", type=click.IntRange(1), help="Write lists of the k best derivations.")
@click.option("--unique", is_flag=True, help="With -k, list each string once.")
@click.option(
    "--write-symbols", metavar="FILE", help="OpenFst, Kaldi: write the symbol table here."
)
@with_inputs
def convert(
    inputs: Items,
    output: str,
    to: str | None,
    k: int | None,
    unique: bool,
    write_symbols: str | None,
) -> None:
    """Write forests and lists in another format.

    Standard output gets the native text format unless --to names another. If the output is a
    folder, or ends with a slash, each sentence gets a file in it. A final .gz compresses.
    """
    from forestmbr.formats.write import format_for

    if unique and k is None:
        raise click.UsageError("--unique needs -k")
    items: Iterable[Forest | Candidates] = (
        inputs if k is None else (_best(item, k, unique) for item in inputs)
    )
    if format_for(output, to).name == "nbest":
        items = map(_without_bars, items)
    fm.write(items, output, format=to, symbols=write_symbols)


def _without_bars(item: Forest | Candidates) -> Forest | Candidates:
    """Refuse a text that would add a field to an n-best line."""
    if any("|||" in text for text in getattr(item, "texts", ())):
        raise InputError(f"sentence {item.id}: a text holds |||, which ends an n-best list's field")
    return item


def _best(item: Forest | Candidates, k: int, unique: bool) -> Candidates:
    best = list(fm.kbest(item, k, unique=unique))
    systems = getattr(item, "systems", None)
    candidates: Candidates = fm.Candidates(
        [d.text if item.units == "text" else d.tokens for d in best],
        scores=[derivation.score for derivation in best],
        features=None if item.features is None else [derivation.features for derivation in best],
        units=item.units,
        source=getattr(item, "source", None),
        fields=getattr(item, "fields", None),
        id=item.id,
        systems=systems and [systems[derivation.edges[0]] for derivation in best],
    )
    return candidates
