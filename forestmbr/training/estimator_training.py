"""Fitting the risk estimator to a metric (Shu and Nakayama 2017, appendix A.3)."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from forestmbr.core.arrays import Floats
from forestmbr.core.errors import InputError
from forestmbr.core.texts import Texts
from forestmbr.decoding.problem import Evidence, pose
from forestmbr.metrics.catalog import MetricLike, resolve_metric
from forestmbr.metrics.neural.checkpoints import PathLike
from forestmbr.metrics.neural.estimator import RiskEstimator
from forestmbr.metrics.neural.trainable import digest
from forestmbr.metrics.protocols import Metric
from forestmbr.training.defaults import ESTIMATOR
from forestmbr.training.loop import Schedule, fit

_MOST_TEXTS = 32  # of one sentence


def train_estimator(
    evidence: Iterable[Evidence],
    *,
    metric: MetricLike = "bleu",
    hidden: int = ESTIMATOR["hidden"],
    vocabulary: int = ESTIMATOR["vocabulary"],
    epochs: int = ESTIMATOR["epochs"],
    batch_size: int = ESTIMATOR["batch_size"],
    learning_rate: float = ESTIMATOR["learning_rate"],
    seed: int = 0,
    checkpoint: PathLike | None = None,
    progress: bool = False,
) -> RiskEstimator:
    """Minimise the squared error against a metric, over the pairs of each sentence's texts.

    Args:
        evidence: For each sentence, a list, of which up to 32 distinct texts are drawn, or a
            forest, which gives its 32 best. No references are needed.
        metric: A metric of token overlap, whose tokeniser and case the estimator takes over.
        hidden: The LSTM's width.
        vocabulary: How many token ids a sentence has. More distinct tokens than that share ids.
        batch_size: The sentences in a step.
        checkpoint: A file that is written as training goes, and resumed from if it exists.
        progress: Show a bar on standard error.
    """
    schedule = Schedule(epochs, batch_size, learning_rate, seed, checkpoint, progress)
    metric = resolve_metric(metric)
    if metric.name in ("CHRF", "CER"):
        raise InputError(f"the estimator sees no spelling, so it cannot learn {metric.name}")
    splitting = {n: getattr(metric, n) for n in ("tokenize", "lowercase") if hasattr(metric, n)}
    with schedule.seeded():
        estimator = RiskEstimator(hidden=hidden, vocabulary=vocabulary, **splitting)

    draw = np.random.default_rng(seed)
    lists = [texts for item in evidence if len(texts := _some_texts(item, draw)) > 1]
    if not lists:
        raise InputError("no sentence has two distinct texts to compare")
    numbered = list(map(estimator.renumbered, lists))
    targets = [torch.from_numpy(_similarities(metric, texts)).float() for texts in lists]

    def step(batch: Sequence[int], _: np.random.Generator) -> Tensor:
        rows = [row for n in batch for row in numbered[n]]
        states = torch.split(estimator.states(rows), [len(numbered[n]) for n in batch])
        pairs = zip(states, batch, strict=True)
        return torch.stack(
            [(estimator(h, h) - targets[n]).square().mean() for h, n in pairs]
        ).mean()

    sizes = [max(map(len, rows)) // 8 for rows in numbered]
    data = digest([*map(np.concatenate, numbered), *(target.numpy() for target in targets)])
    fit(estimator, step, sizes, schedule, metric=metric.name, data=data)
    return estimator


def _similarities(metric: Metric, texts: Texts) -> Floats:
    matrix = np.empty((len(texts), len(texts)))
    for rows, columns, values in metric.tiles(texts, texts, None):
        matrix[rows, columns] = values
    return matrix


def _some_texts(evidence: Evidence, random: np.random.Generator) -> Texts:
    texts = pose(evidence, None, k=_MOST_TEXTS).texts.distinct[0]
    return texts.take(np.sort(random.permutation(len(texts))[:_MOST_TEXTS]))
