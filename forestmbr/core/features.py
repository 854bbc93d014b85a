"""Sparse feature vectors, one row for each edge or candidate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from forestmbr.core.arrays import Floats, Integers, Ints, Longs, offsets_of, row_of_each, take_rows
from forestmbr.core.errors import InputError
from forestmbr.core.scores import Locate, check_finite
from forestmbr.core.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Features:
    """Compressed sparse rows. ``ids`` index ``names``; values of a repeated id add up."""

    names: tuple[str, ...]
    offsets: Longs
    ids: Ints
    values: Floats

    @classmethod
    def from_rows(cls, rows: Sequence[Mapping[str, float]]) -> Features:
        names = Vocabulary[str]()
        offsets, ids = names.encode([tuple(row) for row in rows])
        values = np.fromiter(chain.from_iterable(row.values() for row in rows), np.float64)
        return cls(tuple(names), offsets, ids, values)

    @classmethod
    def blank(cls, rows: int) -> Features:
        return cls((), np.zeros(rows + 1, np.int64), np.empty(0, np.int32), np.empty(0))

    @classmethod
    def stack(cls, parts: Sequence[Features]) -> Features:
        names = Vocabulary[str]()
        ids = [names.encode([part.names]).symbols[part.ids] for part in parts]
        offsets = offsets_of(np.concatenate([np.diff(part.offsets) for part in parts]))
        values = np.concatenate([part.values for part in parts])
        return cls(tuple(names), offsets, np.concatenate(ids), values)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def check(self, locate: Locate) -> None:
        finite = np.isfinite(self.values)
        if not finite.all():
            entry = int(np.argmin(finite))
            row = int(np.searchsorted(self.offsets, entry, side="right")) - 1
            name, value = self.names[self.ids[entry]], self.values[entry]
            found = "NaN" if np.isnan(value) else value
            raise InputError(f"{locate(row)}: feature {name!r} is {found}; it must be finite")

    def take(self, rows: Integers) -> Features:
        offsets, entries = take_rows(self.offsets, rows)
        return Features(self.names, offsets, self.ids[entries], self.values[entries])

    def with_column(self, name: str, values: Floats) -> Features:
        """One more feature, with a value for every row."""
        ends = self.offsets[1:] + np.arange(len(self))
        old = np.ones(len(self.ids) + len(self), np.bool_)
        old[ends] = False
        ids, merged = np.full(len(old), len(self.names), np.int32), np.empty(len(old))
        ids[old], merged[old], merged[ends] = self.ids, self.values, values
        return Features((*self.names, name), np.append(0, ends + 1), ids, merged)

    def row(self, row: int) -> dict[str, float]:
        return self.take(np.array([row])).total()

    def dot(self, weights: Mapping[str, float]) -> Floats:
        """Each row's score. A feature without a weight counts as zero."""
        for name in self.names:
            check_finite(f"the weight of {name!r}", weights.get(name, 0.0))
        vector = np.array([weights.get(name, 0.0) for name in self.names], np.float64)
        with np.errstate(over="ignore"):
            terms = vector[self.ids] * self.values
        return np.bincount(row_of_each(self.offsets), terms, len(self)).astype(np.float64)

    def total(self, row_weights: Floats | None = None) -> dict[str, float]:
        """The (weighted) sum of the rows, for the features that occur in any."""
        terms = self.values
        if row_weights is not None:
            terms = terms * np.repeat(row_weights, np.diff(self.offsets))
        present, columns = np.unique(self.ids, return_inverse=True)
        sums = np.bincount(columns, terms)
        return {self.names[i]: float(total) for i, total in zip(present, sums, strict=True)}
