"""Training the weight policy by REINFORCE, through the later stage itself."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from forestmbr.core.arrays import Floats
from forestmbr.core.errors import InputError, check_count, require
from forestmbr.core.history import BeamHistory
from forestmbr.core.scores import check_finite
from forestmbr.metrics.catalog import MetricLike, resolve_metric
from forestmbr.metrics.neural.checkpoints import PathLike
from forestmbr.metrics.neural.trainable import digest
from forestmbr.metrics.pairwise import pairwise
from forestmbr.nmt.defaults import ALPHA, BETA, PAPER_METRIC
from forestmbr.nmt.extra_steps import later_stage
from forestmbr.nmt.policy import GaussianPolicy
from forestmbr.nmt.presets import Method
from forestmbr.nmt.step_model import Continuations, Prefix, StepModel
from forestmbr.training.defaults import POLICY
from forestmbr.training.loop import Schedule, fit
from forestmbr.training.references import References, reference_streams

_SAMPLED_STATES = 64


class SearchingModel(StepModel, Protocol):
    def search(self) -> Sequence[BeamHistory]: ...

    def pooled_inputs(self) -> Floats: ...


def train_policy(
    model: Any,
    tokenizer: Any,
    sources: Sequence[str],
    references: References,
    *,
    alpha: float = ALPHA,
    beta: float = BETA,
    reward: MetricLike = "bleu",
    pairs: int = POLICY["pairs"],
    epochs: int = POLICY["epochs"],
    batch_size: int = POLICY["batch_size"],
    learning_rate: float = POLICY["learning_rate"],
    seed: int = 0,
    checkpoint: PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> GaussianPolicy:
    """Learn the later stage's weights for a transformers model, which itself stays as it is.

    Args:
        sources: The sentences to translate. Empty ones are left out.
        references: A line for each sentence or, as in sacreBLEU, several such streams.
        alpha, beta: The weights that the policy starts from.
        reward: Scores an output against a reference. The best reference counts.
        pairs: Each sentence is decoded with this many pairs of sampled weights.
        batch_size: The sentences in a step.
        checkpoint: A file that is written as training goes, and resumed from if it exists.
        progress: Show a bar on standard error.
        options: Those of `translate` for the later stage, such as ``prefix`` and ``beam``.
    """
    require("transformers", extra="transformers")
    from forestmbr.nmt.translation import Translator

    schedule = Schedule(epochs, batch_size, learning_rate, seed, checkpoint, progress)
    if isinstance(sources, str):
        raise InputError("sources are a list of sentences, not one string")
    streams = reference_streams(references, [None] * len(sources))
    if not (kept := [n for n, source in enumerate(sources) if source.strip()]):
        raise InputError("every source is empty")
    given = {name: value for name, value in options.items() if value not in (None, "")}
    method = Method.of({"rule": "later-stage", **given})
    translator = Translator(model, tokenizer, method)
    translator.tokens(sources)  # a line that is too long is refused now, and by its own number
    stage = {name: given[name] for name in given if name in ("steps", "evidence", "metric")}
    metrics = {"metric": given.get("metric", PAPER_METRIC), "reward": reward}
    setup = given | {name: _described(metric) for name, metric in metrics.items()}
    plain = {name: v for name, v in setup.items() if isinstance(v, str | int | float)}
    return fit_policy(
        lambda batch: translator.prepare(batch, method.beam),
        [sources[n] for n in kept],
        [[stream[n] for n in kept] for stream in streams],
        schedule,
        alpha=alpha,
        beta=beta,
        pairs=pairs,
        reward=reward,
        stage=stage,
        setup={"model": model.name_or_path, "options": plain},
    )


def fit_policy(
    prepare: Callable[[Sequence[str]], SearchingModel],
    sources: Sequence[str],
    references: Sequence[Sequence[str]],
    schedule: Schedule,
    *,
    alpha: float,
    beta: float,
    pairs: int,
    reward: MetricLike,
    stage: Mapping[str, Any],
    setup: Mapping[str, Any],
) -> GaussianPolicy:
    """Train a policy on the models that ``prepare`` makes of batches of sources.

    ``stage`` goes to `later_stage`, and ``setup`` describes what ``prepare`` does.
    """
    check_count("pairs", pairs)
    check_finite("alpha", alpha)
    check_finite("beta", beta)
    metric = resolve_metric(reward)
    sample = np.random.default_rng(schedule.seed).permutation(len(sources))[:_SAMPLED_STATES]
    states = prepare([sources[n] for n in sample]).pooled_inputs()
    with schedule.seeded():
        policy = GaussianPolicy(width=states.shape[1], alpha=alpha, beta=beta)
    policy.standardise(states)

    def step(batch: Sequence[int], random: np.random.Generator) -> Tensor:
        inputs = [sources[n] for n in batch]
        model = prepare(inputs)
        histories = list(model.search())

        def rewards(weights: Floats) -> Floats:
            """The gain over beam search, which spares the baseline each sentence's difficulty."""
            options = {"sources": inputs * len(weights), **stage}
            alphas, betas = weights.reshape(-1, 2).T
            copies = _Copies(model, len(batch)), histories * len(weights)
            outcomes = later_stage(*copies, alpha=alphas, beta=betas, **options)
            gains = np.empty(weights.shape[:2])
            for place, (n, history) in enumerate(zip(batch, histories, strict=True)):
                texts = [outcome.decision.text for outcome in outcomes[place :: len(batch)]]
                beam = next(iter(history.candidates().texts), "")
                golds = [stream[n] for stream in references]
                scores = pairwise([beam, *texts], golds, metric=metric, source=sources[n]).max(1)
                gains[:, place] = scores[1:] - scores[0]
            return gains

        return policy.reinforce(model.pooled_inputs(), rewards, pairs, random)

    sizes = [len(source) // 10 for source in sources]
    data = digest(map(list, [sources, *references]))
    fit(policy, step, sizes, schedule, data=data, pairs=pairs, reward=metric.name, **setup)
    return policy


def _described(metric: MetricLike) -> str:
    """Spell a metric alike in every process, so without a function's address."""
    return re.sub(r" at 0x\w+", "", repr(resolve_metric(metric)))


class _Copies:
    """A batch of inputs several times over. The copies mostly ask for the same prefixes."""

    def __init__(self, model: StepModel, size: int) -> None:
        self._model, self._size = model, size
        self._known: dict[tuple[int, Prefix], Continuations] = {}
        self.end_tokens, self.max_steps = model.end_tokens, model.max_steps

    def continuations(self, prefixes: Sequence[tuple[int, Prefix]], k: int) -> list[Continuations]:
        requests = [(copy % self._size, prefix) for copy, prefix in prefixes]
        if new := [request for request in dict.fromkeys(requests) if request not in self._known]:
            self._known.update(zip(new, self._model.continuations(new, k), strict=True))
        return [self._known[request] for request in requests]

    def symbols(self, tokens: Iterable[int]) -> Mapping[int, str]:
        return self._model.symbols(tokens)
