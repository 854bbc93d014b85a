"""Edit distances within kernels, between spellings or short texts.

The columns of the table are bits of a word (Myers 1999), 64 rows at a time.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forestmbr.core.arrays import Ints, Longs, Sequences, offsets_of
from forestmbr.core.jit import inplace_kernel, subkernel

_NONE, _ONE = np.uint64(0), np.uint64(1)


class Measured(NamedTuple):
    """`Sequences`, with the room that `distance` works in."""

    offsets: Longs
    symbols: Ints
    masks: NDArray[np.uint64]
    """For each symbol. All are 0 between calls."""
    carries: NDArray[np.int8]


def measured(texts: Sequences, alphabet: int) -> Measured:
    return Measured(*texts, np.zeros(alphabet, np.uint64), np.empty(len(texts.symbols), np.int8))


def spelled(words: Sequence[str]) -> Measured:
    """Return the words as sequences of code points."""
    points = np.frombuffer(bytearray("".join(words), "utf-32-le", "surrogatepass"), np.int32)
    offsets = offsets_of(list(map(len, words)))
    return measured(Sequences(offsets, points), int(points.max(initial=0)) + 1)


@subkernel
def likeness(spellings: Measured, word: int, other: int) -> float:
    """Return the share of the longer word's characters that need no edit. One must have some."""
    start, stop = spellings.offsets[word], spellings.offsets[word + 1]
    first, last = spellings.offsets[other], spellings.offsets[other + 1]
    longer: int = max(stop - start, last - first)
    return 1 - distance(spellings, start, stop, first, last) / longer


@inplace_kernel
def distance(texts: Measured, start: int, stop: int, first: int, last: int) -> int:
    """Return the edit distance between two runs of the symbols."""
    _, symbols, masks, carries = texts
    total = last - first
    for top in range(start, stop, 64):
        rows = min(64, stop - top)
        for row in range(rows):
            masks[np.uint32(symbols[top + row])] |= _ONE << np.uint64(row)
        rises, falls, bottom, total = ~_NONE, _NONE, np.uint64(rows - 1), top + rows - start
        for column in range(first, last):
            carry = 1 if top == start else carries[np.uint32(column)]
            same = masks[np.uint32(symbols[np.uint32(column)])] | np.uint64(carry < 0)
            level = (((same & rises) + rises) ^ rises) | same | falls
            gains, losses = falls | ~(level | rises), rises & level
            change = np.int8((gains >> bottom) & _ONE) - np.int8((losses >> bottom) & _ONE)
            carries[np.uint32(column)], total = change, total + int(change)
            gains = (gains << _ONE) | np.uint64(carry > 0)
            losses = (losses << _ONE) | np.uint64(carry < 0)
            rises, falls = losses | ~(level | gains), gains & level
        for row in range(rows):
            masks[np.uint32(symbols[top + row])] = _NONE
    return total
