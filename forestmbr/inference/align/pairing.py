"""Which places of two long texts belong together, in a time that grows with their length."""

from bisect import bisect_left
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from forestmbr.core.arrays import Ints, Longs

_STRETCH = 256
"""Texts are cut at anchors about this many symbols apart. Between cuts the alignment is best."""
_ANCHOR_ORDERS = 4, 16  # the second is for a small alphabet
_SPACING, _MOST_DRIFT = 16, 8
_MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)


def paired_gaps(text: Ints, other: Ints) -> Longs:
    """Return, for each gap of the text, both ends included, a gap of the other. They never fall."""
    cuts = [(0, 0)]
    if min(len(text), len(other)) > 2 * _STRETCH:
        for anchor in _anchors(text, other):
            if anchor[0] >= cuts[-1][0] + _STRETCH:
                cuts.append(anchor)
    steps = np.ones(len(text) + 1, np.int64)
    steps[0] = 0
    own, others, dropped, added = text.tolist(), other.tolist(), [], []
    for (start, first), (stop, last) in pairwise([*cuts, (len(text), len(other))]):
        edits = list(Levenshtein.editops(own[start:stop], others[first:last]))
        dropped += [start + edit.src_pos + 1 for edit in edits if edit.tag == "delete"]
        added += [start + edit.src_pos for edit in edits if edit.tag == "insert"]
    steps[dropped] = 0
    np.add.at(steps, added, 1)
    return steps.cumsum()


def _anchors(text: Ints, other: Ints) -> list[tuple[int, int]]:
    """Return a rising chain of the places of n-grams that each text has once."""
    for order in _ANCHOR_ORDERS:
        (own, places), (others, other_places) = _unique(text, order), _unique(other, order)
        found = others.searchsorted(own)
        (shared,) = np.nonzero(np.append(others, np.uint64(0))[found] == own)
        if len(shared) > len(text) // _SPACING:
            break
    partners = np.full(len(text), -1)
    partners[places[shared]] = np.append(other_places, -1)[found[shared]]
    (starts,) = np.nonzero(partners >= 0)
    starts = starts[np.diff(starts // _SPACING, prepend=-1) > 0]
    starts = starts[_longest_rising(partners[starts].tolist())]
    # A chance match has no neighbours on its diagonal. The cut goes inside the n-gram.
    steady = np.abs(np.diff(partners[starts] - starts)) <= _MOST_DRIFT
    starts = starts[1:-1][steady[1:] & steady[:-1]]
    return list(zip((starts + 2).tolist(), (partners[starts] + 2).tolist(), strict=True))


def _unique(text: Ints, order: int) -> tuple[NDArray[np.uint64], Longs]:
    """Return the sorted digests of the n-grams that occur once, and their places.

    Equal digests could only make a poor cut.
    """
    digests, size = np.zeros(len(text) - order + 1, np.uint64), len(text) - order + 1
    for shift in range(order):
        digests = (digests + text[shift : shift + size].astype(np.uint64) + 1) * _MULTIPLIER
    places = digests.argsort()
    digests = digests[places]
    differs = np.concatenate(([True], digests[1:] != digests[:-1], [True]))
    once = differs[1:] & differs[:-1]
    return digests[once], places[once]


def _longest_rising(values: list[int]) -> list[int]:
    """Return the places of a longest increasing subsequence."""
    ends, lengths = list[int](), []
    for value in values:
        lengths.append(length := bisect_left(ends, value))
        ends[length : length + 1] = [value]
    chain = list[int]()
    for place in range(len(values) - 1, -1, -1):
        if lengths[place] == len(ends) - 1 - len(chain):
            chain.append(place)
    return chain[::-1]
