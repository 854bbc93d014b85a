"""Cutting long texts together where they agree or pause, into stretches that are aligned apart."""

from itertools import pairwise

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Longs, Sequences
from forestmbr.inference.align.pairing import paired_gaps

LONGEST = 250
"""No text has more symbols in one stretch."""
_WINDOW, _CONTEXT = 32, 2
"""Every other window has a cut, at the gap whose context on both sides most weight shares."""
_PAUSE = 1.0  # seconds
_IN_STEP = 0.5  # the share of words that must be the pivot's at the same time


def stretches(texts: Sequences, weights: Floats, spans: Floats | None) -> Longs:
    """Return a row for each cut, the ends included, with each text's place among the symbols."""
    pauses = () if spans is None else _pauses(texts.offsets, spans)
    bounds = np.array([texts.offsets[:-1], *pauses, texts.offsets[1:]])
    # A passage that the pivot lacks stays whole, so a stretch may need cutting again.
    while len(long := ((bounds[1:] - bounds[:-1]).max(1) > LONGEST).nonzero()[0]):
        inner = []
        for starts, stops in zip(bounds[long], bounds[long + 1], strict=True):
            parts = list(map(slice, starts, stops))
            times = None if spans is None else [spans[part] for part in parts]
            inner.append(starts + _cuts([texts.symbols[part] for part in parts], weights, times))
        bounds = np.insert(bounds, (long + 1).repeat(list(map(len, inner))), np.vstack(inner), 0)
    return bounds


def _pauses(offsets: Longs, spans: Floats) -> Longs:
    """Return the cuts at which every text has been silent for a while."""
    order = spans[:, 0].argsort(kind="stable")
    starts, ends = spans[order, 0], np.maximum.accumulate(spans[order, 1])
    resumed = starts[1:][starts[1:] - ends[:-1] > _PAUSE]
    places = [a + spans[a:b, 0].searchsorted(resumed) for a, b in pairwise(offsets.tolist())]
    return np.array(places).T


def _cuts(texts: list[Ints], weights: Floats, spans: list[Floats] | None) -> Longs:
    """Return a row for each cut, with its gap in each text."""
    central = _pivot(texts, weights)
    pivot, gaps = texts[central], list[Longs]()
    for number, text in enumerate(texts):
        found = None if spans is None else _timely_gaps(pivot, spans[central], text, spans[number])
        gaps.append(paired_gaps(pivot, text) if found is None else found)
    windows = np.arange(len(pivot) // _WINDOW * _WINDOW).reshape(-1, _WINDOW)[1:-1:2]
    agreement = np.zeros(windows.shape)
    for text, own, weight in zip(texts, gaps, weights, strict=True):
        padded = np.pad(text, _CONTEXT, constant_values=-1)
        for shift in range(-_CONTEXT, _CONTEXT):
            same = padded[own[windows] + shift + _CONTEXT] == pivot[windows + shift]
            agreement += weight * same
    chosen = windows[:, 0] + agreement.argmax(1)
    return np.array([own[chosen] for own in gaps]).T


def _timely_gaps(pivot: Ints, clock: Floats, text: Ints, spans: Floats) -> Longs | None:
    """Return the text's gap at the start of each word of the pivot, unless their clocks differ."""
    middles = np.maximum.accumulate(spans[:, 0] + spans[:, 1]) / 2
    gaps: Longs = middles.searchsorted(clock[:, 0])
    agreed = np.count_nonzero(np.append(text, -1)[gaps] == pivot)
    return gaps if agreed >= _IN_STEP * min(len(text), len(pivot)) else None


def _pivot(texts: list[Ints], weights: Floats) -> int:
    """Of the texts that are long enough to cut, return that with the most typical bigrams."""
    bigrams = [np.unique((text[:-1].astype(np.int64) << 32) + text[1:]) for text in texts]
    owners = np.arange(len(texts)).repeat(list(map(len, bigrams)))
    ids = np.unique(np.concatenate(bigrams), return_inverse=True)[1]
    scores = np.bincount(owners, np.bincount(ids, weights[owners])[ids] - 0.5, len(texts))
    scores[[len(text) < 4 * _WINDOW for text in texts]] = -np.inf
    return int(scores.argmax())
