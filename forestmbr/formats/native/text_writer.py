"""Writing the project's text format."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import numpy as np

from forestmbr.core.arrays import Floats
from forestmbr.core.candidates import Candidates
from forestmbr.core.features import Features
from forestmbr.core.forest import NO_ID, Forest
from forestmbr.core.units import split_tokens
from forestmbr.formats.native.syntax import ARROW, BAR, BULLET, escaped
from forestmbr.formats.native.versions import versioned
from forestmbr.formats.scan.feature_fields import feature_fields
from forestmbr.formats.scan.json_values import dump_json


def write(items: Iterable[Forest | Candidates], stream: IO[bytes]) -> None:
    for version, run in versioned(items):
        stream.write(f"forestmbr {version}\n".encode())
        for item in run:
            lines = _graph(item) if isinstance(item, Forest) else _list(item)
            stream.write("\n".join(["", *lines, "end", ""]).encode())


def _graph(forest: Forest) -> Iterator[str]:
    graph, names = forest.graph, _node_names(forest)
    labels = [] if forest.labels is None else [_labels(forest, forest.labels)]
    times = [] if forest.times is None else [_times(forest.times)]
    values = list(_values(forest.scores, forest.features, labels + times))
    as_lattice = _has_start_and_finals(forest) and not values[0]
    yield f"{'lattice' if as_lattice else 'forest'} {escaped(forest.id)}"
    if forest.units != "tokens":
        yield f"units {forest.units}"
    # The tail t is ~t, so it indexes this table from its end.
    tails = names if as_lattice else [f"[{name}]" for name in names]
    spellings = [*map(escaped, forest.words), *reversed(tails)]
    tokens = [spellings[symbol] for symbol in graph.rhs.tolist()]
    offsets = graph.rhs_offsets.tolist()
    for edge, head in enumerate(graph.heads.tolist()):
        body = tokens[offsets[edge] : offsets[edge + 1]]
        if not as_lattice:
            yield " ".join([names[head], ARROW, *body]) + values[edge]
        elif head == len(names) - 1:
            yield f"final {body[0]}{values[edge]}"
        elif edge:
            yield " ".join([body[0], ARROW, names[head], *body[1:]]) + values[edge]


def _has_start_and_finals(forest: Forest) -> bool:
    """Whether only the first edge lacks a tail, and neither it nor the root's edges have words."""
    graph = forest.graph
    return bool(
        forest.num_nodes > 1
        and forest.is_lattice
        and graph.rhs_offsets[1] == 0
        and len(graph.tails) == forest.num_edges - 1
        and not graph.word_counts[graph.edge_offsets[-2] :].any()
    )


def _node_names(forest: Forest) -> list[str]:
    """The user's names if they tell the nodes apart, and otherwise numbers."""
    if forest.node_names is not None:
        ids = forest.node_origins.ids.tolist()
        names = ["(root)" if id == NO_ID else str(forest.node_names[id]) for id in ids]
        if len(set(names)) == len(names):
            return list(map(escaped, names))
    return list(map(str, range(forest.num_nodes)))


def _labels(forest: Forest, labels: Sequence[str | None]) -> list[str]:
    spelled = {label: "" if label is None else f"@label={escaped(label)}" for label in set(labels)}
    return ["" if id == NO_ID else spelled[labels[id]] for id in forest.edge_origins.ids.tolist()]


def _times(times: Floats) -> list[str]:
    return [
        "" if math.isnan(end) else f"@start={start} @end={end}" for start, end in times.tolist()
    ]


def _list(candidates: Candidates) -> Iterator[str]:
    yield f"list {escaped(candidates.id)}"
    yield f"units {candidates.units}"
    yield f"kind {candidates.kind}"
    if candidates.source is not None:
        yield f"source {escaped(candidates.source)}"
    if candidates.fields:
        yield f"fields {escaped(dump_json(candidates.fields, candidates.id))}"
    amounts = {"@count": candidates.counts, "@length": candidates.lengths}
    attributes = [
        [f"{name}={amount!r}" for amount in column.tolist()]
        for name, column in amounts.items()
        if column is not None
    ]
    scores = np.zeros(len(candidates)) if candidates.scores is None else candidates.scores
    values = _values(scores, candidates.features, attributes, zeros=candidates.scores is not None)
    for text, tokens, value in zip(candidates.texts, candidates.tokens, values, strict=True):
        if candidates.units == "text":
            tokens = tuple(split_tokens(text))
            tokens = tokens if " ".join(tokens) == text else (text,)
        yield " ".join([BULLET, *map(escaped, tokens)]) + value


def _values(
    scores: Floats,
    features: Features | None,
    attributes: Sequence[Sequence[str]],
    *,
    zeros: bool = False,
) -> Iterator[str]:
    """What follows each item's words. Unless ``zeros``, a 0 is written only beside features."""
    names = [] if features is None else list(map(escaped, features.names))
    rests = zip(feature_fields(features, len(scores), names), *attributes, strict=True)
    for score, parts in zip(scores.tolist(), rests, strict=True):
        rest = " ".join(filter(None, parts))
        if zeros or score or parts[0]:
            rest = f"{score!r} {rest}".rstrip(" ")
        yield rest and f" {BAR} {rest}"
