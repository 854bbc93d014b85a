"""TER's edits (Snover et al. 2006): greedy shifts of phrases, and then an edit distance.

The limits, the band and the order of ties are sacreBLEU's, since each of them can change the count.
A shift changes only the rows of the edit table that it spans, so it is scored by filling those
between a table of the prefixes and one of the suffixes.
"""

import math
from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Longs, Sequences
from forestmbr.core.jit import kernel, subkernel, wide

_LONGEST_PHRASE = 10
_FARTHEST_MATCH = 50
_BEAM = 25
_MAX_CANDIDATES = 1000
"""Over all rounds. The round that reaches it makes no shift, and is the last."""

_OUTSIDE = 1 << 30


class _Table(NamedTuple):
    """A band of an edit table, whose row ``i`` has the columns from ``lows[i]`` up to ``highs[i]``.

    The distance of ``i`` words to ``j`` of the reference is ``j + cells[i, j + 1 - lows[i]]``. With
    ``j`` taken out, a step along a row is free. Cells on both sides of the band are `_OUTSIDE`.
    """

    cells: Ints
    lows: Ints
    highs: Ints
    reference: Ints


class _Alignment(NamedTuple):
    """Each array is indexed by the length of a prefix."""

    errors: Ints
    """How many of the hypothesis's words are unmatched from here on."""
    reference_errors: Ints
    places: Ints
    """How many of the hypothesis's words go with this prefix of the reference."""


