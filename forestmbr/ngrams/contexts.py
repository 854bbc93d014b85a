"""The kernel that splits nodes by their boundary words, so that n-gram gains become edge scores.

A context is the longest start of a yield that ends some n-gram of the table, the longest end that
begins one, and whether that start is the whole yield. Words are read by Aho and Corasick's (1975)
automaton. Edges have at most two tails.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from forestmbr.core.arrays import Bools, Floats, Ints, Longs, Records
from forestmbr.core.graph import Graph
from forestmbr.core.jit import inplace_kernel, subkernel, wide
from forestmbr.ngrams.table import ABSENT, EMPTY, NgramTable, find

_PLACES = [(name, np.int32) for name in ("left", "right", "whole", "edges", "id")]
CONTEXT = np.dtype([("score", np.float64), *_PLACES], align=True)
SPLIT_EDGE = np.dtype(
    [("score", np.float64), *((name, np.int32) for name in ("edge", "first", "second", "head"))]
)
EXACT, PRUNED, FULL, OVER_BUDGET = range(4)
WIDEST_BEAM = 64
_HARMONIC = 5  # above 1 + 1/2 + ... + 1/WIDEST_BEAM, so it bounds an edge's pairs per unit of beam

_State: TypeAlias = tuple[int, int, bool, float]  # a context, and the gain so far


class Automaton(NamedTuple):
    table: NgramTable
    suffixes: Ints
    ranked: Longs  # the n-grams by rising order
    symbols: Ints  # each n-gram, spelled in a row; a lattice needs no columns
    ends_one: Bools  # whether it is a proper suffix of another
    as_ending: Ints  # its longest suffix that is a proper prefix of another
    gains: Floats  # of the n-gram and its suffixes: what reading its last word earns
    inner_gains: Floats  # what reading all its words earns


class Split(NamedTuple):
    """A forest whose nodes are split into contexts.

    Node ``v`` becomes the contexts from ``firsts[v]``, best first if there is a beam.
    """

    firsts: Longs
    contexts: Records
    edge_offsets: Longs
    edges: Records
    # Scratch for one node.
    new_contexts: Records
    new_edges: Records
    slots: Ints
    best_only: bool  # whether a context keeps just its best edge


@inplace_kernel
def describe_ngrams(automaton: Automaton, begins_one: Bools) -> None:
    """Fill the automaton's columns that no gain changes."""
    table, suffixes, ranked, symbols, ends_one, as_ending, _, _ = automaton
    for ngram in range(1, len(suffixes)):
        ends_one[suffixes[ngram]] = begins_one[table.prefixes[ngram]] = True
        if symbols.shape[1]:
            for step in range(table.orders[ngram] - 1):
                symbols[ngram, step] = symbols[table.prefixes[ngram], step]
            symbols[ngram, table.orders[ngram] - 1] = table.last_symbols[ngram]
    for ngram in ranked:
        as_ending[ngram] = ngram if begins_one[ngram] else as_ending[suffixes[ngram]]


@inplace_kernel
def set_gains(automaton: Automaton, own_gains: Floats) -> None:
    table, suffixes, ranked, _, _, _, gains, inner_gains = automaton
    for ngram in ranked:
        gains[ngram] = own_gains[ngram] + gains[suffixes[ngram]]
        inner_gains[ngram] = inner_gains[table.prefixes[ngram]] + gains[ngram]


@subkernel
def _read(automaton: Automaton, state: _State, word: int) -> _State:
    left, right, whole, gain = state
    table = automaton.table
    ngram = find(table, right, word)
    while ngram == ABSENT and right != EMPTY:
        right = wide(automaton.suffixes[right])
        ngram = find(table, right, word)
    ngram = wide(max(ngram, EMPTY))
    whole = whole and table.orders[ngram] > table.orders[left] and automaton.ends_one[ngram]
    left = ngram if whole else left
    return left, wide(automaton.as_ending[ngram]), whole, gain + automaton.gains[ngram]


@subkernel
def _read_context(automaton: Automaton, state: _State, contexts: Records, index: int) -> _State:
    """Return the state after reading a tail's context.

    Only the n-grams that cross into a tail are new, and they end within its left context.
    """
    tail = contexts[index]
    start, end, is_whole = wide(tail["left"]), wide(tail["right"]), tail["whole"] != 0
    left, right, whole, gain = state
    if right == EMPTY and not (whole and left != EMPTY):
        return start if whole else left, end, whole and is_whole, gain
    for step in range(automaton.table.orders[start]):
        state = _read(automaton, state, automaton.symbols[start, step])
    left, right, whole, gain = state
    return left, right if is_whole else end, whole and is_whole, gain - automaton.inner_gains[start]


@subkernel
def _place(split: Split, mask: int, count: int, left: int, right: int, whole: bool) -> int:
    """The index of a context among the node's; ``count`` if it is new."""
    key = np.uint64((left << 32) + 2 * right + whole) * np.uint64(0x9E3779B97F4A7C15)
    slot = wide(key >> np.uint64(33)) & mask
    while split.slots[slot]:
        old = split.new_contexts[split.slots[slot] - 1]
        if old["left"] == left and old["right"] == right and old["whole"] == whole:
            return wide(split.slots[slot] - 1)
        slot = (slot + 1) & mask
    split.slots[slot] = count + 1
    new = split.new_contexts[count]
    new["left"], new["right"], new["whole"] = left, right, whole
    new["score"], new["edges"], new["id"] = -np.inf, 0, -1
    return count


