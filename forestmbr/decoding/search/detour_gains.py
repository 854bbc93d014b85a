"""The expected BLEU or chrF of a path with a detour, from the few n-grams that the detour changes.

These gains guide a search and are never reported. They are exact if there are few evidence texts,
and the metric finds the same tokens in a text as in its pieces.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from forestmbr.core.arrays import Floats, Ints, Longs, Sequences, offsets_of
from forestmbr.core.jit import inplace_kernel, kernel, subkernel, wide
from forestmbr.core.texts import Texts
from forestmbr.inference.align.alignment import Alignment, Detours, Path
from forestmbr.inference.align.pieces import Pieces, split_pieces
from forestmbr.metrics.chunks import substitute
from forestmbr.metrics.matches import even_slices
from forestmbr.metrics.occurrences import ngram_totals, number_occurrences
from forestmbr.metrics.protocols import MatchMetric, View
from forestmbr.ngrams.table import ABSENT, EMPTY, NgramTable, find

Shares: TypeAlias = NDArray[np.float32]

_COLUMNS, _POOLS = 32, 16
"""More evidence texts than the first are pooled by length, into at most the second."""
_BATCH = 2048


class _Index(NamedTuple):
    """One view of the hypotheses and the evidence.

    Place ``p`` spells ``symbols[cuts[p]:cuts[p + 1]]``. ``shares[rows[g] + k, c]`` is the share of
    column ``c``'s texts that have n-gram ``g`` more than ``k`` times.
    """

    order: int
    symbols: Ints
    cuts: Longs
    rows: Longs
    shares: Shares


class Guide:
    """Scores detours, in a time that does not grow with the evidence or the path."""

    def __init__(
        self, alignment: Alignment, metric: MatchMetric, evidence: Texts, probabilities: Floats
    ) -> None:
        self.alignment, self._metric, own = alignment, metric, alignment.pieces
        sides = [own] if evidence is alignment.texts else [own, split_pieces(evidence)]
        columns = _pooled(sides[-1].texts.lengths, probabilities)
        self._weights = np.bincount(columns, probabilities)
        self._views = [_index(view, sides, columns, probabilities) for view in metric.views]
        self._totals = np.vstack([totals.T for *_, totals in self._views])

    def gains(self, path: Path, detours: Detours) -> Floats:
        """Return the gain of the path with each detour alone."""
        batches = even_slices(len(detours), _BATCH)
        return np.concatenate([self._gains(path, detours[rows], False) for rows in batches])

    def running_gains(self, path: Path, detours: Detours) -> Floats:
        """Return the gain with the first detour, the first two and so on, if none are close."""
        return self._gains(path, detours, True)

    def likely_best(self) -> int:
        """Return the text with the best score against the average evidence."""
        matches, totals = [], []
        for _, index, expected, _ in self._views:
            matches.append(expected)
            totals.append(ngram_totals(np.diff(index.cuts[self.alignment.offsets]), index.order))
        average = (self._totals @ self._weights)[:, None]
        gains = self._metric.from_matches(np.hstack(matches)[..., None], np.hstack(totals), average)
        return int(gains.argmax())

    def _gains(self, path: Path, detours: Detours, running: bool) -> Floats:
        matches = np.empty((len(detours), *self._totals.shape))
        totals, first = np.empty(matches.shape[:2]), 0
        for table, index, _, _ in self._views:
            _match(table, index, path, detours, running, first, matches, totals)
            first += index.order
        return self._metric.from_matches(matches, totals, self._totals) @ self._weights


def _pooled(lengths: Longs, probabilities: Floats) -> Longs:
    """Return each text's column. Columns have about equal weight, so a heavy text has its own."""
    if len(lengths) <= _COLUMNS:
        return np.arange(len(lengths))
    order = np.argsort(lengths, kind="stable")
    middles = np.empty(len(order))
    middles[order] = np.cumsum(probabilities[order]) - probabilities[order] / 2
    return np.unique((middles * _POOLS).astype(np.int64), return_inverse=True)[1]


def _index(
    view: View, sides: list[Pieces], columns: Longs, probabilities: Floats
) -> tuple[NgramTable, _Index, Floats, Floats]:
    """Return the n-grams, their index, each hypothesis's mean matches and each column's totals."""
    spelled, texts = view.splitter.encode([side.distinct for side in sides]), sides[0].texts
    cuts, hypotheses = offsets_of(spelled.lengths[texts.symbols]), texts.size
    for side in sides[1:]:
        symbols = np.append(texts.symbols, side.texts.symbols + len(sides[0].distinct))
        texts = Sequences(offsets_of(np.append(texts.lengths, side.texts.lengths)), symbols)
    texts = substitute(texts, spelled)
    found = number_occurrences(texts, view.order)
    rows = offsets_of(np.bincount(found.ngrams))
    row_of, offsets = rows[found.ngrams] + found.ranks, texts.offsets[-len(columns) - 1 :]
    shares = np.zeros((rows[-1], _COLUMNS), np.float32)  # all of them, for whole vectors
    parts, means = (
        probabilities / np.bincount(columns, probabilities)[columns],
        np.zeros(len(row_of)),
    )
    _spread(offsets, found.features, row_of, columns, parts, probabilities, shares, means)
    lengths = np.bincount(columns, parts * np.diff(offsets)).round()
    return (
        found.table,
        _Index(view.order, texts.symbols, cuts, rows, shares),
        found.sums(means, hypotheses),
        ngram_totals(lengths, view.order),
    )


