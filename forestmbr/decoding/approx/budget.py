"""A limit on the pairs of texts that a metric scores for one sentence."""

from dataclasses import replace

import numpy as np

from forestmbr.core.arrays import Longs
from forestmbr.core.decision import Decision
from forestmbr.core.errors import InputError
from forestmbr.decoding.approx.halving import Estimate, halving_gains
from forestmbr.decoding.problem import Problem
from forestmbr.metrics.protocols import Metric, QualityMetric


def decide_within(
    problem: Problem, metric: Metric, kept: Longs, source: str | None, *, calls: int, seed: int
) -> Decision:
    """Decide among the ``kept`` of the distinct hypotheses: exactly, if the calls allow it."""
    if isinstance(metric, QualityMetric):
        raise InputError(f"{metric.name} scores no pairs, so limit its work by --shortlist")
    (texts, places), (evidence, probabilities) = problem.texts.distinct, problem.distribution
    kept = np.intersect1d(kept, places[problem.allowed])
    own = evidence if texts is evidence and len(kept) == len(texts) else texts.take(kept)
    needed = len(own) * len(evidence) if any(map(_scores_pairs, metric.terms)) else 0
    if needed <= calls:
        found = Estimate(metric.expected_gains(own, evidence, probabilities, source), needed)
    else:
        score = metric.pair_scorer(own, evidence, source)
        found = halving_gains(score, own, evidence, probabilities, calls=calls, seed=seed)
    gains = np.full(len(texts), -np.inf)
    gains[kept] = found.gains
    decision = problem.decide("mbr", gains[places])
    return replace(decision, calls=found.calls, approximations=("gains",) * (needed > calls))


def _scores_pairs(metric: Metric) -> bool:
    """Return whether exact gains take the whole matrix, as those of a cosine or a vote do not."""
    return type(metric).expected_gains is Metric.expected_gains
