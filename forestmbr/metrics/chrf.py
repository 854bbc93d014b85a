"""Sentence chrF and chrF++ (Popović 2015, 2017), as sacreBLEU computes them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from forestmbr.core.arrays import Floats, Ints
from forestmbr.core.errors import InputError
from forestmbr.core.jit import inplace_kernel
from forestmbr.core.texts import Texts
from forestmbr.metrics.matches import Tile
from forestmbr.metrics.overlap import Overlap
from forestmbr.metrics.protocols import MatchMetric, View, check_order
from forestmbr.metrics.splitting import Characters, ChrfWords

if TYPE_CHECKING:
    from torch import Tensor

_TINY = 1e-150
"""Stands in for a zero divisor, whose dividend is zero too."""


@dataclass(frozen=True, kw_only=True)
class CHRF(MatchMetric):
    """sacreBLEU's sentence chrF divided by 100, with its options. ``word_order=2`` is chrF++.

    In consensus an order counts as soon as its expected number of n-grams is above 0, as in
    fastchrf's aggregate score. Token ids are read as characters.
    """

    char_order: int = 6
    word_order: int = 0
    beta: float = 2
    lowercase: bool = False
    whitespace: bool = False
    eps_smoothing: bool = False

    def __post_init__(self) -> None:
        check_order("word_order", self.word_order, least=0)
        check_order("char_order", self.char_order, least=0 if self.word_order else 1)
        if not 0 <= self.beta <= 1e6:
            raise InputError(f"beta must be from 0 to 1e6, not {self.beta}")

    @cached_property
    def views(self) -> Sequence[View]:
        characters = Characters(lowercase=self.lowercase, whitespace=self.whitespace)
        words = ChrfWords(lowercase=self.lowercase)
        views = View(characters, self.char_order), View(words, self.word_order)
        return [view for view in views if view.order]

    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        """Yield the matrix's tiles, computing only half of a square.

        Swapping two texts only swaps precision and recall.
        """
        if hypotheses is not evidence or self.eps_smoothing:
            yield from super().tiles(hypotheses, evidence, source)
            return
        for rows, columns, statistics in self.overlap(evidence, evidence).tiles(triangle=True):
            scores, swapped = self._both_ways(*statistics)
            yield Tile(rows, columns, scores)
            if (below := min(rows.start, columns.stop) - columns.start) > 0:
                yield Tile(slice(columns.start, columns.start + below), rows, swapped[:, :below].T)

    def from_matches(
        self, matches: Ints | Floats, hypothesis_totals: Floats, evidence_totals: Floats
    ) -> Floats:
        if not self.eps_smoothing:
            return self._both_ways(matches, hypothesis_totals, evidence_totals)[0]
        scores, factor = np.zeros((len(matches), matches.shape[2])), float(self.beta) ** 2
        _mean_of_f_scores(matches, hypothesis_totals, evidence_totals, factor, scores)
        return scores

    @property
    def concave(self) -> bool:
        return True

    def upper_bounds(self, overlap: Overlap, probabilities: Floats) -> Floats:
        """Return F(E[P], E[R]), as the F-score is concave in precision and recall.

        The shorter and the longer evidence count apart, which is tighter and takes no more passes.
        """
        if self.eps_smoothing:
            return super().upper_bounds(overlap, probabilities)
        own, other = overlap.hypothesis_totals, overlap.evidence_totals.T
        shares = probabilities / np.maximum((other > 0).sum(axis=1), 1)
        longer = other[:, 0] > probabilities @ other[:, 0]
        halves, weights = (
            np.stack([shares * ~longer, shares * longer], 1),
            np.empty((*other.shape, 4)),
        )
        weights[..., :2] = halves[:, None]
        weights[..., 2:] = halves[:, None] / np.maximum(other, 1)[..., None]
        sums = overlap.weighted_matches(np.arange(overlap.width), weights)
        precision = np.einsum("hnk,hn->hk", sums[..., :2], 1 / np.maximum(own, 1))
        recall, factor = np.einsum("hnk->hk", sums[..., 2:]), float(self.beta) ** 2
        scores: Floats = (1 + factor) * precision * recall / (factor * precision + recall + _TINY)
        return (scores[:, 0] + scores[:, 1]) * _fewer_orders(own, other)

    def _both_ways(
        self, matches: Ints | Floats, hypothesis_totals: Floats, evidence_totals: Floats
    ) -> tuple[Floats, Floats]:
        """The scores, and those with the two texts in each other's roles."""
        shape, factor = (len(matches), matches.shape[2]), float(self.beta) ** 2
        scores, swapped = np.empty(shape), np.empty(shape)
        totals = hypothesis_totals, evidence_totals
        scratch = np.empty(evidence_totals.shape), np.empty(shape[1])
        _f_score_of_means(matches, *totals, factor, *scratch, scores, swapped)
        return scores, swapped

    def from_match_tensors(
        self, matches: Iterator[Tensor], hypothesis_totals: Tensor, evidence_totals: Tensor
    ) -> Tensor:
        factor = float(self.beta) ** 2
        own, other = hypothesis_totals.clamp(min=1), evidence_totals.clamp(min=1)
        if self.eps_smoothing:
            scores = next(matches) / (own[0] + factor * other[0])
            for row, counts in enumerate(matches, 1):
                scores.addcdiv_(counts, own[row] + factor * other[row])
            return scores.mul_((1 + factor) / len(own))
        # Each pass over the matrix counts, so constants go into the totals.
        own, other, counts = (1 + factor) / own, 1 / other, next(matches)
        scores, recalls = counts * own[0], own.new_full((1,), _TINY).addcmul(counts, other[0])
        for row, counts in enumerate(matches, 1):
            scores.addcmul_(counts, own[row])
            recalls.addcmul_(counts, other[row])
        divisors = recalls.add(scores, alpha=factor / (1 + factor))
        # In each view, the orders that count are those of the shorter text.
        views = slice(self.char_order), slice(self.char_order, None)
        sides = hypothesis_totals > 0, evidence_totals > 0
        orders = [
            sides[0][view].sum(0).byte().minimum(sides[1][view].sum(0).byte())
            for view in views
            if len(sides[0][view])
        ]
        return scores.mul_(recalls).div_(divisors.mul_(sum(orders[1:], orders[0]).clamp_(min=1)))


