"""The small part of a long lattice that holds its best paths, with unbranched runs as single arcs.

A sidetrack is an arc that is not the best way into its head, and its loss is how much worse it is
(Eppstein 1998). A path falls short of the best by the sum of its sidetracks' losses. The best paths
of a long lattice take only the cheapest few, so the rest can go.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Bools, Floats, Ints, Sequences, frozen, offsets_of, spread
from forestmbr.core.forest import Forest, Origins
from forestmbr.core.graph import Graph, make_graph
from forestmbr.core.jit import inplace_kernel, subkernel, wide
from forestmbr.inference.viterbi import best_edges

_START = -1  # the source of an arc without a tail
_LONGEST_DETOUR = 64  # words and arcs


class Narrowed(NamedTuple):
    """Edge ``r`` of the forest spells run ``r``, and the best path's runs come first, in order.

    The forest's other edges join a junction and a run. Its scores are losses, negated.
    """

    forest: Forest
    arcs: Sequences  # of each run, from its end back
    words: Sequences  # of each run
    best_length: int


class Sidetracks:
    """Ranks a lattice's sidetracks by a lower bound on the loss of the paths that need them."""

    def __init__(self, lattice: Forest, *, unique: bool) -> None:
        self._lattice, graph = lattice, lattice.graph
        best, self._best_arcs = best_edges(graph, lattice.scores)
        self.best_score = float(best[-1])
        self._sources = np.full(graph.num_edges, _START, np.int32)
        self._sources[np.diff(graph.tail_offsets) > 0] = graph.tails
        self._losses, bounds = np.full((2, graph.num_edges), np.inf)
        _find_losses(graph, lattice.scores, self._sources, best, self._losses, bounds)
        _break_ties(
            graph, self._sources, self._losses, np.ones_like(self._best_arcs), self._best_arcs
        )
        if unique:
            scratch = np.empty(graph.num_nodes), np.empty((2, _LONGEST_DETOUR), np.int32)
            _raise_repeats(graph, self._sources, self._best_arcs, self._losses, *scratch, bounds)
        bounds[self._best_arcs[self._best_arcs >= 0]] = np.inf
        # Of equals, the later come first, since a path may need those to reach the earlier.
        self._arcs = np.flatnonzero(bounds < np.inf)[::-1]
        self._bounds = bounds[self._arcs]

    def count_below(self, loss: float) -> int:
        return int(np.count_nonzero(self._bounds < loss))

    def narrow(self, count: int) -> tuple[Narrowed, float]:
        """Keep this many sidetracks. Also returns the loss below which no path is missing."""
        kept, limit = np.zeros(self._lattice.num_edges, np.bool_), np.inf
        if count < len(self._arcs):
            limit = float(np.partition(self._bounds, count)[count])
        near = np.flatnonzero(self._bounds <= limit)
        kept[self._arcs[near[np.argsort(self._bounds[near], kind="stable")[:count]]]] = True
        return self._contracted(kept), limit

    def _contracted(self, kept: Bools) -> Narrowed:
        lattice, graph = self._lattice, self._lattice.graph
        room = graph.num_nodes + int(kept.sum())
        arcs, (firsts, heads) = np.empty(room, np.int32), np.empty((2, room + 1), np.int32)
        degrees = np.zeros(graph.num_nodes, np.int32)
        size = _trace_runs(
            graph, self._sources, self._best_arcs, kept, degrees, arcs, firsts, heads
        )
        firsts, heads = firsts[: size + 1], heads[:size]
        tails = self._sources[arcs[firsts[1:] - 1]]

        # Runs are by rising head, the best first. Number those of the best path before the others.
        into, best_path = dict(zip(heads[::-1].tolist(), range(size)[::-1], strict=True)), []
        node = int(heads[-1])
        while node != _START:
            best_path.append(into[node])
            node = int(tails[into[node]])
        order = np.append(best_path[::-1], np.delete(np.arange(size), best_path))
        offsets, places = spread(firsts[order], np.diff(firsts)[order])
        runs = Sequences(offsets, arcs[places])
        forward = runs.symbols[
            (offsets[:-1] + offsets[1:] - 1).repeat(runs.lengths) - np.arange(len(places))
        ]
        starts = graph.rhs_offsets[forward] + (self._sources[forward] != _START)
        ends, places = spread(starts, graph.rhs_offsets[forward + 1] - starts)
        words = Sequences(ends[offsets], graph.rhs[places])

        # A node for each run's words lets the search hash and compare them only once.
        junctions, fan_ins = np.unique(heads, return_counts=True)
        sides = ~np.column_stack([size + np.searchsorted(junctions, tails), np.argsort(order)])
        present = np.column_stack([tails != _START, np.ones(size, np.bool_)])
        forest = replace(
            lattice,
            graph=make_graph(
                offsets_of(np.append(np.ones(size), fan_ins)),
                offsets_of(np.append(words.lengths, present.sum(axis=1))),
                np.append(words.symbols, sides[present]),
            ),
            scores=frozen(np.append(np.zeros(size), -self._losses[arcs[firsts[:-1]]]), np.float64),
            features=None,
            node_origins=Origins.identity(size + len(junctions)),
            edge_origins=Origins.identity(2 * size),
        )
        return Narrowed(forest, runs, words, int(words.offsets[len(best_path)]))


