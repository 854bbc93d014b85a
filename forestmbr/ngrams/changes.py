"""The n-gram occurrences of long texts, as those of a base text and each text's few changes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import (
    Bools,
    Floats,
    Ints,
    Longs,
    Sequences,
    offsets_of,
    row_of_each,
    spread,
)
from forestmbr.core.jit import inplace_kernel
from forestmbr.ngrams.table import ABSENT, NgramTable, number_ngrams


class Changes(NamedTuple):
    """Like `Occurrences`: feature ``f`` is n-gram ``ngrams[f]`` after ``ranks[f]`` of its like.

    Text ``texts[c]`` has ``features[c]`` though the base lacks it, or the other way round.
    """

    table: NgramTable
    offsets: Longs  # as if the texts were spelled out
    ngrams: Ints
    ranks: Ints
    in_base: Bools
    texts: Longs  # rising
    features: Longs
    order: int

    def sums(self, values: Floats, texts: int) -> Floats:
        """For each of the first texts, and each order, the sum of a value over its features."""
        rows, in_base = self.table.orders[self.ngrams] - 1, self.in_base
        signed = np.where(in_base[self.features], -1.0, 1.0) * values[self.features]
        cells = self.texts * self.order + rows[self.features]
        changed = np.bincount(cells, signed, (len(self.offsets) - 1) * self.order)
        base = np.bincount(rows, values * in_base, self.order)
        sums: Floats = (changed.reshape(-1, self.order)[:texts] + base).astype(np.float64)
        return sums

    def features_of(self, text: int) -> Longs:
        present = self.in_base.copy()
        present[self.features[self.texts == text]] ^= True
        return np.flatnonzero(present)

    def matches(self, height: int) -> Iterator[Ints]:
        """Yield the clipped matches (text, order, text) of all pairs, this many rows at a time.

        Two texts share the base, less what either lost, plus the changes that both made.
        """
        size, in_base = len(self.offsets) - 1, self.in_base
        kept = self.sums(in_base.astype(np.float64), size).astype(np.int32)
        rows = self.table.orders[self.ngrams] - 1
        whole = np.bincount(rows[in_base], minlength=self.order).astype(np.int32)
        changes = np.searchsorted(self.texts, np.arange(size + 1))
        holders = self.texts[np.argsort(self.features, kind="stable")]
        postings = offsets_of(np.bincount(self.features))
        for first in range(0, size, height):
            matches = (kept[first : first + height] - whole)[:, :, None] + kept.T.copy()
            _add_shared(changes[first:], self.features, rows, postings, holders, matches)
            yield matches


def number_changes(abridged: Sequences, order: int, *, presence: bool = False) -> Changes:
    """Number the occurrences in texts that are given as by `Variants.abridged`."""
    table, ids = number_ngrams(abridged, order)
    offsets, lengths = abridged.offsets, abridged.lengths
    base = np.bincount(ids[:, : offsets[1]].ravel() + 1, minlength=table.size + 1)[1:]
    net = np.zeros_like(ids)
    _net_counts(offsets, ids, np.zeros(table.size, np.int32), net)
    places, rows = np.nonzero(net.T)
    ngrams = ids[rows, places]
    old, new = base[ngrams], base[ngrams] + net[rows, places]
    if presence:
        base, old, new = np.minimum(base, 1), np.minimum(old, 1), np.minimum(new, 1)
    most = base.copy()
    np.maximum.at(most, ngrams, new)
    firsts, steps = offsets_of(most), np.abs(new - old)
    owners = row_of_each(firsts)
    ranks = (np.arange(len(owners)) - firsts[owners]).astype(np.int32)
    return Changes(
        table,
        offsets_of(lengths[0] + lengths[1::2] - lengths[2::2]),
        owners,
        ranks,
        ranks < base[owners],
        (np.searchsorted(offsets[1::2], places, side="right") - 1).repeat(steps),
        spread(firsts[ngrams] + np.minimum(old, new), steps)[1],
        order,
    )


@inplace_kernel
def _net_counts(offsets: Longs, ids: Ints, counts: Ints, net: Ints) -> None:
    """Where an n-gram first occurs in a pair, write how many more the first text has of it."""
    for row in range(len(ids)):
        for text in range(1, len(offsets) - 1, 2):
            for place in range(offsets[text], offsets[text + 2]):
                if ids[row, place] != ABSENT:
                    counts[ids[row, place]] += 1 if place < offsets[text + 1] else -1
            for place in range(offsets[text], offsets[text + 2]):
                if ids[row, place] != ABSENT and counts[ids[row, place]]:
                    net[row, place], counts[ids[row, place]] = counts[ids[row, place]], 0


@inplace_kernel
def _add_shared(
    changes: Longs, features: Longs, rows: Ints, postings: Longs, holders: Longs, matches: Ints
) -> None:
    for text in range(len(matches)):
        for feature in features[changes[text] : changes[text + 1]]:
            counts = matches[text, rows[feature]]
            for other in holders[postings[feature] : postings[feature + 1]]:
                counts[other] += 1
