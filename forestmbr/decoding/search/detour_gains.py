"""The expected BLEU or chrF of a path with a detour, from the few n-grams that the detour changes.

These gains guide a search and are never reported. They are exact if there are few evidence texts,
and the metric finds the same tokens in a text as in its pieces. If it does, the guide's n-grams
also give the exact gains of whole texts, which saves numbering them again.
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
from forestmbr.metrics.matches import even_slices, match_tiles
from forestmbr.metrics.occurrences import Occurrences, ngram_totals, number_occurrences
from forestmbr.metrics.protocols import MatchMetric, View
from forestmbr.ngrams.table import ABSENT, EMPTY, NgramTable, find

Shares: TypeAlias = NDArray[np.float32]
_Tally: TypeAlias = tuple[Ints, Longs, Ints, Shares, Ints, Ints, Ints]
"""A path's symbols, marks, n-gram counts and matches, and then room to work in."""

_COLUMNS, _POOLS = 32, 16
"""More evidence texts than the first are pooled by length, into at most the second."""
_BATCH, _BLOCK = 2048, 1024


class _Index(NamedTuple):
    """One view of the hypotheses and the evidence.

    Place ``p`` spells ``symbols[cuts[p]:cuts[p + 1]]``. ``shares[rows[g] + k, c]`` is the share of
    column ``c``'s texts that have n-gram ``g`` more than ``k`` times.
    """

    table: NgramTable
    order: int
    symbols: Ints
    cuts: Longs
    rows: Longs
    shares: Shares


class _Spelling(NamedTuple):
    """A path in one view: its symbols, where each step begins, and the n-grams that are known."""

    text: Ints
    marks: Longs
    ngrams: Ints
    counts: Ints


