"""The expected edit distance from a text to a lattice: Xu et al. (2011), figures 4 and 5.

The text is a row of slots, its words with an empty slot before, between and after them. Each
state keeps one expected distance for each prefix of the slots, so the result is an upper bound.
"""

import numpy as np

from forestmbr.core.arrays import Bytes, Floats, Ints
from forestmbr.core.errors import InputError
from forestmbr.core.graph import Graph
from forestmbr.core.jit import inplace_kernel, subkernel, wide
from forestmbr.inference.inside_outside import Posteriors

NO_WORD = -1
MAX_CELLS = 2**27
"""The most slots times states, or times distinct words."""

# The paper's delta: a lattice word should rather fill an empty slot than fall between two.
_BETWEEN_SLOTS = 1.0 + 1e-5
# Equally good moves are taken in this order, whichever way rounding has tipped them.
_FILL, _SKIP_WORD, _SKIP_SLOT = range(3)
_ROUNDING = 1e-9


class Aligner:
    """Aligns texts with one lattice."""

    def __init__(self, posteriors: Posteriors) -> None:
        self._posteriors = posteriors
        self._longest_phrase = max(int(posteriors.forest.graph.word_counts.max()), 1)

    def expected_errors(self, words: Ints) -> float:
        return float(self._forward(words)[1][-2, -1])

    def align(self, words: Ints) -> tuple[float, Floats]:
        """Return the expected errors, and the probability of each word in each slot.

        The last column is that of no word.
        """
        slots, distances, rows, moves = self._forward(words)
        forest = self._posteriors.forest
        shares, flows = np.zeros((len(slots), len(forest.words) + 1)), np.zeros_like(distances)
        _backward(
            forest.graph, self._posteriors.choices, slots, distances, rows, moves, flows, shares
        )
        return float(distances[-2, -1]), shares[1:]

    def _forward(self, words: Ints) -> tuple[Ints, Floats, Floats, Bytes]:
        forest = self._posteriors.forest
        slots = np.full(2 * len(words) + 2, NO_WORD, np.int32)  # slots count from 1
        slots[2::2] = words
        if len(slots) * max(forest.num_nodes, len(forest.words), self._longest_phrase) > MAX_CELLS:
            raise InputError(
                f"lattice {forest.id} is too large to align with {len(words):,} words: "
                "cut it into utterances, or prune it"
            )
        # The extra last row stands for the empty path, where edges without a tail begin.
        distances = np.zeros((forest.num_nodes + 1, len(slots)))
        distances[-1] = np.cumsum(slots != NO_WORD)
        rows, moves = (
            np.empty((2, len(slots))),
            np.empty((self._longest_phrase, len(slots)), np.uint8),
        )
        _forward(forest.graph, self._posteriors.choices, slots, distances, rows, moves)
        return slots, distances, rows, moves


@subkernel
def _advance(before: Floats, word: int, slots: Ints, after: Floats, moves: Bytes) -> None:
    between = 0.0 if word == NO_WORD else _BETWEEN_SLOTS
    distance = after[0] = before[0] + between
    for slot in range(1, len(slots)):
        fill, skip_word = before[slot - 1] + (slots[slot] != word), before[slot] + between
        distance = after[slot] = min(min(fill, skip_word), distance + (slots[slot] != NO_WORD))
        tied = distance + _ROUNDING
        moves[slot] = _FILL if fill <= tied else _SKIP_WORD if skip_word <= tied else _SKIP_SLOT


@subkernel
def _word(graph: Graph, edge: int, step: int) -> int:
    """Return an arc's word at a step. An arc without words takes one step too, with no word."""
    position = (
        graph.rhs_offsets[edge] + graph.tail_offsets[edge + 1] - graph.tail_offsets[edge] + step
    )
    return wide(graph.rhs[position] if position < graph.rhs_offsets[edge + 1] else NO_WORD)


@subkernel
def _cross(
    graph: Graph, edge: int, slots: Ints, distances: Floats, rows: Floats, moves: Bytes
) -> tuple[int, int]:
    """Returns an edge's source (-1 for none) and its steps. Step i leaves ``rows[i % 2]``."""
    tails = graph.tail_offsets[edge + 1] - graph.tail_offsets[edge]
    source = wide(graph.tails[graph.tail_offsets[edge]] if tails else -1)
    steps = max(graph.rhs_offsets[edge + 1] - graph.rhs_offsets[edge] - tails, 1)
    for step in range(steps):
        before = rows[(step - 1) & 1] if step else distances[source]
        _advance(before, _word(graph, edge, step), slots, rows[step & 1], moves[step])
    return source, steps


@inplace_kernel
def _forward(
    graph: Graph, choices: Floats, slots: Ints, distances: Floats, rows: Floats, moves: Bytes
) -> None:
    for node in range(len(distances) - 1):
        total = distances[node]
        for edge in range(graph.edge_offsets[node], graph.edge_offsets[node + 1]):
            row = rows[(_cross(graph, edge, slots, distances, rows, moves)[1] - 1) & 1]
            for slot in range(len(slots)):
                total[slot] += choices[edge] * row[slot]


@inplace_kernel
def _backward(
    graph: Graph,
    choices: Floats,
    slots: Ints,
    distances: Floats,
    rows: Floats,
    moves: Bytes,
    flows: Floats,
    shares: Floats,
) -> None:
    """Send the probability back along the forward pass's moves, and note what fills each slot."""
    flows[-2, -1] = 1.0
    for node in range(len(distances) - 2, -1, -1):
        for edge in range(graph.edge_offsets[node], graph.edge_offsets[node + 1]):
            source, steps = _cross(graph, edge, slots, distances, rows, moves)
            flow = rows[0]
            for slot in range(len(slots)):
                flow[slot] = choices[edge] * flows[node, slot]
            for step in range(steps - 1, -1, -1):
                word, filled = _word(graph, edge, step), 0.0
                for slot in range(len(slots) - 1, 0, -1):
                    mass, flow[slot], filled = flow[slot], filled, 0.0
                    if moves[step, slot] == _FILL:
                        shares[slot, word] += mass
                        filled = mass
                    elif moves[step, slot] == _SKIP_WORD:
                        flow[slot] += mass
                    else:
                        shares[slot, NO_WORD] += mass
                        flow[slot - 1] += mass
                flow[0] += filled
            for slot in range(len(slots)):
                flows[source, slot] += flow[slot]
    for slot in range(len(slots) - 1, 0, -1):
        shares[slot, NO_WORD] += flows[-1, slot]
        flows[-1, slot - 1] += flows[-1, slot]
