"""``forestmbr draw``: a picture of one sentence."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

import forestmbr as fm
from forestmbr.cli.metric_names import METRIC
from forestmbr.cli.options.inputs import Inputs, reading_options
from forestmbr.cli.options.rules import k_option
from forestmbr.cli.output import output_option
from forestmbr.core.errors import InputError, warn
from forestmbr.decoding.catalog import RULES, apply_rule
from forestmbr.drawing.picture import FORMATS, encoded, format_for

if TYPE_CHECKING:
    from forestmbr.core.candidates import Candidates
    from forestmbr.core.forest import Forest
    from forestmbr.core.history import BeamHistory


@click.command()
@output_option
@click.option(
    "--to",
    type=click.Choice(FORMATS),
    help="The picture's format.  [default: as the output's suffix says, else dot]",
)
@click.option("--id", metavar="ID", help="The sentence to draw.  [default: the first]")
@click.option(
    "--rule",
    type=click.Choice(RULES),
    help="Mark this rule's choice.  [default: consensus for a forest, mbr for a list]",
)
@click.option("--metric", type=METRIC, help="The rule's metric, as for decode.  [default: bleu]")
@k_option
@click.option(
    "--max-edges",
    type=click.IntRange(min=1),
    metavar="N",
    help="Prune to N edges.  [default: 40 more than the marked paths have]",
)
@click.option("--dead-ends", is_flag=True, help="Beam histories: add branches that led nowhere.")
@reading_options
def draw(
    inputs: Inputs,
    output: str,
    to: str | None,
    id: str | None,
    rule: str | None,
    metric: str | None,
    k: int | None,
    max_edges: int | None,
    dead_ends: bool,
) -> None:
    """Draw a forest or lattice as SVG, PNG or DOT.

    Edges are shaded by posterior, and the Viterbi path and the rule's choice are marked. SVG and
    PNG need Graphviz.
    """
    format = (to or "dot") if output == "-" else format_for(output, to)
    item = _sentence(inputs, id)
    history = _history(inputs, item.id) if dead_ends else None
    decision = apply_rule(rule, item, metric=metric, k=k)
    chosen = None if rule == "viterbi" else decision
    picture = fm.draw(item, chosen=chosen, history=history, max_edges=max_edges)
    if output == "-":
        click.echo(encoded(picture, format), nl=False)
    else:
        picture.save(output, format=format)


def _sentence(inputs: Inputs, id: str | None) -> Forest | Candidates:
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


def _history(inputs: Inputs, id: str) -> BeamHistory:
    from forestmbr.formats.lattices.history import read_histories

    try:
        (path,) = inputs.paths
        return next(history for history in read_histories(path) if history.id == id)
    except (ValueError, StopIteration, IsADirectoryError):
        raise InputError("--dead-ends needs INPUT to be one file of beam histories") from None
