"""CoBLEU (Pauls, DeNero and Klein 2009): corpus BLEU of the expected n-gram counts."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from forestmbr.core.arrays import Floats, Ints, Longs, Sequences, row_of_each
from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError, warn
from forestmbr.core.features import Features
from forestmbr.core.files import writing
from forestmbr.core.forest import Forest
from forestmbr.core.jit import inplace_kernel
from forestmbr.core.texts import Texts
from forestmbr.core.units import split_tokens
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.decoding.expectations import forest_in_units
from forestmbr.formats.keys import Key
from forestmbr.formats.weights import read_weights
from forestmbr.inference.evidence import as_forest
from forestmbr.inference.rewriting import rewrite
from forestmbr.metrics.bleu import BLEU
from forestmbr.metrics.catalog import MetricLike, resolve_metric
from forestmbr.metrics.neural.checkpoints import PathLike
from forestmbr.metrics.neural.trainable import Trainable, digest
from forestmbr.metrics.protocols import View
from forestmbr.ngrams.circuit import record_circuit
from forestmbr.ngrams.table import ABSENT, number_ngrams
from forestmbr.training.autograd import as_array, distribution, run_circuit
from forestmbr.training.defaults import COBLEU
from forestmbr.training.loop import Schedule, fit
from forestmbr.training.references import References, reference_streams

_NO_MATCH = 1e-30  # stands for 0 under the logarithm, so that the other orders still learn


class FeatureWeights(Trainable):
    """What `train_cobleu` learns. ``weights`` maps each feature's name to its weight."""

    kind = "cobleu"

    def __init__(self, *, features: Sequence[str]) -> None:
        super().__init__()
        self.config = {"features": list(features)}
        self.vector = torch.nn.Parameter(torch.zeros(len(features), dtype=torch.float64))

    @property
    def weights(self) -> dict[str, float]:
        return dict(zip(self.config["features"], self.vector.tolist(), strict=True))

    def save(self, path: PathLike) -> None:
        """Write an ordinary weights file."""
        lines = []
        for name, weight in self.weights.items():
            if split_tokens(name) != [name] or name[0] == "#":
                raise InputError(f"a weights file cannot carry the feature name {name!r}")
            lines.append(f"{name}{'=' if name[-1] in '=:' else ' '}{weight!r}\n")
        with writing(path) as stream:
            stream.write("".join(lines).encode())


def cobleu(
    evidence: Iterable[Forest | Candidates],
    references: References,
    *,
    weights: PathLike | Mapping[str, float],
    metric: MetricLike = "bleu",
) -> float:
    """The objective of `train_cobleu` under these weights, from 0 to 1."""
    corpus = Corpus(evidence, references, weights, metric)
    return float(corpus.log_score(corpus.start, range(len(corpus.sentences))).exp())


def train_cobleu(
    evidence: Iterable[Forest | Candidates],
    references: References,
    *,
    weights: PathLike | Mapping[str, float] | None = None,
    metric: MetricLike = "bleu",
    l2: float = COBLEU["l2"],
    epochs: int = COBLEU["epochs"],
    batch_size: int = COBLEU["batch_size"],
    learning_rate: float = COBLEU["learning_rate"],
    seed: int = 0,
    checkpoint: PathLike | None = None,
    progress: bool = False,
    keys: bool | None = None,
) -> FeatureWeights:
    """Fit feature weights for consensus decoding, by gradient ascent on log CoBLEU.

    Args:
        evidence: A forest or list with features for each sentence. Its own scores are not used.
        references: A line for each sentence or, as in sacreBLEU, several such streams.
        weights: Where to start; a feature without a weight starts at 0.
        metric: BLEU, for its tokeniser, case and order. Nothing is smoothed.
        l2: The loss adds this times the squared distance from the starting weights.
        batch_size: The sentences whose corpus BLEU makes one step.
        checkpoint: A file that is written as training goes, and resumed from if it exists.
        progress: Show a bar on standard error.
        keys: As in `decode`, for references that are given as a `Path` for each stream.
    """
    schedule = Schedule(epochs, batch_size, learning_rate, seed, checkpoint, progress)
    if not 0 <= l2 < np.inf:
        raise InputError(f"l2 must be 0 or more, not {l2}")
    corpus = Corpus(evidence, references, weights or {}, metric, keys)
    model = FeatureWeights(features=corpus.names)
    with torch.no_grad():
        model.vector.copy_(corpus.start)

    def step(batch: Sequence[int], _: np.random.Generator) -> Tensor:
        penalty = l2 * (model.vector - corpus.start).square().sum()
        return penalty - corpus.log_score(model.vector, batch)

    data = digest([corpus.start.numpy(), *(sentence.digest for sentence in corpus.sentences)])
    fit(model, step, [0] * len(corpus.sentences), schedule, data=data, l2=l2)
    return model