@subkernel
def _keep(split: Split, node: int, count: int, num_edges: int, beam: int) -> None:
    """Number the node's contexts, or the best of them, and file their edges."""
    new, first = split.new_contexts, split.firsts[node]
    kept = min(count, beam) if beam else count
    for rank in range(kept):
        best = -1 if beam else rank
        for index in range(count if beam else 0):
            if new[index]["id"] < 0 and (best < 0 or new[index]["score"] > new[best]["score"]):
                best = index
        context = new[best]["id"] = first + rank
        split.contexts[context] = new[best]
        split.edge_offsets[context + 1] = split.edge_offsets[context] + new[best]["edges"]
    split.firsts[node + 1] = first + kept
    for index in range(num_edges):
        head = new[split.new_edges[index]["head"]]
        if head["id"] >= 0:
            split.edges[split.edge_offsets[head["id"] + 1] - head["edges"]] = split.new_edges[index]
            head["edges"] -= 1


@subkernel
def _choices(graph: Graph, split: Split, edge: int, tail: int) -> tuple[int, int]:
    """The first context of an edge's tail and their number; one dummy if it has no such tail."""
    position = graph.tail_offsets[edge] + tail
    if position >= graph.tail_offsets[edge + 1]:
        return wide(0), wide(1)
    node = graph.tails[position]
    return split.firsts[node], split.firsts[node + 1] - split.firsts[node]


@inplace_kernel
def split_nodes(
    graph: Graph,
    scores: Floats,
    follows: Bools,
    automaton: Automaton,
    beam: int,
    budget: int,
    split: Split,
) -> int:
    """Split each node into its contexts, and fill ``split`` with them and their edges.

    With a beam, combine ranks i and j only if i * j is within it, as cube pruning would.
    """
    outcome, root, spent = EXACT, len(follows) - 1, 0
    split.firsts[0] = split.edge_offsets[0] = 0
    for node in range(len(follows)):
        most = 0
        for edge in range(graph.edge_offsets[node], graph.edge_offsets[node + 1]):
            rows = _choices(graph, split, edge, wide(0))[1]
            columns = _choices(graph, split, edge, wide(1))[1]
            most += min(rows * columns, _HARMONIC * beam) if beam else rows * columns
        if spent + most > budget and not beam:
            return OVER_BUDGET
        if split.edge_offsets[split.firsts[node]] + most > len(split.edges):
            return FULL
        mask = 1
        while mask < 2 * most - 1:
            mask = 2 * mask + 1
        for slot in range(mask + 1):
            split.slots[slot] = 0

        count = num_edges = 0
        for edge in range(graph.edge_offsets[node], graph.edge_offsets[node + 1]):
            first_row, rows = _choices(graph, split, edge, wide(0))
            first_column, columns = _choices(graph, split, edge, wide(1))
            if beam and rows * columns > beam:
                outcome = PRUNED
            for row in range(rows if scores[edge] > -np.inf else 0):
                for column in range(min(columns, beam // (row + 1)) if beam else columns):
                    state = wide(EMPTY), wide(EMPTY), bool(follows[node]), float(scores[edge])
                    tail, below = first_row + row, 0.0
                    for position in range(graph.rhs_offsets[edge], graph.rhs_offsets[edge + 1]):
                        if graph.rhs[position] >= 0:
                            state = _read(automaton, state, graph.rhs[position])
                        else:
                            state = _read_context(automaton, state, split.contexts, tail)
                            below += split.contexts[tail]["score"]
                            tail = first_column + column
                    left, right, whole, gain = state
                    head = _place(split, mask, count, left, right * (node != root), whole)
                    context, index = split.new_contexts[head], num_edges
                    count, spent = count + (head == count), spent + 1
                    if split.best_only and context["edges"]:
                        if gain + below <= context["score"]:
                            continue
                        index = head
                    else:
                        context["edges"] += 1
                        num_edges += 1
                    context["score"] = max(context["score"], gain + below)
                    new = split.new_edges[index]
                    new["score"], new["edge"], new["head"] = gain, edge, head
                    new["first"], new["second"] = first_row + row, first_column + column
        if beam and count > beam:
            outcome = PRUNED
        _keep(split, node, count, num_edges, beam)
    return outcome


@inplace_kernel
def link_contexts(graph: Graph, edges: Records, split: Graph) -> None:
    """Fill the last four columns of the split forest's graph."""
    symbol = tail = 0
    split.rhs_offsets[0] = split.tail_offsets[0] = 0
    for index in range(len(edges)):
        edge, context = edges[index]["edge"], edges[index]["first"]
        for position in range(graph.rhs_offsets[edge], graph.rhs_offsets[edge + 1]):
            split.rhs[symbol] = graph.rhs[position]
            if graph.rhs[position] < 0:
                split.rhs[symbol], split.tails[tail] = ~context, context
                context = edges[index]["second"]
                tail += 1
            symbol += 1
        split.rhs_offsets[index + 1], split.tail_offsets[index + 1] = symbol, tail


@inplace_kernel
def trace_best(graph: Graph, split: Split, stack: Ints, path: Ints) -> int:
    """List in preorder the forest's edges that a ``best_only`` split kept, and count them."""
    stack[0], depth, length = split.firsts[-1] - 1, 1, 0
    while depth:
        depth -= 1
        best = split.edges[stack[depth]]
        edge = path[length] = best["edge"]
        length += 1
        for tail in range(graph.tail_offsets[edge + 1] - graph.tail_offsets[edge] - 1, -1, -1):
            stack[depth] = best["second"] if tail else best["first"]
            depth += 1
    return length
