"""``forestmbr draw``: a picture of one sentence."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import forestmbr as fm
from forestmbr.cli.options.deciding import rule_flags
from forestmbr.cli.options.flags import Sectioned
from forestmbr.cli.options.inputs import with_inputs
from forestmbr.cli.options.outputs import output_flag
from forestmbr.core.errors import InputError, warn
from forestmbr.core.files import protecting
from forestmbr.decoding.catalog import Rule
from forestmbr.drawing.picture import FORMATS, format_for

if TYPE_CHECKING:
    from forestmbr.core.candidates import Candidates
    from forestmbr.core.forest import Forest
    from forestmbr.core.history import BeamHistory
    from forestmbr.corpus.items import Items


@click.command(cls=Sectioned)
@output_flag
@click.option(
    "--to",
    type=click.Choice(FORMATS),
    help="The picture's format.  [default: as the output's suffix says, else dot]",
)
@click.option("--id", metavar="ID", help="The sentence to draw.  [default: the first]")
@click.option(
    "--max-edges",
    type=click.IntRange(min=1),
    metavar="N",
    help="Prune to N edges.  [default: 40 more than the marked paths have]",
)
@click.option("--dead-ends", is_flag=True, help="Beam histories: add branches that led nowhere.")
@rule_flags()
@with_inputs
def draw(
    inputs: Items,
    output: str,
    to: str | None,
    id: str | None,
    rule: str | None,
    max_edges: int | None,
    dead_ends: bool,
    **options: Any,
) -> None:
    """Draw a forest or lattice as SVG, PNG or DOT.

    Edges are shaded by posterior, and the Viterbi path and the rule's choice are marked. SVG and
    PNG need Graphviz.
    """
    format = (to or "dot") if output == "-" else format_for(output, to)
    deciding, item = Rule(rule, options), _sentence(inputs, id)
    history = _history(inputs, item.id) if dead_ends else None
    decision = deciding.apply(item)
    chosen = None if rule == "viterbi" else decision
    with protecting(deciding.all_files):
        fm.draw(item, chosen=chosen, history=history, max_edges=max_edges).save(
            output, format=format
        )


def _sentence(inputs: Items, id: str | None) -> Forest | Candidates:
    items, ids = iter(inputs), []
    for item in items:
        if id is None and next(items, None) is not None:
            warn(f"drawing the first sentence, {item.id}; choose another with --id")
        if id in (None, item.id):
            return item
        ids.append(item.id)
    if not ids:
        raise InputError("the input has no sentence to draw")
    raise InputError(f"no sentence has the id {id!r}; the ids run from {ids[0]!r} to {ids[-1]!r}")


def _history(inputs: Items, id: str) -> BeamHistory:
    from forestmbr.formats.lattices.history import read_histories

    try:
        (path,) = inputs.paths
        return next(history for history in read_histories(path) if history.id == id)
    except (ValueError, StopIteration, IsADirectoryError):
        raise InputError("--dead-ends needs INPUT to be one file of beam histories") from None
