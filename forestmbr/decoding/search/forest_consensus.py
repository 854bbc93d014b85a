"""Consensus beyond the k best."""

from dataclasses import replace

import numpy as np

from forestmbr.core.arrays import Floats, Longs, frozen
from forestmbr.core.decision import Decision
from forestmbr.core.derivation import Derivations
from forestmbr.core.forest import Forest
from forestmbr.decoding.expectations import consensus_gains, forest_in_units, number_hypotheses
from forestmbr.decoding.problem import Problem
from forestmbr.decoding.search.hill_climb import Target, climb, climbable
from forestmbr.decoding.search.space import search_space, with_found
from forestmbr.inference.inside_outside import inside_outside
from forestmbr.metrics.occurrences import ngram_totals
from forestmbr.metrics.protocols import Metric
from forestmbr.ngrams.inventory import take_inventory
from forestmbr.ngrams.lengths import ngrams_by_order
from forestmbr.ngrams.posteriors import RARE


def search_for_consensus(problem: Problem, metric: Metric, *, k: int, nbest: int) -> Decision:
    """Add what a climb finds to the k best, so that the gain is never below theirs."""
    scorer = climbable(metric)
    best = problem.hypotheses
    assert isinstance(best, Derivations)
    if len(best) < k:  # these are all the forest's strings
        return problem.decide("consensus", consensus_gains(problem, scorer))
    ((splitter, order, _),) = scorer.views
    evidence = problem.evidence
    if not isinstance(evidence, Forest):
        scores = frozen(evidence.log_weights(problem.weighting), np.float64)
        evidence = replace(evidence.to_forest(), scores=scores)
    posteriors = inside_outside(forest_in_units(evidence, splitter))
    # Rare n-grams would add many contexts and little gain. The final scores count them.
    floor = 0.0 if best.variants is None else RARE
    table, counts, _ = take_inventory(posteriors, order, floor=floor).above(RARE)
    totals = ngrams_by_order(posteriors, order)[:, None]

    def similarity(matches: Floats, lengths: Longs) -> Floats:
        return scorer.from_matches(matches[:, :, None], ngram_totals(lengths, order), totals)[:, 0]

    space = search_space(best.forest, evidence.units, splitter, posteriors.forest.words)
    start = number_hypotheses(problem, space, scorer.views[0])
    problem = with_found(
        problem, climb(space, Target(table, counts, order, similarity), start, nbest)
    )
    decision = problem.decide("consensus", consensus_gains(problem, scorer))
    return replace(decision, approximations=("search",))
