"""Expected n-gram counts as an arithmetic circuit, which can be run again and in reverse.

What an edge introduces depends on the scores, through the words with which its tails may begin and
end. Which products are summed does not. So the recursion of `fragments` is recorded once, over
registers in place of numbers, as instructions ``target += a * b * c``. A register is complete
before it is read, so running them backwards gives the exact gradient.
"""

from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Bools, Floats, Ints, Longs
from forestmbr.core.forest import Forest
from forestmbr.core.graph import Graph
from forestmbr.core.jit import inplace_kernel, subkernel, wide
from forestmbr.ngrams.counting import MAX_FRAGMENTS, TooManyNgrams
from forestmbr.ngrams.fragments import continuations
from forestmbr.ngrams.table import ABSENT, EMPTY, NgramTable, find

_ONE = 0  # the register that holds 1
_STARTS, _ENDS, _WHOLES, _COUNTS, _READ_ENDS, _READ_WHOLES, _NUM_SUMS = 0, 1, 2, 3, 4, 6, 8
_NGRAM, _REGISTER, _BORROWED = range(3)
_INSTRUCTIONS, _REGISTERS, _SAVED = range(3)


class Circuit(NamedTuple):
    """Instructions that compute expected n-gram counts.

    The registers are 1, each edge's choice, each edge's visits, and then the sums.
    """

    instructions: Ints
    num_edges: int
    num_registers: int
    outputs: Ints
    """The register of each n-gram in the table. The last one stays 0, for those that are absent."""

    def run(self, choices: Floats, edge_visits: Floats) -> Floats:
        """The value of every register."""
        values = np.zeros(self.num_registers)
        values[: 1 + 2 * self.num_edges] = np.concatenate([[1.0], choices, edge_visits])
        _run(self.instructions, values)
        return values

    def reverse(self, values: Floats, by_count: Floats) -> tuple[Floats, Floats]:
        """Given a loss's derivatives by the counts, those by the choices and by the visits."""
        # A count of 0 is at its minimum, so its derivative, which may be infinite, has no effect.
        by_count = np.where(values[self.outputs] > 0, by_count, 0.0)
        gradients = np.bincount(self.outputs, by_count, self.num_registers).astype(np.float64)
        _run_backwards(self.instructions, values, gradients)
        edges = self.num_edges
        return gradients[1 : 1 + edges], gradients[1 + edges : 1 + 2 * edges]


class _Recorder(NamedTuple):
    instructions: Ints
    sums: Ints  # (row, place, column): sparse vectors of registers, over n-grams
    places: Ints  # (row, n-gram); need no initialising
    sizes: Longs
    saved: Ints  # the nodes' finished vectors, each between two of its node's `bounds`
    bounds: Longs
    used: Longs
    symbols: Ints


def record_circuit(forest: Forest, table: NgramTable) -> Circuit:
    """Record the circuit that computes the expected counts of a table's n-grams.

    The table must hold every substring of its n-grams, as those of `number_ngrams` do.
    """
    graph, order = forest.graph, int(table.orders[: table.size].max())
    follows, room = continuations(graph), min(8 * len(graph.rhs) + 256, MAX_FRAGMENTS)
    while True:
        recorder = _Recorder(
            np.empty((room, 4), np.int32),
            np.empty((_NUM_SUMS, table.size, 3), np.int32),
            np.empty((_NUM_SUMS, table.size), np.int32),
            np.zeros(_NUM_SUMS, np.int64),
            np.empty((room, 3), np.int32),
            np.empty((graph.num_nodes, 4), np.int64),
            np.array([0, 1 + 2 * graph.num_edges, 1], np.int64),
            np.empty(order + 1, np.int32),
        )
        if _record(graph, follows, order, table, recorder):
            break
        if room == MAX_FRAGMENTS:
            raise TooManyNgrams(
                f"forest {forest.id} needs over {MAX_FRAGMENTS:,} products for these n-grams: "
                "prune it, or ask for fewer"
            )
        room = min(4 * room, MAX_FRAGMENTS)
    size, zero = recorder.used[:_SAVED].tolist()
    outputs = np.full(table.size, zero, np.int32)
    counts = recorder.sums[_COUNTS, : recorder.sizes[_COUNTS]]
    outputs[counts[:, _NGRAM]] = counts[:, _REGISTER]
    return Circuit(recorder.instructions[:size].copy(), graph.num_edges, zero + 1, outputs)


@inplace_kernel
def _run(instructions: Ints, values: Floats) -> None:
    for step in range(len(instructions)):
        target, a, b, c = _operands(instructions, step)
        values[target] += values[a] * values[b] * values[c]


@inplace_kernel
def _run_backwards(instructions: Ints, values: Floats, gradients: Floats) -> None:
    for step in range(len(instructions) - 1, -1, -1):
        target, a, b, c = _operands(instructions, step)
        gradient = gradients[target]
        gradients[a] += gradient * values[b] * values[c]
        gradients[b] += gradient * values[a] * values[c]
        gradients[c] += gradient * values[a] * values[b]


@subkernel
def _operands(instructions: Ints, step: int) -> tuple[np.uint32, ...]:
    """Return an instruction's operands, unsigned to spare each access a negative-index test."""
    row = instructions[step]
    return np.uint32(row[0]), np.uint32(row[1]), np.uint32(row[2]), np.uint32(row[3])


