"""Fitting a weight for each source of texts, from references.

A source should count for more the better it scores, and for less the more it repeats the others.
So the shares w maximise ``trust * quality @ w - w @ likeness @ w / 2``, plus a little entropy. At
a trust of 1 that is the mixture of sources that is nearest to the references (kernel mean
matching). Qualities and likenesses are averages over the corpus, and only the trust is chosen by
decoding, so a few hundred sentences are not overfitted.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from forestmbr.core.arrays import Floats, Longs
from forestmbr.core.units import Units
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.metrics.catalog import MetricLike
from forestmbr.metrics.pairwise import pairwise

_TRUSTS = 2.0, 1.4, 3.0, 6.0
_ENTROPY, _DOUBT = 0.008, 1.0
"""The weight of entropy is the first, plus the second over the source's number of records."""
_PRIOR_RECORDS = 3
"""A source is taken to have been average on this many records more."""
_STEPS = 1000
_LEAST_WEIGHT = 1e-3


class Scorer(Protocol):
    """Turns summed sentence statistics into a corpus score out of 100, as `Evaluator` does."""

    sign: int

    def score(self, statistics: Floats) -> float: ...


class Record(NamedTuple):
    """One sentence's texts: their sources, and a row of each array for each."""

    systems: Sequence[str]
    statistics: Floats
    """Against the references."""
    similarities: Floats
    """With each other, by the metric of the evaluation: the result of `pairwise`."""


def record_of(
    outputs: Sequence[tuple[str, str]],
    statistics: Callable[[str], Floats],
    metric: MetricLike,
    units: Units,
) -> Record:
    """Describe one sentence, given each source's name and text."""
    names, texts = zip(*outputs, strict=True)
    likeness = pairwise(texts, metric=metric, units="tokens" if units == "tokens" else "text")
    return Record(names, np.array(list(map(statistics, texts))), likeness)


def fit_system_weights(
    records: Sequence[Record],
    scorer: Scorer,
    decode: Callable[[list[dict[str, float]]], Sequence[float]],
) -> dict[str, float]:
    """Return the weights by name. They average 1, which is also the weight of an unknown source.

    Args:
        records: The sentences. Their sources may differ.
        scorer: The evaluation.
        decode: Gives the corpus score with each of some weights. It is called once, with five.
    """
    names = Vocabulary[str]()
    ids = [np.array([names[name] for name in record.systems], np.int64) for record in records]
    rows = [(own, record) for own, record in zip(ids, records, strict=True) if len(own) > 1]
    trials = [dict.fromkeys(names, 1.0)]
    if not rows:
        return trials[0]
    quality, likeness = _quality(rows, len(names), scorer), _Likeness(rows, len(names))
    for trust in _TRUSTS:
        weights = likeness.balance(trust * quality).tolist()
        trials.append({name: float(f"{w:.3g}") for name, w in zip(names, weights, strict=True)})
    return trials[int(np.argmax(scorer.sign * np.array(decode(trials))))]


def _quality(rows: Sequence[tuple[Longs, Record]], size: int, scorer: Scorer) -> Floats:
    """Return how much better each source scores than the average text of the same records."""
    means = np.array([record.statistics.mean(axis=0) for _, record in rows])
    own, others = np.tile(_PRIOR_RECORDS * means.mean(axis=0), (2, size, 1))
    for (ids, record), mean in zip(rows, means, strict=True):
        np.add.at(own, ids, record.statistics)
        np.add.at(others, ids, mean)
    leads = [scorer.score(a) - scorer.score(b) for a, b in zip(own, others, strict=True)]
    return np.array([scorer.sign * lead / 100 for lead in leads])


class _Likeness:
    """How much more alike each pair of sources is than the average pair on the same records.

    Only pairs that have met are held, since a crowd may have many thousands of workers.
    """

    def __init__(self, rows: Sequence[tuple[Longs, Record]], size: int) -> None:
        keys, values, sizes, records = [], [], [], np.zeros(size)
        for ids, record in rows:
            # An error rate against a short text has no bound.
            alike = np.clip((record.similarities + record.similarities.T) / 2, 0, 1)
            usual = alike[~np.eye(len(ids), dtype=np.bool_)].mean()
            length = record.statistics.mean(axis=0).max() + 1e-9
            keys.append((ids[:, None] * size + ids).ravel())
            values.append((alike - usual).ravel() * length / len(ids))
            np.add.at(records, ids, 1)
            sizes.append(length)
        pairs, places = np.unique(np.concatenate(keys), return_inverse=True)
        self._own, self._other = np.divmod(pairs, size)
        exposure = (records + _PRIOR_RECORDS) * np.mean(sizes)
        self._values = np.bincount(places, np.concatenate(values)) / exposure[self._own]
        self._shares = records / records.sum()
        self._entropy = _ENTROPY + _DOUBT / (records + _PRIOR_RECORDS)

    def balance(self, merits: Floats) -> Floats:
        """Return the weights at which each source's merit pays for its overlap with the rest."""
        logs, weights = np.zeros(len(merits)), np.ones(len(merits))
        for _ in range(_STEPS):
            overlap = np.bincount(self._own, self._values * weights[self._other], len(merits))
            logs += np.clip(merits - overlap - self._entropy * logs, -0.5, 0.5)
            logs -= np.log(np.exp(logs) @ self._shares)
            weights = np.exp(logs)
        return np.maximum(weights, _LEAST_WEIGHT)
