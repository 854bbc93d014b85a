"""Many small lattices at once, since assembling one costs as much as reading a hundred arcs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forestmbr.core.arrays import (
    Floats,
    Integers,
    Longs,
    Sequences,
    frozen,
    offsets_of,
    row_of_each,
)
from forestmbr.core.features import Features
from forestmbr.core.forest import NO_ID, Forest, Origins
from forestmbr.core.graph import Graph
from forestmbr.core.lattice import FINAL, assemble_lattice
from forestmbr.core.scores import Locate
from forestmbr.formats.lattices.arcs import empty_lattice


def assemble_batch(
    owners: Longs,
    sources: Longs,
    targets: Longs,
    phrases: Sequences,
    words: Sequence[str],
    scores: Floats,
    features: Features | None,
    times: Floats | None = None,
    *,
    starts: Longs,
    sizes: Longs,
    ids: Sequence[str],
    locate: Locate,
) -> list[Forest]:
    """Build many lattices from shared columns of arcs.

    Lattice ``i`` has the arcs that it owns, from state ``starts[i]`` to ``sizes[i] - 1``. Owners
    are sorted. The lattices are checked and trimmed as the branches of one lattice, which is then
    cut apart.
    """
    present = np.flatnonzero(sizes)
    firsts = offsets_of(sizes) + 1  # state 0 is the common start
    added = 2 * len(present)
    whole = assemble_lattice(
        np.concatenate([sources + firsts[owners], 0 * present, firsts[present + 1] - 1]),
        np.concatenate(
            [targets + firsts[owners], (firsts[:-1] + starts)[present], 0 * present + FINAL]
        ),
        Sequences(np.pad(phrases.offsets, (0, added), "edge"), phrases.symbols),
        words,
        np.pad(scores, (0, added)),
        features=None if features is None else Features.stack([features, Features.blank(added)]),
        times=None
        if times is None
        else np.pad(times, [(0, added), (0, 0)], constant_values=np.nan),
        num_states=int(firsts[-1]),
        start=0,
        locate=locate,
    )
    if not whole.num_edges:
        return [empty_lattice(id) for id in ids]
    return list(_branches(whole, firsts, offsets_of(np.bincount(owners, None, len(ids))), ids))


def _branches(whole: Forest, firsts: Longs, arcs: Longs, ids: Sequence[str]) -> Iterator[Forest]:
    """Drop the common start and root. Each branch is then a run of nodes, edges and symbols."""
    graph, states = whole.graph, whole.node_origins.ids[1:-1]
    edge_offsets = graph.edge_offsets[1:-1] - 1
    kept = slice(1, 1 + edge_offsets[-1])
    rhs_offsets, rhs = (
        graph.rhs_offsets[1 : kept.stop + 1],
        graph.rhs[: graph.rhs_offsets[kept.stop]],
    )
    is_start = rhs == ~0
    rhs_offsets, rhs = rhs_offsets - offsets_of(is_start)[rhs_offsets], rhs[~is_start]
    is_tail = rhs < 0
    tail_offsets = offsets_of(is_tail)[rhs_offsets]

    nodes = np.searchsorted(states, firsts)
    edges = edge_offsets[nodes]
    symbols = rhs_offsets[edges]
    owners = row_of_each(symbols).astype(np.int64)
    rhs[is_tail] += 1 + nodes[owners[is_tail]]
    size = len(whole.words)
    pairs, numbers = np.unique_inverse(owners[~is_tail] * size + rhs[~is_tail])
    vocabularies = np.searchsorted(pairs, np.arange(len(firsts)) * size)
    rhs[~is_tail] = numbers - vocabularies[owners[~is_tail]]
    origins = whole.edge_origins.ids[kept]
    origins = np.where(origins < arcs[-1], origins - arcs[row_of_each(edges)], NO_ID)

    times: list[Floats | None] = [None] * len(ids)
    if (spans := whole.edge_origins.times) is not None:
        counts = np.diff(offsets_of(~np.isnan(spans[kept, 0]))[edges]).tolist()
        times = [
            own if n else None for own, n in zip(_cut(spans[kept], edges), counts, strict=True)
        ]

    graphs = map(
        Graph,
        _cut_offsets(edge_offsets, nodes),
        _cut_offsets(rhs_offsets, edges),
        _cut(frozen(rhs, np.int32), symbols),
        _cut_offsets(tail_offsets, edges),
        _cut(frozen(~rhs[is_tail], np.int32), tail_offsets[edges]),
    )
    node_ids = _cut(frozen(states - firsts[row_of_each(nodes)], np.int32), nodes)
    for id, graph, words, scores, node_origins, edge_origins, first in zip(
        ids,
        graphs,
        _cut(np.array(whole.words, object)[pairs % max(size, 1)], vocabularies),
        _cut(whole.scores[kept], edges),
        map(Origins, node_ids, np.diff(firsts).tolist()),
        map(Origins, _cut(frozen(origins, np.int32), edges), np.diff(arcs).tolist(), times),
        edges[:-1].tolist(),
        strict=True,
    ):
        features = whole.features and whole.features.take(1 + first + np.arange(len(scores)))
        yield (
            replace(
                whole,
                id=id,
                words=tuple(words),
                graph=graph,
                scores=scores,
                features=features,
                node_origins=node_origins,
                edge_origins=edge_origins,
            )
            if len(scores)
            else empty_lattice(id)
        )


def _cut(values: NDArray[Any], bounds: Integers) -> list[NDArray[Any]]:
    return [values[start:end] for start, end in pairwise(bounds.tolist())]


def _cut_offsets(offsets: Integers, bounds: Integers) -> list[NDArray[Any]]:
    """Each run of rows gets offsets of its own, from 0."""
    spaced = bounds + np.arange(len(bounds))
    runs = row_of_each(spaced)
    return _cut(
        frozen(offsets[np.arange(len(runs)) - runs] - offsets[bounds[runs]], np.int32), spaced
    )
