"""Fast consensus decoding (DeNero, Chiang and Knight 2009)."""

from typing import TYPE_CHECKING, Annotated

from forestmbr.core.errors import InputError, check_count
from forestmbr.core.kinds import Weighting
from forestmbr.decoding.declaration import rule
from forestmbr.decoding.options import (
    METRIC,
    NFC,
    SEARCH,
    WEIGHTING,
    K,
    Search,
)
from forestmbr.metrics.catalog import MetricLike

if TYPE_CHECKING:
    from forestmbr.core.decision import Decision
    from forestmbr.decoding.problem import Evidence


@rule("consensus")
def consensus(
    evidence: "Evidence",
    *,
    hypotheses: "Evidence | None" = None,
    metric: Annotated[MetricLike, METRIC] = "bleu",
    k: Annotated[int, K] = 1000,
    search: Annotated[Search, SEARCH] = "kbest",
    nbest: int = 1,
    weighting: Annotated[Weighting | None, WEIGHTING] = None,
    pad_id: int | None = None,
    nfc: Annotated[bool | None, NFC] = None,
) -> "Decision":
    """Choose the hypothesis most like the average evidence: argmax S(e; E[features of e']).

    The metric must be feature-based or linear. Time is linear in the size of the evidence and in
    that of the hypotheses.

    Args:
        evidence: A forest, all of whose derivations count, or `Candidates`, or a list of strings,
            token lists, token ids or derivations.
        hypotheses: What may be chosen, in any of those forms. By default, the evidence.
        nbest: How many strings each round of a whole-forest search adds to the ranking.
        pad_id: The padding among token ids.
    """
    from forestmbr.core.forest import Forest
    from forestmbr.decoding.expectations import consensus_gains, consensus_metric
    from forestmbr.decoding.problem import pose
    from forestmbr.decoding.search.forest_consensus import search_for_consensus
    from forestmbr.decoding.search.space import searches_forest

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
