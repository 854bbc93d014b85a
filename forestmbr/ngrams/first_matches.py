"""The probability that a lattice's path contains an n-gram: the sum of its first occurrences.

Given that a path passes a node, column 0 of the node's row is the chance that the n-gram was seen,
and column i the chance that it was not and that the last i words begin it. A word changes only the
n-grams that have it. Those of one order go through together, as lanes, and only through the
stretches where they occur, so the time is about linear in the lattice.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Longs, Sequences
from forestmbr.core.graph import Graph
from forestmbr.core.jit import inplace_kernel, subkernel, wide
from forestmbr.inference.inside_outside import Posteriors
from forestmbr.ngrams.counting import EdgeCounts, edge_counts
from forestmbr.ngrams.stretches import Stretches, cut_lattice, reaches, with_short_arcs
from forestmbr.ngrams.table import number_ngrams

_MOST_LANES = 128
_MOST_CELLS = 2**24
_SPARE_ROWS = 4  # the frontiers' padding, two for the words of an arc, and the start's zeros


class _Lanes(NamedTuple):
    """Some n-grams, and for each word a linked list of its places ``i * lanes + lane`` in them."""

    firsts: Ints
    nexts: Ints
    rivals: Ints
    """Where an n-gram also ends with its words up to a place, its last place; elsewhere 0.

    On the paths that have come to the last place, the word completes the n-gram instead.
    """
    rows: Floats
    found: Floats


class FirstMatches:
    """Finds path posteriors in one lattice, less any occurrences that are rarer than the floor."""

    def __init__(self, posteriors: Posteriors, floor: float) -> None:
        self._posteriors, self._floor = with_short_arcs(posteriors), floor
        self._stretches = cut_lattice(self._posteriors.forest)
        self.edges = self._stretches.edges
        """How many edges an n-gram typically costs."""

    def __call__(self, patterns: Ints) -> Floats:
        """The posteriors of n-grams of one order, each spelled in a row."""
        posteriors, (size, order) = self._posteriors, patterns.shape
        graph = posteriors.forest.graph
        most = min(self.edges // 4, _MOST_LANES, _MOST_CELLS // (graph.num_nodes * order))
        groups = -(-size // max(int(most), 1))
        count, found = -(-size // groups), np.empty(size)
        _match(
            graph,
            posteriors.choices,
            posteriors.edge_visits,
            self._stretches,
            self._products,
            patterns,
            *self._visits(patterns, count),
            self._lanes(count, order),
            np.empty((2, self._products.shape[1], count)),
            found,
        )
        return found

    def _visits(self, patterns: Ints, lanes: int) -> tuple[Ints, Ints]:
        """For each group of lanes, a linked list of rows (first stretch, last stretch, next)."""
        posteriors, cuts, (size, order) = self._posteriors, self._stretches.cuts, patterns.shape
        starts = np.zeros(-(-size // lanes), np.int32)
        if len(cuts) == 2:
            return starts, np.array([[0, 0, -1]], np.int32)
        table, ids = number_ngrams(Sequences(order * np.arange(size + 1), patterns.ravel()), order)
        group_of = np.full(table.size, -1, np.int32)
        group_of[ids[-1, ::order]] = np.arange(size) // lanes
        by_edge = edge_counts(posteriors, table, posteriors.edge_visits, floor=self._floor)[1]
        visits, starts = np.empty((by_edge.bounds.max(), 3), np.int32), starts - 1
        lowest = reaches(posteriors, cuts, order, self._floor)
        _list_visits(posteriors.forest.graph, cuts, lowest, by_edge, group_of, starts, visits)
        return starts, visits

    def _lanes(self, count: int, order: int) -> _Lanes:
        forest = self._posteriors.forest
        rows = np.empty((forest.num_nodes + _SPARE_ROWS, order * count))
        rows[-_SPARE_ROWS:] = 0.0
        nexts, rivals = np.empty((2, order * count), np.int32)
        firsts = np.full(len(forest.words), -1, np.int32)
        return _Lanes(firsts, nexts, rivals, rows, np.empty(count))

    @cached_property
    def _products(self) -> Floats:
        """A heap whose leaves are the stretches' matrices. A parent is its children's product."""
        posteriors, (cuts, width) = self._posteriors, self._stretches.frontiers.shape
        products = np.empty((2 * cuts - 2, width, width))
        if cuts > 2:
            graph, lanes = posteriors.forest.graph, self._lanes(width, 1)
            _multiply_stretches(graph, posteriors.choices, self._stretches, lanes, products)
        return products


@subkernel
def _add_row(rows: Floats, source: int, weight: float, target: int, cells: int) -> None:
    before, after = rows[source], rows[target]
    for cell in range(cells):
        after[cell] += weight * before[cell]


@subkernel
def _clear(row: Floats) -> None:
    for cell in range(len(row)):
        row[cell] = 0.0


@subkernel
def _read(
    lanes: _Lanes, word: int, before: Floats, weight: float, after: Floats, share: float
) -> None:
    """Advance the matches that a word continues. Unsigned places spare tests for negative ones."""
    count, following = np.uint64(len(lanes.found)), lanes.firsts[word]
    last = np.uint64(len(before)) - count
    while following >= 0:
        place = np.uint64(following)
        chance, following = before[place], lanes.nexts[place]
        if place < count:
            chance = 1.0 - chance
        elif chance == 0:
            continue
        if place >= last:
            after[place - last] += weight * chance
            lanes.found[place - last] += share * chance
        else:
            if lanes.rivals[place]:
                chance -= before[np.uint64(lanes.rivals[place])]
            after[place + count] += weight * chance


@inplace_kernel
def _sweep(
    graph: Graph, choices: Floats, edge_visits: Floats, lanes: _Lanes, start: int, end: int
) -> None:
    """Fill the rows of these nodes, and add their arcs' first occurrences to ``lanes.found``."""
    rows, count, cells = lanes.rows, len(lanes.found), lanes.rows.shape[1]
    for node in range(start, end):
        _clear(rows[node])
        for edge in range(graph.edge_offsets[node], graph.edge_offsets[node + 1]):
            first, stop, source = (
                graph.rhs_offsets[edge],
                graph.rhs_offsets[edge + 1],
                len(rows) - 1,
            )
            if first < stop and graph.rhs[first] < 0:
                first, source = first + 1, ~graph.rhs[first]
            if first == stop:
                _add_row(rows, wide(source), choices[edge], node, cells)
            for position in range(first, stop):
                target, weight = node, choices[edge]
                if position + 1 < stop:
                    target, weight = len(rows) - 2 - (position & 1), 1.0
                    _clear(rows[target])
                _add_row(rows, wide(source), weight, target, count)
                word, share = graph.rhs[position], edge_visits[edge]
                _read(lanes, word, rows[source], weight, rows[target], share)
                source = target


