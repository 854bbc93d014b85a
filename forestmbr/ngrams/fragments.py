"""The kernel that finds which n-grams each edge introduces, without splitting nodes.

Tails are independent given the edge, so three distributions describe a node: the probability that
its yield starts with u, that it ends with u (both up to n - 1 words), and that it is u (up to
n - 2). An edge introduces each n-gram that is not inside one tail, with a fractional count.
A fixed table drops the fragments that it lacks, which is exact if it holds every substring of
its n-grams.
"""

from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Bools, Floats, Ints, Longs, Records
from forestmbr.core.graph import Graph
from forestmbr.core.jit import inplace_kernel, subkernel, wide
from forestmbr.ngrams.table import ABSENT, EMPTY, NgramTable, find, intern

ENTRY = np.dtype([("ngram", np.int32), ("value", np.float64)], align=True)

# The sums being built: the head's three distributions, the counts, and (old and new in turn)
# the endings and the whole yields of the part of the edge read so far.
_STARTS, _ENDS, _WHOLES, COUNTS, _READ_ENDS, _READ_WHOLES, NUM_SUMS = 0, 1, 2, 3, 4, 6, 8

DONE, TABLE_FULL, STORE_FULL = range(3)


class Sums(NamedTuple):
    """Sparse vectors over n-grams that clear in constant time (Briggs and Torczon 1993)."""

    entries: Records
    places: Ints  # need no initialising
    sizes: Longs
    symbols: Ints  # room to spell one n-gram


class Store(NamedTuple):
    """The saved distributions of nodes and counts of edges.

    Node ``v``'s lie between ``bounds[v]``, and edge ``e``'s likewise.
    """

    entries: Records
    bounds: Longs
    edge_bounds: Longs  # no rows if only the totals are wanted
    last_heads: Ints  # the last node to read each node; empty if all are to be kept


def continuations(graph: Graph) -> Bools:
    """Which nodes may follow other words. No node of a lattice does."""
    follows = np.zeros(graph.num_nodes, np.bool_)
    _mark_continuations(graph, follows)
    return follows


@inplace_kernel
def _mark_continuations(graph: Graph, follows: Bools) -> None:
    for node in range(len(follows) - 1, -1, -1):
        for edge in range(graph.edge_offsets[node], graph.edge_offsets[node + 1]):
            first = graph.rhs_offsets[edge]
            for position in range(first, graph.rhs_offsets[edge + 1]):
                if graph.rhs[position] < 0 and (follows[node] or position > first):
                    follows[~graph.rhs[position]] = True


@subkernel
def _add(sums: Sums, row: int, ngram: int, value: float) -> None:
    place = np.uint64(np.uint32(sums.places[row, ngram]))
    if place < np.uint64(sums.sizes[row]) and sums.entries[row, place]["ngram"] == ngram:
        sums.entries[row, place]["value"] += value
    else:
        entry = sums.entries[row, sums.sizes[row]]
        entry["ngram"], entry["value"] = ngram, value
        sums.places[row, ngram] = sums.sizes[row]
        sums.sizes[row] += 1


@subkernel
def _extend(table: NgramTable, grow: bool, ngram: int, symbol: int) -> int:
    return intern(table, ngram, symbol) if grow else find(table, ngram, symbol)


@subkernel
def _join(
    table: NgramTable,
    grow: bool,
    sums: Sums,
    left: int,
    right: Records,
    longest: int,
    weight: float,
    target: int,
) -> None:
    """Add each fragment of row ``left``, followed by each of ``right``, to row ``target``."""
    for second in range(len(right) if sums.sizes[left] else 0):
        fragment = right[second]["ngram"]
        length = table.orders[fragment]
        for step in range(length):
            sums.symbols[length - 1 - step] = table.last_symbols[fragment]
            fragment = table.prefixes[fragment]
        for first in range(sums.sizes[left]):
            ngram = wide(sums.entries[left, first]["ngram"])
            if table.orders[ngram] + length > longest:
                continue
            if ngram == EMPTY:
                ngram = wide(right[second]["ngram"])
            else:
                for step in range(length):
                    if ngram != ABSENT:
                        ngram = wide(_extend(table, grow, ngram, sums.symbols[step]))
            if ngram != ABSENT:
                value = weight * sums.entries[left, first]["value"] * right[second]["value"]
                _add(sums, target, ngram, value)


