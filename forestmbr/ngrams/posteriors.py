"""Path posteriors: the probability that a derivation contains an n-gram at least once."""

import numpy as np

from forestmbr.core.arrays import Bools, Floats, Longs
from forestmbr.core.candidates import Candidates
from forestmbr.core.forest import Forest
from forestmbr.inference.evidence import as_forest
from forestmbr.inference.inside_outside import Posteriors, inside_outside
from forestmbr.ngrams.automaton import match_probabilities
from forestmbr.ngrams.counting import EdgeCounts, edge_counts, total_counts
from forestmbr.ngrams.ids import NgramValues, Request, named_values, number_request
from forestmbr.ngrams.kumar import approximate_posteriors
from forestmbr.ngrams.repeats import may_repeat
from forestmbr.ngrams.table import NgramTable

MATCHING_BUDGET = 1_000_000_000
"""The most edges times repeatable n-grams for which a rule computes exact posteriors."""
RARE = 1e-4
"""An expected count that approximate results may take for the posterior, or leave out."""
_NEGLIGIBLE = 1e-13


def ngram_posteriors(
    evidence: Forest | Candidates,
    *,
    order: int = 4,
    ngrams: Request | None = None,
    threshold: float = 0.0,
) -> NgramValues:
    """The exact path posterior of each n-gram up to this order, or just of ``ngrams``.

    Posteriors below the threshold are left out. Each n-gram that can occur twice costs a pass
    over the forest, so on a large one, name the n-grams or set a threshold.
    """
    forest = as_forest(evidence)
    posteriors = inside_outside(forest)
    if ngrams is None:
        table, counts = total_counts(posteriors, order)
        values = _posteriors(posteriors, table, counts, counts >= threshold)
        return named_values(table, forest.words, values, threshold)
    table, names, ids = number_request(forest, ngrams)
    counts = total_counts(posteriors, table)[1]
    asked = np.isin(np.arange(table.size), ids) & (counts >= threshold)
    found = zip(names, _posteriors(posteriors, table, counts, asked)[ids].tolist(), strict=True)
    return NgramValues(item for item in found if item[1] >= threshold)


def path_posteriors(posteriors: Posteriors, table: NgramTable) -> Floats:
    """Return the path posterior of each n-gram, by id.

    The table is from `number_ngrams`, over the ids of the forest's words.
    """
    counts = total_counts(posteriors, table)[1]
    return _posteriors(posteriors, table, counts, counts > 0)


def affordable_posteriors(
    posteriors: Posteriors, table: NgramTable, counts: Floats
) -> tuple[Floats, bool]:
    """Path posteriors from expected counts, and whether they are exact.

    Past the budget, rare n-grams keep their counts and then, if need be, the others get Kumar's
    approximation.
    """
    by_edge, repeating = _repeating(posteriors, table, counts > _NEGLIGIBLE)
    affordable = MATCHING_BUDGET // posteriors.forest.num_edges
    exact = len(repeating) <= affordable
    if not exact:
        repeating = repeating[counts[repeating] >= RARE]
    values = counts.copy()
    if len(repeating) <= affordable:
        values[repeating] = match_probabilities(posteriors, table, repeating)
    else:
        values[repeating] = approximate_posteriors(posteriors, by_edge, table.size, repeating)
    return np.minimum(values, 1.0), exact


def _posteriors(posteriors: Posteriors, table: NgramTable, counts: Floats, asked: Bools) -> Floats:
    repeating = _repeating(posteriors, table, asked & (counts > 0))[1]
    values = counts.copy()
    values[repeating] = match_probabilities(posteriors, table, repeating)
    return np.minimum(values, 1.0)


def _repeating(posteriors: Posteriors, table: NgramTable, asked: Bools) -> tuple[EdgeCounts, Longs]:
    """Return the counts by edge, and the asked n-grams that may repeat in a derivation.

    The expected count bounds the posterior, and equals it unless the n-gram is one of these.
    """
    by_edge = edge_counts(posteriors, table, (posteriors.edge_visits > 0).astype(np.float64))[1]
    return by_edge, np.flatnonzero(may_repeat(posteriors.forest.graph, by_edge, asked))