def _fewer_orders(totals: Floats, evidence_totals: Floats) -> Floats:
    """Return the most that each hypothesis can raise a mean over the evidence's own orders.

    A hypothesis that is too short for an order takes that order out of the mean.
    """
    bits = 1 << np.arange(totals.shape[1])
    own, others = (totals > 0) @ bits, np.unique((evidence_totals > 0) @ bits)
    shared = np.bitwise_count(own & others[:, None])
    ratios: Floats = np.bitwise_count(others[:, None]) / np.where(shared, shared, np.inf)
    return np.max(ratios, axis=0, out=np.empty(len(own)))


@inplace_kernel
def _f_score_of_means(
    matches: Ints | Floats,
    totals: Floats,
    evidence_totals: Floats,
    factor: float,
    inverses: Floats,
    orders: Floats,
    scores: Floats,
    swapped: Floats,
) -> None:
    """Fill ``scores`` and ``swapped`` with the F-scores of mean precision and recall.

    The means are over the orders of which both texts have an n-gram.
    """
    for order in range(len(inverses)):
        for column, total in enumerate(evidence_totals[order]):
            inverses[order, column] = (total > 0) / max(total, _TINY)
    for text in range(len(scores)):
        precisions, recalls, same_orders = scores[text], swapped[text], text > 0
        for order in range(len(inverses)):
            same_orders &= (totals[text, order] > 0) == (totals[text - 1, order] > 0)
        for column in range(len(recalls)):
            precisions[column] = recalls[column] = 0.0
            orders[column] = orders[column] if same_orders else 0.0
        for order in range(len(inverses)):
            if totals[text, order] == 0:
                continue
            counts, own, other = matches[text, order], 1 / totals[text, order], inverses[order]
            for column in range(len(recalls)):
                precisions[column] += counts[column] * own
                recalls[column] += counts[column] * other[column]
            if not same_orders:
                for column in range(len(recalls)):
                    orders[column] += other[column] > 0
        for column in range(len(recalls)):
            precision, recall = precisions[column], recalls[column]
            product, count = (1 + factor) * precision * recall, orders[column]
            precisions[column] = product / ((factor * precision + recall) * count + _TINY)
            recalls[column] = product / ((factor * recall + precision) * count + _TINY)


@inplace_kernel
def _mean_of_f_scores(
    matches: Ints | Floats, totals: Floats, evidence_totals: Floats, factor: float, scores: Floats
) -> None:
    share = (1 + factor) / len(evidence_totals)
    for text in range(len(scores)):
        for order in range(len(evidence_totals)):
            row, counts, other = scores[text], matches[text, order], evidence_totals[order]
            own = max(totals[text, order], 1.0)
            for column in range(len(row)):
                row[column] += share * counts[column] / (own + factor * other[column])