@inplace_kernel
def _find_losses(
    graph: Graph, scores: Floats, sources: Ints, best: Floats, losses: Floats, bounds: Floats
) -> None:
    """Fill in each possible arc's loss, and that of the best path through it. Uses up ``best``."""
    for node in range(len(best)):
        for arc in range(graph.edge_offsets[node], graph.edge_offsets[node + 1]):
            score = scores[arc] + (0.0 if sources[arc] == _START else best[sources[arc]])
            if score > -np.inf:
                losses[arc] = best[node] - score
    onward = best
    for node in range(len(onward)):
        onward[node] = np.inf if node < len(onward) - 1 else 0.0
    for node in range(len(onward) - 1, -1, -1):
        for arc in range(graph.edge_offsets[node], graph.edge_offsets[node + 1]):
            bounds[arc] = onward[node] + losses[arc]
            if sources[arc] != _START:
                onward[sources[arc]] = min(onward[sources[arc]], bounds[arc])


@inplace_kernel
def _break_ties(graph: Graph, sources: Ints, losses: Floats, steps: Ints, best_arcs: Ints) -> None:
    """Of equally good ways into a node, take the one that left the best path latest."""
    node = len(steps) - 1
    while node != _START and best_arcs[node] >= 0:
        steps[node], node = 0, sources[best_arcs[node]]
    for node in range(len(steps)):
        fewest = len(steps)
        for arc in range(graph.edge_offsets[node], graph.edge_offsets[node + 1]):
            before = node if sources[arc] == _START else steps[sources[arc]]
            if steps[node] and losses[arc] == 0 and before < fewest:
                fewest, best_arcs[node], steps[node] = before, arc, before + 1


@subkernel
def _read_back(graph: Graph, arc: int, words: Ints, size: int) -> int:
    """Append an arc's words, last first, while they fit. Returns the size that they need."""
    for position in range(graph.rhs_offsets[arc + 1] - 1, graph.rhs_offsets[arc] - 1, -1):
        if graph.rhs[position] >= 0:
            if size < len(words):
                words[size] = graph.rhs[position]
            size += 1
    return size


@inplace_kernel
def _raise_repeats(
    graph: Graph,
    sources: Ints,
    best_arcs: Ints,
    losses: Floats,
    cheapest: Floats,
    words: Ints,
    bounds: Floats,
) -> None:
    """Raise the bound of each sidetrack whose detour spells the same as the best way.

    It gives a new string only with another sidetrack inside the detour, so it pays for that too.
    """
    for node in range(len(best_arcs)):
        cheapest[node] = np.inf
        for arc in range(graph.edge_offsets[node], graph.edge_offsets[node + 1]):
            if arc == best_arcs[node] or losses[arc] == np.inf:
                continue
            own, other, inside, steps = sources[arc], sources[best_arcs[node]], np.inf, 0
            size = _read_back(graph, wide(arc), words[0], wide(0))
            other_size = _read_back(graph, wide(best_arcs[node]), words[1], wide(0))
            same = 0
            while size + other_size + steps < _LONGEST_DETOUR:
                while same < min(size, other_size) and words[0, same] == words[1, same]:
                    same += 1
                if own == other or same < min(size, other_size):
                    break
                if own > other:
                    inside = min(inside, cheapest[own])
                    size = _read_back(graph, wide(best_arcs[own]), words[0], size)
                    own = sources[best_arcs[own]]
                else:
                    other_size = _read_back(graph, wide(best_arcs[other]), words[1], other_size)
                    other = sources[best_arcs[other]]
                steps += 1
            extra = inside if own == other and same == size == other_size else 0.0
            bounds[arc] += extra
            cheapest[node] = min(cheapest[node], losses[arc] + extra)


@inplace_kernel
def _trace_runs(
    graph: Graph,
    sources: Ints,
    best_arcs: Ints,
    kept: Bools,
    degrees: Ints,
    arcs: Ints,
    firsts: Ints,
    heads: Ints,
) -> int:
    """List the runs of best and kept arcs that lead to the root, and return their number.

    A node is inside a run if its degree is 1: it has one arc out, and no sidetrack in.
    """
    degrees[-1] = 2
    for node in range(len(degrees) - 1, -1, -1):
        for arc in range(graph.edge_offsets[node], graph.edge_offsets[node + 1]):
            if degrees[node] and (kept[arc] or arc == best_arcs[node]):
                degrees[node] += kept[arc]
                if sources[arc] != _START:
                    degrees[sources[arc]] += 1
    size = used = 0
    for node in range(len(degrees)):
        if degrees[node] < 2:
            continue
        first = graph.edge_offsets[node]
        for place in range(first - 1, graph.edge_offsets[node + 1]):
            if place >= first and not kept[place]:
                continue
            firsts[size], heads[size] = used, node
            size += 1
            arcs[used] = best_arcs[node] if place < first else place
            while sources[arcs[used]] != _START and degrees[sources[arcs[used]]] == 1:
                arcs[used + 1] = best_arcs[sources[arcs[used]]]
                used += 1
            used += 1
    firsts[size] = used
    return size
