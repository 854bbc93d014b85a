"""MBR within a budget of calls: successive halving, against the most telling evidence first.

Each round scores the hypotheses that are left against more evidence, and drops the worse half.
Evidence is not drawn at random. Texts that share their character n-grams
score alike under any sensible metric, so a few stand in for the rest, as in Bayesian quadrature.
"""

import math
from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Longs
from forestmbr.core.decision import TIE, rank
from forestmbr.core.texts import Texts
from forestmbr.metrics.chrf import CHRF
from forestmbr.metrics.pairwise import matrix_of
from forestmbr.metrics.protocols import MatchMetric, PairScorer

_POOL = 512
"""The most texts that can stand in for others. Choosing among them takes cubic time."""
_NUGGET = 0.1
"""The variance of a score that its text's n-grams do not explain, where theirs is 1."""


class Estimate(NamedTuple):
    gains: Floats
    calls: int


class _Likeness(CHRF):
    """A covariance between texts: 1 plus the cosine of their clipped character n-grams.

    Unlike chrF it is positive semidefinite. The 1 stands for the level that all scores share.
    """

    tiles = MatchMetric.tiles

    def from_matches(
        self, matches: Ints | Floats, hypothesis_totals: Floats, evidence_totals: Floats
    ) -> Floats:
        own, others = (np.maximum(t, 1.0) ** -0.5 for t in (hypothesis_totals, evidence_totals))
        cosines: Floats = np.einsum("hne,hn,ne->he", matches, own, others) / len(others)
        return 1 + cosines


class Quadrature:
    """The evidence in the order to use it, and weights that let its start stand for the whole."""

    def __init__(self, evidence: Texts, probabilities: Floats, seed: int) -> None:
        order = np.arange(len(evidence))
        if len(evidence) > _POOL:  # drawn by probability, without replacement
            noise = np.random.default_rng(seed).gumbel(size=len(evidence))
            order = np.argsort(-np.log(probabilities) - noise)
        pool = order[:_POOL].copy()
        likeness = matrix_of(_Likeness(), evidence.take(pool), evidence, None)
        picks = _most_telling(likeness[:, pool], likeness @ probabilities, probabilities[pool])
        order[:_POOL] = pool[picks]
        self.order: Longs = order
        self._likeness, self._probabilities = likeness[np.ix_(picks, order)], probabilities[order]

    def weights(self, seen: int) -> Floats:
        """Return the weights of the first texts.

        Each of the first texts keeps its probability, and gains that of the unseen like it.
        """
        own, unseen = self._probabilities[:seen].copy(), self._probabilities[seen:]
        size = min(seen, _POOL)
        covariance = self._likeness[:size, :size] + _NUGGET * np.eye(size)
        own[:size] += np.linalg.solve(covariance, self._likeness[:size, seen:] @ unseen)
        weights: Floats = own + (1 - own.sum()) / seen
        return weights


def halving_gains(
    score: PairScorer,
    hypotheses: Texts,
    evidence: Texts,
    probabilities: Floats,
    *,
    calls: int,
    seed: int,
) -> Estimate:
    """Estimate each hypothesis's gain from at most ``calls`` cells. One never scored gets -inf."""
    live, width = np.arange(len(hypotheses)), len(evidence)
    if 2 * len(live) > calls:  # a first look at all of them would leave too little for the best
        rough = CHRF().expected_gains(hypotheses, evidence, probabilities, None)
        live = np.sort(rank(rough)[: max(1, calls // 2)])
    quadrature = Quadrature(evidence, probabilities, seed)
    finalists = max(2, calls // (4 * width))
    scores, left = np.empty((len(live), 0)), calls
    rounds: list[tuple[Longs, Floats]] = []
    while True:
        to_come = 1 + max(0, math.ceil(math.log2(len(live) / finalists)))
        more = left // to_come // len(live)
        if not rounds:  # one text is a poor judge, above all of itself
            more = max(more, 2 if 4 * len(live) <= calls else 1)
        seen = scores.shape[1]
        if len(columns := quadrature.order[seen : seen + more]):
            cells = score(np.repeat(live, len(columns)), np.tile(columns, len(live)))
            scores, left = np.hstack([scores, cells.reshape(len(live), -1)]), left - len(cells)
        rounds.append((live, gains := scores @ quadrature.weights(scores.shape[1])))
        if to_come == 1 or scores.shape[1] == width:
            return Estimate(_one_ranking(rounds, len(hypotheses)), calls - left)
        kept = np.sort(rank(gains)[: max(finalists, math.ceil(len(live) / 2))])
        live, scores = live[kept], scores[kept]


def _most_telling(likeness: Floats, with_all: Floats, probabilities: Floats) -> Longs:
    """Order texts so that each most reduces the variance of the mean, given those before it.

    This is a Cholesky factorisation, with those texts as its pivots.
    """
    size = len(likeness)
    covariance = likeness + _NUGGET * np.eye(size)
    variances, with_mean = covariance.diagonal().copy(), with_all + _NUGGET * probabilities
    factor, picks = np.zeros((size, size)), np.empty(size, np.int64)
    for step in range(size):
        worth = with_mean**2 / variances
        worth[picks[:step]] = -1.0
        picks[step] = pick = np.argmax(worth >= worth.max() * (1 - TIE))
        deviation = math.sqrt(variances[pick])
        factor[step] = (covariance[pick] - factor[:step, pick] @ factor[:step]) / deviation
        with_mean -= factor[step] * with_mean[pick] / deviation
        variances -= factor[step] ** 2
        variances[pick] = np.inf
    return picks


def _one_ranking(rounds: list[tuple[Longs, Floats]], size: int) -> Floats:
    """Put each round's estimates on the level of the later ones, and below those who went on."""
    gains = np.full(size, -np.inf)
    gains[rounds[-1][0]] = rounds[-1][1]
    for live, estimates in reversed(rounds[:-1]):
        later = gains[live]
        kept = later > -np.inf
        levelled = estimates[~kept] + np.mean(later[kept] - estimates[kept])
        excess = levelled.max() - later[kept].min() + 10 * TIE
        gains[live[~kept]] = levelled - max(0.0, excess)
    return gains
