"""Rough expected edit distances from many texts to a lattice, to find those worth aligning.

This is the recurrence of `alignment` without empty slots, in single precision, on the likeliest
arcs, and with a block of texts as the innermost axis.
"""

import numpy as np
from numpy.typing import NDArray

from forestmbr.core.arrays import Floats, Ints, Sequences, row_of_each
from forestmbr.core.graph import Graph
from forestmbr.core.jit import inplace_kernel
from forestmbr.inference.inside_outside import Posteriors, inside_outside
from forestmbr.inference.pruning import prune

_MOST_ARCS, _LANES = 10_000, 32
_MOST_CELLS, _MOST_WORK = 2**27, 2**34


def rough_errors(posteriors: Posteriors, texts: Sequences) -> Floats:
    """Estimate each text's expected errors. All are 0 if the lattice is too long to screen."""
    if posteriors.forest.num_edges > _MOST_ARCS:
        threshold = np.partition(posteriors.edge_visits, -_MOST_ARCS)[-_MOST_ARCS]
        posteriors = inside_outside(prune(posteriors.forest, threshold))
    graph, lengths, owners = posteriors.forest.graph, texts.lengths, row_of_each(texts.offsets)
    blocks, size = -(-texts.size // _LANES), (int(lengths.max()) + 1) * _LANES
    if graph.num_nodes * size > _MOST_CELLS or len(graph.rhs) * size * blocks > _MOST_WORK:
        return np.zeros(texts.size)
    words = np.full((blocks, size), -1, np.int32)
    places = np.arange(len(owners)) - texts.offsets[owners] + 1
    words[owners // _LANES, places * _LANES + owners % _LANES] = texts.symbols
    # The last three rows are scratch and the empty path.
    distances, errors = np.empty((graph.num_nodes + 3, size), np.float32), np.empty(texts.size)
    distances[-1] = np.arange(size) // _LANES
    for block in range(blocks):
        _distances(graph, posteriors.choices, words[block], distances)
        own = np.arange(block * _LANES, min((block + 1) * _LANES, texts.size))
        errors[own] = distances[-4, lengths[own] * _LANES + own % _LANES]
    return errors


@inplace_kernel
def _distances(graph: Graph, choices: Floats, words: Ints, distances: NDArray[np.float32]) -> None:
    one, lanes, size = np.float32(1), np.uint64(_LANES), np.uint64(len(words))
    for node in range(len(distances) - 3):
        total = distances[node]
        for cell in range(size):
            total[cell] = 0
        for edge in range(graph.edge_offsets[node], graph.edge_offsets[node + 1]):
            before = distances[-1]
            for position in range(graph.rhs_offsets[edge], graph.rhs_offsets[edge + 1]):
                word = graph.rhs[position]
                if word < 0:
                    before = distances[~word]
                    continue
                after = distances[-2 - (position & 1)]
                for cell in range(lanes):
                    after[cell] = before[cell] + one
                for cell in range(lanes, size):
                    change = before[cell - lanes] + np.float32(words[cell] != word)
                    after[cell] = min(change, min(before[cell], after[cell - lanes]) + one)
                before = after
            choice = np.float32(choices[edge])
            for cell in range(size):
                total[cell] += choice * before[cell]
