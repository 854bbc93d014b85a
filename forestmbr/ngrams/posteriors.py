"""Path posteriors: the probability that a derivation contains an n-gram at least once."""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np

from forestmbr.core.arrays import Bools, Floats, Ints
from forestmbr.core.candidates import Candidates
from forestmbr.core.forest import Forest
from forestmbr.inference.evidence import as_forest
from forestmbr.inference.inside_outside import Posteriors, inside_outside
from forestmbr.ngrams.automaton import match_probabilities
from forestmbr.ngrams.counting import total_counts
from forestmbr.ngrams.first_matches import FirstMatches
from forestmbr.ngrams.ids import NgramValues, Request, named_values, number_request
from forestmbr.ngrams.inventory import Inventory, link_suffixes
from forestmbr.ngrams.table import EMPTY, NgramTable

MATCHING_BUDGET = 1_000_000_000
"""The most edges times repeatable n-grams of an order, for which a rule's posteriors are exact."""
RARE = 1e-4
"""An expected count that approximate results may take for the posterior, or leave out."""
_NEGLIGIBLE, _ROUGH, _ROUNDING = 1e-13, 1e-2, 4e-15
_LATTICE_ADVANTAGE = 10  # an arc is that much cheaper than a forest's edge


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
        values = _exact_posteriors(posteriors, table, counts, counts >= threshold)
        return named_values(table, forest.words, values, threshold)
    table, names, ids = number_request(forest, ngrams)
    counts = total_counts(posteriors, table)[1]
    asked = np.isin(np.arange(table.size), ids) & (counts >= threshold)
    values = _exact_posteriors(posteriors, table, counts, asked)
    found = zip(names, values[ids].tolist(), strict=True)
    return NgramValues(item for item in found if item[1] >= threshold)


def path_posteriors(posteriors: Posteriors, table: NgramTable) -> Floats:
    """Return the path posterior of each n-gram, by id.

    The table is from `number_ngrams`, over the ids of the forest's words.
    """
    counts = total_counts(posteriors, table)[1]
    return _exact_posteriors(posteriors, table, counts, counts > 0)


def affordable_posteriors(posteriors: Posteriors, inventory: Inventory) -> tuple[Floats, bool]:
    """Path posteriors from expected counts, and whether they are exact.

    An incomplete inventory only guides a search, so it gets rough ones.
    """
    table, counts, complete = inventory
    tolerances = np.full(table.size, _NEGLIGIBLE if complete else _ROUGH)
    values, exact = _posteriors(posteriors, table, counts, tolerances, MATCHING_BUDGET)
    return values, exact and complete


def _exact_posteriors(
    posteriors: Posteriors, table: NgramTable, counts: Floats, asked: Bools
) -> Floats:
    tolerances = np.where(asked & (counts > 0), np.minimum(1e-6 * counts, _NEGLIGIBLE), np.inf)
    return _posteriors(posteriors, table, counts, tolerances, np.inf)[0]


def _posteriors(
    posteriors: Posteriors, table: NgramTable, counts: Floats, tolerances: Floats, budget: float
) -> tuple[Floats, bool]:
    """Match, order by order, the n-grams whose count may exceed their posterior by the tolerance.

    That excess is the expected number of repeats, and an n-gram repeats no more often than its
    prefix or its suffix. Past the budget, those with the most room for error are matched.
    """
    least = float(tolerances.min())
    match: Callable[[Ints], Floats] = partial(match_probabilities, posteriors)
    affordable = budget / posteriors.forest.num_edges if posteriors.forest.num_edges else np.inf
    if posteriors.forest.is_lattice:
        match = FirstMatches(posteriors, floor=1e-7 * min(least, 1.0))
        affordable = _LATTICE_ADVANTAGE * budget / max(match.edges, 1)
    values, excess, exact = np.minimum(counts, 1.0), np.zeros(table.size), True
    values[EMPTY], excess[EMPTY] = 1.0, np.inf
    level, suffixes = np.array([EMPTY]), np.zeros(table.size, np.int32)
    prefixes = table.prefixes[1 : table.size].astype(np.int64)
    for order in itertools.count(1):
        repeats = np.zeros(table.size, np.bool_)
        repeats[level] = excess[level] > least
        level = 1 + np.flatnonzero(repeats.take(prefixes))
        if not len(level):
            break
        link_suffixes(table, level, suffixes)
        parts = table.prefixes[level], suffixes[level]
        excess[level] = room = np.minimum(counts[level], np.minimum(*excess.take(parts)))
        ngrams = level[room > tolerances[level]]
        if len(ngrams) > affordable:
            exact, ngrams = False, ngrams[excess[ngrams] >= RARE]
            ngrams = np.sort(ngrams[np.argsort(-excess[ngrams])[: int(affordable)]])
            values[level] = np.minimum(values[level], np.minimum(*values.take(parts)))
        if len(ngrams):
            values[ngrams] = found = match(table.spell(ngrams, order)).clip(0.0, 1.0)
            excess[ngrams] = (1 + _ROUNDING) * counts[ngrams] - found
    values[EMPTY] = 0.0
    return values, exact
