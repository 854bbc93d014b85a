"""Array types, and ragged arrays as offsets plus values."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int32]
Longs: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Bytes: TypeAlias = NDArray[np.uint8]
Integers: TypeAlias = NDArray[np.integer[Any]]
Records: TypeAlias = NDArray[Any]

Scalar = TypeVar("Scalar", bound=np.generic)


class Sequences(NamedTuple):
    """Texts as symbol ids: text ``i`` is ``symbols[offsets[i]:offsets[i + 1]]``."""

    offsets: Longs
    symbols: Ints

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Longs:
        return self.offsets[1:] - self.offsets[:-1]

    def row(self, text: int) -> Ints:
        return self.symbols[self.offsets[text] : self.offsets[text + 1]]

    def extended(self, texts: Sequence[Ints]) -> "Sequences":
        offsets = offsets_of([*self.lengths, *map(len, texts)])
        return Sequences(offsets, np.concatenate([self.symbols, *texts]))


def frozen(values: ArrayLike, dtype: type[Scalar]) -> NDArray[Scalar]:
    """A contiguous read-only view of the values, copied only if the type or layout differs."""
    view = np.ascontiguousarray(values, dtype=dtype).view()
    view.flags.writeable = False
    return view


def offsets_of(lengths: ArrayLike) -> Longs:
    """Where each row starts, and where the last one ends."""
    sizes = np.asarray(lengths, dtype=np.int64)
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=offsets[1:])
    return offsets


def row_of_each(offsets: Integers) -> Ints:
    """For each value of a ragged array, the row that holds it."""
    return np.arange(len(offsets) - 1, dtype=np.int32).repeat(offsets[1:] - offsets[:-1])


def take_rows(offsets: Integers, rows: Integers) -> tuple[Longs, Longs]:
    """The offsets of a ragged array made of these rows, and where its values come from."""
    starts = offsets[rows]
    return spread(starts, offsets[rows + 1] - starts)


def spread(starts: Integers, lengths: Integers) -> tuple[Longs, Longs]:
    """The offsets and values of a ragged array whose rows count up from these starts."""
    taken = offsets_of(lengths)
    return taken, (starts - taken[:-1]).repeat(lengths) + np.arange(taken[-1])


def grown(array: NDArray[Scalar], size: int) -> NDArray[Scalar]:
    """A longer copy, whose new part is uninitialised."""
    longer = np.empty(size, array.dtype)
    longer[: len(array)] = array
    return longer