class Guide:
    """Scores detours, in a time that does not grow with the evidence or the path."""

    def __init__(
        self, alignment: Alignment, metric: MatchMetric, evidence: Texts, probabilities: Floats
    ) -> None:
        self.alignment, self._metric, self._probabilities = alignment, metric, probabilities
        sides, pieces = [alignment.texts], [alignment.pieces]
        if evidence is not alignment.texts:
            sides, pieces = [*sides, evidence], [*pieces, split_pieces(evidence)]
        columns = _pooled(pieces[-1].texts.lengths, probabilities)
        self._weights = np.bincount(columns, probabilities)
        parts = probabilities / self._weights[columns]

        self.is_faithful = True
        """Whether the metric finds the same tokens in each of the texts as in its pieces."""
        self._numbered, self._indexes, totals, pooled = [], [], [], []
        for view in metric.views:
            texts, cuts, same = _encode(view, sides, pieces)
            self.is_faithful &= same
            found = number_occurrences(texts, view.order, presence=view.presence)
            self._numbered.append(found)
            self._indexes.append(_index(found, texts.symbols, cuts, columns, parts))
            lengths = texts.lengths
            totals.append(ngram_totals(lengths, view.order))
            lengths = np.bincount(columns, parts * lengths[-len(columns) :]).round()
            pooled.append(ngram_totals(lengths, view.order).T)
        self._text_totals = np.concatenate(totals, axis=1)
        self._evidence_totals = self._text_totals[-len(columns) :].T.copy()
        self._totals = np.ascontiguousarray(np.concatenate(pooled))

    def gains(self, path: Path, detours: Detours) -> Floats:
        """Return the gain of the path with each detour alone."""
        if len(detours) <= _BATCH:
            return self._gains(path, detours, False, [slice(None)])
        # Detours near each other look up the same n-grams, which are then in the cache.
        order, gains = detours[:, 0].argsort(), np.empty(len(detours))
        gains[order] = self._gains(path, detours[order], False, even_slices(len(order), _BATCH))
        return gains

    def running_gains(self, path: Path, detours: Detours) -> Floats:
        """Return the gain with the first detour, the first two and so on, if none are close."""
        return self._gains(path, detours, True, [slice(None)])

    def likely_best(self) -> int:
        """Return the text with the best score against the average evidence."""
        size, matches = len(self.alignment.texts), []
        for found, index in zip(self._numbered, self._indexes, strict=True):
            means = index.shares[:, : len(self._weights)] @ self._weights
            matches.append(found.sums(means[index.rows[found.ngrams] + found.ranks], size))
        totals, average = self._text_totals[:size], (self._totals @ self._weights)[:, None]
        gains = self._metric.from_matches(np.hstack(matches)[..., None], totals, average)
        return int(gains.argmax())

    def exact_gains(self) -> Floats:
        """Return the gains of the aligned texts. The guide must be faithful."""
        gains, width = np.zeros(len(self.alignment.texts)), len(self._probabilities)
        for rows, columns, matches in match_tiles(self._numbered, len(gains), width):
            totals = self._text_totals[rows], self._evidence_totals[:, columns].copy()
            scores = self._metric.from_matches(matches, *totals)
            gains[rows] += scores @ self._probabilities[columns]
        return gains

    def exact_gain(self, path: Path) -> float | None:
        """Likewise for any path, unless the metric finds other tokens in it than in its pieces."""
        pieces = self.alignment.pieces.distinct.take(self.alignment.symbols[path])
        whole = Texts([self.alignment.spell(path)], pieces.form)
        matches, totals = [], []
        for view, found, index in zip(
            self._metric.views, self._numbered, self._indexes, strict=True
        ):
            offsets, symbols = view.splitter.encode([whole, pieces])
            if symbols[: offsets[1]].tobytes() != symbols[offsets[1] :].tobytes():
                return None
            shared = _spell(index, path).counts[found.ngrams] > found.ranks
            sums = found.sums(shared.astype(np.float64), len(self._text_totals))
            matches.append(sums[-len(self._probabilities) :].T)
            totals.append(ngram_totals(offsets[1:2], view.order))
        scores = self._metric.from_matches(
            np.concatenate(matches)[None].copy(), np.concatenate(totals, 1), self._evidence_totals
        )
        return float(scores[0] @ self._probabilities)

    def _gains(self, path: Path, detours: Detours, running: bool, batches: list[slice]) -> Floats:
        tallies = [_prepare(index, path, detours) for index in self._indexes]
        gains = np.empty(len(detours))
        for rows in batches:
            matches = np.empty((len(detours[rows]), *self._totals.shape))
            totals, first = np.empty(matches.shape[:2]), 0
            for index, tally in zip(self._indexes, tallies, strict=True):
                _match(index, tally, detours[rows], running, first, matches, totals)
                first += index.order
            gains[rows] = self._metric.from_matches(matches, totals, self._totals) @ self._weights
        return gains


def _pooled(lengths: Longs, probabilities: Floats) -> Longs:
    """Return each text's column. Columns have about equal weight, so a heavy text has its own."""
    if len(lengths) <= _COLUMNS:
        return np.arange(len(lengths))
    order = np.argsort(lengths, kind="stable")
    middles = np.empty(len(order))
    middles[order] = np.cumsum(probabilities[order]) - probabilities[order] / 2
    return np.unique((middles * _POOLS).astype(np.int64), return_inverse=True)[1]


def _encode(view: View, sides: list[Texts], pieces: list[Pieces]) -> tuple[Sequences, Longs, bool]:
    """Return the texts as their pieces' symbols, and where each place of the first side begins.

    The flag says whether the whole texts have the same symbols. Splitting them in the same call
    costs little, as most of their words are pieces.
    """
    offsets, symbols = view.splitter.encode([*sides, *(side.distinct for side in pieces)])
    size, texts = sum(map(len, sides)), pieces[0].texts
    spelled = Sequences(offsets[size:], symbols)
    cuts = offsets_of(spelled.lengths[texts.symbols])
    for side in pieces[1:]:
        joined = np.append(texts.symbols, side.texts.symbols + len(pieces[0].distinct))
        texts = Sequences(offsets_of(np.append(texts.lengths, side.texts.lengths)), joined)
    texts = substitute(texts, spelled)
    whole = offsets[: size + 1].tobytes(), symbols[: offsets[size]].tobytes()
    return texts, cuts, whole == (texts.offsets.tobytes(), texts.symbols.tobytes())


