"""Translating sentences with a transformers model and a decision rule."""

import itertools
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from forestmbr.core.candidates import Candidates
from forestmbr.core.decision import Decision
from forestmbr.core.errors import InputError, out_of_memory, warn
from forestmbr.core.forest import Forest
from forestmbr.core.history import FINISHED, START, BeamHistory
from forestmbr.core.options import documented, given
from forestmbr.core.recombination import lattice
from forestmbr.core.units import Units
from forestmbr.decoding.catalog import RULES, Rule
from forestmbr.formats.records.conversations import (
    Conversation,
    Message,
    Prompt,
    conversation,
    text_of,
)
from forestmbr.metrics.catalog import MetricLike, resolve_metric
from forestmbr.nmt.adapter import TransformersModel
from forestmbr.nmt.chat import has_marks, templated, turn_ends
from forestmbr.nmt.defaults import EPSILON, RULE
from forestmbr.nmt.extra_steps import later_stage
from forestmbr.nmt.generation import warping
from forestmbr.nmt.presets import Method, Prompting
from forestmbr.nmt.prompts import language_options, output_limit, padded, padding_token, tokenized
from forestmbr.nmt.sampling import epsilon_draw, sampled
from forestmbr.nmt.spelling import Spelling
from forestmbr.nmt.warping import warped_draw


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

    def named(self, id: str | None) -> "Translation":
        """Take the id of the source's record, if it has one, in place of its position."""
        if id is None:
            return self
        for evidence in self.history, self.samples:
            if evidence is not None:
                evidence.id = id
        return replace(self, decision=replace(self.decision, id=id))

    def sample_record(self) -> dict[str, Any]:
        """Return the samples as the format ``jsonl`` holds them. A blank source has one, empty."""
        drawn = self.samples or Candidates([""], scores=[0.0], counts=[1])
        assert drawn.counts is not None
        assert drawn.scores is not None
        return {
            "id": self.decision.id,
            "samples": drawn.texts,
            "counts": drawn.counts.astype(int).tolist(),
            "logprobs": drawn.scores.tolist(),
        }

    def __repr__(self) -> str:
        return f"<Translation {self.decision.id!r} by {self.decision.rule}: {self.text!r}>"


def nothing(id: str, rule: str, units: Units, padding: int = 0) -> Translation:
    """Return an empty translation, whose lattice has one empty path."""
    history = BeamHistory(
        parents=[START],
        tokens=[padding],
        log_probs=[0.0],
        fates=[FINISHED],
        symbols={padding: ""},
        beam=1,
        units=units,
        id=id,
    )
    return Translation(Decision(id=id, rule=rule, hypotheses=[""], gains=np.zeros(1)), history)


@documented(Prompting)
def translate(
    model: Any,
    tokenizer: Any,
    sources: Iterable[str | Sequence[Message]],
    *,
    rule: str = RULE,
    **options: Any,
) -> list[Translation]:
    """Translate each source with a loaded encoder-decoder or decoder-only model, on its device.

    A source is a text, or a list of messages such as ``{"role": "user", "content": "Hello"}``,
    which implies ``chat``. Outside a chat, a decoder-only model's output ends with its line. An
    option that is none of those below goes to ``model.generate``, with a warning if it has no
    effect.

    Args:
        rule: ``beam``, ``mbr``, ``consensus``, ``later-stage`` or ``sampling``; or any other rule
            of `decode`, which then decides on the beam's lattice and takes its own options.
        beam: B, by default 5.
        metric: What the rule compares texts by.
        k, scale, word_reward: Consensus chooses among the B finished hypotheses and the lattice's
            k best paths, after scaling the lattice's scores and rewarding each subword. Given any
            of them, MBR decides on the lattice too.
        steps, alpha, beta, policy, evidence: As in `later_stage`, but by default the steps are
            the source's words.
        samples, epsilon, seed: As in `epsilon_samples`; a seed is mixed with each source.
        temperature, top_k, top_p: Sampling applies these as transformers does, and ``min_p`` and
            the like too. With any of them, epsilon comes last and is 0 by default.
    """
    if isinstance(sources, str):
        raise InputError("sources are a list of sentences, not one string")
    texts = [_prompt(source, n) for n, source in enumerate(sources, 1)]
    if not all(isinstance(text, str) for text in texts):
        options["chat"] = True
    method = Method.of({"rule": rule, **options})
    found: dict[int, Translation] = {}
    translator = Translator(model, tokenizer, method)
    translator.tokens(texts)  # a line that is too long is refused before any work
    for start in range(0, len(texts), method.window):
        window = dict(enumerate(texts[start : start + method.window], start))
        batches = translator.batches(window)
        found |= translator.blanks(window, batches)
        for batch in batches:
            found |= translator.translate({position: window[position] for position in batch})
    return [found[position] for position in range(len(texts))]


