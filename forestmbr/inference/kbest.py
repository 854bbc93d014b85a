"""The best derivations or distinct strings of a forest, one after another."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Sequences, grown, offsets_of, take_rows
from forestmbr.core.candidates import Candidates
from forestmbr.core.derivation import Derivation, Derivations
from forestmbr.core.errors import InputError, check_count
from forestmbr.core.forest import Forest
from forestmbr.core.graph import MAX_ITEMS
from forestmbr.core.variants import Variants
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
from forestmbr.inference.narrowing import Sidetracks
from forestmbr.inference.viterbi import best_edges, largest_derivation

LONG = 1000
"""From this many words plus arcs on a path, a lattice is narrowed before it is searched."""

_FIRST_SIDETRACKS, _MOST_AT_ONCE = 128, 16_384
_BATCH = 2048
_LOOK_AHEAD = 32  # a call into the kernels costs as much as finding five derivations


def kbest(
    evidence: Forest | Candidates, k: int | None = None, *, unique: bool = False
) -> Iterator[Derivation]:
    """Yield derivations, best first; with ``unique``, only the best one of each string.

    The search is lazy: it resumes where it stopped, so one more costs only that one. Without
    ``k``, it runs ahead of the caller by at most an eighth, and 32 derivations. Given ``k``,
    a long lattice's are all found at once, which takes far less time and memory.
    """
    if k is not None:
        check_count("k", k, least=0)
    forest = as_forest(evidence)
    found: Iterator[Derivation]
    size = largest_derivation(forest)
    if k and k <= _MOST_AT_ONCE and _is_long(forest, size, k):
        found = iter(_of_long_lattice(forest, k, unique))
    else:
        found = chain.from_iterable(_KBest(forest, size, unique=unique, expected=k or 1).batches(k))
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
    size = largest_derivation(forest)
    if _is_long(forest, size, k):
        return _of_long_lattice(forest, k, unique)
    return _KBest(forest, size, unique=unique, expected=k).take(k)


def _is_long(forest: Forest, size: int, k: int) -> bool:
    return size >= LONG and k > 1 and forest.is_lattice


def _of_long_lattice(lattice: Forest, k: int, unique: bool) -> Derivations:
    """Search ever more of the lattice, until the rest cannot beat the k-th derivation.

    A search of it all would store each derivation at every node after its last sidetrack.
    """
    sidetracks, count = Sidetracks(lattice, unique=unique), _FIRST_SIDETRACKS
    if sidetracks.best_score == -np.inf:
        return best_derivations(lattice, 1, unique=unique)
    while True:
        narrowed, limit = sidetracks.narrow(count)
        part = narrowed.forest
        search = _KBest(part, largest_derivation(part), unique=unique, expected=k)
        scores, paths = search.paths(k)
        loss = -scores[-1] if len(scores) == k else np.inf
        if loss <= limit:
            break
        # This many are sure to do, but a smaller round may show that far fewer will.
        enough = sidetracks.count_below(loss)
        count = enough if enough <= 8 * count else 4 * count
    # In preorder, the edges that join runs come first, and then the runs from left to right.
    runs = [path[len(path) // 2 :] for path in paths]
    texts = Sequences(offsets_of(list(map(len, runs))), np.concatenate(runs))
    variants = Variants.of_pieces(texts, narrowed.words, narrowed.best_length)
    positions = partial(_arcs_of_runs, narrowed.arcs, texts)
    return Derivations(lattice, sidetracks.best_score + scores, variants, positions)


def _arcs_of_runs(arcs: Sequences, texts: Sequences, index: int) -> Ints:
    return arcs.symbols[take_rows(arcs.offsets, texts.row(index)[::-1])[1]]


class _KBest:
    """Owns the search's arrays, and grows them."""

    def __init__(self, forest: Forest, size: int, *, unique: bool, expected: int) -> None:
        self._forest, graph = forest, forest.graph
        room = 8 * min(int(expected), 16_384) + 1024
        stacks = np.empty((3, size + 2), np.int32)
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

    def paths(self, k: int) -> tuple[Floats, Iterator[Ints]]:
        """The scores and edges of the k best, without their words."""
        found, _ = self._find(k)
        items, ids = self._chart.items, np.full(found, self._forest.num_nodes - 1, np.int32)
        successors = items["next"]
        for rank in range(1, found):
            ids[rank] = successors[ids[rank - 1]]
        return items["score"][ids], map(partial(self._positions, ids), range(found))

    def _find(self, wanted: int) -> tuple[int, int]:
        """Search on for this many in all. Returns how many there are, and their words."""
        forest, wanted = self._forest, min(wanted, MAX_ITEMS)
        if not self._exhausted and wanted > 1:
            while not advance(forest.graph, forest.scores, self._chart, self._search, wanted):
                self._grow()
        *_, found, words = self._used.item()
        self._exhausted = found < wanted
        return found, words

    def take(self, count: int) -> Derivations:
        forest, (found, words) = self._forest, self._find(self._taken + int(count))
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
