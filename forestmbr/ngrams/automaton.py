"""The probability that a derivation contains an n-gram, by its string-matching automaton.

In state s the last s words begin the n-gram. The last state means that it was seen, and is never
left. A word or node is a matrix of transition probabilities, and an edge is their product.
N-grams of one order go through the forest together, as the innermost axis of every array.
"""

import numpy as np

from forestmbr.core.arrays import Bools, Floats, Ints, Longs
from forestmbr.core.graph import Graph
from forestmbr.core.jit import inplace_kernel, subkernel
from forestmbr.inference.inside_outside import Posteriors
from forestmbr.ngrams.fragments import continuations

_MOST_LANES = 128
_MOST_CELLS = 2**25


def match_probabilities(posteriors: Posteriors, ngrams: Ints) -> Floats:
    """The path posteriors of n-grams of one order, each spelled in a row."""
    graph, found, order = posteriors.forest.graph, np.empty(len(ngrams)), ngrams.shape[1]
    follows = continuations(graph)
    # A node that never follows other words is entered in state 0 only.
    rows = np.concatenate([[0], np.cumsum(np.where(follows, order, 1))])
    step = int(np.clip(_MOST_CELLS // (rows[-1] * (order + 1)), 1, _MOST_LANES))
    for lanes in np.array_split(np.arange(len(ngrams)), -(-len(ngrams) // step)):
        patterns = ngrams[lanes]
        words = np.unique(patterns)
        matrices = np.zeros((rows[-1] + (len(words) + 1) * order, (order + 1) * len(lanes)))
        # All other words share the first matrix after the nodes'.
        word_rows = np.full(len(posteriors.forest.words), rows[-1])
        word_rows[words] += order * np.arange(1, len(words) + 1)
        matrices[rows[-1] :] = _word_matrices(np.searchsorted(words, patterns) + 1)
        states = np.empty((2, matrices.shape[1]))
        _multiply(graph, posteriors.choices, follows, order, rows, word_rows, matrices, states)
        found[lanes] = matrices[rows[-2], -len(lanes) :]
    return found


def _word_matrices(patterns: Longs) -> Floats:
    """Knuth, Morris and Pratt's automata, as rows (word, state) and columns (next state, lane)."""
    lanes, order = np.arange(len(patterns)), patterns.shape[1]
    moves = np.zeros((patterns.max() + 1, order, len(lanes)), np.int64)
    fallback = np.zeros(len(lanes), np.int64)
    for state in range(order):
        moves[:, state] = moves[:, fallback, lanes]
        fallback = moves[patterns[:, state], fallback, lanes]
        moves[patterns[:, state], state, lanes] = state + 1
    reaches = moves[:, :, None, :] == np.arange(order + 1)[:, None]
    matrices: Floats = reaches.reshape(len(moves) * order, -1).astype(np.float64)
    return matrices


@subkernel
def _step(before: Floats, matrices: Floats, first_row: int, order: int, after: Floats) -> None:
    lanes = np.uint64(len(before) // (order + 1))
    seen = np.uint64(order) * lanes
    for cell in range(seen):
        after[cell] = 0.0
    for cell in range(seen, seen + lanes):
        after[cell] = before[cell]
    for state in range(order):
        row, source = matrices[first_row + state], np.uint64(state) * lanes
        for following in range(order + 1):
            target = np.uint64(following) * lanes
            for lane in range(lanes):
                after[target + lane] += before[source + lane] * row[target + lane]


@inplace_kernel
def _multiply(
    graph: Graph,
    choices: Floats,
    follows: Bools,
    order: int,
    node_rows: Longs,
    word_rows: Longs,
    matrices: Floats,
    states: Floats,
) -> None:
    lanes = matrices.shape[1] // (order + 1)
    for node in range(len(follows)):
        for edge in range(graph.edge_offsets[node], graph.edge_offsets[node + 1]):
            first, end, choice = graph.rhs_offsets[edge], graph.rhs_offsets[edge + 1], choices[edge]
            for start in range((order if follows[node] else 1) if choice else 0):
                total = vector = matrices[node_rows[node] + start]
                if first == end:
                    for lane in range(lanes):
                        total[start * lanes + lane] += choice
                    continue
                for position in range(first, end):
                    symbol = graph.rhs[position]
                    row = node_rows[~symbol] if symbol < 0 else word_rows[symbol]
                    if position == first:
                        vector = matrices[row + start]
                    else:
                        _step(vector, matrices, row, order, states[position & 1])
                        vector = states[position & 1]
                for cell in range(len(total)):
                    total[cell] += choice * vector[cell]