def _index(found: Occurrences, symbols: Ints, cuts: Longs, columns: Longs, parts: Floats) -> _Index:
    """``parts`` has each evidence text's share of its column."""
    rows = offsets_of(np.bincount(found.ngrams))
    width = (columns.max() | 7) + 1  # whole vectors
    shares = np.zeros((rows[-1], width), np.float32)
    offsets = found.offsets[-len(columns) - 1 :]
    _spread(offsets, found.features, rows[found.ngrams] + found.ranks, columns, parts, shares)
    return _Index(found.table, len(found.features), symbols, cuts, rows, shares)


@inplace_kernel
def _spread(
    offsets: Longs, features: Ints, row_of: Longs, columns: Longs, parts: Floats, shares: Shares
) -> None:
    """Long texts go a block at a time, since they share the rows of the same passage."""
    blocks = (offsets[-1] - offsets[0]) // (len(columns) * _BLOCK) + 1
    for order in range(len(features)):
        for block in range(blocks):
            for text in range(len(columns)):
                column, part = np.uint64(columns[text]), np.float32(parts[text])
                start, size = offsets[text], offsets[text + 1] - offsets[text]
                low, high = start + size * block // blocks, start + size * (block + 1) // blocks
                for feature in features[order, low:high]:
                    shares[np.uint64(row_of[np.uint32(feature)]), column] += part


@kernel
def _spell(index: _Index, path: Path) -> _Spelling:
    table, order, symbols, cuts, rows, _ = index
    marks = np.zeros(len(path) + 1, np.int64)
    for step in range(len(path)):
        marks[step + 1] = marks[step] + cuts[path[step] + 1] - cuts[path[step]]
    text, ngrams = np.empty(marks[-1], np.int32), np.empty(marks[-1] * order, np.int32)
    for step in range(len(path)):
        for at in range(marks[step + 1] - marks[step]):
            text[marks[step] + at] = symbols[cuts[path[step]] + at]
    counts = np.zeros(len(rows), np.int32)
    used = _tally(table, text, wide(0), len(text), order, wide(1), counts, ngrams, wide(0))
    return _Spelling(text, marks, ngrams[:used], counts)


@kernel
def _prepare(index: _Index, path: Path, detours: Detours) -> _Tally:
    text, marks, ngrams, changes = _spell(index, path)
    order, longest = index.order, 0
    for row in range(len(detours)):
        longest = max(longest, index.cuts[detours[row, 3]] - index.cuts[detours[row, 2]])
    window, counts = np.empty(longest + 2 * order, np.int32), np.zeros_like(changes)
    touched = np.empty((len(text) + len(window)) * order, np.int32)
    sums = np.zeros((2, order, index.shares.shape[1]), np.float32)
    _settle(index, ngrams, changes, counts, True, sums[0])
    return text, marks, counts, sums, changes, window, touched


@inplace_kernel
def _match(
    index: _Index,
    tally: _Tally,
    detours: Detours,
    running: bool,
    first: int,
    matches: Floats,
    totals: Floats,
) -> None:
    """Fill this view's orders, from ``first`` on, of each detour's matches and totals."""
    table, order, symbols, cuts, _, _ = index
    text, marks, counts, sums, changes, window, touched = tally
    base, added = sums[0], sums[1]
    length = size = len(text)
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
        _settle(index, touched[:used], changes, counts, running, added)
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
        sign, order = np.float32(1 if change > 0 else -1), np.uint64(index.table.orders[ngram] - 1)
        low = index.rows[ngram] + max(count + min(change, 0), 0)
        high = min(index.rows[ngram] + count + max(change, 0), index.rows[ngram + np.uint64(1)])
        for row in range(low, high):
            own, shares = matches[order], index.shares[np.uint64(row)]
            for column in range(len(own)):
                own[column] += sign * shares[column]
        changes[ngram], counts[ngram] = 0, count + change * keep
