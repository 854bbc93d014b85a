"""Exact n-gram ids: a trie, stored as a hash table keyed by (prefix id, last symbol)."""

from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Integers, Ints, Longs, Sequences
from forestmbr.core.jit import inplace_kernel, subkernel, wide

EMPTY = 0
"""The id of the n-gram without symbols."""
ABSENT = -1

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class NgramTable(NamedTuple):
    """A trie of n-grams: ``g`` is n-gram ``prefixes[g]`` followed by ``last_symbols[g]``.

    A prefix has a lower id than its extensions. The columns are valid up to ``size``.
    """

    slots: Ints
    prefixes: Ints
    last_symbols: Ints
    orders: Ints
    used: Longs  # one cell, so that kernels can change it

    @classmethod
    def with_capacity(cls, capacity: int) -> "NgramTable":
        """An empty table with room for this many n-grams."""
        prefixes, last_symbols, orders = np.empty((3, capacity + 1), np.int32)
        prefixes[EMPTY], last_symbols[EMPTY], orders[EMPTY] = ABSENT, ABSENT, 0
        slots = np.zeros(1 << (2 * capacity + 1).bit_length(), np.int32)
        return cls(slots, prefixes, last_symbols, orders, np.ones(1, np.int64))

    @property
    def size(self) -> int:
        """The number of ids, ``EMPTY`` included."""
        return int(self.used[0])

    def spell(self, ngrams: Integers, order: int) -> Ints:
        """The symbols of n-grams of one order, a row for each."""
        symbols = np.empty((len(ngrams), order), np.int32)
        for column in reversed(range(order)):
            symbols[:, column] = self.last_symbols[ngrams]
            ngrams = self.prefixes[ngrams]
        return symbols


@subkernel
def _probe(table: NgramTable, prefix: int, symbol: int) -> int:
    """The slot that holds this n-gram, or the free one where it belongs."""
    # Unsigned indices spare numba's tests for negative ones.
    size, half = np.uint64(len(table.slots)), np.uint64(32)
    mixed = np.uint64((np.int64(prefix) << 32) + symbol) * _GOLDEN_RATIO
    slot = ((mixed >> half) * size) >> half
    while True:
        ngram = np.uint32(table.slots[slot])
        if ngram == EMPTY or (
            (table.prefixes[ngram] == prefix) & (table.last_symbols[ngram] == symbol)
        ):
            return slot  # type: ignore[return-value]
        slot = (slot + np.uint64(1)) & (size - np.uint64(1))


@subkernel
def find(table: NgramTable, prefix: int, symbol: int) -> int:
    """The id of ``prefix`` followed by ``symbol``, or ``ABSENT``."""
    ngram = table.slots[_probe(table, prefix, symbol)]
    return ABSENT if ngram == EMPTY else int(ngram)


@subkernel
def intern(table: NgramTable, prefix: int, symbol: int) -> int:
    """Like `find`, but adds the n-gram if it is new. ``ABSENT`` means that the table is full."""
    slot = _probe(table, prefix, symbol)
    if table.slots[slot] == EMPTY:
        ngram = table.used[0]
        if ngram == len(table.prefixes):
            return ABSENT
        table.used[0] += 1
        table.slots[slot] = ngram
        table.prefixes[ngram] = prefix
        table.last_symbols[ngram] = symbol
        table.orders[ngram] = table.orders[prefix] + 1
    return int(table.slots[slot])


def number_ngrams(texts: Sequences, order: int) -> tuple[NgramTable, Ints]:
    """Number every n-gram of the texts, up to this order.

    ``ids[n - 1, p]`` is the n-gram that starts at ``texts.symbols[p]``, or ``ABSENT`` where its
    text ends too soon. Ids rise with the order.
    """
    ids = np.empty((order, len(texts.symbols)), np.int32)
    # Texts for one sentence share most n-grams, and a small table stays in the cache.
    capacity = min(ids.size, ids.size // 8 + 16_384)
    while not _number(texts, table := NgramTable.with_capacity(capacity), ids):
        capacity *= 4
    return table, ids


@inplace_kernel
def _number(texts: Sequences, table: NgramTable, ids: Ints) -> bool:
    offsets, symbols = texts
    for row in range(len(ids)):
        for text in range(len(offsets) - 1):
            start, end = offsets[text], offsets[text + 1]
            found, lasts = ids[row, start:end], symbols[start + row : end]
            prefixes = ids[max(row - 1, 0), start:end]
            for place in range(len(lasts)):
                prefix = prefixes[place] if row else EMPTY
                found[place] = intern(table, wide(prefix), wide(lasts[place]))
                if found[place] == ABSENT:
                    return False
            for place in range(len(lasts), len(found)):
                found[place] = ABSENT
    return True
