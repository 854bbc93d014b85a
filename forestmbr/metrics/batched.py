"""The matrices of many short lists at once.

A short list costs more in calls than in symbols. So a batch is split into symbols in one go, and
one kernel then numbers and matches each list's n-grams, in arrays that stay in the cache.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from forestmbr.core.arrays import Floats, Ints, Longs, Sequences, offsets_of
from forestmbr.core.jit import inplace_kernel, subkernel, wide
from forestmbr.core.texts import Texts
from forestmbr.metrics.matches import Unsigned, shared_bits
from forestmbr.metrics.occurrences import ngram_totals
from forestmbr.metrics.protocols import MatchMetric

Words = NDArray[np.uint64]

MOST_TEXTS = 128
"""On either side. Each text has a bit for every feature of its list, which only suits few texts."""
_DIRECT = 1 << 18
"""Symbols below this index a table as they are."""
_ONE = np.uint64(1)


def matrices(metric: MatchMetric, pairs: Sequence[tuple[Texts, Texts]]) -> Iterator[Floats]:
    """Yield the matrix of each pair of hypotheses and evidence. Neither side is empty."""
    for _, run in groupby(pairs, lambda pair: (pair[0].form, pair[1].form)):
        yield from _of_one_form(metric, list(run))


def _of_one_form(metric: MatchMetric, pairs: Sequence[tuple[Texts, Texts]]) -> Iterator[Floats]:
    sides = [(own,) if own is others else (own, others) for own, others in pairs]
    groups = [texts for each in sides for texts in each]
    cuts = offsets_of([sum(map(len, each)) for each in sides])
    views = [(view.splitter.encode(groups), view.order) for view in metric.views]
    totals = np.hstack([ngram_totals(texts.lengths, order) for texts, order in views])
    matchers = [_Matcher(texts, cuts, order) for texts, order in views]
    bounds = cuts.tolist()
    for (own, others), start, stop in zip(pairs, bounds, bounds[1:], strict=False):
        height, width, row = len(own), len(others), 0
        matches = np.empty((height, totals.shape[1], width), np.int32)
        for each in matchers:
            _match(each.offsets[start : stop + 1], *each.arguments, row, matches)
            row += each.order
        evidence_totals = totals[stop - width : stop].T.copy()
        yield metric.from_matches(matches, totals[start : start + height], evidence_totals)


class _Matcher:
    """A batch in one view, with room to work on its longest list."""

    def __init__(self, texts: Sequences, cuts: Longs, order: int) -> None:
        self.offsets, symbols = texts
        self.order = order
        if symbols.max(initial=0) >= _DIRECT:
            symbols = np.unique(symbols, return_inverse=True)[1].astype(np.int32)
        sizes = np.diff(self.offsets[cuts])
        tallies = np.zeros(symbols.max(initial=0) + 1, np.uint32)
        scratch = np.zeros((7, sizes.max() + 2), np.uint32)
        bits = np.zeros((np.diff(cuts) * (sizes // 64 + 1)).max(), np.uint64)
        self.arguments = symbols, tallies, scratch, bits, order


@inplace_kernel
def _match(
    offsets: Longs,
    symbols: Ints,
    tallies: Unsigned,
    scratch: Unsigned,
    bits: Words,
    order: int,
    first_row: int,
    matches: Ints,
) -> None:
    """Fill ``order`` rows of matches (h, n, e) of the first texts with the last.

    The texts are read as one string: an n-gram across two gets an id, but counts in neither.
    ``tallies`` and ``bits`` are all zero, before and after.
    """
    own = symbols[offsets[0] : offsets[-1]]
    places, ends, children, latest = scratch[0], scratch[1], scratch[2], scratch[3]
    successors, stride = scratch[4], len(own) // 64 + 1
    kinds = _sort(own, tallies, children, ends, places)
    for place in range(len(own) + 1):
        scratch[5, place] = 0
    size = 1
    for row in range(order):
        prefixes, ngrams = scratch[5 + row % 2], scratch[6 - row % 2]
        ngrams[0] = 0
        size = _extend(prefixes, size, places, ends[:kinds], children, ngrams[1:])
        words = (
            _set_bits(offsets, row, ngrams[1:], size, latest, successors, bits, stride) >> 6
        ) + 1
        _count_shared(bits, len(offsets) - 1, stride, words, matches, first_row + row)
        for text in range(len(offsets) - 1):
            for word in range(text * stride, text * stride + words):
                bits[word] = 0


@subkernel
def _sort(
    symbols: Ints, tallies: Unsigned, kinds: Unsigned, ends: Unsigned, places: Unsigned
) -> int:
    """Put the places of each distinct symbol side by side, and return how many there are."""
    count = total = 0
    for signed in symbols:
        symbol = np.uint32(signed)
        kinds[np.uint64(count)] = symbol
        count += tallies[symbol] == 0
        tallies[symbol] += 1
    for kind in range(count):
        ends[kind] = total + tallies[kinds[kind]]
        tallies[kinds[kind]], total = total, wide(ends[kind])
    for place in range(len(symbols)):
        symbol = np.uint32(symbols[place])
        places[tallies[symbol]] = place
        tallies[symbol] += 1
    for kind in range(count):
        tallies[kinds[kind]] = 0
    return count


@subkernel
def _extend(
    prefixes: Unsigned,
    known: int,
    places: Unsigned,
    ends: Unsigned,
    children: Unsigned,
    ngrams: Unsigned,
) -> int:
    """Number the n-grams that end at each place, from 1, given the prefixes that end before it.

    Going symbol by symbol needs no hashing: a prefix's latest child either ends in this symbol, or
    has a lower id than any that does.
    """
    for prefix in range(known):
        children[prefix] = 0
    size, start = _ONE, np.uint32(0)
    for end in ends:
        first = size
        for place in places[start:end]:
            parent = prefixes[place]
            child = np.uint64(children[parent])
            new = np.uint64(child < first)
            ngrams[place] = children[parent] = max(child, size * new)
            size += new
        start = end
    return wide(size)


@subkernel
def _set_bits(
    offsets: Longs,
    row: int,
    ngrams: Unsigned,
    size: int,
    latest: Unsigned,
    successors: Unsigned,
    bits: Words,
    stride: int,
) -> int:
    """Give each text the bits of its occurrences, and return the highest that is in use.

    A first occurrence has its n-gram's id. Each later one is the successor of the one before.
    """
    for feature in range(size):
        successors[feature] = 0
    for text in range(len(offsets) - 1):
        own = bits[text * stride : (text + 1) * stride]
        for ngram in ngrams[offsets[text] - offsets[0] + row : offsets[text + 1] - offsets[0]]:
            found = ngram
            if own[ngram >> np.uint32(6)] >> np.uint64(ngram & 63) & _ONE:
                if not successors[latest[ngram]]:
                    successors[latest[ngram]], successors[size] = size, 0
                    size += 1
                found = successors[latest[ngram]]
            latest[ngram] = found
            own[found >> np.uint32(6)] |= _ONE << np.uint64(found & 63)
    return size - 1


@subkernel
def _count_shared(
    bits: Words, texts: int, stride: int, words: int, matches: Ints, row: int
) -> None:
    height, width = matches.shape[0], matches.shape[2]
    square = texts == height
    for text in range(height):
        own = bits[text * stride : text * stride + words]
        for column in range(text + 1 if square else width):
            other, count = bits[(texts - width + column) * stride :], np.uint64(0)
            for word in range(len(own)):
                count += shared_bits(own[word], other[word])
            matches[text, row, column] = count
            if square:
                matches[column, row, text] = count
