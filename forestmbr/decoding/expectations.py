"""Evidence and hypotheses in a metric's units, and the evidence's expected features there."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from forestmbr.core.arrays import Floats, Sequences
from forestmbr.core.derivation import Derivations
from forestmbr.core.errors import InputError
from forestmbr.core.forest import Forest
from forestmbr.core.texts import Texts
from forestmbr.decoding.abridging import abridged
from forestmbr.decoding.problem import Problem
from forestmbr.inference.inside_outside import Posteriors, inside_outside
from forestmbr.inference.rewriting import rewrite
from forestmbr.inference.subwords import retokenized
from forestmbr.metrics.catalog import MetricLike, resolve_metric
from forestmbr.metrics.occurrences import Occurrences, ngram_totals, number_occurrences
from forestmbr.metrics.protocols import Expected, FeatureMetric, View
from forestmbr.metrics.splitting import Characters, Splitter
from forestmbr.ngrams.changes import Changes, number_changes
from forestmbr.ngrams.counting import NEGLIGIBLE, total_counts
from forestmbr.ngrams.lengths import ngrams_by_order
from forestmbr.ngrams.posteriors import path_posteriors


def consensus_gains(problem: Problem, metric: FeatureMetric) -> Floats:
    """Each hypothesis's similarity to the evidence's expected features."""
    forest = problem.evidence
    if isinstance(forest, Forest):
        return forest_gains(problem, metric, posteriors_in_units(forest, metric))
    gains = metric.against([_expect_of_list(problem, view) for view in metric.views])
    return gains[problem.texts.distinct[1]]


def posteriors_in_units(forest: Forest, metric: FeatureMetric) -> Iterator[Posteriors]:
    """Yield the forest's posteriors in each of the metric's views.

    They serve any hypotheses, so they may be kept.
    """
    return (inside_outside(forest_in_units(forest, view.splitter)) for view in metric.views)


def forest_gains(problem: Problem, metric: FeatureMetric, views: Iterable[Posteriors]) -> Floats:
    """`consensus_gains`, given the evidence's `posteriors_in_units`."""
    return metric.against(list(map(partial(_expect_of_forest, problem), views, metric.views)))


def forest_in_units(forest: Forest, splitter: Splitter) -> Forest:
    """The same distribution, over the symbols that a metric counts."""
    if forest.units != "tokens":
        return retokenized(forest, splitter.split)
    if isinstance(splitter, Characters) and splitter.whitespace:
        return retokenized(replace(forest, units="text"), splitter.split)
    splitter.check_tokens()
    return forest if splitter.keeps_tokens else rewrite(forest, splitter.split_token)


def hypotheses_in_units(problem: Problem, forest: Forest, splitter: Splitter) -> Sequences:
    """The hypotheses as ids into the words of `forest_in_units`; higher ids are words it lacks."""
    hypotheses = problem.hypotheses
    if isinstance(hypotheses, Derivations) and hypotheses.forest.words is forest.words:
        return hypotheses.sequences
    # A forest made from token ids has their digits as its words.
    texts = Texts(problem.texts.strings, "tokens") if problem.texts.form == "ids" else problem.texts
    return splitter.encode([texts], forest.words)


def number_hypotheses(problem: Problem, forest: Forest, view: View) -> Occurrences | Changes:
    """The hypotheses' n-gram occurrences, over the ids of `hypotheses_in_units`."""
    short = abridged(problem, view)
    texts = hypotheses_in_units(short or problem, forest, view.splitter)
    number = number_changes if short else number_occurrences
    return number(texts, view.order, presence=view.presence)


def _expect_of_forest(problem: Problem, posteriors: Posteriors, view: View) -> Expected:
    occurrences = number_hypotheses(problem, posteriors.forest, view)
    if view.presence:
        counts = path_posteriors(posteriors, occurrences.table)
    else:
        floor = NEGLIGIBLE if isinstance(occurrences, Changes) else 0.0
        counts = total_counts(posteriors, occurrences.table, floor=floor)[1]
    totals = ngrams_by_order(posteriors, view.order)
    return Expected(occurrences, len(problem.hypotheses), counts, totals)


def _expect_of_list(problem: Problem, view: View) -> Expected:
    hypotheses, (evidence, probabilities) = problem.texts.distinct[0], problem.distribution
    occurrences = view.number(hypotheses, evidence)
    lengths = np.diff(occurrences.offsets[-len(evidence) - 1 :])
    totals = probabilities @ ngram_totals(lengths, view.order)
    return Expected(
        occurrences, len(hypotheses), occurrences.expected_counts(probabilities), totals
    )


def consensus_metric(given: MetricLike) -> FeatureMetric:
    """Return the metric, if its features can be averaged."""
    metric = resolve_metric(given)
    if not isinstance(metric, FeatureMetric):
        raise InputError(
            f"consensus needs a metric of n-gram counts, to average them, but {metric.name} "
            "compares only pairs of texts; use the rule mbr"
        )
    return metric
