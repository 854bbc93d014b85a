"""A weighted sum of metrics. It belongs to the narrowest family that all of its terms do."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice, pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from forestmbr.core.arrays import Floats, Ints
from forestmbr.core.scores import check_finite
from forestmbr.core.texts import Texts
from forestmbr.metrics.matches import Tile, even_slices
from forestmbr.metrics.overlap import Overlap
from forestmbr.metrics.protocols import (
    Expected,
    FeatureMetric,
    MatchMetric,
    Metric,
    PairScorer,
    View,
)

if TYPE_CHECKING:
    from torch import Tensor

Summed = TypeVar("Summed", Floats, "Tensor")

_TILE_CELLS = 1 << 22


def weighted_sum(terms: Iterable[tuple[float, Metric]]) -> Metric:
    flat = tuple(
        (float(weight * inner), part)
        for weight, metric in terms
        for inner, part in (metric.weighted if isinstance(metric, _Sum) else [(1.0, metric)])
    )
    for weight, _ in flat:
        check_finite("a metric's weight", weight)
    for family, kind in (MatchMetric, _MatchSum), (FeatureMetric, _FeatureSum):
        if all(isinstance(metric, family) for _, metric in flat):
            return kind(flat)
    return _Sum(flat)


@dataclass(frozen=True, repr=False)
class _Sum(Metric):
    weighted: tuple[tuple[float, Any], ...]

    @property
    def name(self) -> str:
        return " + ".join(f"{weight:g} * {metric.name}" for weight, metric in self.weighted)

    @property
    def terms(self) -> Sequence[Metric]:
        return [metric for _, metric in self.weighted]

    def with_terms(self, change: Callable[[Metric], Metric]) -> Metric:
        return weighted_sum((weight, change(metric)) for weight, metric in self.weighted)

    @property
    def uses_torch(self) -> bool:
        return any(metric.uses_torch for metric in self.terms)

    @property
    def files(self) -> Sequence[str]:
        return [file for metric in self.terms for file in metric.files]

    def __repr__(self) -> str:
        return " + ".join(f"{weight!r} * {metric!r}" for weight, metric in self.weighted)

    def expected_gains(
        self, hypotheses: Texts, evidence: Texts, probabilities: Floats, source: str | None
    ) -> Floats:
        """Add up the terms' own, as some need no matrix."""
        asked = hypotheses, evidence, probabilities, source
        gains: Floats = _total(w * metric.expected_gains(*asked) for w, metric in self.weighted)
        return gains

    def pair_scorer(self, hypotheses: Texts, evidence: Texts, source: str | None) -> PairScorer:
        scorers = [
            (w, metric.pair_scorer(hypotheses, evidence, source)) for w, metric in self.weighted
        ]
        return lambda rows, columns: _total(w * score(rows, columns) for w, score in scorers)

    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        """Yield the sum in bands of whole rows, since each term has tiles of its own shape."""
        bands = even_slices(len(hypotheses), _TILE_CELLS // len(evidence) + 1)
        for band in bands:
            own = Texts(hypotheses.items[band], hypotheses.form) if len(bands) > 1 else hypotheses
            total = np.zeros((len(own), len(evidence)))
            for weight, metric in self.weighted:
                values = np.empty_like(total)
                for rows, columns, block in metric.tiles(own, evidence, source):
                    values[rows, columns] = block
                total += weight * values
            yield Tile(band, slice(0, len(evidence)), total)


class _FeatureSum(_Sum, FeatureMetric):
    @cached_property
    def views(self) -> Sequence[View]:
        return [view for _, metric in self.weighted for view in metric.views]

    def against(self, expected: Sequence[Expected]) -> Floats:
        views = iter(expected)
        parts: Iterator[Floats] = (
            w * m.against(list(islice(views, len(m.views)))) for w, m in self.weighted
        )
        return _total(parts)


class _MatchSum(_FeatureSum, MatchMetric):
    @cached_property
    def _orders(self) -> list[tuple[float, MatchMetric, slice]]:
        """Each term, with its part of the orders that stand side by side."""
        sizes = (sum(view.order for view in metric.views) for _, metric in self.weighted)
        cuts = pairwise(accumulate(sizes, initial=0))
        return [(*term, slice(*cut)) for term, cut in zip(self.weighted, cuts, strict=True)]

    @property
    def concave(self) -> bool:
        return all(weight >= 0 and metric.concave for weight, metric in self.weighted)

    def upper_bounds(self, overlap: Overlap, probabilities: Floats) -> Floats:
        views, sizes = iter(overlap.views), (overlap.height, overlap.width)
        parts: Iterator[Floats] = (
            w * m.upper_bounds(Overlap(list(islice(views, len(m.views))), *sizes), probabilities)
            for w, m in self.weighted
        )
        return _total(parts)

    def from_matches(
        self, matches: Ints | Floats, hypothesis_totals: Floats, evidence_totals: Floats
    ) -> Floats:
        return _total(
            weight
            * metric.from_matches(
                matches[:, own].copy(), hypothesis_totals[:, own].copy(), evidence_totals[own]
            )
            for weight, metric, own in self._orders
        )

    def from_match_tensors(
        self, matches: Iterator[Tensor], hypothesis_totals: Tensor, evidence_totals: Tensor
    ) -> Tensor:
        return _total(
            weight
            * metric.from_match_tensors(
                islice(matches, own.stop - own.start), hypothesis_totals[own], evidence_totals[own]
            )
            for weight, metric, own in self._orders
        )


def _total(parts: Iterator[Summed]) -> Summed:
    return sum(parts, next(parts))
