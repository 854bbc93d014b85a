"""BLEU and chrF against evidence that is taken to be longer or shorter than it is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from forestmbr.core.arrays import Floats, Ints
from forestmbr.metrics.protocols import MatchMetric, Metric, View

if TYPE_CHECKING:
    from torch import Tensor


def stretched(metric: Metric, ratio: float) -> Metric:
    """Return the metric with each evidence text's numbers of n-grams times the ratio, rounded.

    Systems tend to share a bias in length, which their consensus keeps and BLEU punishes.
    """
    if ratio == 1:
        return metric
    return metric.with_terms(lambda t: _Stretched(t, ratio) if isinstance(t, MatchMetric) else t)


def can_stretch(metric: Metric) -> bool:
    """Return whether the metric has a term that the ratio changes."""
    return any(isinstance(term, MatchMetric) for term in metric.terms)


@dataclass(frozen=True)
class _Stretched(MatchMetric):
    metric: MatchMetric
    ratio: float

    @property
    def views(self) -> Sequence[View]:
        return self.metric.views

    def from_matches(
        self, matches: Ints | Floats, hypothesis_totals: Floats, evidence_totals: Floats
    ) -> Floats:
        totals = (self.ratio * evidence_totals).round()
        return self.metric.from_matches(matches, hypothesis_totals, totals)

    def from_match_tensors(
        self, matches: Iterator[Tensor], hypothesis_totals: Tensor, evidence_totals: Tensor
    ) -> Tensor:
        totals = (self.ratio * evidence_totals).round()
        return self.metric.from_match_tensors(matches, hypothesis_totals, totals)
