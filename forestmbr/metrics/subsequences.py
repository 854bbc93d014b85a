"""Longest common subsequences of the first ``height`` texts with the last ``width``."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from forestmbr.core.arrays import Bools, Ints, Longs, Sequences
from forestmbr.core.jit import kernel, subkernel
from forestmbr.metrics.matches import Tile, even_slices

_TILE_CELLS = 1 << 22


def common_lengths(texts: Sequences, height: int, width: int) -> Iterator[Tile[Ints]]:
    from rapidfuzz.distance import LCSseq
    from rapidfuzz.process import cdist

    symbols = texts.symbols.tolist()
    lists = [symbols[start:end] for start, end in pairwise(texts.offsets.tolist())]
    for rows in even_slices(height, _TILE_CELLS // width + 1):
        lengths = cdist(lists[rows], lists[-width:], scorer=LCSseq.similarity, dtype=np.int32)
        yield Tile(rows, slice(0, width), lengths)


def union_lengths(lines: Sequences, starts: Longs, height: int, width: int) -> Iterator[Tile[Ints]]:
    """Count the evidence's words in the union of its lines' subsequences with each other line.

    Text ``t`` has the lines from ``starts[t]`` up to ``starts[t + 1]``. A word counts at most as
    often as the hypothesis has it.
    """
    stock = np.zeros(lines.symbols.max(initial=0) + 1, np.int32)
    table = np.zeros((lines.lengths.max() + 1,) * 2, np.int32)
    for rows in even_slices(height, _TILE_CELLS // width + 1):
        hits = np.zeros((rows.stop - rows.start, width), np.int32)
        _count_unions(lines, starts[rows.start :], starts[-width - 1 :], stock, table, hits)
        yield Tile(rows, slice(0, width), hits)


@kernel
def _count_unions(
    lines: Sequences, own: Longs, others: Longs, stock: Ints, table: Ints, hits: Ints
) -> None:
    offsets, symbols = lines
    marked = np.zeros(len(table), np.bool_)
    for row in range(hits.shape[0]):
        words = symbols[offsets[own[row]] : offsets[own[row + 1]]]
        for column in range(hits.shape[1]):
            for word in words:
                stock[word] += 1
            for line in range(others[column], others[column + 1]):
                target = symbols[offsets[line] : offsets[line + 1]]
                for other in range(own[row], own[row + 1]):
                    _mark(target, symbols[offsets[other] : offsets[other + 1]], table, marked)
                for place in range(len(target)):
                    if marked[place] and stock[target[place]]:
                        stock[target[place]] -= 1
                        hits[row, column] += 1
                    marked[place] = False
            for word in words:
                stock[word] = 0


@subkernel
def _mark(target: Ints, other: Ints, table: Ints, marked: Bools) -> None:
    """Mark the target's words in one longest common subsequence: the one rouge-score finds."""
    for i in range(len(target)):
        above, here, length = table[i], table[i + 1], 0
        for j in range(len(other)):
            length = max(length, max(above[j + 1], above[j] + (target[i] == other[j])))
            here[j + 1] = length
    i, j = len(target), len(other)
    while table[i, j]:
        if target[i - 1] == other[j - 1]:
            marked[i - 1] = True
            i, j = i - 1, j - 1
        elif table[i, j - 1] > table[i - 1, j]:
            j -= 1
        else:
            i -= 1
