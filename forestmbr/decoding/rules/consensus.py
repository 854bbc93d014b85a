"""Fast consensus decoding (DeNero, Chiang and Knight 2009)."""

from forestmbr.core.candidates import Weighting
from forestmbr.core.decision import Decision
from forestmbr.core.errors import InputError, check_count
from forestmbr.core.forest import Forest
from forestmbr.decoding.expectations import consensus_gains
from forestmbr.decoding.problem import Evidence, pose
from forestmbr.decoding.search.forest_consensus import search_for_consensus
from forestmbr.decoding.search.space import Search, searches_forest
from forestmbr.metrics.catalog import MetricLike, resolve_metric
from forestmbr.metrics.protocols import FeatureMetric


def consensus(
    evidence: Evidence,
    *,
    hypotheses: Evidence | None = None,
    metric: MetricLike = "bleu",
    k: int = 1000,
    search: Search = "kbest",
    nbest: int = 1,
    weighting: Weighting | None = None,
    pad_id: int | None = None,
) -> Decision:
    """Choose the hypothesis most like the average evidence: argmax S(e; E[features of e']).

    Time is linear in the size of the evidence and in that of the hypotheses.

    Args:
        evidence: A forest, all of whose derivations count, or `Candidates`, or a list of strings,
            token lists, token ids or derivations.
        hypotheses: What may be chosen, in any of those forms. By default, the evidence.
        metric: A feature-based or linear metric, or its name.
        k: How many of a forest's best distinct strings are hypotheses.
        search: ``forest`` looks beyond those, through the whole forest of hypotheses.
        nbest: How many strings each round of that search adds to the ranking.
        weighting: For a list: ``uniform``, ``counts``, ``scores`` or ``average``.
        pad_id: The padding among token ids.
    """
    metric = consensus_metric(metric)
    if weighting is not None and isinstance(evidence, Forest):
        raise InputError("a weighting applies to lists; a forest is weighted by its scores")
    check_count("nbest", nbest)
    whole = searches_forest(search, evidence if hypotheses is None else hypotheses)
    problem = pose(evidence, hypotheses, k=k, weighting=weighting, pad_id=pad_id)
    if problem.empty:
        return problem.give_up("consensus")
    if whole:
        return search_for_consensus(problem, metric, k=k, nbest=nbest)
    return problem.decide("consensus", consensus_gains(problem, metric))


def consensus_metric(given: MetricLike) -> FeatureMetric:
    metric = resolve_metric(given)
    if not isinstance(metric, FeatureMetric):
        raise InputError(
            f"consensus needs a metric of n-gram counts, to average them, but {metric.name} "
            "compares only pairs of texts; use the rule mbr"
        )
    return metric
