"""Splitting a lattice's nodes by their contexts, so that each arc has one n-gram score."""

import math
from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Floats, Integers, Ints, Longs, Records, grown, row_of_each
from forestmbr.core.errors import InputError
from forestmbr.core.forest import Forest
from forestmbr.core.graph import Graph
from forestmbr.core.jit import inplace_kernel, subkernel, wide
from forestmbr.lm.backoff import BEGIN, END, ROOT, BackoffModel, Trie, step

MAX_ADDED_ARCS = 10_000_000

_ARC = np.dtype([("score", "f8"), ("edge", "i4"), ("tail", "i4"), ("head", "i4")], align=True)
# A state is 4 times a context, plus one of these. They let a path spell its own <s> and </s>.
_FRESH = 1  # no word has been read
_ENDING = 2  # </s> has been read, but is scored only if more follows


class Copies(NamedTuple):
    """A forest made of copies of another's nodes and edges, in the order that `Graph` asks for."""

    nodes: Integers
    edges: Integers
    heads: Integers
    tails: Integers
    """Those of all edges, one after another."""
    log_probs: Floats
    """Each edge's part of the language model's score."""


class _Work(NamedTuple):
    firsts: Longs  # node v becomes the states from firsts[v]
    used: Longs  # nodes done, and arcs made
    states: Longs
    arcs: Records
    slots: Ints  # a hash table of one node's states


def expand(lattice: Forest, model: BackoffModel, words: Ints) -> Copies:
    """Split the nodes. ``words`` has the model's id for each of the lattice's."""
    graph, (begin, end) = lattice.graph, model.encode([BEGIN, END]).tolist()
    context = begin + 1 if len(model.trie.backoffs) > 1 else ROOT
    start = 4 * context + _FRESH * (BEGIN in lattice.words)
    work = _Work(
        np.zeros(graph.num_nodes + 1, np.int64),
        np.zeros(2, np.int64),
        *(np.empty(0, kind) for kind in (np.int64, _ARC, np.int32)),
    )
    limit = graph.num_edges + MAX_ADDED_ARCS
    while needed := _split(graph, model.trie, words, start, begin, end, work):
        if needed > limit:
            raise InputError(
                f"lattice {lattice.id}: rescoring it exactly adds over {MAX_ADDED_ARCS:,} arcs; "
                "prune it first, or use a model of a lower order"
            )
        room = min(max(2 * needed, 4 * graph.num_edges), limit)
        work = work._replace(
            states=grown(work.states, room),
            arcs=grown(work.arcs, room),
            slots=np.empty(4 * room, np.int32),
        )
    arcs = work.arcs[: work.used[1]]
    arcs = arcs.take(np.argsort(arcs["head"], kind="stable"))
    tails = arcs["tail"]
    nodes = row_of_each(work.firsts) if len(arcs) else np.zeros(1, np.int32)
    return Copies(
        nodes, arcs["edge"], arcs["head"], tails[tails >= 0], arcs["score"] * math.log(10)
    )


@subkernel
def _tail_states(graph: Graph, firsts: Longs, edge: int) -> tuple[int, int]:
    """The range of an edge's tail's states. An edge that starts the paths has just -1."""
    if graph.tail_offsets[edge] == graph.tail_offsets[edge + 1]:
        return wide(-1), wide(0)
    tail = graph.tails[graph.tail_offsets[edge]]
    return firsts[tail], firsts[tail + 1]


@subkernel
def _read(trie: Trie, state: int, word: int, begin: int, end: int) -> tuple[float, int]:
    context, score = state >> 2, 0.0
    if state & _FRESH and word == begin:
        return score, 4 * context
    if state & _ENDING:
        log_prob, context, debt = step(trie, context, end)
        score += log_prob + debt
    if word == end:
        return score, 4 * context + _ENDING
    log_prob, context, debt = step(trie, context, word)
    return score + log_prob + debt, 4 * context


@inplace_kernel
def _split(
    graph: Graph, trie: Trie, words: Ints, start: int, begin: int, end: int, work: _Work
) -> int:
    """Split the nodes that are left. Return 0, or the room for arcs that it takes to go on."""
    firsts, used, states, arcs, slots = work
    root = len(firsts) - 2
    for node in range(used[0], root + 1):
        edges, most = range(graph.edge_offsets[node], graph.edge_offsets[node + 1]), 0
        for edge in edges:
            low, high = _tail_states(graph, firsts, wide(edge))
            most += high - low
        if used[1] + most > len(arcs):
            return int(used[1] + most)
        size = min(most, 1)
        while size < 2 * most:
            size *= 2
        for slot in range(size):
            slots[slot] = -1

        count, made = firsts[node], used[1]
        for edge in edges:
            low, high = _tail_states(graph, firsts, wide(edge))
            for tail in range(low, high):
                state, score = states[tail] if tail >= 0 else start, 0.0
                for place in range(
                    graph.rhs_offsets[edge] + (low >= 0), graph.rhs_offsets[edge + 1]
                ):
                    added, state = _read(trie, state, wide(words[graph.rhs[place]]), begin, end)
                    score += added
                if node == root:
                    score, state = score + step(trie, state >> 2, end)[0], 0
                slot = (state * 0x2545F4914F6CDD1D >> 32) & (size - 1)
                while slots[slot] >= 0 and states[slots[slot]] != state:
                    slot = (slot + 1) & (size - 1)
                if slots[slot] < 0:
                    slots[slot], states[count] = count, state
                    count += 1
                arc = arcs[made]
                arc["score"], arc["edge"], arc["tail"], arc["head"] = score, edge, tail, slots[slot]
                made += 1
        firsts[node + 1], used[0], used[1] = count, node + 1, made
    return 0
