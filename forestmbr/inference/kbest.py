"""The best derivations or distinct strings of a forest, one after another."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from forestmbr.core.arrays import Ints, Sequences, grown
from forestmbr.core.candidates import Candidates
from forestmbr.core.derivation import Derivation, Derivations
from forestmbr.core.errors import InputError, check_count
from forestmbr.core.forest import Forest
from forestmbr.core.graph import MAX_ITEMS
from forestmbr.inference.evidence import as_forest
from forestmbr.inference.items import ITEM, Chart, list_edges, spell_items
from forestmbr.inference.lazy_search import (
    CANDIDATE,
    NODE,
    USED,
    Search,
    advance,
    rehash,
    start_chart,
)
from forestmbr.inference.viterbi import best_edges, largest_derivation

_BATCH = 2048
_LOOK_AHEAD = 32  # a call into the kernels costs as much as finding five derivations


def kbest(
    evidence: Forest | Candidates, k: int | None = None, *, unique: bool = False
) -> Iterator[Derivation]:
    """Yield derivations, best first; with ``unique``, only the best one of each string.

    The search is lazy: it resumes where it stopped, so one more costs only that one. Without
    ``k``, it runs ahead of the caller by at most an eighth, and 32 derivations.
    """
    if k is not None:
        check_count("k", k, least=0)
    search = _KBest(as_forest(evidence), unique=unique, expected=k or 1)
    found = chain.from_iterable(search.batches(k))
    if isinstance(evidence, Candidates) and evidence.units == "text":
        return map(partial(_as_listed, evidence), found)
    return found


def _as_listed(candidates: Candidates, derivation: Derivation) -> Derivation:
    """Give a derivation its entry's own text, whose spacing the forest has lost."""
    derivation.text = candidates.texts[derivation.edges[0]]
    return derivation


def best_derivations(forest: Forest, k: int, *, unique: bool) -> Derivations:
    """The k best at once, or all if there are fewer."""
    check_count("k", k)
    return _KBest(forest, unique=unique, expected=k).take(k)


class _KBest:
    """Owns the search's arrays, and grows them."""

    def __init__(self, forest: Forest, *, unique: bool, expected: int) -> None:
        self._forest, graph = forest, forest.graph
        room = 8 * min(int(expected), 16_384) + 1024
        stacks = np.empty((3, largest_derivation(forest) + 2), np.int32)
        self._chart = Chart(
            np.empty(graph.num_nodes + room, ITEM), grown(graph.tails, len(graph.tails) + 2 * room)
        )
        best, edges = best_edges(graph, forest.scores)
        start_chart(graph, self._chart, best, edges)
        self._search = Search(
            np.zeros(graph.num_nodes, NODE),
            np.empty(2 * room + graph.num_edges, CANDIDATE),
            np.full(1 << room.bit_length() if unique else 0, -1, np.int32),
            np.zeros(1, USED),
            *stacks,
        )
        self._used = used = self._search.used[0]
        used["items"], used["children"] = graph.num_nodes, len(graph.tails)
        if edges[-1] >= 0:
            used["found"], used["words"] = 1, self._chart.items[graph.num_nodes - 1]["length"]
        self._exhausted = edges[-1] < 0
        self._taken = self._words_taken = 0
        self._last = -1

    def batches(self, k: int | None) -> Iterator[Derivations]:
        while k is None or self._taken < k:
            ahead = min(self._taken // 8, _LOOK_AHEAD)
            if not (batch := self.take(1 + ahead if k is None else min(_BATCH, k - self._taken))):
                return
            yield batch

    def take(self, count: int) -> Derivations:
        forest, wanted = self._forest, min(self._taken + int(count), MAX_ITEMS)
        if not self._exhausted and wanted > 1:
            while not advance(forest.graph, forest.scores, self._chart, self._search, wanted):
                self._grow()
        *_, found, words = self._used.item()
        self._exhausted = found < wanted
        count = found - self._taken
        ids, scores = np.empty(count, np.int32), np.empty(count)
        texts = Sequences(
            np.empty(count + 1, np.int64), np.empty(words - self._words_taken, np.int32)
        )
        first = int(self._chart.items["next"][self._last]) if self._taken else forest.num_nodes - 1
        stacks = self._search.left, self._search.right
        spell_items(
            forest.graph, self._chart, first, self._words_taken, *stacks, ids, scores, *texts
        )
        self._taken, self._words_taken = found, words
        self._last = ids[-1] if count else self._last
        return Derivations(forest, scores, texts, partial(self._positions, ids))

    def _positions(self, ids: Ints, index: int) -> Ints:
        stack, edges = np.empty((2, len(self._search.stack)), np.int32)
        count = list_edges(self._forest.graph, self._chart, int(ids[index]), stack, edges)
        return edges[:count].copy()

    def _grow(self) -> None:
        """Double each array that may have stopped the search."""
        (items, children), search, used = self._chart, self._search, self._used
        candidates, seen = search.candidates, search.seen
        if 2 * max(len(items), len(children), len(candidates)) > MAX_ITEMS:
            raise InputError(f"forest {self._forest.id}: the search is too large; ask for fewer")
        if used["items"] == len(items):
            items = grown(items, 2 * len(items))
        elif len(seen) and 2 * used["seen"] + 4 > len(seen):
            seen = np.full(4 * len(seen), -1, np.int32)
            rehash(self._chart, search.seen, seen)
        else:
            children = grown(children, 2 * len(children))
            candidates = grown(candidates, 2 * len(candidates))
        self._chart = Chart(items, children)
        self._search = search._replace(candidates=candidates, seen=seen)
