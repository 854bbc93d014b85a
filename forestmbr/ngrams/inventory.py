"""Tables of the n-grams that matter in a forest, and moving between tables."""

import contextlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Bools, Floats, Ints, Longs
from forestmbr.core.jit import inplace_kernel
from forestmbr.inference.inside_outside import Posteriors
from forestmbr.ngrams.budget import BUDGET
from forestmbr.ngrams.counting import NEGLIGIBLE, TooManyNgrams, total_counts
from forestmbr.ngrams.table import ABSENT, EMPTY, NgramTable, find, intern

_FLOORS = (1e-3, 1e-2, 1e-1, 1.0)
_EDGE_SHARE = 1e-3  # an edge is left out if its posterior is below this share of the floor


class Inventory(NamedTuple):
    """N-grams with their expected counts, which are exact if it is complete."""

    table: NgramTable
    counts: Floats
    complete: bool

    def above(self, threshold: float) -> "Inventory":
        """The n-grams with at least this expected count."""
        keep = self.counts >= threshold
        keep[EMPTY] = True
        if keep.all():
            return self
        # Rounding can leave a substring's count just below that of its n-gram.
        suffixes, orders = suffixes_of(self.table), self.table.orders[: self.table.size]
        for order in range(orders.max(), 1, -1):
            level = np.flatnonzero(keep & (orders == order))
            keep[self.table.prefixes[level]] = keep[suffixes[level]] = True
        table = NgramTable.with_capacity(int(keep.sum()))
        _copy(self.table, keep, table, np.zeros(len(keep), np.int32))
        return Inventory(table, self.counts[keep], complete=False)


def take_inventory(
    posteriors: Posteriors, order: int, *, floor: float = 0.0, most: int = BUDGET
) -> Inventory:
    """All n-grams of a forest or, if they look like being more than ``most``, the likely ones.

    With a floor, as in `total_counts`, rare n-grams are missing and the counts are a little low.
    """
    visits, kept = posteriors.edge_visits, posteriors
    for higher in (step for step in _FLOORS if step > floor):
        with contextlib.suppress(TooManyNgrams):
            found = total_counts(kept, order, floor=floor, most=most)
            return Inventory(*found, complete=floor <= NEGLIGIBLE)
        floor, most = higher, max(most, BUDGET)
        kept = replace(posteriors, edge_visits=np.where(visits < floor * _EDGE_SHARE, 0.0, visits))
    return Inventory(*total_counts(kept, order, floor=floor), complete=False)


def by_order(table: NgramTable) -> Longs:
    """The n-grams from the shortest to the longest, without ``EMPTY``."""
    orders = table.orders[: table.size]
    return np.argsort(orders.astype(np.min_scalar_type(orders.max())), kind="stable")[1:]


def suffixes_of(table: NgramTable) -> Ints:
    """Each n-gram without its first symbol; failing that, its longest suffix in the table."""
    suffixes = np.zeros(table.size, np.int32)
    link_suffixes(table, by_order(table), suffixes)
    return suffixes


def translate(source: NgramTable, target: NgramTable) -> Ints:
    """For each id in one table, the id in another, or ``ABSENT``."""
    ids = np.zeros(source.size, np.int32)
    _translate(source, target, ids)
    return ids


def values_at(values: Floats, ids: Ints) -> Floats:
    """Look up n-grams, of which the ``ABSENT`` have the value 0."""
    return np.where(ids == ABSENT, 0.0, values[ids])


@inplace_kernel
def link_suffixes(table: NgramTable, ngrams: Longs, suffixes: Ints) -> None:
    """Fill in `suffixes_of` for these n-grams, each after the shorter ones that it needs."""
    for ngram in ngrams:
        context, suffix = table.prefixes[ngram], ABSENT
        while suffix == ABSENT and context != EMPTY:
            context = suffixes[context]
            suffix = find(table, context, table.last_symbols[ngram])
        suffixes[ngram] = max(suffix, EMPTY)


@inplace_kernel
def _copy(source: NgramTable, keep: Bools, target: NgramTable, ids: Ints) -> None:
    for ngram in range(1, len(keep)):
        if keep[ngram]:
            ids[ngram] = intern(target, ids[source.prefixes[ngram]], source.last_symbols[ngram])


@inplace_kernel
def _translate(source: NgramTable, target: NgramTable, ids: Ints) -> None:
    for ngram in range(1, len(ids)):
        prefix = ids[source.prefixes[ngram]]
        ids[ngram] = (
            ABSENT if prefix == ABSENT else find(target, prefix, source.last_symbols[ngram])
        )
