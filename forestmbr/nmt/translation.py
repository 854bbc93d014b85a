"""Translating sentences with a transformers model and a decision rule."""

import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from forestmbr.core.candidates import Candidates
from forestmbr.core.decision import Decision
from forestmbr.core.errors import InputError, check_count, warn
from forestmbr.core.forest import Forest
from forestmbr.core.history import FINISHED, START, BeamHistory
from forestmbr.core.recombination import lattice
from forestmbr.decoding.rules.consensus import consensus
from forestmbr.decoding.rules.mbr import mbr
from forestmbr.inference.kbest import kbest
from forestmbr.metrics.catalog import resolve_metric
from forestmbr.metrics.protocols import MatchMetric
from forestmbr.nmt.adapter import TransformersModel
from forestmbr.nmt.defaults import (
    BATCH_ROWS,
    BEAM,
    CONSENSUS_METRIC,
    PAPER_METRIC,
    RULE,
    RuleOptions,
)
from forestmbr.nmt.extra_steps import later_stage
from forestmbr.nmt.prompts import language_options, output_limit, padded, padding_token, tokenized
from forestmbr.nmt.sampling import epsilon_samples
from forestmbr.nmt.spelling import Spelling

_WINDOW = 64  # batches whose sentences are sorted by length together


@dataclass(frozen=True, eq=False)
class Translation:
    """The choice for one source, and what the model computed: a history, or else samples."""

    decision: Decision
    history: BeamHistory | None = None
    samples: Candidates | None = None

    @property
    def text(self) -> str:
        return self.decision.text

    @property
    def lattice(self) -> Forest:
        """The recombined history, or the samples as a forest."""
        if self.history is not None:
            return lattice(self.history)
        assert self.samples is not None
        return self.samples.to_forest()

    def __repr__(self) -> str:
        return f"<Translation {self.decision.id!r} by {self.decision.rule}: {self.text!r}>"


def translate(
    model: Any, tokenizer: Any, sources: Iterable[str], *, rule: str = RULE, **options: Any
) -> list[Translation]:
    """Translate each source with a loaded encoder-decoder or decoder-only model, on its device.

    Args:
        rule: ``beam``, ``mbr``, ``consensus``, ``later-stage`` or ``sampling``.
        prefix, suffix: Put around each source. A decoder-only model's output ends with its line.
        source_lang, target_lang: The language codes of a model such as NLLB.
        beam: B, by default 5.
        batch_size: Sentences in a batch, by default 80 / B.
        max_new_tokens: The longest output, by default 256 tokens.
        metric: What the rule compares texts by.
        k, scale, word_reward: Consensus chooses among the B finished hypotheses and the lattice's
            k best paths, after scaling the lattice's scores and rewarding each subword.
        steps, alpha, beta, policy, evidence: As in `later_stage`, but by default the steps are
            the source's words.
        samples, epsilon, seed: As in `epsilon_samples`; a seed is mixed with each source.

    Any other option goes to ``model.generate``.
    """
    if isinstance(sources, str):
        raise InputError("sources are a list of sentences, not one string")
    found = dict(Translator(model, tokenizer, rule=rule, **options).run(list(sources)))
    return [found[position] for position in range(len(found))]


