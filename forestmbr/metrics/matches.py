"""The clipped n-gram matches of every hypothesis with every evidence text, on the CPU.

Features that many pairs share are bits, matched by popcount. The rest have posting lists.
"""

from collections.abc import Iterator, Sequence
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numba.core.types import Integer
from numba.extending import lower_builtin, type_callable
from numpy.typing import NDArray

from forestmbr.core.arrays import Ints, Longs
from forestmbr.core.jit import inplace_kernel, subkernel, wide
from forestmbr.metrics.occurrences import Occurrences
from forestmbr.ngrams.table import EMPTY

Values = TypeVar("Values")
Unsigned: TypeAlias = NDArray[np.uint32]

# A tile's bits and matches then stay in the second-level cache.
TILE_COLUMNS = 1024
TILE_CELLS = 1 << 15

_GROUP = 4
"""Words of 32 bits that are matched in one pass."""
_BIT_COST = 1 / 600
"""What one more bit costs a pair of texts, in steps along a posting list."""
_LIST_COST = 8
"""What starting on a posting list costs, likewise."""


class Tile(NamedTuple, Generic[Values]):
    """A block of a matrix whose rows are hypotheses and whose columns are evidence."""

    rows: slice
    columns: slice
    values: Values


class _Index(NamedTuple):
    """A block of evidence. Feature ``f`` is bit ``~spans[f, 0]`` if that cell is negative.

    If not, the texts that have it are ``postings[spans[f, 0]:spans[f, 1]]``. Order ``n`` has the
    rows of ``bits`` from ``word_offsets[n - 1]`` up to ``word_offsets[n]``, and a text a column.
    """

    spans: Ints
    postings: Unsigned
    word_offsets: Longs
    bits: Unsigned