@subkernel
def _read_word(
    table: NgramTable, grow: bool, sums: Sums, ends: int, symbol: int, order: int, weight: float
) -> int:
    """Count the n-grams that a word ends, keep the short ones as endings, and return its id."""
    word = ngram = wide(_extend(table, grow, wide(EMPTY), symbol))
    value, length = 1.0, 1
    for place in range(-1, sums.sizes[ends] if word != ABSENT else -1):
        if place >= 0:
            entry = sums.entries[ends, place]
            ending, value = wide(entry["ngram"]), entry["value"]
            ngram, length = wide(_extend(table, grow, ending, symbol)), table.orders[ending] + 1
        if ngram != ABSENT:
            _add(sums, wide(COUNTS), ngram, weight * value)
            if length < order:
                _add(sums, ends ^ 1, ngram, value)
    return word


@subkernel
def _save(sums: Sums, row: int, store: Store, used: int, floor: float) -> int:
    """Move a row into the store. Returns the new end, which is past the store if it is full."""
    for place in range(sums.sizes[row]):
        if sums.entries[row, place]["value"] >= floor:
            if used < len(store.entries):
                store.entries[used] = sums.entries[row, place]
            used += 1
    sums.sizes[row] = 0
    return used


@subkernel
def _reclaim(store: Store, node: int) -> int:
    """Close up the distributions that a later node will read. Returns their end."""
    used = wide(1)
    for earlier in range(node + 1):
        if store.last_heads[earlier] > node:
            shift = store.bounds[earlier, 0] - used
            for place in range(store.bounds[earlier, 0], store.bounds[earlier, 3]):
                store.entries[place - shift] = store.entries[place]
            for column in range(4):
                store.bounds[earlier, column] -= shift
            used = store.bounds[earlier, 3]
    return used


@inplace_kernel
def count_ngrams(
    graph: Graph,
    choices: Floats,
    edge_weights: Floats,
    follows: Bools,
    order: int,
    table: NgramTable,
    grow: bool,
    floor: float,
    sums: Sums,
    store: Store,
) -> int:
    """Add each edge's weighted counts to row ``COUNTS``, or store them edge by edge.

    A node forgets the fragments whose probability there is below the floor.
    """
    entries, bounds, edge_bounds, last_heads = store
    used = wide(1)  # entry 0 is all three distributions of the word being read
    reclaiming = len(last_heads) > 0
    for node in range(len(follows)):
        for edge in range(graph.edge_offsets[node], graph.edge_offsets[node + 1]):
            choice, weight = choices[edge], edge_weights[edge]
            if weight == 0:
                continue
            ends, wholes = wide(_READ_ENDS), wide(_READ_WHOLES)
            sums.sizes[ends] = sums.sizes[wholes] = 0
            _add(sums, wholes, wide(EMPTY), 1.0)
            for position in range(graph.rhs_offsets[edge], graph.rhs_offsets[edge + 1]):
                symbol = graph.rhs[position]
                sums.sizes[ends ^ 1] = sums.sizes[wholes ^ 1] = 0
                if symbol < 0:
                    starts = entries[bounds[~symbol, 0] : bounds[~symbol, 1]]
                    yields = entries[bounds[~symbol, 2] : bounds[~symbol, 3]]
                    _join(table, grow, sums, ends, starts, order, weight, wide(COUNTS))
                    for place in range(bounds[~symbol, 1], bounds[~symbol, 2]):
                        _add(sums, ends ^ 1, wide(entries[place]["ngram"]), entries[place]["value"])
                    _join(table, grow, sums, ends, yields, order - 1, 1.0, ends ^ 1)
                else:
                    word = _read_word(table, grow, sums, ends, wide(symbol), order, weight)
                    entries[0]["ngram"], entries[0]["value"] = word, 1.0
                    starts = yields = entries[0 : int(word != ABSENT)]
                if follows[node] and choice:
                    _join(table, grow, sums, wholes, starts, order - 1, choice, wide(_STARTS))
                _join(table, grow, sums, wholes, yields, order - 2, 1.0, wholes ^ 1)
                ends, wholes = ends ^ 1, wholes ^ 1

            for row, target in ((ends, wide(_ENDS)), (wholes, wide(_WHOLES))):
                for place in range(sums.sizes[row] if choice else 0):
                    entry = sums.entries[row, place]
                    _add(sums, target, wide(entry["ngram"]), choice * entry["value"])
            if len(edge_bounds):
                edge_bounds[edge, 0] = used
                used = edge_bounds[edge, 1] = _save(sums, wide(COUNTS), store, used, 0.0)

        bounds[node, 0] = used
        for row in range(_WHOLES + 1):
            used = bounds[node, row + 1] = _save(sums, row, store, used, floor)
        if grow and table.used[0] == len(table.prefixes):
            return TABLE_FULL
        if used > len(entries):
            return STORE_FULL
        if reclaiming and 2 * used > len(entries):
            used = _reclaim(store, node)
            reclaiming = 4 * used < len(entries)
    return DONE