def generate(
    model: Any, tokenizer: Any, sources: Iterable[str | Sequence[Message]], **options: Any
) -> list[Translation]:
    """Answer each prompt. This is `translate` by another name."""
    return translate(model, tokenizer, sources, **options)


def _prompt(source: Any, number: int) -> Prompt:
    if isinstance(source, Mapping) and "role" in source:
        raise InputError("sources are a list of conversations, so put this one in a list")
    try:
        return source if isinstance(source, str) else conversation(source)
    except InputError as error:
        raise InputError(f"source {number}: {error}") from None


class Translator:
    """A model and a method. Sources are keyed by their position in the whole input."""

    def __init__(
        self, model: Any, tokenizer: Any, method: Method, nbest: int | None = None
    ) -> None:
        self.model, self._tokenizer, self.method, self.nbest = model, tokenizer, method, nbest
        ends = turn_ends(model, tokenizer) if method.chats else []
        self._one_line = not (model.config.is_encoder_decoder or method.chats)
        self.spelling = Spelling(tokenizer, one_line=self._one_line, ends=ends)
        self._limit = output_limit(model, method.prompting.max_new_tokens)
        self._generation = {
            "max_new_tokens": self._limit,
            "max_length": None,
            "pad_token_id": padding_token(tokenizer),
            **given({"eos_token_id": ends or None}),
            **language_options(model, tokenizer, method.prompting.target_lang),
            **method.generation,
        }

    def tokens(self, sources: Iterable[Prompt], first: int = 0) -> list[list[int]]:
        """Tokenise the prompts, and refuse one that is too long."""
        chats, language = self.method.chats, self.method.prompting.source_lang
        prompts = []
        for line, source in enumerate(sources, first + 1):
            try:
                prompts.append(self._chat(source) if chats else self._line(text_of(source)))
            except InputError as error:
                raise InputError(f"line {line}: {error}") from None
        return tokenized(
            self.model,
            self._tokenizer,
            prompts,
            language,
            self._limit,
            first=first,
            templated=chats,
        )

    def _chat(self, source: Prompt) -> str:
        how = self.method.prompting
        *messages, last = (conversation(source) if isinstance(source, str) else source).messages
        messages.append({**last, "content": how.prefix + last["content"] + how.suffix})
        if how.system is not None and messages[0]["role"] not in ("system", "developer"):
            messages.insert(0, {"role": "system", "content": how.system})
        return templated(self._tokenizer, messages)

    def _line(self, source: str) -> str:
        """Strip a line, but not the line breaks that end a prompt which was laid out by hand."""
        how, text = self.method.prompting, source.strip()
        if self._one_line and ("\n" in text or has_marks(self._tokenizer, text)):
            text = source.lstrip().rstrip(" \t")
        return how.prefix + text + how.suffix

    def batches(self, sources: Mapping[int, Prompt]) -> list[list[int]]:
        """Group the positions of the sources that are not blank, by length."""
        lengths = dict(zip(sources, map(len, self.tokens(sources.values())), strict=True))
        queue = sorted(
            (n for n in sources if _has_text(sources[n]) and lengths[n]), key=lengths.__getitem__
        )
        size = self.method.batch_size
        return [queue[start : start + size] for start in range(0, len(queue), size)]

    def blanks(
        self, sources: Iterable[int], batches: Iterable[list[int]]
    ) -> dict[int, Translation]:
        """Translate the sources that are in no batch."""
        how = str(self.method.rule.name), self.spelling.units, padding_token(self._tokenizer)
        return {n: nothing(str(n), *how) for n in sorted(set(sources).difference(*batches))}

    def translate(self, sources: Mapping[int, Prompt]) -> dict[int, Translation]:
        """Translate one batch."""
        if not sources:
            return {}
        batch, rule = Batch(self, sources), self.method.rule
        try:
            found = dict(
                zip(sources, rule.declaration(batch).function(batch, **rule.loaded), strict=True)
            )
        except (MemoryError, RuntimeError) as error:
            # On a CPU, torch has no class of error for this.
            if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(
                error
            ):
                place = f"the batch of line {list(sources)[-1] + 1}"
                raise out_of_memory(place, "give a lower --batch-size or --beam") from None
            raise
        for position, translation in found.items():
            self._report_cut(position, translation)
            self._report_line_end(text_of(sources[position]), translation)
        return found

    def prepare(self, sources: Iterable[Prompt], beam: int) -> TransformersModel:
        """Return the model with one batch of inputs."""
        inputs = padded(self.model, self._tokenizer, self.tokens(sources))
        return TransformersModel(
            self.model, self.spelling, inputs, num_beams=beam, **self._generation
        )

    def _report_line_end(self, source: str, translation: Translation) -> None:
        """Warn where a chat model was not asked as one, since its answer is then cut or empty."""
        if not (self._one_line and self._tokenizer.chat_template):
            return
        if not translation.text or has_marks(self._tokenizer, self._line(source)):
            warn(
                "outputs end at their first line break; for this chat model's whole answers, give "
                "--chat or messages, and leave the template to it"
            )

    def _report_cut(self, position: int, translation: Translation) -> None:
        """Warn if the rule's choice, which need not be the search's, ran into the limit."""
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


