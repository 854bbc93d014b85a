"""A transformers model as a `StepModel`: it encodes once and computes each prefix once."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
import transformers

from forestmbr.core.arrays import Floats
from forestmbr.core.errors import InputError, check_count
from forestmbr.core.history import BeamHistory
from forestmbr.nmt.generation import check_resumable, check_unsampled
from forestmbr.nmt.model_inputs import ONE_ROW, ModelInputs, Request
from forestmbr.nmt.recording import Hooks, setting_finder
from forestmbr.nmt.routes import Groups, Route
from forestmbr.nmt.spelling import Spelling
from forestmbr.nmt.step_model import Continuations
from forestmbr.nmt.topk import best_entries
from forestmbr.nmt.trials import resuming, searching

_FOR_ANY_ROWS = (
    transformers.ForcedBOSTokenLogitsProcessor,
    transformers.ForcedEOSTokenLogitsProcessor,
    transformers.LogitNormalization,
    transformers.MinLengthLogitsProcessor,
    transformers.MinNewTokensLengthLogitsProcessor,
    transformers.NoBadWordsLogitsProcessor,
    transformers.NoRepeatNGramLogitsProcessor,
    transformers.SuppressTokensAtBeginLogitsProcessor,
    transformers.SuppressTokensLogitsProcessor,
)
"""Any other processor may hold something for each row that it was made for, so it gets one."""


class TransformersModel:
    """An encoder-decoder or decoder-only model, with one batch of tokenised inputs.

    ``options`` are those of ``generate``, whose logits processors apply to every step. The inputs
    of a decoder-only model are padded on the left.
    """

    def __init__(
        self, model: Any, tokenizer: Any, inputs: Mapping[str, torch.Tensor], **options: Any
    ) -> None:
        check_unsampled(options)
        self._given = options
        self._model, self._options = model, {"do_sample": False, **options}
        self._greedy = setting_finder(model, options)("num_beams", 1) == 1
        self.spelling = tokenizer if isinstance(tokenizer, Spelling) else Spelling(tokenizer)
        if line_ends := list(self.spelling.line_ends):
            at_line_end = partial(_ends_with, torch.tensor(line_ends, device=model.device))
            self._options["stopping_criteria"] = [
                *(options.get("stopping_criteria") or []),
                at_line_end,
            ]
        self._inputs = ModelInputs(model, inputs)
        prompts, processors, configuration = self._prepared(self._inputs.of(slice(None)))
        self._prompts: list[list[int]] = prompts.tolist()
        self._is_processed = bool(processors)
        ends = configuration.eos_token_id
        listed = torch.as_tensor([] if ends is None else ends).view(-1).tolist()
        self.end_tokens = self.spelling.line_ends.union(listed)
        self.max_steps: int = configuration.max_length - prompts.shape[1]

    def search(self, *, discarded: int | None = None, resumable: bool = True) -> list[BeamHistory]:
        """Run ``generate`` and record it. If ``resumable``, its decoder states are kept."""
        options = self._options | {"max_new_tokens": self.max_steps, "max_length": None}
        if not searching(self._inputs).caches:
            options |= {"use_cache": False, "cache_implementation": None}
        if self._padding_is_harmless:
            options = self._route.keeping(options) if resumable else options
            searches = [(self._inputs.of(slice(None)), options)]
        else:
            sentences = range(len(self._inputs))
            searches = [(self._inputs.alone(n), options | self._own_options(n)) for n in sentences]
        histories: list[BeamHistory] = []
        for arguments, options in searches:
            hooks = Hooks(self._model, (), options, discarded)
            output = self._inputs.generate(**arguments, **hooks.options)
            histories += hooks.histories(self.spelling, output, len(histories))
        return histories

    def symbols(self, tokens: Iterable[int]) -> Mapping[int, str]:
        return self.spelling.symbols(tokens)

    @torch.no_grad()
    def pooled_inputs(self) -> Floats:
        """For each input, the mean of the encoder's last states, or else of the prompt's."""
        inputs = self._inputs
        if self._padding_is_harmless:
            means = self._pooled(inputs.of(slice(None)))
        else:
            means = torch.cat([self._pooled(inputs.alone(n)) for n in range(len(inputs))])
        return means.cpu().double().numpy()

    @torch.no_grad()
    def continuations(self, prefixes: Sequence[Request], k: int) -> list[Continuations]:
        check_count("k", k)
        found: dict[Request, Continuations] = {}
        for group, scores in self.log_probs(prefixes):
            tokens = best_entries(scores[:, None], scores.new_zeros((len(group), 1)), k)
            rows = zip(tokens.tolist(), scores.gather(1, tokens).tolist(), strict=True)
            for request, row in zip(group, rows, strict=True):
                found[request] = list(dict(zip(*row, strict=True)).items())
        return [found[request] for request in prefixes]

    @torch.no_grad()
    def log_probs(self, prefixes: Sequence[Request]) -> Groups:
        """Yield groups of the prefixes, with a row over the whole vocabulary for each."""
        self._check(prefixes)
        for group, logits in self._route.logits(set(prefixes)):
            yield group, self._processed(group, logits)

    @cached_property
    def _route(self) -> Route:
        return resuming(self._inputs).route(self._inputs, self._inputs.unpadded(self._prompts))

    @cached_property
    def _padding_is_harmless(self) -> bool:
        lengths = self._inputs.lengths
        return (
            not lengths or min(lengths) == len(self._prompts[0]) or searching(self._inputs).batches
        )

    def _check(self, prefixes: Sequence[Request]) -> None:
        check_resumable(self._given)
        # On a GPU, a token that has no embedding would spoil the device for the whole process.
        size, count = resuming(self._inputs).vocabulary, len(self._inputs)
        for sentence, prefix in prefixes:
            if not 0 <= sentence < count:
                raise InputError(f"there is no input {sentence}: the model holds {count}")
            if prefix and not 0 <= min(prefix) <= max(prefix) < size:
                raise InputError(
                    f"input {sentence}: a prefix has tokens outside this model's {size:,}; "
                    "is its history another model's?"
                )

    def _pooled(self, arguments: dict[str, Any]) -> torch.Tensor:
        mask, encoded = arguments.get("attention_mask"), arguments.get("encoder_outputs")
        if self._inputs.takes_positions and mask is not None:
            arguments["position_ids"] = (mask.cumsum(1) - 1).clamp(min=0)
        states: torch.Tensor = (encoded or self._model.base_model(**arguments))[0].float()
        if mask is None:
            return states.mean(1)
        weights: torch.Tensor = mask[..., None]
        return (states * weights).sum(1) / weights.sum(1)

    def _prepared(self, arguments: dict[str, Any], **options: Any) -> Any:
        """The prompts, logits processors and configuration that generate() makes for some rows."""
        options = self._options | ONE_ROW | options
        return self._inputs.generate(**arguments, **options, custom_generate=_preparations)

    def _own_options(self, sentence: int) -> dict[str, Any]:
        """What changes when a sentence is taken out of its batch."""
        allowed = self._options.get("prefix_allowed_tokens_fn")
        return {"prefix_allowed_tokens_fn": allowed and partial(_allowed_for, allowed, sentence)}

    @cached_property
    def _processors(self) -> list[tuple[list[int], Any]]:
        """Each sentence's prompt as it was searched, and its own logits processors.

        Some processors hold the batch's inputs.
        """
        inputs, padded = self._inputs, self._padding_is_harmless
        prompts = self._prompts if padded else inputs.unpadded(self._prompts)
        rows = (
            inputs.of(slice(n, n + 1)) if padded else inputs.alone(n) for n in range(len(inputs))
        )
        processors = [self._prepared(row, **self._own_options(n))[1] for n, row in enumerate(rows)]
        return list(zip(prompts, processors, strict=True))

    def _processed(self, requests: list[Request], logits: torch.Tensor) -> torch.Tensor:
        """Apply the logits processors, and return the next tokens' scores.

        As in generate(), greedy search processes logits and beam search log probabilities.
        """
        scores = logits if self._greedy else logits.log_softmax(-1)
        if self._is_processed:
            rows = [[*self._processors[sentence][0], *prefix] for sentence, prefix in requests]
            flat = np.fromiter(itertools.chain.from_iterable(rows), np.int64)
            ids, first = torch.from_numpy(flat).to(scores.device), 0
            kinds = zip((sentence for sentence, _ in requests), map(len, rows), strict=True)
            for (sentence, length), alike in itertools.groupby(kinds):
                count = len(list(alike))
                own, ids = ids[: count * length].view(count, length), ids[count * length :]
                part, first = scores[first : first + count], first + count
                for processor in self._processors[sentence][1]:
                    size = count if type(processor) in _FOR_ANY_ROWS else 1
                    for some in (slice(row, row + size) for row in range(0, count, size)):
                        part[some] = processor(own[some], part[some])
        return scores.log_softmax(-1) if self._greedy else scores


def _preparations(
    model: Any, input_ids: Any, logits_processor: Any, generation_config: Any, **_: Any
) -> tuple[Any, Any, Any]:
    """Stands in for the search."""
    return input_ids, logits_processor, generation_config


def _allowed_for(allowed: Any, sentence: int, _: int, input_ids: torch.Tensor) -> Any:
    return allowed(sentence, input_ids)


def _ends_with(tokens: torch.Tensor, input_ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
    return torch.isin(input_ids[:, -1], tokens)
