"""Other ways to spend a budget of calls. Each reads at most that many cells, and returns a row."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    """Distinct texts, which are both hypotheses and evidence."""

    texts: list[str]
    probabilities: np.ndarray
    costly: np.ndarray
    chrf: np.ndarray


def drawn(case, random):
    """Order the texts as sampling without replacement would."""
    return np.argsort(random.exponential(size=len(case.texts)) / case.probabilities)


def estimates(case, rows, columns, *, control=False):
    """Return the rows' gains from some columns, perhaps with chrF as a control variate."""
    weights = case.probabilities[columns]
    weights = weights + (1 - weights.sum()) / len(columns)
    costly, chrf = case.costly[np.ix_(rows, columns)], case.chrf[np.ix_(rows, columns)]
    if not control:
        return costly @ weights
    centred = chrf - chrf.mean(0)
    slope = (centred * costly).sum() / ((centred**2).sum() + 1e-12)
    return costly @ weights + slope * (case.chrf[rows] @ case.probabilities - chrf @ weights)


def subsampling(case, calls, random, *, shape, shortlist=False, control=False):
    """Score one rectangle, which is ``shape`` times as high as it is wide."""
    best = np.argsort(-case.chrf @ case.probabilities) if shortlist else drawn(case, random)
    rows = best[: min(calls, max(1, round(math.sqrt(calls * shape))))]
    columns = drawn(case, random)[: calls // len(rows)]
    return rows[estimates(case, rows, columns, control=control).argmax()]


def halving(case, calls, random, *, control=False):
    rows, order, seen = drawn(case, random)[: calls // 2], drawn(case, random), 0
    while True:
        rounds = max(1, math.ceil(math.log2(len(rows))))
        more = min(len(order) - seen, max(calls // rounds // len(rows), seen == 0))
        seen, calls = seen + more, calls - more * len(rows)
        gains = estimates(case, rows, order[:seen], control=control)
        if rounds == 1:
            return rows[gains.argmax()]
        rows = rows[np.argsort(-gains)[: math.ceil(len(rows) / 2)]]


def pruning(case, calls, random, *, confidence, control=False):
    """Double the evidence, and drop the rows that seldom beat the leader in a bootstrap."""
    rows, order, seen = drawn(case, random)[: calls // 2], drawn(case, random), 0
    while more := min(
        len(order) - seen, calls // len(rows), seen or max(1, calls // len(rows) // 2)
    ):
        seen, calls = seen + more, calls - more * len(rows)
        gains = estimates(case, rows, order[:seen], control=control)
        costly, leader = case.costly[np.ix_(rows, order[:seen])], gains.argmax()
        resamples = random.multinomial(seen, np.full(seen, 1 / seen), 200).T / seen
        means = (gains - costly.mean(1))[:, None] + costly @ resamples
        choice, rows = rows[leader], rows[(means >= means[leader]).mean(1) > 1 - confidence]
    return choice


def low_rank(case, calls, random, *, rank, ridge, control=False):
    """Complete the matrix, or what chrF leaves of it, from random cells by least squares."""
    size = len(case.texts)
    known = (random.permutation(size * size) < calls).reshape(size, size)
    line = np.polyfit(case.chrf[known], case.costly[known], 1) if control else [0, 0]
    base = np.polyval(line, case.chrf)
    level = (case.costly - base)[known].mean()
    rest, right = (case.costly - base - level) * known, random.normal(0, 0.1, (size, rank))

    def fitted(mask, values, other):
        squares = mask @ (other[:, :, None] * other[:, None]).reshape(size, -1)
        squares = squares.reshape(size, rank, rank) + ridge * np.eye(rank)
        return np.linalg.solve(squares, (values @ other)[..., None])[..., 0]

    for _ in range(10):
        left = fitted(known, rest, right)
        right = fitted(known.T, rest.T, left)
    whole = np.where(known, case.costly, base + level + left @ right.T)
    return (whole @ case.probabilities).argmax()


_SHAPES = 1 / 32, 1 / 8, 1 / 2, 1, 2, 4, 8, 32
_CONFIDENCES = 0.6, 0.8, 0.9, 0.99
_FITS = [{"rank": rank, "ridge": ridge} for rank in (2, 8) for ridge in (0.03, 0.2)]
RIVALS = {
    "plain subsampling": [partial(subsampling, shape=each) for each in _SHAPES],
    "chrF shortlist, subsampled": [partial(subsampling, shape=s, shortlist=True) for s in _SHAPES],
    "control variate": [partial(subsampling, shape=each, control=True) for each in _SHAPES],
    "low rank": [partial(low_rank, **fit) for fit in _FITS],
    "low rank, control variate": [partial(low_rank, **fit, control=True) for fit in _FITS],
    "pruning": [partial(pruning, confidence=each) for each in _CONFIDENCES],
    "pruning, control variate": [
        partial(pruning, confidence=c, control=True) for c in _CONFIDENCES
    ],
    "halving": [halving],
    "halving, control variate": [partial(halving, control=True)],
}
"""Each with the settings to try."""
