"""Exact MBR without the matrix: bound every gain, and score only the hypotheses that could win."""

import numpy as np

from forestmbr.core.arrays import Floats, Longs
from forestmbr.core.decision import TIE, Decision, changed, rank
from forestmbr.decoding.problem import Problem
from forestmbr.metrics.overlap import LANES, Overlap
from forestmbr.metrics.protocols import MatchMetric

FEWEST_TEXTS = 256
"""With fewer distinct texts on either side, the whole matrix is about as quick."""

_MOST_PASSES = 3
"""For more hypotheses than this many passes score, it pays to index the evidence."""
_ROUNDING = 1e-9
"""More than the relative error of a bound or a gain, which are sums of positive terms."""


def worth_bounding(problem: Problem, metric: MatchMetric) -> bool:
    sizes = len(problem.texts.distinct[0]), len(problem.distribution[0])
    return min(sizes) >= FEWEST_TEXTS and metric.concave


def decide_by_bounds(problem: Problem, metric: MatchMetric) -> Decision:
    blank = problem.decide("mbr", np.zeros(len(problem.hypotheses)))
    return changed(blank, gains=BoundedGains(problem, metric))


class BoundedGains:
    """A decision's `LazyGains`. It keeps texts and bounds but no n-grams, to stay small."""

    def __init__(self, problem: Problem, metric: MatchMetric) -> None:
        self._metric, self._allowed = metric, problem.allowed
        self._texts, self._places = problem.texts.distinct
        self._evidence, self._probabilities = problem.distribution
        # Of equal texts, the first that may be chosen stands for all.
        allowed = np.flatnonzero(self._allowed)
        self._positions = allowed[np.sort(np.unique(self._places[allowed], return_index=True)[1])]
        overlap = metric.overlap(self._texts, self._evidence)
        bounds = metric.upper_bounds(overlap, self._probabilities) * (1 + _ROUNDING)
        rows = self._places[self._positions]
        self._waiting = rows[np.argsort(-bounds[rows], kind="stable")]
        self._bounds, self._gains = bounds, np.full(len(bounds), -np.inf)
        self._settle(1, overlap)

    def best(self, n: int) -> list[int]:
        self._settle(max(n, 1))
        gains = self._gains[self._places[self._positions]]
        scored = np.flatnonzero(gains > -np.inf)
        return list(map(int, self._positions[scored[rank(gains[scored])[:n]]]))

    def at(self, position: int) -> float:
        if not self._allowed[position]:
            return -np.inf
        row = self._places[position]
        if self._gains[row] == -np.inf:
            self._waiting = self._waiting[self._waiting != row]
            self._score(self._metric.overlap(self._texts, self._evidence), np.array([row]))
        return float(self._gains[row])

    def all(self) -> Floats:
        gains = self._metric.expected_gains(self._texts, self._evidence, self._probabilities, None)
        # What has been reported stays the same to the last digit.
        gains = np.where(self._gains > -np.inf, self._gains, gains)
        return np.where(self._allowed, gains[self._places], -np.inf)

    def _settle(self, n: int, overlap: Overlap | None = None) -> None:
        """Score hypotheses, highest bound first, until no other could be among the ``n`` best."""
        passes = 0
        while rivals := self._rivals(n):
            overlap = overlap or self._metric.overlap(self._texts, self._evidence)
            few = not passes or passes * LANES + rivals <= _MOST_PASSES * LANES
            size = LANES if few and n <= _MOST_PASSES * LANES else min(rivals, n + 64 * 4**passes)
            rows, self._waiting = self._waiting[:size], self._waiting[size:]
            self._score(overlap, rows)
            passes += 1

    def _rivals(self, n: int) -> int:
        """How many hypotheses that are not scored yet could beat or tie the ``n``-th best."""
        known = np.sort(self._gains[self._gains > -np.inf])
        least = known[-n] if n <= len(known) else -np.inf
        return int(np.count_nonzero(self._bounds[self._waiting] >= least - TIE))

    def _score(self, overlap: Overlap, rows: Longs) -> None:
        gains = np.zeros(len(rows))
        for band, columns, statistics in overlap.tiles_of(rows):
            gains[band] += self._metric.from_matches(*statistics) @ self._probabilities[columns]
        self._gains[rows] = gains