@subkernel
def _product(left: Floats, right: Floats, out: Floats) -> None:
    for row in range(len(left)):
        for column in range(out.shape[1]):
            total = 0.0
            for inner in range(len(left)):
                total += left[row, inner] * right[inner, column]
            out[row, column] = total


@inplace_kernel
def _multiply_stretches(
    graph: Graph, choices: Floats, stretches: Stretches, lanes: _Lanes, products: Floats
) -> None:
    cuts, frontiers, _ = stretches
    leaves, width = len(cuts) - 1, frontiers.shape[1]
    for stretch in range(leaves):
        for row in range(width):
            _clear(lanes.rows[frontiers[stretch, row]])
            lanes.rows[frontiers[stretch, row], row] = 1.0
        _sweep(graph, choices, choices, lanes, cuts[stretch], cuts[stretch + 1])
        for row in range(width):
            for column in range(width):
                value = lanes.rows[frontiers[stretch + 1, row], column]
                products[leaves + stretch, row, column] = value
    for parent in range(leaves - 1, 0, -1):
        _product(products[2 * parent + 1], products[2 * parent], products[parent])


@inplace_kernel
def _list_visits(
    graph: Graph,
    cuts: Longs,
    lowest: Longs,
    counts: EdgeCounts,
    group_of: Ints,
    starts: Ints,
    visits: Ints,
) -> None:
    used = 0
    for stretch in range(len(lowest) - 1, -1, -1):
        for edge in range(graph.edge_offsets[cuts[stretch]], graph.edge_offsets[cuts[stretch + 1]]):
            for place in range(counts.bounds[edge, 0], counts.bounds[edge, 1]):
                group = group_of[counts.entries[place]["ngram"]]
                if group < 0:
                    continue
                later = starts[group]
                if later >= 0 and visits[later, 0] <= stretch + 1:
                    visits[later, 0] = min(visits[later, 0], lowest[stretch])
                else:
                    visits[used, 0], visits[used, 1] = lowest[stretch], stretch
                    visits[used, 2], starts[group] = later, used
                    used += 1


@subkernel
def _skip(
    frontiers: Longs, products: Floats, start: int, end: int, rows: Floats, vectors: Floats
) -> None:
    """Carry the chances of having been seen from one cut's frontier to a later one's."""
    leaves, width, count = len(frontiers) - 1, vectors.shape[1], vectors.shape[2]
    for row in range(width):
        for lane in range(count):
            vectors[0, row, lane] = rows[frontiers[start, row], lane] if start else 0.0
    side, cut = 0, start if start else end
    while cut < end:
        parent, span = leaves + cut, 1
        while parent & 1 == 0 and cut + 2 * span <= end:
            parent, span = parent >> 1, 2 * span
        _product(products[parent], vectors[side], vectors[side ^ 1])
        side, cut = side ^ 1, cut + span
    for row in range(width):
        _clear(rows[frontiers[end, row]])
        for lane in range(count):
            rows[frontiers[end, row], lane] = vectors[side, row, lane]


@inplace_kernel
def _match(
    graph: Graph,
    choices: Floats,
    edge_visits: Floats,
    stretches: Stretches,
    products: Floats,
    patterns: Ints,
    starts: Ints,
    visits: Ints,
    lanes: _Lanes,
    vectors: Floats,
    found: Floats,
) -> None:
    cuts, frontiers, _ = stretches
    count, order = len(lanes.found), patterns.shape[1]
    for group in range(len(starts)):
        own = patterns[group * count : (group + 1) * count]
        for index in range(order):
            for lane in range(len(own)):
                place, word, overlaps = index * count + lane, own[lane, index], True
                lanes.nexts[place], lanes.firsts[word] = lanes.firsts[word], place
                for back in range(index + 1):
                    overlaps &= own[lane, index - back] == own[lane, order - 1 - back]
                lanes.rivals[place] = (order - 1) * count + lane if overlaps else 0
        _clear(lanes.found)
        visit, done = starts[group], wide(0)
        while visit >= 0:
            first, end = wide(visits[visit, 0]), wide(visits[visit, 1]) + 1
            _skip(frontiers, products, done, first, lanes.rows, vectors)
            _sweep(graph, choices, edge_visits, lanes, cuts[first], cuts[end])
            visit, done = visits[visit, 2], end
        for lane in range(len(own)):
            found[group * count + lane] = lanes.found[lane]
            for index in range(order):
                lanes.firsts[own[lane, index]] = -1