@kernel
def edit_gains(texts: Sequences, own: Longs, others: Longs) -> Floats:
    """1 - the edit rate of text ``own[k]`` with the reference ``others[k]``, for each ``k``."""
    offsets, symbols = texts
    gains = np.empty(len(own))
    candidates = np.empty((_MAX_CANDIDATES + _LONGEST_PHRASE, 3), np.int32)
    for pair in range(len(own)):
        hypothesis = symbols[offsets[own[pair]] : offsets[own[pair] + 1]]
        reference = symbols[offsets[others[pair]] : offsets[others[pair] + 1]]
        n, m = len(hypothesis), len(reference)
        if not n or not m or own[pair] == others[pair]:
            gains[pair] = n == m
            continue
        # The band must be wide enough for each row to touch the one before.
        beam = math.ceil(m / n / 2 + _BEAM) if m / n / 2 > _BEAM else _BEAM
        cells = np.empty((3, n + 1, min(2 * beam + m // n + 2, m + 1) + 1), np.int32)
        # Indexed by the hypothesis's words, and by the reference's.
        down, across = np.empty((7, n + 1), np.int32), np.empty((3, m + 1), np.int32)
        prefixes = _Table(cells[0], down[0], down[1], reference)
        suffixes = _Table(cells[1], down[2], down[3], across[0, :m])
        trial = _Table(cells[2], down[0], down[1], reference)
        words, spare = down[4, :n], down[5, :n]
        for i in range(n):
            words[i] = hypothesis[i]
        for j in range(m):
            suffixes.reference[j] = reference[m - 1 - j]
        alignment = _Alignment(down[6], across[1], across[2])
        edits = _search(words, spare, beam, prefixes, suffixes, trial, alignment, candidates)
        gains[pair] = 1 - 100 * (edits / m) / 100  # rounded as sacreBLEU's percentage is
    return gains


@subkernel
def _lay_out(prefixes: _Table, suffixes: _Table, beam: int, bound: int) -> None:
    """Set the band, and the first row. The suffixes have it all backwards.

    It is the part of the beam that a path of at most ``bound`` edits can reach (Ukkonen 1985).
    """
    n, m = len(prefixes.lows) - 1, len(prefixes.reference)
    slack = (bound - abs(m - n)) // 2
    for i in range(n + 1):
        low = max(int(i * (m / n)) - beam, i + min(m - n, 0) - slack, 0)
        high = min(int(max(i, 1) * (m / n)) + beam, i + max(m - n, 0) + slack + 1, m + 1)
        prefixes.lows[i], suffixes.highs[n - i] = low, m + 1 - low
        prefixes.highs[i], suffixes.lows[n - i] = high, m + 1 - high
    for table in prefixes, suffixes:
        for k in range(table.highs[1] + 1):
            table.cells[0, k] = 0 if 0 < k <= table.highs[0] else _OUTSIDE


@subkernel
def _search(
    words: Ints,
    spare: Ints,
    beam: int,
    prefixes: _Table,
    suffixes: _Table,
    trial: _Table,
    alignment: _Alignment,
    candidates: Ints,
) -> int:
    """Make the best shift for as long as one lowers the distance. Return shifts plus distance."""
    n, m = len(words), len(prefixes.reference)
    shifts, allowance = wide(0), wide(_MAX_CANDIDATES)
    bound = abs(m - n) + 4  # a guess
    while True:
        _lay_out(prefixes, suffixes, beam, bound)
        for i in range(n):
            _fill_row(prefixes, i + 1, words[i])
        distance = _distance(prefixes, n, m)
        if distance > bound:
            bound = distance
            continue
        _align(words, prefixes, alignment)
        count = _list_shifts(words, prefixes.reference, alignment, allowance, candidates)
        allowance -= count
        if not count or allowance <= 0:
            return shifts + distance
        for i in range(n):
            _fill_row(suffixes, i + 1, words[n - 1 - i])
        # Ties go to the longest phrase, then the earliest, then the earliest target.
        best = wide(distance), wide(0), wide(0), wide(0)
        for k in range(count):
            start, length, target = candidates[k, 0], candidates[k, 1], candidates[k, 2]
            low, high = _shift(words, wide(start), wide(length), wide(target), spare)
            found = _distance_with(spare, low, high, prefixes, suffixes, trial)
            rank = found, wide(-length), wide(start), wide(target)
            if rank < best:
                best = rank
        if best[0] == distance:
            return shifts + distance
        low, high = _shift(words, best[2], -best[1], best[3], spare)
        for i in range(low, high):
            words[i] = spare[i]
        shifts, bound = shifts + 1, best[0]


@subkernel
def _fill_row(table: _Table, i: int, word: int) -> None:
    low, high = table.lows[i], table.highs[i]
    above, here = table.cells[i - 1, low - table.lows[i - 1] :], table.cells[i]
    here[0] = least = np.int32(_OUTSIDE)
    for k in range(high - low):
        # Column 0 has no word, but whichever it reads, its diagonal neighbour is outside.
        equal = table.reference[np.uint64(max(low + k - 1, 0))] == word
        least = min(least, np.int32(min(above[k] - equal, above[k + 1] + 1)))
        here[k + 1] = least
    while high < table.highs[min(i + 1, len(table.highs) - 1)]:
        high += 1
        here[high - low] = _OUTSIDE


@subkernel
def _distance(table: _Table, i: int, j: int) -> int:
    return j + wide(table.cells[i, j + 1 - table.lows[i]])


@subkernel
def _align(words: Ints, table: _Table, alignment: _Alignment) -> None:
    """Trace back, preferring a step in both texts, and then one in the hypothesis."""
    errors, reference_errors, places = alignment
    i, j = len(words), len(table.reference)
    errors[i] = reference_errors[j] = places[0] = 0
    while i or j:
        distance = _distance(table, i, j)
        wrong = not (i and j and words[i - 1] == table.reference[j - 1])
        both = i > 0 and j > 0 and _distance(table, i - 1, j - 1) + wrong == distance
        down = both or (i > 0 and _distance(table, i - 1, j) + 1 == distance)
        if both or not down:
            places[j] = i
            reference_errors[j - 1] = reference_errors[j] + (wrong or not both)
            j -= 1
        if down:
            errors[i - 1] = errors[i] + (wrong or not both)
            i -= 1


@subkernel
def _list_shifts(
    words: Ints, reference: Ints, alignment: _Alignment, allowance: int, candidates: Ints
) -> int:
    """List each shift's start, length and target, until the allowance is reached.

    A phrase may move to where the reference has it, if it has an error in both places.
    """
    errors, reference_errors, places = alignment
    n, m, count = len(words), len(reference), wide(0)
    for i in range(n):
        if errors[i] == errors[min(i + _LONGEST_PHRASE, n)]:
            continue
        for j in range(max(i - _FARTHEST_MATCH, 0), min(i + _FARTHEST_MATCH + 1, m)):
            if words[i] != reference[j]:
                continue
            for length in range(1, min(_LONGEST_PHRASE, n - i, m - j) + 1):
                if words[i + length - 1] != reference[j + length - 1]:
                    break
                if (
                    errors[i] == errors[i + length]
                    or reference_errors[j] == reference_errors[j + length]
                    or i < places[j + 1] <= i + length
                ):
                    continue
                for k in range(j, j + length + 1):
                    if k == j or places[k] != places[k - 1]:
                        candidates[count, 0], candidates[count, 1] = i, length
                        candidates[count, 2] = places[k]
                        count += 1
                if count >= allowance:
                    return count
    return count


@subkernel
def _shift(words: Ints, start: int, length: int, target: int, shifted: Ints) -> tuple[int, int]:
    """Write the stretch of words that a shift changes, and return its ends."""
    if target < start:
        low, middle, high = target, start, start + length
    else:  # a target inside the phrase is where the phrase will start
        end = target if target > start + length else min(target + length, len(words))
        low, middle, high = start, start + length, end
    for i in range(low, high):
        middle = middle if middle < high else low
        shifted[i] = words[middle]
        middle += 1
    return low, high


@subkernel
def _distance_with(
    words: Ints, low: int, high: int, prefixes: _Table, suffixes: _Table, trial: _Table
) -> int:
    """The distance with these words from ``low`` up to ``high``, and the tables' own elsewhere."""
    for k in range(trial.cells.shape[1]):
        trial.cells[low, k] = prefixes.cells[low, k]
    for i in range(low, high):
        _fill_row(trial, i + 1, words[i])
    n, m, least = len(words), len(trial.reference), wide(_OUTSIDE)
    for j in range(trial.lows[high], trial.highs[high]):
        least = min(least, _distance(trial, high, j) + _distance(suffixes, n - high, m - j))
    return least
