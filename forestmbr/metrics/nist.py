"""Sentence NIST (Doddington 2002), with information weights from the evidence itself."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Longs, offsets_of, row_of_each
from forestmbr.core.jit import inplace_kernel
from forestmbr.core.texts import Texts
from forestmbr.metrics.matches import TILE_CELLS, Tile, even_slices
from forestmbr.metrics.occurrences import Occurrences
from forestmbr.metrics.protocols import Expected, FeatureMetric, View, check_order
from forestmbr.metrics.splitting import Words
from forestmbr.ngrams.table import EMPTY

# The length penalty is 1/2 where the hypothesis has 2/3 of the evidence's length.
_BETA = math.log(0.5) / math.log(1.5) ** 2


@dataclass(frozen=True, kw_only=True)
class NIST(FeatureMetric):
    """NLTK's ``sentence_nist``, which is not bounded by 1. An order without n-grams adds nothing.

    An n-gram's information is log2(count of its prefix / its count), in the one evidence text or
    by the expected counts.
    """

    tokenize: str = "13a"
    lowercase: bool = False
    max_ngram_order: int = 5

    def __post_init__(self) -> None:
        check_order("max_ngram_order", self.max_ngram_order)
        Words(tokenize=self.tokenize)

    @cached_property
    def views(self) -> Sequence[View]:
        return [View(Words(tokenize=self.tokenize, lowercase=self.lowercase), self.max_ngram_order)]

    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        occurrences = self.views[0].number(hypotheses, evidence)
        offsets, width = occurrences.offsets, len(evidence)
        postings = _informative_postings(occurrences, offsets[-width - 1 :])
        lengths = np.diff(offsets)
        evidence_lengths, places = np.unique(lengths[-width:], return_inverse=True)
        for rows in even_slices(len(hypotheses), TILE_CELLS // width + 1):
            scores = np.zeros((rows.stop - rows.start, width))
            _add_precisions(offsets[rows.start :], occurrences.features, *postings, scores)
            scores *= _length_penalty(lengths[rows, None], evidence_lengths).take(places, axis=1)
            yield Tile(rows, slice(0, width), scores)

    def against(self, expected: Sequence[Expected]) -> Floats:
        (words,) = expected
        table, totals = words.occurrences.table, words.hypothesis_totals
        counts = np.append(words.totals[0], words.counts[1:])  # EMPTY is the unigrams' prefix
        information = _information(counts[table.prefixes[: table.size]], counts)
        precisions = words.matches(information) / np.maximum(totals, 1.0)
        gains: Floats = precisions.sum(axis=1) * _length_penalty(totals[:, 0], words.totals[:1])
        return gains


def _information(prefix_counts: Floats | Ints, counts: Floats | Ints) -> Floats:
    seen = (counts > 0) & (prefix_counts > 0)
    bits: Floats = np.log2(np.where(seen, prefix_counts, 1.0)) - np.log2(
        np.where(seen, counts, 1.0)
    )
    return bits


def _length_penalty(lengths: Floats | Longs, evidence_lengths: Floats | Longs) -> Floats:
    """Return NIST's penalty for a hypothesis that is shorter than the evidence.

    An empty text on either side has no matches, so its penalty only needs to be finite.
    """
    own = np.maximum(lengths, 1.0)
    penalty: Floats = np.exp(_BETA * np.log(own / np.maximum(evidence_lengths, own)) ** 2)
    return penalty


def _informative_postings(occurrences: Occurrences, offsets: Longs) -> tuple[Longs, Ints, Floats]:
    """For each feature, the texts in which it has information, and how much."""
    features = occurrences.features[:, offsets[0] :]
    counts = np.empty(features.shape, np.int32)
    tally = np.zeros(occurrences.table.size, np.int32)
    _count_within_texts(offsets - offsets[0], occurrences.ngrams[features], tally, counts)
    texts = row_of_each(offsets)
    prefix_counts = np.vstack([np.diff(offsets)[texts].astype(np.int32), counts[:-1]])
    rows, places = np.nonzero((features != EMPTY) & (prefix_counts > counts))
    by_feature = np.argsort(features[rows, places], kind="stable")
    cells = rows[by_feature], places[by_feature]
    starts = offsets_of(np.bincount(features[cells], minlength=len(occurrences.ngrams)))
    return starts, texts[cells[1]], _information(prefix_counts[cells], counts[cells])


@inplace_kernel
def _count_within_texts(offsets: Longs, ngrams: Ints, tally: Ints, counts: Ints) -> None:
    for row in range(len(ngrams)):
        for text in range(len(offsets) - 1):
            for position in range(offsets[text], offsets[text + 1]):
                tally[ngrams[row, position]] += 1
            for position in range(offsets[text], offsets[text + 1]):
                counts[row, position] = tally[ngrams[row, position]]
            for position in range(offsets[text], offsets[text + 1]):
                tally[ngrams[row, position]] = 0


@inplace_kernel
def _add_precisions(
    offsets: Longs, features: Ints, starts: Longs, texts: Ints, information: Floats, scores: Floats
) -> None:
    for text in range(len(scores)):
        row, start = scores[text], offsets[text]
        for order in range(len(features)):
            total = offsets[text + 1] - start - order
            for position in range(start, start + total):
                feature, share = features[order, position], 1 / total
                for posting in range(np.uint64(starts[feature]), np.uint64(starts[feature + 1])):
                    row[np.uint32(texts[posting])] += share * information[posting]
