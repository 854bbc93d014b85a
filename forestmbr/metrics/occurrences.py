"""Counts as sets: "the j-th occurrence of n-gram g" is a binary feature of a text.

Two texts share min(count, count') of an n-gram's features, so clipped matches are inner products.
"""

from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Longs, Sequences, offsets_of
from forestmbr.core.jit import inplace_kernel, wide
from forestmbr.ngrams.table import ABSENT, EMPTY, NgramTable, number_ngrams


class Occurrences(NamedTuple):
    """The features of some texts, by order.

    Text ``t`` has the features ``features[n - 1, offsets[t]:offsets[t + 1]]`` of order ``n``.
    ``EMPTY`` fills the places without one. Feature ``f`` is an occurrence of ``ngrams[f]`` after
    ``ranks[f]`` others. A first occurrence has its n-gram's id.
    """

    table: NgramTable
    offsets: Longs
    features: Ints
    ngrams: Ints
    ranks: Ints

    def sums(self, values: Floats, texts: int) -> Floats:
        """For each of the first texts, and each order, the sum of a value over its features."""
        values[EMPTY] = 0.0
        sums = np.empty((texts, len(self.features)))
        _sum_by_text(self.offsets, self.features, values, sums)
        return sums

    def features_of(self, text: int) -> Ints:
        return self.features[:, self.offsets[text] : self.offsets[text + 1]]

    def expected_counts(self, probabilities: Floats) -> Floats:
        """Each n-gram's expected count, given the probabilities of the last texts."""
        shares = np.zeros(len(self.ngrams))
        _spread(self.offsets[-len(probabilities) - 1 :], self.features, probabilities, shares)
        return np.bincount(self.ngrams, shares, self.table.size).astype(np.float64, copy=False)

    def shared(self, texts: Longs, leaders: int) -> "Occurrences":
        """These texts, with only the features of the first few, under new and fewer ids."""
        kept = np.zeros(len(self.ngrams), np.bool_)
        kept[EMPTY] = True
        for text in texts[:leaders].tolist():
            kept[self.features[:, self.offsets[text] : self.offsets[text + 1]]] = True
        ids = (kept * (np.cumsum(kept) - 1)).astype(np.int32)
        offsets = offsets_of(np.diff(self.offsets)[texts])
        features = np.empty((len(self.features), offsets[-1]), np.int32)
        _renumber(self.offsets, self.features, texts, ids, features)
        return Occurrences(self.table, offsets, features, self.ngrams[kept], self.ranks[kept])


def number_occurrences(texts: Sequences, order: int, *, presence: bool = False) -> Occurrences:
    """Number the texts' n-gram occurrences as features.

    With ``presence``, only an n-gram's first occurrence in a text is a feature.
    """
    table, features = number_ngrams(texts, order)
    ngrams, ranks, successors = np.empty((3, table.size + features.size), np.int32)
    latest = np.full((table.size, 2), ABSENT, np.int32)
    size = _number_repeats(texts.offsets, features, presence, latest, ngrams, ranks, successors)
    return Occurrences(table, texts.offsets, features, ngrams[:size], ranks[:size])


def ngram_totals(lengths: Longs, order: int) -> Floats:
    """How many n-grams of each order each text has."""
    totals = np.empty((len(lengths), order))
    _fill_totals(lengths, totals)
    return totals


@inplace_kernel
def _fill_totals(lengths: Longs, totals: Floats) -> None:
    for text in range(len(totals)):
        for order in range(totals.shape[1]):
            totals[text, order] = max(lengths[text] - order, 0)


@inplace_kernel
def _number_repeats(
    offsets: Longs,
    features: Ints,
    presence: bool,
    latest: Ints,
    ngrams: Ints,
    ranks: Ints,
    successors: Ints,
) -> int:
    """Turn n-gram ids into features.

    ``latest[g]`` is g's last text, and the feature that comes next there. ``~f`` stands for the
    successor of ``f`` until that has an id.
    """
    size = len(latest)
    for first in range(size):
        ngrams[first], ranks[first], successors[first] = first, 0, EMPTY if presence else ~first
    successors[EMPTY] = EMPTY
    for row in range(len(features)):
        for text in range(len(offsets) - 1):
            own = features[row, offsets[text] : offsets[text + 1]]
            for place in range(len(own)):
                ngram = np.uint32(max(own[place], EMPTY))
                # Arithmetic, as a branch on whether it is a repeat would often be mispredicted.
                feature = ngram + (latest[ngram, 0] == text) * (latest[ngram, 1] - wide(ngram))
                if feature < 0:
                    successors[~feature], successors[size] = size, ~size
                    ngrams[size], ranks[size] = ngram, ranks[~feature] + 1
                    feature, size = size, size + 1
                own[place], latest[ngram, 0] = feature, text
                latest[ngram, 1] = successors[np.uint32(feature)]
    return size


@inplace_kernel
def _renumber(offsets: Longs, features: Ints, texts: Longs, ids: Ints, renumbered: Ints) -> None:
    for row in range(len(features)):
        place = np.uint64(0)
        for text in texts:
            for feature in features[row, offsets[text] : offsets[text + 1]]:
                renumbered[row, place] = ids[np.uint32(feature)]
                place += np.uint64(1)


@inplace_kernel
def _sum_by_text(offsets: Longs, features: Ints, values: Floats, sums: Floats) -> None:
    for row in range(len(features)):
        for text in range(len(sums)):
            total = 0.0
            for feature in features[row, offsets[text] : offsets[text + 1]]:
                total += values[np.uint32(feature)]
            sums[text, row] = total


@inplace_kernel
def _spread(offsets: Longs, features: Ints, probabilities: Floats, shares: Floats) -> None:
    for row in range(len(features)):
        for text in range(len(probabilities)):
            probability = probabilities[text]
            for feature in features[row, offsets[text] : offsets[text + 1]]:
                shares[np.uint32(feature)] += probability