@subkernel
def _emit(recorder: _Recorder, target: int, a: int, b: int, c: int) -> None:
    if recorder.used[_INSTRUCTIONS] < len(recorder.instructions):
        row = recorder.instructions[recorder.used[_INSTRUCTIONS]]
        row[0], row[1], row[2], row[3] = target, a, b, c
    recorder.used[_INSTRUCTIONS] += 1


@inplace_kernel
def _add(recorder: _Recorder, row: int, ngram: int, a: int, b: int, c: int) -> None:
    """Add a product to a sum. While a sum equals one register, it borrows that register."""
    place = wide(np.uint32(recorder.places[row, ngram]))
    is_new = place >= recorder.sizes[row] or recorder.sums[row, place, _NGRAM] != ngram
    if is_new:
        place = recorder.places[row, ngram] = recorder.sizes[row]
        recorder.sizes[row] += 1
    entry = recorder.sums[row, place]
    entry[_NGRAM] = ngram
    if is_new and (a != _ONE) + (b != _ONE) + (c != _ONE) <= 1:
        entry[_REGISTER], entry[_BORROWED] = a + b + c, True
        return
    if is_new or entry[_BORROWED]:
        own = recorder.used[_REGISTERS]
        recorder.used[_REGISTERS] += 1
        if not is_new:
            _emit(recorder, own, wide(entry[_REGISTER]), wide(_ONE), wide(_ONE))
        entry[_REGISTER], entry[_BORROWED] = own, False
    _emit(recorder, wide(entry[_REGISTER]), a, b, c)


@inplace_kernel
def _add_all(recorder: _Recorder, row: int, vector: Ints, factor: int) -> None:
    for place in range(len(vector)):
        ngram, register = wide(vector[place, _NGRAM]), wide(vector[place, _REGISTER])
        _add(recorder, row, ngram, factor, register, wide(_ONE))


@inplace_kernel
def _join(
    recorder: _Recorder,
    table: NgramTable,
    row: int,
    left: Ints,
    right: Ints,
    longest: int,
    factor: int,
) -> None:
    """Add each fragment of ``left``, followed by each of ``right``, to the row."""
    for second in right[: len(right) if len(left) else 0]:
        rest, length = second[_NGRAM], table.orders[second[_NGRAM]]
        for back in range(length):
            recorder.symbols[back], rest = table.last_symbols[rest], table.prefixes[rest]
        for first in left:
            ngram, missing = wide(first[_NGRAM]), length
            if table.orders[ngram] + length <= longest:
                while missing and ngram != ABSENT:
                    missing -= 1
                    ngram = wide(find(table, ngram, recorder.symbols[missing]))
                if ngram != ABSENT:
                    _add(
                        recorder,
                        row,
                        ngram,
                        factor,
                        wide(first[_REGISTER]),
                        wide(second[_REGISTER]),
                    )


@inplace_kernel
def _record(
    graph: Graph, follows: Bools, order: int, table: NgramTable, recorder: _Recorder
) -> bool:
    """Write the circuit's instructions, and return whether there was room."""
    _, sums, _, sizes, saved, bounds, used, _ = recorder
    one, num_edges = wide(_ONE), len(graph.rhs_offsets) - 1
    for node in range(len(follows)):
        for edge in range(graph.edge_offsets[node], graph.edge_offsets[node + 1]):
            choice, visits = 1 + edge, 1 + num_edges + edge
            ends, wholes = wide(_READ_ENDS), wide(_READ_WHOLES)
            sizes[ends] = sizes[wholes] = 0
            _add(recorder, wholes, wide(EMPTY), one, one, one)
            for symbol in graph.rhs[graph.rhs_offsets[edge] : graph.rhs_offsets[edge + 1]]:
                if symbol < 0:
                    cuts = bounds[~symbol]
                    starts, endings = saved[cuts[0] : cuts[1]], saved[cuts[1] : cuts[2]]
                    yields = saved[cuts[2] : cuts[3]]
                else:
                    saved[0, _NGRAM], saved[0, _REGISTER] = find(table, wide(EMPTY), symbol), one
                    starts = endings = yields = saved[0 : int(saved[0, _NGRAM] != ABSENT)]
                    _add_all(recorder, wide(_COUNTS), yields, visits)

                read_ends, read_wholes = sums[ends, : sizes[ends]], sums[wholes, : sizes[wholes]]
                _join(recorder, table, wide(_COUNTS), read_ends, starts, order, visits)
                if follows[node]:
                    _join(recorder, table, wide(_STARTS), read_wholes, starts, order - 1, choice)
                ends, wholes = ends ^ 1, wholes ^ 1
                sizes[ends] = sizes[wholes] = 0
                if order > 1:
                    _add_all(recorder, ends, endings, one)
                _join(recorder, table, ends, read_ends, yields, order - 1, one)
                _join(recorder, table, wholes, read_wholes, yields, order - 2, one)
            _add_all(recorder, wide(_ENDS), sums[ends, : sizes[ends]], choice)
            _add_all(recorder, wide(_WHOLES), sums[wholes, : sizes[wholes]], choice)

        size = used[_SAVED] + sizes[_STARTS] + sizes[_ENDS] + sizes[_WHOLES]
        if max(size, used[_INSTRUCTIONS]) > len(saved):
            return False
        bounds[node, 0] = used[_SAVED]
        for row in range(_WHOLES + 1):
            for entry in sums[row, : sizes[row]]:
                copy = saved[used[_SAVED]]
                copy[_NGRAM], copy[_REGISTER] = entry[_NGRAM], entry[_REGISTER]
                used[_SAVED] += 1
            bounds[node, row + 1], sizes[row] = used[_SAVED], 0
    return True
