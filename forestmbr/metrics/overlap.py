"""Weighted sums of clipped matches, in time linear in the texts and without the matrix."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Longs
from forestmbr.core.jit import inplace_kernel
from forestmbr.metrics.matches import Tile, match_tiles
from forestmbr.metrics.occurrences import Occurrences, ngram_totals
from forestmbr.ngrams.table import EMPTY

Statistics: TypeAlias = Tile[tuple[Ints | Floats, Floats, Floats]]
"""A block of matches (h, n, e), with its totals (h, n) and (n, e)."""

LANES = 4
"""How many sums one pass over the texts makes. It takes little longer than one sum would."""


class Overlap:
    """Hypotheses and evidence, numbered together: the first ``height`` texts and last ``width``.

    The orders of all views stand side by side, along the axis ``n``.
    """

    def __init__(self, views: Sequence[Occurrences], height: int, width: int) -> None:
        self.views, self.height, self.width = views, height, width
        totals = np.hstack([ngram_totals(np.diff(v.offsets), len(v.features)) for v in views])
        self.hypothesis_totals: Floats = totals[:height]  # (h, n)
        self.evidence_totals: Floats = np.ascontiguousarray(totals[-width:].T)  # (n, e)
        self._first_evidence = len(totals) - width

    def tiles(self, *, triangle: bool = False) -> Iterator[Statistics]:
        """Yield the whole matrix. With ``triangle``, a tile has no columns past its last row."""
        tiles = match_tiles(self.views, self.height, self.width, triangle=triangle)
        for rows, columns, matches in tiles:
            block = np.ascontiguousarray(self.evidence_totals[:, columns])
            yield Tile(rows, columns, (matches, self.hypothesis_totals[rows], block))

    def weighted_matches(self, columns: Longs, weights: Floats) -> Floats:
        """Sum each hypothesis's matches over some evidence: weights (e, n, k) give (h, n, k)."""
        return self._sums(columns + self._first_evidence, weights, 0, self.height)

    def tiles_of(self, rows: Longs) -> Iterator[Statistics]:
        """Like `tiles`, for these hypotheses alone and in time linear in the evidence."""
        if len(rows) <= LANES:
            lanes = np.eye(len(rows))[:, None].repeat(len(self.evidence_totals), axis=1)
            matches = self._sums(rows, lanes, self._first_evidence, self.width).T.copy()
            totals = self.hypothesis_totals[rows], self.evidence_totals
            yield Tile(slice(0, len(rows)), slice(0, self.width), (matches, *totals))
            return
        texts = np.concatenate([rows, self._first_evidence + np.arange(self.width)])
        views = [view.shared(texts, len(rows)) for view in self.views]
        yield from Overlap(views, len(rows), self.width).tiles()

    def _sums(self, sources: Longs, weights: Floats, first: int, count: int) -> Floats:
        padded = np.zeros((*weights.shape[:2], LANES))
        padded[..., : weights.shape[2]] = weights
        sums, order = np.empty((count, weights.shape[1], LANES)), 0
        for view in self.views:
            table = np.zeros((len(view.ngrams), LANES))
            _spread(view.offsets, view.features, sources, padded, order, table)
            table[EMPTY] = 0.0
            _gather(view.offsets[first:], view.features, table, order, sums)
            order += len(view.features)
        return sums[..., : weights.shape[2]]


@inplace_kernel
def _spread(
    offsets: Longs, features: Ints, texts: Longs, weights: Floats, first_order: int, table: Floats
) -> None:
    """Add each text's weights to the rows of its features."""
    for row in range(len(features)):
        for place, text in enumerate(texts):
            own = weights[place, first_order + row]
            a, b, c, d = own[0], own[1], own[2], own[3]
            for signed in features[row, offsets[text] : offsets[text + 1]]:
                sums = table[np.uint32(signed)]
                sums[0], sums[1] = sums[0] + a, sums[1] + b
                sums[2], sums[3] = sums[2] + c, sums[3] + d


@inplace_kernel
def _gather(offsets: Longs, features: Ints, table: Floats, first_order: int, sums: Floats) -> None:
    """For each text and order, add up the rows of its features."""
    for row in range(len(features)):
        for text in range(len(sums)):
            a = b = c = d = 0.0
            for signed in features[row, offsets[text] : offsets[text + 1]]:
                own = table[np.uint32(signed)]
                a, b, c, d = a + own[0], b + own[1], c + own[2], d + own[3]
            found = sums[text, first_order + row]
            found[0], found[1], found[2], found[3] = a, b, c, d