@inplace_kernel
def _spread(
    offsets: Longs,
    features: Ints,
    row_of: Longs,
    columns: Longs,
    parts: Floats,
    weights: Floats,
    shares: Shares,
    means: Floats,
) -> None:
    for order in range(len(features)):
        for text in range(len(columns)):
            column, part = np.uint64(columns[text]), np.float32(parts[text])
            for feature in features[order, offsets[text] : offsets[text + 1]]:
                shares[np.uint64(row_of[np.uint32(feature)]), column] += part
                means[np.uint32(feature)] += weights[text]


@kernel
def _match(
    table: NgramTable,
    index: _Index,
    path: Path,
    detours: Detours,
    running: bool,
    first: int,
    matches: Floats,
    totals: Floats,
) -> None:
    """Fill this view's orders, from ``first`` on, of each detour's matches and totals."""
    order, symbols, cuts = index.order, index.symbols, index.cuts
    marks = np.zeros(len(path) + 1, np.int64)
    for step in range(len(path)):
        marks[step + 1] = marks[step] + cuts[path[step] + 1] - cuts[path[step]]
    size, longest = marks[-1], 0
    for detour in detours:
        longest = max(longest, cuts[detour[3]] - cuts[detour[2]])
    text, window = np.empty(size, np.int32), np.empty(longest + 2 * order, np.int32)
    for step in range(len(path)):
        for at in range(marks[step + 1] - marks[step]):
            text[marks[step] + at] = symbols[cuts[path[step]] + at]
    counts, changes = np.zeros(len(index.rows), np.int32), np.zeros(len(index.rows), np.int32)
    touched = np.empty((size + longest + 2 * order) * order, np.int32)
    base = np.zeros((order, index.shares.shape[1]), np.float32)
    added = np.empty_like(base)
    used = _tally(table, text, wide(0), size, order, wide(1), changes, touched, wide(0))
    _settle(table, index, touched[:used], changes, counts, True, base)

    length = size
    for row in range(len(detours)):
        low, high = marks[detours[row, 0]], marks[detours[row, 1]]
        start, stop = cuts[detours[row, 2]], cuts[detours[row, 3]]
        while low < high and start < stop and text[low] == symbols[start]:
            low, start = low + 1, start + 1
        while low < high and start < stop and text[high - 1] == symbols[stop - 1]:
            high, stop = high - 1, stop - 1
        before, after = min(low, order - 1), min(size - high, order - 1)
        end = before + stop - start
        for at in range(end + after):
            inside = before <= at < end
            outside = low - before + at if at < before else high + at - end
            window[at] = symbols[start + at - before] if inside else text[outside]
        used = _tally(table, text, low, high, order, wide(-1), changes, touched, wide(0))
        used = _tally(
            table, window[: end + after], before, end, order, wide(1), changes, touched, used
        )
        if row == 0 or not running:
            length = size
            added.fill(0)
        _settle(table, index, touched[:used], changes, counts, running, added)
        length += stop - start - (high - low)
        for n in range(order):
            totals[row, first + n] = max(length - n, 0)
            own, old, new = matches[row, first + n], base[n], added[n]
            for column in range(len(own)):
                own[column] = max(old[column] + new[column], np.float32(0))


@subkernel
def _tally(
    table: NgramTable,
    text: Ints,
    low: int,
    high: int,
    order: int,
    sign: int,
    changes: Ints,
    touched: Ints,
    used: int,
) -> int:
    """Count the known n-grams that begin before ``high`` and end at or after ``low``."""
    for start in range(max(low - order + 1, 0), high):
        ngram = wide(EMPTY)
        for end in range(start, min(start + order, len(text))):
            ngram = find(table, ngram, wide(text[np.uint64(end)]))
            if ngram == ABSENT:
                break
            if end >= low:
                changes[np.uint64(ngram)] += sign
                touched[np.uint64(used)] = ngram
                used += 1
    return used


@subkernel
def _settle(
    table: NgramTable,
    index: _Index,
    touched: Ints,
    changes: Ints,
    counts: Ints,
    keep: bool,
    matches: Shares,
) -> None:
    """Add what the changes in counts do to the clipped matches, and clear them."""
    for entry in touched:
        ngram = np.uint64(entry)
        change, count = changes[ngram], counts[ngram]
        if change == 0:
            continue
        sign, order = np.float32(1 if change > 0 else -1), np.uint64(table.orders[ngram] - 1)
        low = index.rows[entry] + max(count + min(change, 0), 0)
        high = min(index.rows[entry] + count + max(change, 0), index.rows[entry + 1])
        for row in range(low, high):
            own, shares = matches[order], index.shares[np.uint64(row)]
            for column in range(len(own)):
                own[column] += sign * shares[column]
        changes[ngram], counts[ngram] = 0, count + change * keep
