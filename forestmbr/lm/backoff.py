"""A back-off n-gram model as a sorted trie, and the step from one context to the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from forestmbr.core.arrays import Integers, Ints, Longs, offsets_of
from forestmbr.core.jit import inplace_kernel, subkernel, wide

Singles: TypeAlias = NDArray[np.float32]

BEGIN, END = "<s>", "</s>"
ROOT = 0
"""The empty context. Word ``w`` alone is the entry ``w + 1``."""
_ABSENT = -1


class Trie(NamedTuple):
    """Entries by order, then by context, then by last word. Numbers are logs to base 10."""

    words: Ints
    log_probs: Singles  # NaN for a context that the model does not list
    # Only for entries below the highest order, which can be contexts:
    backoffs: Singles
    firsts: Ints  # where those with one more word start
    suffixes: Ints  # the longest proper suffix that is an entry


@dataclass(frozen=True, eq=False)
class BackoffModel:
    trie: Trie
    vocabulary: Mapping[str, int]
    unknown: int

    def encode(self, words: Sequence[str]) -> Ints:
        return np.array([self.vocabulary.get(word, self.unknown) for word in words], np.int32)


class _Order(NamedTuple):
    keys: Longs  # sorted: the context's place in the order below, times the words, plus the word
    log_probs: Singles
    backoffs: Singles


class TrieBuilder:
    """Takes one order after another, from the unigrams up."""

    def __init__(self, log_probs: Singles, backoffs: Singles) -> None:
        self._size = len(log_probs)
        self._orders = [_Order(np.arange(self._size), log_probs, backoffs)]

    def add(self, columns: Sequence[Ints], log_probs: Singles, backoffs: Singles) -> int | None:
        """Add an order, given a column for each word. Return a row that repeats another, if any."""
        keys = columns[0].astype(np.int64) * self._size + columns[1]
        for below, column in enumerate(columns[2:], 1):
            keys = self._places(below, keys)
            keys *= self._size
            keys += column
        rows = np.argsort(keys)
        keys = keys[rows]
        self._orders.append(_Order(keys, log_probs[rows], backoffs[rows]))
        repeats = np.flatnonzero(keys[1:] == keys[:-1])
        return int(np.maximum(rows[repeats], rows[repeats + 1]).min()) if len(repeats) else None

    def _places(self, index: int, keys: Longs) -> Longs:
        """Find contexts in an order, and insert those that pruning has removed."""
        order, rows = self._orders[index], np.argsort(keys)
        wanted = keys[rows]  # sorted keys are found several times as fast
        places = np.searchsorted(order.keys, wanted)
        missing = np.unique(wanted[np.append(order.keys, _ABSENT)[places] != wanted])
        if len(missing):
            gaps = np.searchsorted(order.keys, missing)
            self._orders[index] = _Order(
                np.insert(order.keys, gaps, missing),
                np.insert(order.log_probs, gaps, np.nan),
                np.insert(order.backoffs, gaps, 0),
            )
            places += np.searchsorted(missing, wanted)
            for above in self._orders[index + 1 : index + 2]:
                moved = np.searchsorted(gaps, above.keys // self._size, side="right")
                above.keys[:] += moved * self._size
        keys[rows] = places
        return keys

    def build(self) -> Trie:
        orders, size, root = self._orders, self._size, np.zeros(1, np.float32)
        contexts = [1, *(len(order.keys) for order in orders[:-1])]
        counts: list[Integers] = [
            np.bincount(order.keys // size, minlength=count)
            for order, count in zip(orders, contexts, strict=True)
        ]
        trie = Trie(
            np.concatenate([[0], *((o.keys % size).astype(np.int32) for o in orders)], dtype="i4"),
            np.concatenate([root, *(order.log_probs for order in orders)]),
            np.concatenate([root, *(order.backoffs for order in orders[:-1])]),
            (offsets_of(np.concatenate(counts)) + 1).astype(np.int32),
            np.full(sum(contexts), ROOT, np.int32),
        )
        _link_suffixes(trie)
        return trie


@subkernel
def _extended(trie: Trie, context: int, word: int) -> int:
    if context == ROOT:
        return word + 1
    low, end = wide(trie.firsts[context]), wide(trie.firsts[context + 1])
    high = end
    while low < high:
        middle = (low + high) >> 1
        if trie.words[middle] < word:
            low = middle + 1
        else:
            high = middle
    return low if low < end and trie.words[low] == word else _ABSENT


@inplace_kernel
def _link_suffixes(trie: Trie) -> None:
    contexts = len(trie.suffixes)
    for context in range(1, contexts):
        for entry in range(trie.firsts[context], min(trie.firsts[context + 1], contexts)):
            shorter, found = wide(context), wide(_ABSENT)
            while found == _ABSENT:
                shorter = wide(trie.suffixes[shorter])
                found = _extended(trie, shorter, wide(trie.words[entry]))
            trie.suffixes[entry] = found


@subkernel
def step(trie: Trie, context: int, word: int) -> tuple[float, int, float]:
    """Return a word's log probability, the shortest context that matters after it, and a debt.

    Whatever follows must back off from a context that no n-gram extends. So that context is
    skipped, and its back-off weight is the debt, which is due unless the sentence has ended.
    """
    log_prob, scored, following, debt = 0.0, False, wide(_ABSENT), 0.0
    while True:
        entry = _extended(trie, context, word)
        if not scored:
            scored = entry != _ABSENT and trie.log_probs[entry] == trie.log_probs[entry]
            log_prob += trie.log_probs[entry] if scored else trie.backoffs[context]
        if following == _ABSENT and 0 < entry < len(trie.backoffs):
            if trie.firsts[entry] < trie.firsts[entry + 1]:
                following = entry
            else:
                debt += trie.backoffs[entry]
        if context == ROOT or (scored and following != _ABSENT):
            return log_prob, max(following, ROOT), debt
        context = wide(trie.suffixes[context])