def match_tiles(
    views: Sequence[Occurrences], height: int, width: int, *, triangle: bool = False
) -> Iterator[Tile[Ints]]:
    """Matches (h, n, e) of the first ``height`` texts with the last ``width``.

    With ``triangle``, a tile has no columns past its last row. Its values are overwritten by the
    next tile's.
    """
    orders = sum(len(view.features) for view in views)
    demands = [_frequencies(view, view.offsets[: height + 1]) for view in views]
    for columns in even_slices(width, TILE_COLUMNS):
        size = columns.stop - columns.start
        indexes = [
            _index(
                view, view.offsets[-width - 1 :][columns.start : columns.stop + 1], wanted, height
            )
            for view, wanted in zip(views, demands, strict=True)
        ]
        most_rows = min(TILE_CELLS // size + 1, height)
        buffer = np.empty(most_rows * orders * size, np.int32)
        for rows in even_slices(height, most_rows):
            stop = min(rows.stop, columns.stop) if triangle else columns.stop
            if stop <= columns.start:
                continue
            shape = rows.stop - rows.start, orders, stop - columns.start
            matches, first_order = np.ndarray(shape, np.int32, buffer), 0
            for view, index in zip(views, indexes, strict=True):
                own_bits = np.empty(len(index.bits), np.uint32)
                _match(
                    view.offsets[rows.start :], view.features, index, own_bits, matches, first_order
                )
                first_order += len(view.features)
            yield Tile(rows, slice(columns.start, stop), matches)


def even_slices(size: int, limit: int) -> list[slice]:
    """The fewest slices of at most ``limit`` items that cover ``size``, about equally long."""
    parts = -(-size // limit)
    return [slice(size * part // parts, size * (part + 1) // parts) for part in range(parts)]


def _frequencies(view: Occurrences, offsets: Longs) -> Ints:
    """How many of these texts have each feature."""
    frequencies = np.zeros(len(view.ngrams), np.int32)
    _count(view.features, offsets[0], offsets[-1], frequencies)
    frequencies[EMPTY] = 0
    return frequencies


def _index(view: Occurrences, offsets: Longs, demands: Ints, height: int) -> _Index:
    width = len(offsets) - 1
    supplies = demands if width == len(view.offsets) - 1 == height else _frequencies(view, offsets)
    spans = np.empty((len(demands), 2), np.int32)
    word_offsets = np.zeros(len(view.features) + 1, np.int64)
    orders = view.table.orders[view.ngrams]
    listed = _lay_out(demands, supplies, orders, _BIT_COST * height * width, spans, word_offsets)
    bits = np.zeros((word_offsets[-1], width), np.uint32)
    index = _Index(spans, np.empty(listed, np.uint32), word_offsets, bits)
    _fill(offsets, view.features, demands, index)
    return index


@inplace_kernel
def _count(features: Ints, start: int, stop: int, frequencies: Ints) -> None:
    for row in range(len(features)):
        for feature in features[row, start:stop]:
            frequencies[np.uint32(feature)] += 1


@inplace_kernel
def _lay_out(
    demands: Ints, supplies: Ints, orders: Ints, bit_cost: float, spans: Ints, word_offsets: Longs
) -> int:
    """Give each feature a bit within its order, or an empty list, whichever is cheaper."""
    listed = 0
    for feature in range(len(spans)):
        demand, supply = wide(demands[feature]), wide(supplies[feature])
        if supply > 1 and demand * (supply + _LIST_COST) > bit_cost:
            spans[feature, 0] = ~word_offsets[orders[feature]]
            word_offsets[orders[feature]] += 1
        else:
            spans[feature, 0] = spans[feature, 1] = listed
            listed += supply if demand else 0
    for order in range(1, len(word_offsets)):
        groups = (word_offsets[order] + 32 * _GROUP - 1) // (32 * _GROUP)
        word_offsets[order] = word_offsets[order - 1] + _GROUP * groups
    for feature in range(len(spans)):
        if spans[feature, 0] < 0:
            spans[feature, 0] -= 32 * word_offsets[orders[feature] - 1]
    return listed


@inplace_kernel
def _fill(offsets: Longs, features: Ints, demands: Ints, index: _Index) -> None:
    spans, postings, _, bits = index
    for row in range(len(features)):
        for text in range(len(offsets) - 1):
            for signed in features[row, offsets[text] : offsets[text + 1]]:
                feature = np.uint32(signed)
                if spans[feature, 0] < 0:
                    bit = np.uint32(~spans[feature, 0])
                    bits[bit >> np.uint32(5), text] |= 1 << (bit & 31)
                elif demands[feature]:
                    postings[spans[feature, 1]] = text
                    spans[feature, 1] += 1


@inplace_kernel
def _match(
    offsets: Longs, features: Ints, index: _Index, own: Unsigned, matches: Ints, first_order: int
) -> None:
    spans, postings, word_offsets, bits = index
    for text in range(len(matches)):
        for word in range(len(own)):
            own[word] = 0
        for row in range(len(features)):
            counts = matches[text, first_order + row]
            for column in range(len(counts)):
                counts[column] = 0
            for signed in features[row, offsets[text] : offsets[text + 1]]:
                feature = np.uint32(signed)
                if spans[feature, 0] < 0:
                    bit = np.uint32(~spans[feature, 0])
                    own[bit >> np.uint32(5)] |= 1 << (bit & 31)
                else:
                    for posting in postings[spans[feature, 0] : spans[feature, 1]]:
                        if posting >= len(counts):
                            break
                        counts[posting] += 1
            for word in range(word_offsets[row], word_offsets[row + 1], _GROUP):
                _add_shared_bits(own, bits, word, counts)


@subkernel
def _add_shared_bits(own: Unsigned, bits: Unsigned, word: int, counts: Ints) -> None:
    a, b, c, d = own[word], own[word + 1], own[word + 2], own[word + 3]
    if a | b | c | d:
        bits_a, bits_b, bits_c, bits_d = bits[word], bits[word + 1], bits[word + 2], bits[word + 3]
        for column in range(len(counts)):
            counts[column] += (
                shared_bits(a, bits_a[column])
                + shared_bits(b, bits_b[column])
                + shared_bits(c, bits_c[column])
                + shared_bits(d, bits_d[column])
            )


def shared_bits(left: int, right: int) -> int:
    """How many bits two words have in common."""
    return int(left & right).bit_count()


# numba has no popcount, and would widen the words to 64 bits, which halves the speed.
type_callable(shared_bits)(lambda _: lambda left, right: left)
lower_builtin(shared_bits, Integer, Integer)(lambda _, ir, __, words: ir.ctpop(ir.and_(*words)))