class Translator:
    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        *,
        rule: str = RULE,
        prefix: str = "",
        suffix: str = "",
        source_lang: str | None = None,
        target_lang: str | None = None,
        batch_size: int | None = None,
        max_new_tokens: int | None = None,
        **options: Any,
    ) -> None:
        names = [field.name for field in fields(RuleOptions)]
        self._own = RuleOptions(**{name: options.pop(name, None) for name in names})
        self._own.check(rule)
        if "num_beams" in options:
            raise InputError("give the beam's size as beam=")
        self._model, self._tokenizer, self._rule = model, tokenizer, rule
        self._prefix, self._suffix, self._source_lang = prefix, suffix, source_lang
        self._spelling = Spelling(tokenizer, one_line=not model.config.is_encoder_decoder)
        self._limit = output_limit(model, max_new_tokens)
        beam = self._own.beam or BEAM
        self._batch_size = max(1, BATCH_ROWS // beam) if batch_size is None else batch_size
        check_count("batch_size", self._batch_size)
        self._generation = {
            "num_beams": 1 if rule == "sampling" else beam,
            "max_new_tokens": self._limit,
            "max_length": None,
            "pad_token_id": padding_token(tokenizer),
            **language_options(model, tokenizer, target_lang),
            **options,
        }
        usual = {"consensus": CONSENSUS_METRIC, "sampling": "chrf"}.get(rule, PAPER_METRIC)
        self._metric = resolve_metric(usual if self._own.metric is None else self._own.metric)
        accelerated = model.device.type != "cpu" and isinstance(self._metric, MatchMetric)
        self._device = str(model.device) if accelerated else None

    @property
    def window(self) -> int:
        """How many sources are sorted by length together."""
        return _WINDOW * self._batch_size

    def check(self, source: str, position: int) -> None:
        """Refuse this source, if `run` would."""
        self.tokens([source], position)

    def run(self, sources: Sequence[str], *, first: int = 0) -> Iterator[tuple[int, Translation]]:
        """Each source's position, from ``first``, and translation, in the order they are done."""
        texts = dict(enumerate(sources, first))
        tokens = dict(enumerate(self.tokens(sources, first), first))
        for start in range(0, len(sources), self.window):
            waiting = []
            for position in range(first, first + len(sources))[start : start + self.window]:
                if texts[position].strip() and tokens[position]:
                    waiting.append(position)
                else:
                    yield position, self._nothing(str(position))
            queue = iter(sorted(waiting, key=lambda position: len(tokens[position])))
            while batch := list(itertools.islice(queue, self._batch_size)):
                model = self.prepare([tokens[n] for n in batch])
                decide = self._by_sampling if self._rule == "sampling" else self._by_search
                found = decide(model, {n: texts[n] for n in batch})
                for position, translation in zip(batch, found, strict=True):
                    self._report_cut(position, translation)
                    yield position, translation

    def prepare(self, tokens: Sequence[list[int]]) -> TransformersModel:
        """The model with one batch of inputs."""
        inputs = padded(self._model, self._tokenizer, tokens)
        return TransformersModel(self._model, self._spelling, inputs, **self._generation)

    def tokens(self, sources: Sequence[str], first: int = 0) -> list[list[int]]:
        prompts = [self._prefix + source.strip() + self._suffix for source in sources]
        language = self._source_lang
        return tokenized(self._model, self._tokenizer, prompts, language, self._limit, first=first)

    def _by_search(self, model: TransformersModel, sources: dict[int, str]) -> list[Translation]:
        histories = model.search(resumable=self._rule == "later-stage")
        for position, history in zip(sources, histories, strict=True):
            history.id = str(position)
        if self._rule != "later-stage":
            pairs = zip(histories, sources.values(), strict=True)
            return [Translation(self._decide(history, text), history) for history, text in pairs]
        options: dict[str, Any] = {"sources": list(sources.values())}
        options |= self._given("steps", "alpha", "beta", "policy", "evidence")
        outcomes = later_stage(
            model, histories, metric=self._metric, device=self._device, **options
        )
        return [Translation(*outcome) for outcome in outcomes]

    def _decide(self, history: BeamHistory, source: str) -> Decision:
        if self._rule == "consensus":
            options = self._given("k", "scale", "word_reward")
            return lattice_consensus(history, metric=self._metric, **options)
        finished = history.candidates()
        if self._rule == "mbr":
            return mbr(
                finished,
                metric=self._metric,
                weighting="average",
                source=source,
                device=self._device,
            )
        best = history.best_finished()
        gains = history.scores[best] / history.lengths[best] ** history.length_penalty
        return Decision(id=history.id, rule="beam", hypotheses=finished.texts, gains=gains)

    def _by_sampling(self, model: TransformersModel, sources: dict[int, str]) -> list[Translation]:
        # A sentence's samples depend on neither its place nor its batch.
        seeds = [(self._own.seed or 0) << 32 | zlib.crc32(s.encode()) for s in sources.values()]
        units, tidy = self._spelling.units, self._spelling.tidy_spaces
        options = self._given("samples", "epsilon")
        lists = epsilon_samples(model, seeds, units=units, tidy_spaces=tidy, **options)
        translations = []
        for (position, source), samples in zip(sources.items(), lists, strict=True):
            samples.id = str(position)
            decision = mbr(samples, metric=self._metric, source=source, device=self._device)
            translations.append(Translation(replace(decision, rule="sampling"), samples=samples))
        return translations

    def _nothing(self, id: str) -> Translation:
        """An empty line's translation is empty, and so is the one path of its lattice."""
        history = BeamHistory(
            parents=[START],
            tokens=[padding_token(self._tokenizer)],
            log_probs=[0.0],
            fates=[FINISHED],
            symbols={padding_token(self._tokenizer): ""},
            beam=1,
            units=self._spelling.units,
            id=id,
        )
        decision = Decision(id=id, rule=self._rule, hypotheses=[""], gains=np.zeros(1))
        return Translation(decision, history)

    def _report_cut(self, position: int, translation: Translation) -> None:
        """It is the rule's choice that counts, which need not be the search's."""
        listed, history = translation.samples, translation.history
        if history is not None:
            cut = history.is_whole & (history.lengths >= self._limit)
            listed = history.candidates(np.flatnonzero(cut).tolist())
        assert listed is not None
        assert listed.lengths is not None
        if translation.text in itertools.compress(listed.texts, listed.lengths >= self._limit):
            warn(
                f"line {position + 1}: the output reached max_new_tokens, {self._limit}, and is cut"
            )

    def _given(self, *names: str) -> dict[str, Any]:
        values = {name: getattr(self._own, name) for name in names}
        return {name: value for name, value in values.items() if value is not None}


def lattice_consensus(
    history: BeamHistory,
    *,
    metric: Any = CONSENSUS_METRIC,
    k: int = 0,
    scale: float = 1.0,
    word_reward: float = 0.0,
) -> Decision:
    """Consensus against the lattice, among the finished hypotheses and its ``k`` best paths."""
    evidence = lattice(history).scaled(scale).with_word_reward(word_reward)
    paths = itertools.islice(kbest(evidence, unique=True), k) if k else ()
    texts = dict.fromkeys([*history.candidates().texts, *(path.text for path in paths)])
    return consensus(evidence, hypotheses=list(texts), metric=metric)
