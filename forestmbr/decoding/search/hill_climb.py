"""Maximising a non-linear function of clipped n-gram matches over a whole forest.

Each round replaces the function by its tangent at the last string, searches the forest under
those n-gram gains, and rescores the best few exactly. Clipping and the brevity penalty are kinks,
across which tangents would swing back and forth, so they are averaged over the rounds.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from forestmbr.core.arrays import Floats, Longs
from forestmbr.core.decision import TIE
from forestmbr.core.derivation import Derivation, Derivations
from forestmbr.core.errors import InputError
from forestmbr.core.forest import Forest
from forestmbr.metrics.occurrences import Occurrences, number_occurrences
from forestmbr.metrics.protocols import Expected, MatchMetric, Metric
from forestmbr.ngrams.changes import Changes, number_changes
from forestmbr.ngrams.inventory import translate, values_at
from forestmbr.ngrams.search import NgramSearch
from forestmbr.ngrams.table import ABSENT, NgramTable

Similarity: TypeAlias = Callable[[Floats, Longs], Floats]
"""Gains from each text's matches, by order, and its length."""

_RESCORED = 100
_MOST_ROUNDS, _PATIENCE = 12, 2
_BEAM = 8


class Target(NamedTuple):
    """The counts at which matches are clipped. N-grams outside the table match nothing."""

    table: NgramTable
    counts: Floats
    order: int
    similarity: Similarity


class _Point(NamedTuple):
    gain: float
    matches: Floats
    length: int
    counts: Longs  # of the target's n-grams


def climbable(metric: Metric) -> MatchMetric:
    if not isinstance(metric, MatchMetric) or len(metric.views) != 1:
        raise InputError(
            f"a whole-forest search needs BLEU or chrF without word n-grams, not {metric.name}"
        )
    return metric


def climb(
    space: Forest, target: Target, start: Occurrences | Changes, nbest: int
) -> list[Derivation]:
    """The best strings that a climb from the best of ``start`` meets, best first."""
    search, point = NgramSearch(space, target.table), rescore(target, start)[1]
    best, stale = point.gain, 0
    met: list[tuple[float, Derivation]] = []
    tangent = np.zeros(target.table.size + 1)
    for step in range(_MOST_ROUNDS):
        tangent += (_tangent(target, point) - tangent) * (2 / (step + 2))
        found = search.best(tangent[:-1], max(_RESCORED, nbest), word_gain=tangent[-1], beam=_BEAM)
        gains, winner = rescore(target, _numbered(found.derivations, target.order))
        met += [(gains[i], found.derivations[i]) for i in np.argsort(-gains, kind="stable")[:nbest]]
        best, stale = (winner.gain, 0) if winner.gain > best + TIE else (best, stale + 1)
        if stale == _PATIENCE:
            break
        point = winner
    return [derivation for _, derivation in sorted(met, key=lambda pair: -pair[0])]


def _numbered(found: Derivations, order: int) -> Occurrences | Changes:
    if found.variants is None:
        return number_occurrences(found.sequences, order)
    return number_changes(found.variants.abridged(order - 1), order)


def rescore(target: Target, occurrences: Occurrences | Changes) -> tuple[Floats, _Point]:
    lengths = np.diff(occurrences.offsets)
    ids = translate(occurrences.table, target.table)
    counts = values_at(target.counts, ids)
    matches = Expected(occurrences, len(lengths), counts, np.zeros(target.order)).matches()
    gains = target.similarity(matches, lengths)
    best = int(np.argmax(gains))
    own = ids[occurrences.ngrams[occurrences.features_of(best)]]
    own_counts = np.bincount(own[own != ABSENT], minlength=target.table.size)
    return gains, _Point(gains[best], matches[best], lengths[best], own_counts)


def _tangent(target: Target, point: _Point) -> Floats:
    """The gain of an occurrence of each n-gram and, last, that of a word."""
    order = target.order
    # Differences in the log, around at least half a match, where the slope is finite.
    steps = np.vstack([np.eye(order), np.zeros(order)]) / 4
    matches, length = np.maximum(point.matches, 0.5), max(point.length, 2)
    lengths = np.append(np.zeros(order, np.int64), 1)
    up, down = (
        np.log(
            np.maximum(target.similarity(matches + sign * steps, length + sign * lengths), 1e-300)
        )
        for sign in (1, -1)
    )
    by_order = np.append(0.0, (up - down)[:-1] * 2)
    last_occurrence = np.clip(target.counts - np.maximum(point.counts - 1, 0), 0.0, 1.0)
    return np.append(
        by_order[target.table.orders[: target.table.size]] * last_occurrence, (up - down)[-1] / 2
    )
