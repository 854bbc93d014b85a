"""Cutting long texts together where they agree, into stretches that can be aligned apart."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Longs
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.inference.align.pairing import paired_gaps

LONGEST = 250
"""No text has more symbols in one stretch."""
_WINDOW, _CONTEXT = 32, 2
"""Every other window has a cut, at the gap whose context on both sides most weight shares."""


def stretches(texts: Sequence[Sequence[str]], weights: Floats) -> Iterator[Sequence[Sequence[str]]]:
    """Yield a part of each text, again and again, until all are used up."""
    pending = [texts]
    while pending:
        texts = pending.pop()
        if max(map(len, texts)) <= LONGEST:
            yield texts
            continue
        # A passage that the pivot lacks stays whole, so a stretch may need cutting again.
        offsets, symbols = Vocabulary[str]().encode(texts)
        cuts = _cuts(np.split(symbols, offsets[1:-1]), weights).tolist()
        for stops, starts in pairwise(cuts[::-1]):
            pending.append([text[a:b] for text, a, b in zip(texts, starts, stops, strict=True)])


def _cuts(texts: list[Ints], weights: Floats) -> Longs:
    """Return a row for each cut, the ends included, with its gap in each text."""
    pivot = _pivot(texts, weights)
    gaps = np.array([paired_gaps(pivot, text) for text in texts])
    windows = np.arange(len(pivot) // _WINDOW * _WINDOW).reshape(-1, _WINDOW)[1:-1:2]
    agreement = np.zeros(windows.shape)
    for text, own, weight in zip(texts, gaps, weights, strict=True):
        padded = np.pad(text, _CONTEXT, constant_values=-1)
        for shift in range(-_CONTEXT, _CONTEXT):
            same = padded[own[windows] + shift + _CONTEXT] == pivot[windows + shift]
            agreement += weight * same
    chosen = windows[:, 0] + agreement.argmax(1)
    return np.vstack([np.zeros(len(texts), np.int64), gaps[:, chosen].T, list(map(len, texts))])


def _pivot(texts: list[Ints], weights: Floats) -> Ints:
    """Of the texts that are long enough to cut, return the one with the most typical bigrams."""
    bigrams = [np.unique((text[:-1].astype(np.int64) << 32) + text[1:]) for text in texts]
    owners = np.arange(len(texts)).repeat(list(map(len, bigrams)))
    ids = np.unique(np.concatenate(bigrams), return_inverse=True)[1]
    scores = np.bincount(owners, np.bincount(ids, weights[owners])[ids] - 0.5, len(texts))
    scores[[len(text) < 4 * _WINDOW for text in texts]] = -np.inf
    return texts[int(scores.argmax())]
