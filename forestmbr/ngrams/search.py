"""The best strings of a whole forest under n-gram gains: the one search behind every rule."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Floats, frozen
from forestmbr.core.derivation import Derivations
from forestmbr.core.forest import Forest, Origins
from forestmbr.core.graph import MAX_ITEMS, Graph, check_size
from forestmbr.core.scores import MAX_SCORE, scale_scores
from forestmbr.inference.binarizing import binarized
from forestmbr.inference.edge_paths import derivation_along
from forestmbr.inference.kbest import best_derivations
from forestmbr.inference.viterbi import largest_derivation
from forestmbr.ngrams.budget import BUDGET
from forestmbr.ngrams.contexts import (
    CONTEXT,
    EXACT,
    FULL,
    OVER_BUDGET,
    SPLIT_EDGE,
    WIDEST_BEAM,
    Automaton,
    Split,
    describe_ngrams,
    link_contexts,
    set_gains,
    split_nodes,
    trace_best,
)
from forestmbr.ngrams.fragments import continuations
from forestmbr.ngrams.inventory import by_order, link_suffixes
from forestmbr.ngrams.table import NgramTable

# Too small to outweigh a difference in gain, but among equals it prefers the model's choice.
_TIE_BREAK, _TIE_BREAK_RANGE = 1e-13, 1e3


class Found(NamedTuple):
    """Distinct strings by falling gain. Their edge ids are the forest's."""

    derivations: Derivations
    exact: bool


class NgramSearch:
    """Searches one forest, any number of times, for gains on the n-grams of one table.

    The table must hold every substring of its n-grams. The smaller it is, the fewer the contexts.
    """

    def __init__(self, forest: Forest, table: NgramTable) -> None:
        self._forest = binarized(forest)
        self._follows = continuations(self._forest.graph)
        size, ranked = table.size, by_order(table)
        suffixes, as_ending = np.zeros((2, size), np.int32)
        link_suffixes(table, ranked, suffixes)
        symbols = np.empty((size, table.orders[:size].max() * self._follows.any()), np.int32)
        ends_one, begins_one = np.zeros((2, size), np.bool_)
        self._automaton = Automaton(
            table, suffixes, ranked, symbols, ends_one, as_ending, *np.zeros((2, size))
        )
        describe_ngrams(self._automaton, begins_one)

    def best(
        self,
        gains: Floats,
        n: int,
        *,
        word_gain: float = 0.0,
        model_weight: float = 0.0,
        budget: int = BUDGET,
        beam: int | None = None,
    ) -> Found:
        """Maximise the gains of all n-gram occurrences, plus the terms for length and score.

        Without a beam the search is exact within the budget, and past it takes a beam that fits.
        """
        forest = self._forest
        set_gains(self._automaton, np.ascontiguousarray(gains))
        scores = scale_scores(forest.scores, model_weight) + word_gain * forest.graph.word_counts
        scores += _TIE_BREAK * forest.scores.clip(-_TIE_BREAK_RANGE, _TIE_BREAK_RANGE)
        # An overflow could rule out every derivation, and leave the split forest without a root.
        np.clip(scores, -MAX_SCORE, MAX_SCORE, out=scores, where=forest.scores > -np.inf)

        outcome, split = self._split(scores, min(beam or 0, WIDEST_BEAM), budget, n == 1)
        if outcome == OVER_BUDGET:
            beam = min(max(budget // (2 * forest.num_edges), 2), WIDEST_BEAM)
            outcome, split = self._split(scores, beam, budget, n == 1)
        if n > 1:
            return Found(best_derivations(self._as_forest(split), n, unique=True), outcome == EXACT)
        most = largest_derivation(forest) if self._follows.any() else forest.num_nodes
        stack, path = np.empty((2, most + 1), np.int32)
        path = path[: trace_best(forest.graph, split, stack, path)]
        return Found(derivation_along(forest, path), outcome == EXACT)

    def _split(self, scores: Floats, beam: int, budget: int, best_only: bool) -> tuple[int, Split]:
        graph, budget = self._forest.graph, min(int(budget), MAX_ITEMS + 1)
        room = (2 * beam or 24) * graph.num_edges + 2**12
        while True:
            room = room if beam else min(room, budget)
            check_size(room)
            split = Split(
                np.empty(graph.num_nodes + 1, np.int64),
                np.empty(room, CONTEXT),
                np.empty(room + 1, np.int64),
                np.empty(room, SPLIT_EDGE),
                np.empty(room, CONTEXT),
                np.empty(room, SPLIT_EDGE),
                np.empty(4 * room + 2, np.int32),
                best_only,
            )
            automaton = self._automaton
            outcome = split_nodes(graph, scores, self._follows, automaton, beam, budget, split)
            if outcome != FULL:
                return outcome, split
            room *= 8

    def _as_forest(self, split: Split) -> Forest:
        """Return the split as a forest.

        It may have unreachable nodes, which k-best search never visits.
        """
        forest, num_contexts = self._forest, int(split.firsts[-1])
        edges = split.edges[: split.edge_offsets[num_contexts]]
        originals = edges["edge"]
        symbols = int(np.diff(forest.graph.rhs_offsets)[originals].sum())
        check_size(symbols)
        rhs_offsets, tail_offsets = np.empty((2, len(edges) + 1), np.int32)
        edge_offsets = split.edge_offsets[: num_contexts + 1].astype(np.int32)
        rhs, tails = np.empty(symbols, np.int32), np.empty(2 * len(edges), np.int32)
        graph = Graph(edge_offsets, rhs_offsets, rhs, tail_offsets, tails)
        link_contexts(forest.graph, edges, graph)
        graph = graph._replace(tails=tails[: tail_offsets[-1]])
        return replace(
            forest,
            graph=Graph(*(frozen(column, np.int32) for column in graph)),
            scores=frozen(edges["score"], np.float64),
            features=None,
            node_origins=Origins.identity(num_contexts),
            node_names=None,
            edge_origins=forest.edge_origins.take(originals),
        )
