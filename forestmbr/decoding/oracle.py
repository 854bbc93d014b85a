"""The text in a forest that is closest to the references."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from forestmbr.core.arrays import Floats, Longs
from forestmbr.core.candidates import Candidates
from forestmbr.core.decision import Decision
from forestmbr.core.derivation import Derivations
from forestmbr.core.errors import InputError
from forestmbr.core.forest import Forest
from forestmbr.decoding.expectations import hypotheses_in_units, number_hypotheses
from forestmbr.decoding.problem import Problem, pose
from forestmbr.decoding.search.hill_climb import Target, climb, climbable, rescore
from forestmbr.decoding.search.space import search_space, with_found
from forestmbr.inference.align.closest_path import closest_path
from forestmbr.inference.edge_paths import extended
from forestmbr.inference.evidence import as_forest
from forestmbr.inference.inside_outside import inside_outside
from forestmbr.metrics.catalog import MetricLike, resolve_metric
from forestmbr.metrics.error_rates import Edits
from forestmbr.metrics.occurrences import ngram_totals, number_occurrences


def oracle(
    hypotheses: Forest | Candidates,
    references: str | Sequence[str],
    *,
    metric: MetricLike = "bleu",
    k: int = 1000,
) -> Decision:
    """Search a forest for its highest sentence score against one or more references.

    For BLEU and chrF, the search is that of whole-forest consensus, so the score is a lower bound,
    and at least that of the k best. As in BLEU, several references give each n-gram's highest count
    and the closest length. Every entry of a list is scored.

    For ``wer``, ``cer``, ``word-edits`` and ``char-edits``, the closest reference counts. The
    result is exact over a whole lattice; of any other forest, the k best are scored.
    """
    references = [references] if isinstance(references, str) else list(references)
    if not references:
        raise InputError("an oracle needs at least one reference")
    if isinstance(resolved := resolve_metric(metric), Edits):
        return _fewest_edits(hypotheses, references, resolved, k)
    scorer = climbable(resolved)
    ((splitter, order, _),) = scorer.views
    problem = pose(hypotheses, None, k=k)
    if problem.empty:
        return problem.give_up("oracle")
    space = search_space(as_forest(hypotheses), hypotheses.units, splitter)
    wanted = pose(hypotheses, references, k=k)
    texts = hypotheses_in_units(wanted, space, splitter)
    occurrences = number_occurrences(texts, order)
    # There is a feature for each occurrence up to an n-gram's highest count in any text.
    counts = np.bincount(occurrences.ngrams).astype(np.float64)
    sizes = np.unique(texts.lengths)

    def similarity(matches: Floats, lengths: Longs) -> Floats:
        each = np.repeat(matches[:, :, None], len(sizes), axis=2)
        totals = np.ascontiguousarray(ngram_totals(sizes, order).T)
        gains = scorer.from_matches(each, ngram_totals(lengths, order), totals)
        closest = np.abs(lengths[:, None] - sizes).argmin(axis=1, keepdims=True)
        return np.take_along_axis(gains, closest, axis=1)[:, 0]

    target = Target(occurrences.table, counts, order, similarity)
    if isinstance(hypotheses, Forest):
        found = climb(space, target, number_hypotheses(problem, space, scorer.views[0]), 1)
        problem = with_found(problem, found)
    gains = rescore(target, number_hypotheses(problem, space, scorer.views[0]))[0]
    searched = ("search",) if isinstance(hypotheses, Forest) else ()
    return replace(problem.decide("oracle", gains), approximations=searched)


def _fewest_edits(
    hypotheses: Forest | Candidates, references: list[str], metric: Edits, k: int
) -> Decision:
    lattice = hypotheses if isinstance(hypotheses, Forest) and hypotheses.is_lattice else None
    problem = pose(hypotheses, None, k=k if lattice is None else 1)
    if problem.empty:
        return problem.give_up("oracle")
    wanted = pose(hypotheses, references, k=1)
    if lattice is not None:
        problem = _with_closest(problem, wanted, lattice, metric)
    (texts, places), golds = problem.texts.distinct, wanted.texts.distinct[0]
    gains = np.empty(len(texts))
    for rows, _, values in metric.tiles(texts, golds, None):
        gains[rows] = values.max(axis=1)
    searched = ("search",) if isinstance(hypotheses, Forest) and lattice is None else ()
    return replace(problem.decide("oracle", gains[places]), approximations=searched)


def _with_closest(problem: Problem, wanted: Problem, lattice: Forest, metric: Edits) -> Problem:
    """Add the path that is closest to each reference to the hypotheses."""
    assert isinstance(problem.hypotheses, Derivations)
    space = search_space(lattice, lattice.units, metric.splitter)
    texts, posteriors = hypotheses_in_units(wanted, space, metric.splitter), inside_outside(space)
    paths = (closest_path(posteriors, texts.row(n)) for n in range(len(texts.lengths)))
    pool = extended(problem.hypotheses, [space.edge_origins.ids[path] for path in paths])
    return replace(problem, hypotheses=pool, derivations=pool)