def _has_text(source: Prompt) -> bool:
    return isinstance(source, Conversation) or bool(source.strip())


class Batch:
    """Sources that share the model's steps, and the searches that a preset can ask for."""

    def __init__(self, translator: Translator, sources: Mapping[int, Prompt]) -> None:
        self._translator, self._prompts = translator, list(sources.values())
        self._sources = {str(position): text_of(source) for position, source in sources.items()}

    def decider(
        self, name: str, options: Mapping[str, Any]
    ) -> Callable[[Forest | Candidates], Decision]:
        """Return what applies a rule of the catalog to each source's evidence."""
        rule, defaults, nbest = Rule(name, options), RULES[name].defaults, self._translator.nbest
        device = (
            self._device(options.get("metric") or defaults["metric"])
            if "device" in defaults
            else None
        )
        return lambda evidence: rule.apply(
            evidence, source=self._sources[evidence.id], nbest=nbest, device=device
        )

    def decided(self, beam: int, decide: Callable[[BeamHistory], Decision]) -> list[Translation]:
        """Search with a beam, and decide from each history."""
        return [Translation(decide(each), each) for each in self._search(beam, resumable=False)[1]]

    def later_stage(self, beam: int, **options: Any) -> list[Translation]:
        sources, device = list(self._sources.values()), self._device(options["metric"])
        searched = self._search(beam, resumable=True)
        return [
            Translation(*each)
            for each in later_stage(*searched, sources=sources, device=device, **options)
        ]

    def sampled(
        self, rule: str, options: Mapping[str, Any], *, samples: int, seed: int, **shaping: Any
    ) -> list[Translation]:
        """Draw samples, which depend on neither a source's place nor its batch, and decide."""
        translator, spelling = self._translator, self._translator.spelling
        seeds = [seed << 32 | zlib.crc32(source.encode()) for source in self._sources.values()]
        model, shaping = translator.prepare(self._prompts, 1), given(shaping)
        if (warpers := warping({**shaping, **translator.method.shaping})) is None:
            draw = epsilon_draw(model, seeds, shaping.get("epsilon", EPSILON))
        else:
            draw = warped_draw(model, seeds, warpers, translator.model.device)
        lists = sampled(model, draw, len(seeds), samples, spelling.units, spelling.tidy_spaces)
        translations, decide = [], self.decider(rule, options)
        for id, drawn in zip(self._sources, lists, strict=True):
            drawn.id = id
            decision = replace(decide(drawn), rule="sampling")
            translations.append(Translation(decision, samples=drawn))
        return translations

    def _search(
        self, beam: int, *, resumable: bool
    ) -> tuple[TransformersModel, Sequence[BeamHistory]]:
        model = self._translator.prepare(self._prompts, beam)
        histories = model.search(resumable=resumable)
        for id, history in zip(self._sources, histories, strict=True):
            history.id = id
        return model, histories

    def _device(self, metric: MetricLike) -> str | None:
        """Return the model's accelerator, if it has one and the metric can run there."""
        device = self._translator.model.device
        return str(device) if device.type != "cpu" and resolve_metric(metric).uses_device else None
