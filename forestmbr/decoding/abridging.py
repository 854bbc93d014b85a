"""Scoring the k best of a long lattice by where they differ, however long the rest is."""

from dataclasses import replace

import numpy as np

from forestmbr.core.arrays import Floats, Ints
from forestmbr.core.candidates import Candidates
from forestmbr.core.derivation import Derivations
from forestmbr.core.forest import Forest
from forestmbr.core.scores import softmax
from forestmbr.core.units import symbol_bytes
from forestmbr.decoding.problem import Problem
from forestmbr.inference.token_boundaries import cutter_of
from forestmbr.metrics.occurrences import ngram_totals
from forestmbr.metrics.protocols import MatchMetric, Metric, View
from forestmbr.metrics.splitting import Splitter
from forestmbr.ngrams.changes import number_changes

_TILE = 2**16  # pairs of texts


def abridged(problem: Problem, view: View) -> Problem | None:
    """The problem with `Variants.abridged` as its hypotheses, if they are variants.

    The margins are wide enough to hold, in the view's units, the context of any n-gram.
    """
    best = problem.hypotheses
    if not isinstance(best, Derivations) or best.variants is None:
        return None
    forest, variants = best.forest, best.variants
    if (forest.units == "tokens") != (problem.evidence.units == "tokens"):
        return None
    margin = view.order + 1
    while any(
        _sure_symbols(forest, stretch, view.splitter) < view.order - 1
        for stretch in variants.margins(margin)
    ):
        margin *= 2
    texts = variants.abridged(margin)
    short = Derivations(forest, np.zeros(texts.size), texts, best.positions_of)
    return replace(problem, hypotheses=short)


def _sure_symbols(forest: Forest, stretch: Ints, splitter: Splitter) -> int:
    """How many of a metric's symbols a stretch has whatever surrounds it, or -1 without a cut."""
    words = [forest.words[word] for word in stretch.tolist()]
    if forest.units == "tokens":
        return sum(len(splitter.split_token(word)) for word in words)
    cutter, spelled = cutter_of(splitter.split), (symbol_bytes(w, forest.units) for w in words)
    cuts = cutter.cuts(text := b"".join(spelled).decode(errors="surrogateescape"))
    return len(cutter.tokens(text[cuts[0] : cuts[-1]], False, False)) if cuts else -1


def gains_among_variants(problem: Problem, metric: Metric) -> Floats | None:
    """Exact MBR gains among a long lattice's k best, or ``None`` for any other problem."""
    if not problem.hypotheses_are_best or not isinstance(metric, MatchMetric):
        return None
    numbered = []
    for view in metric.views:
        if (short := abridged(problem, view)) is None:
            return None
        texts = view.splitter.encode([short.texts])
        numbered.append(number_changes(texts, view.order, presence=view.presence))
    best = problem.hypotheses
    assert isinstance(best, Derivations)
    unspelled = Candidates([""] * len(best), scores=best.scores, lengths=best.rows.lengths)
    probabilities = softmax(unspelled.log_weights(problem.weighting))
    totals = np.hstack([ngram_totals(np.diff(each.offsets), each.order) for each in numbered])
    evidence_totals = np.ascontiguousarray(totals.T)
    height, gains = max(_TILE // len(totals), 1), []
    for tile, matches in enumerate(zip(*(each.matches(height) for each in numbered), strict=True)):
        own = totals[tile * height : (tile + 1) * height]
        gains.append(metric.from_matches(np.hstack(matches), own, evidence_totals) @ probabilities)
    return np.concatenate(gains)