class Corpus:
    """Sentences, prepared once so that each step only runs their circuits."""

    def __init__(
        self,
        evidence: Iterable[Forest | Candidates],
        references: References,
        weights: PathLike | Mapping[str, float],
        metric: MetricLike,
        keys: bool | None = None,
    ) -> None:
        if not isinstance(bleu := resolve_metric(metric), BLEU):
            raise InputError(f"CoBLEU is defined for BLEU, not for {bleu.name}")
        given = weights if isinstance(weights, Mapping) else read_weights(weights)
        forests, names = list(map(as_forest, evidence)), Vocabulary(given)
        ids = [Key.of_id(forest.id) for forest in forests]
        golds = zip(*reference_streams(references, ids, keys), strict=True)
        if all(forest.features is None for forest in forests):
            raise InputError("the input has no features to weight")
        self.sentences = []
        for forest, texts in zip(forests, golds, strict=True):
            if not forest.num_edges:
                warn(f"sentence {forest.id} has no derivation, so its output counts as empty")
            self.sentences.append(_Sentence(forest, texts, bleu.views[0], names))
        self.names = list(names)
        self.start = torch.tensor([given.get(name, 0.0) for name in names], dtype=torch.float64)
        if not self.start.isfinite().all():
            raise InputError("the starting weights must be finite numbers")

    def log_score(self, weights: Tensor, batch: Iterable[int]) -> Tensor:
        statistics = torch.stack([self.sentences[n].statistics(weights) for n in batch]).sum(0)
        matches, totals = statistics[:-1].chunk(2)
        precisions = (matches / totals.clamp(min=1e-100)).clamp(min=_NO_MATCH)
        brevity = (1 - statistics[-1] / totals[0].clamp(min=1e-100)).clamp(max=0)
        return precisions.log().mean() + brevity


class _Sentence:
    def __init__(
        self, forest: Forest, references: Sequence[str], view: View, names: Vocabulary[str]
    ) -> None:
        golds = Texts(list(references), "tokens" if forest.units == "tokens" else "text")
        self._forest = forest = forest_in_units(forest, view.splitter)
        own = forest.features or Features.blank(forest.num_edges)
        self._features = own.offsets, names.encode([own.names]).symbols[own.ids], own.values

        texts = view.splitter.encode([golds], forest.words)
        table, ids = number_ngrams(texts, view.order)
        counts = np.zeros((texts.size, table.size))
        owners = np.broadcast_to(row_of_each(texts.offsets), ids.shape)
        np.add.at(counts, (owners[ids != ABSENT], ids[ids != ABSENT]), 1)
        self._clips, self._lengths = torch.from_numpy(counts.max(0)), sorted(texts.lengths.tolist())
        self._orders = torch.from_numpy(table.orders[: table.size].astype(np.int64))
        self._matches = record_circuit(forest, table)

        # If every word is the same, the count of the one n-gram of an order is that order's total.
        run = Sequences(np.array([0, view.order]), np.zeros(view.order, np.int32))
        self._totals = record_circuit(
            rewrite(forest, lambda _: "word"), number_ngrams(run, view.order)[0]
        )
        self.digest = digest([*forest.graph, *self._features, *texts, view.order])

    def statistics(self, weights: Tensor) -> Tensor:
        """Clipped matches and totals for each order, then the closest reference's length."""
        scores = _Dot.apply(weights, self._features)  # type: ignore[no-untyped-call]
        inputs = distribution(self._forest, scores)
        totals = run_circuit(self._totals, *inputs)
        clipped = run_circuit(self._matches, *inputs).minimum(self._clips)
        matches = torch.zeros_like(totals).index_add(0, self._orders, clipped)
        expected = totals[1].item()
        closest = min(self._lengths, key=lambda length: round(abs(length - expected), 9))
        return torch.cat([matches[1:], totals[1:], totals.new_tensor([closest])])


class _Dot(torch.autograd.Function):
    """Sparse features times weights."""

    @staticmethod
    def forward(context: Any, weights: Tensor, features: tuple[Longs, Ints, Floats]) -> Tensor:
        context.features, context.size = features, len(weights)
        scores = np.empty(len(features[0]) - 1)
        _dot(*features, as_array(weights), scores)
        return torch.from_numpy(scores)

    @staticmethod
    def backward(context: Any, by_score: Tensor) -> tuple[Tensor, None]:
        offsets, ids, values = context.features
        gradients = np.zeros(context.size)
        _dot_transposed(offsets, ids, values, as_array(by_score), gradients)
        return torch.from_numpy(gradients), None


@inplace_kernel
def _dot(offsets: Longs, ids: Ints, values: Floats, weights: Floats, scores: Floats) -> None:
    for edge in range(len(scores)):
        score = 0.0
        for entry in range(offsets[edge], offsets[edge + 1]):
            score += values[entry] * weights[ids[entry]]
        scores[edge] = score


@inplace_kernel
def _dot_transposed(
    offsets: Longs, ids: Ints, values: Floats, by_score: Floats, gradients: Floats
) -> None:
    for edge in range(len(by_score)):
        for entry in range(offsets[edge], offsets[edge + 1]):
            gradients[ids[entry]] += values[entry] * by_score[edge]
