"""Cutting a long lattice into stretches, so that a pass for a few n-grams can skip the rest.

All that later nodes need of earlier ones is on the frontier: the nodes with an arc past the cut.
Where no n-gram occurs, a stretch maps one frontier's values to the next's by a fixed matrix.
"""

from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Longs, row_of_each
from forestmbr.core.forest import Forest
from forestmbr.core.graph import Graph
from forestmbr.core.jit import inplace_kernel, wide
from forestmbr.inference.binarizing import cut_edges
from forestmbr.inference.inside_outside import Posteriors, inside_outside

_WIDTHS = (1, 2, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_SHORT = 2**20  # edges times words, below which whole passes cost less than finding what to skip
_LEAST_SAVING = 8
_LONG_ARC, _PIECE = 128, 8  # symbols


class Stretches(NamedTuple):
    """Stretch ``s`` is the nodes from ``cuts[s]`` up to ``cuts[s + 1]``."""

    cuts: Longs
    frontiers: Longs
    """A row of nodes for each cut, padded with the number of nodes."""
    edges: float
    """The size of the stretch around a typical edge."""


def with_short_arcs(posteriors: Posteriors) -> Posteriors:
    """The same distribution, with states inside any long arcs, so that cuts can fall there."""
    graph = posteriors.forest.graph
    if graph.word_counts.max(initial=0) <= _LONG_ARC:
        return posteriors
    depths = np.arange(len(graph.rhs)) - graph.rhs_offsets[row_of_each(graph.rhs_offsets)]
    cuts = np.flatnonzero((depths > 0) & (depths % _PIECE == 0))
    return inside_outside(cut_edges(posteriors.forest, cuts))


def cut_lattice(lattice: Forest) -> Stretches:
    """Cut where the lattice is narrow, or nowhere if that would save little."""
    graph, size = lattice.graph, lattice.num_nodes
    whole = Stretches(np.array([0, size]), np.full((2, 1), size), graph.num_edges)
    if graph.num_edges * max(len(lattice.words), 128) <= _SHORT:
        return whole
    nodes, last_uses = np.arange(size), np.arange(size)
    np.maximum.at(last_uses, graph.tails, graph.heads.repeat(np.diff(graph.tail_offsets)))
    widths = nodes - np.append(0, np.cumsum(np.bincount(last_uses))[:-1])
    best, least = whole, graph.num_edges / _LEAST_SAVING
    for width in _WIDTHS:
        narrow = np.flatnonzero(widths <= width)
        cuts = np.append(narrow[np.diff(narrow // max(width, 2), prepend=-1) > 0], size)
        sizes = np.diff(graph.edge_offsets[cuts]).astype(np.float64)
        edges = float(np.square(sizes).sum() / graph.num_edges)
        if edges + width**2 / 2 < least:
            best, least = Stretches(cuts, whole.frontiers, edges), edges + width**2 / 2
    if best is whole:
        return whole
    # A node is on the frontiers of a run of cuts.
    firsts, ends = (np.searchsorted(best.cuts, x, "right") for x in (nodes, last_uses))
    owners = nodes.repeat(ends - firsts)
    rows = np.arange(len(owners)) + (ends - np.cumsum(ends - firsts))[owners]
    order = np.argsort(rows, kind="stable")
    rows, columns = rows[order], np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    frontiers = np.full((len(best.cuts), columns.max(initial=0) + 1), size)
    frontiers[rows, columns] = owners[order]
    return best._replace(frontiers=frontiers)


def reaches(posteriors: Posteriors, cuts: Longs, order: int, floor: float) -> Longs:
    """For each stretch, the first in which an n-gram that ends in it may begin."""
    graph, lowest = posteriors.forest.graph, np.empty(len(cuts) - 1, np.int64)
    owed = np.zeros((graph.num_nodes, order))
    _reach(graph, posteriors.choices, graph.word_counts, cuts, floor, owed, lowest)
    return np.searchsorted(cuts, lowest, "right") - 1


@inplace_kernel
def _reach(
    graph: Graph,
    choices: Floats,
    word_counts: Ints,
    cuts: Longs,
    floor: float,
    owed: Floats,
    lowest: Longs,
) -> None:
    """Walk back from each stretch; ``owed[v, k]`` is the chance to need k words before node v.

    A run of empty arcs is followed until its probability falls to the floor.
    """
    order = owed.shape[1]
    for stretch in range(len(lowest)):
        node, low = cuts[stretch + 1] - 1, cuts[stretch]
        while node >= low:
            for edge in range(graph.edge_offsets[node], graph.edge_offsets[node + 1]):
                words = word_counts[edge]
                for tail in graph.tails[graph.tail_offsets[edge] : graph.tail_offsets[edge + 1]]:
                    if node >= cuts[stretch] and words and order > 1:
                        owed[tail, order - 1], low = 1.0, min(low, wide(tail))
                    for needed in range(words + 1, order):
                        chance = choices[edge] * owed[node, needed]
                        if chance > floor:
                            owed[tail, needed - words] += chance
                            low = min(low, wide(tail))
            for needed in range(order):
                owed[node, needed] = 0.0
            node -= 1
        lowest[stretch] = low
