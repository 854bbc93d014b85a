"""A transformers model as a `StepModel`: it encodes once and computes each prefix once."""

import inspect
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from forestmbr.core.arrays import Floats
from forestmbr.core.errors import InputError, check_count
from forestmbr.core.history import BeamHistory
from forestmbr.nmt.attention_states import PADDING, AttentionStates, cache_of, tensors_of
from forestmbr.nmt.generation import check_resumable, check_unsampled
from forestmbr.nmt.recording import Hooks, setting_finder
from forestmbr.nmt.spelling import Spelling
from forestmbr.nmt.step_model import Continuations, Prefix
from forestmbr.nmt.topk import best_entries

_MAX_ROWS = 256  # in one forward pass
_ONE_ROW: dict[str, Any] = {
    "num_beams": 1,
    "num_return_sequences": 1,
    "length_penalty": 1.0,
    "early_stopping": False,
}
Request = tuple[int, Prefix]


class TransformersModel:
    """An encoder-decoder or decoder-only model, with one batch of tokenised inputs.

    ``options`` are those of ``generate``, whose logits processors apply to every step. The inputs
    of a decoder-only model are padded on the left.
    """

    def __init__(
        self, model: Any, tokenizer: Any, inputs: Mapping[str, torch.Tensor], **options: Any
    ) -> None:
        if "input_ids" not in inputs:
            raise InputError("only a model that reads text can resume prefixes")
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
        self._ids = inputs["input_ids"].to(model.device)
        self._mask = inputs.get("attention_mask", torch.ones_like(self._ids)).to(model.device)
        self._encoded: torch.Tensor | None = None
        if model.config.is_encoder_decoder:
            with torch.no_grad():
                output = model.get_encoder()(input_ids=self._ids, attention_mask=self._mask)
            self._encoded = output.last_hidden_state
        elif not self._mask[:, -1].all():
            raise InputError('a decoder-only model needs a prompt, and padding_side="left"')
        accepted = inspect.signature(model.forward).parameters
        self._cache_keyword = "cache" if "cache" in accepted else "past_key_values"
        # Other decoders count a cache's slots to find the position, so padding would shift it.
        self._takes_positions = self._encoded is None and "position_ids" in accepted
        self._pads = self._takes_positions or hasattr(
            model.config, "relative_attention_num_buckets"
        )

        self._states, self._cross_states = AttentionStates(), list[torch.Tensor]()
        self._paths: dict[Request, list[int]] = {}  # the slots of a prefix, its prompt included
        prompts, processors, configuration = self._prepared(slice(None))
        self._prompts: list[list[int]] = prompts.tolist()
        self._is_processed = bool(processors)
        ends = configuration.eos_token_id
        listed = torch.as_tensor([] if ends is None else ends).view(-1).tolist()
        self.end_tokens = self.spelling.line_ends.union(listed)
        self.max_steps: int = configuration.max_length - prompts.shape[1]

    def search(self, *, discarded: int | None = None, resumable: bool = True) -> list[BeamHistory]:
        """Run ``generate`` and record it. If ``resumable``, its decoder states are kept."""
        options = self._keeping_states(self._options) if resumable else self._options
        hooks = Hooks(self._model, (), options, discarded)
        return hooks.histories(self.spelling, self._generate(slice(None), **hooks.options))

    def symbols(self, tokens: Iterable[int]) -> Mapping[int, str]:
        return self.spelling.symbols(tokens)

    @torch.no_grad()
    def pooled_inputs(self) -> Floats:
        """For each input, the mean of the encoder's last states, or else of the prompt's."""
        states = self._encoded
        if states is None:
            inputs = {"input_ids": self._ids, "attention_mask": self._mask}
            if self._takes_positions:
                inputs["position_ids"] = (self._mask.cumsum(1) - 1).clamp(min=0)
            states = self._model.base_model(**inputs).last_hidden_state
        mask = self._mask[..., None]
        return ((states.float() * mask).sum(1) / mask.sum(1)).cpu().double().numpy()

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
    def log_probs(
        self, prefixes: Sequence[Request]
    ) -> Iterator[tuple[list[Request], torch.Tensor]]:
        """Yield groups of the prefixes, with a row over the whole vocabulary for each."""
        self._check(prefixes)
        if not self._paths:
            first_step = _ONE_ROW | {"stopping_criteria": [_stop]}
            self._generate(slice(None), **self._keeping_states(self._options | first_step))
        ancestors = set()
        for sentence, prefix in prefixes:
            while prefix and (sentence, prefix := prefix[:-1]) not in self._paths:
                ancestors.add((sentence, prefix))
        for _, level in itertools.groupby(sorted(ancestors, key=_depth), _depth):
            for group in self._groups(level):
                self._forward(group)
        for group in self._groups(set(prefixes)):
            yield group, self._processed(group, self._forward(group))

    def _check(self, prefixes: Sequence[Request]) -> None:
        check_resumable(self._given)
        # On a GPU, a token that has no embedding would spoil the device for the whole process.
        size = self._model.get_output_embeddings().out_features
        for sentence, prefix in prefixes:
            if not 0 <= sentence < len(self._ids):
                raise InputError(f"there is no input {sentence}: the model holds {len(self._ids)}")
            if prefix and not 0 <= min(prefix) <= max(prefix) < size:
                raise InputError(
                    f"input {sentence}: a prefix has tokens outside this model's {size:,}; "
                    "is its history another model's?"
                )

    def _generate(self, rows: slice, **options: Any) -> Any:
        inputs = {"input_ids": self._ids[rows], "attention_mask": self._mask[rows]}
        if self._encoded is not None:
            inputs["encoder_outputs"] = BaseModelOutput(self._encoded[rows])  # type: ignore
        return self._model.generate(**inputs, **self._options | options)

    def _prepared(self, rows: slice, **options: Any) -> Any:
        """The prompts, logits processors and configuration that generate() makes for these rows."""
        return self._generate(rows, **_ONE_ROW, custom_generate=_preparations, **options)

    @cached_property
    def _processors(self) -> list[Any]:
        """Each sentence's own logits processors, since some of them hold the batch's inputs."""
        processors, allowed = [], self._options.get("prefix_allowed_tokens_fn")
        for sentence in range(len(self._ids)):
            own = allowed and partial(_allowed_for, allowed, sentence)
            rows = slice(sentence, sentence + 1)
            processors.append(self._prepared(rows, prefix_allowed_tokens_fn=own)[1])
        return processors

    def _keeping_states(self, options: dict[str, Any]) -> dict[str, Any]:
        """Options under which a search fills a cache of ours, and each step is copied from it."""
        own, cross = DynamicCache(), DynamicCache()

        def keep(input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            beam, start = len(input_ids) // len(self._ids), len(self._prompts[0])
            if not self._paths:
                self._keep_prompts(own, cross, beam)
            prefixes = map(tuple, input_ids[:, start:].tolist())
            self._keep(own, [(row // beam, prefix) for row, prefix in enumerate(prefixes)])
            return scores

        return options | {
            self._cache_keyword: own if self._encoded is None else EncoderDecoderCache(own, cross),
            "logits_processor": [*(options.get("logits_processor") or []), keep],
            "use_cache": True,
            "cache_implementation": None,
        }

    def _keep_prompts(self, own: DynamicCache, cross: DynamicCache, beam: int) -> None:
        for sentence, prompt in enumerate(self._prompts):
            length = int(self._mask[sentence].sum()) if self._encoded is None else len(prompt)
            slots = self._states.add(own, [sentence * beam] * length, list(range(-length, 0)))
            self._paths[sentence, ()] = list(slots)
        if self._encoded is not None:
            self._cross_states = [tensor[::beam].contiguous() for tensor in tensors_of(cross)]

    def _keep(self, cache: DynamicCache, requests: list[Request]) -> None:
        """Store the last position of each row that is new. Rows that are only padding are not."""
        new = {
            (sentence, prefix): row
            for row, (sentence, prefix) in enumerate(requests)
            if (sentence, prefix) not in self._paths and (sentence, prefix[:-1]) in self._paths
        }
        slots = self._states.add(cache, list(new.values()), [-1] * len(new)) if new else ()
        for (sentence, prefix), slot in zip(new, slots, strict=True):
            self._paths[sentence, prefix] = [*self._paths[sentence, prefix[:-1]], slot]

    def _groups(self, requests: Iterable[Request]) -> Iterable[list[Request]]:
        """Batches whose rows can share a forward pass."""

        def length(request: Request) -> int:
            return 0 if self._pads else len(self._past(*request))

        for _, alike in itertools.groupby(sorted(sorted(requests), key=length), length):
            while group := list(itertools.islice(alike, _MAX_ROWS)):
                yield group

    def _past(self, sentence: int, prefix: Prefix) -> list[int]:
        return self._paths[sentence, prefix[:-1]] if prefix else self._paths[sentence, ()][:-1]

    def _forward(self, requests: list[Request]) -> torch.Tensor:
        """Feed each prefix's last token, after the stored states of those before it."""
        device = self._model.device
        pasts = [self._past(*request) for request in requests]
        width = max(map(len, pasts))
        filled = np.array([[PADDING] * (width - len(past)) + past for past in pasts], np.int64)
        slots = torch.from_numpy(filled).to(device)
        positions = torch.tensor([[len(past)] for past in pasts], device=device)
        mask = (torch.arange(width + 1, device=device) >= width - positions).long()
        last = [[(prefix or self._prompts[sentence])[-1]] for sentence, prefix in requests]
        tokens, own = torch.tensor(last, device=device), self._states.cache(slots)
        inputs: dict[str, Any]
        if self._encoded is None:
            inputs = {"input_ids": tokens, "attention_mask": mask, self._cache_keyword: own}
            if self._takes_positions:
                inputs["position_ids"] = positions
        else:
            rows = torch.tensor([sentence for sentence, _ in requests], device=device)
            cross = cache_of([tensor.index_select(0, rows) for tensor in self._cross_states])
            inputs = {
                "decoder_input_ids": tokens,
                "decoder_attention_mask": mask,
                "encoder_outputs": (self._encoded[rows],),
                "attention_mask": self._mask[rows],
                self._cache_keyword: EncoderDecoderCache(own, cross),
            }
        logits: torch.Tensor = self._model(**inputs, use_cache=True).logits
        self._keep(own, requests)
        return logits[:, -1].float()

    def _processed(self, requests: list[Request], logits: torch.Tensor) -> torch.Tensor:
        """Apply the logits processors, and return the next tokens' scores.

        As in generate(), greedy search processes logits and beam search log probabilities.
        """
        scores = logits if self._greedy else logits.log_softmax(-1)
        for row, (sentence, prefix) in enumerate(requests if self._is_processed else ()):
            ids = torch.tensor([[*self._prompts[sentence], *prefix]], device=scores.device)
            scores[row] = self._processors[sentence](ids, scores[row : row + 1])[0]
        return scores.log_softmax(-1) if self._greedy else scores


def _preparations(
    model: Any, input_ids: Any, logits_processor: Any, generation_config: Any, **_: Any
) -> tuple[Any, Any, Any]:
    """Stands in for the search."""
    return input_ids, logits_processor, generation_config


def _allowed_for(allowed: Any, sentence: int, _: int, input_ids: torch.Tensor) -> Any:
    return allowed(sentence, input_ids)


def _depth(request: Request) -> int:
    return len(request[1])


def _ends_with(tokens: torch.Tensor, input_ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
    return torch.isin(input_ids[:, -1], tokens)


def _stop(input_ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
    return torch.ones(len(input_ids), dtype=torch.bool, device=input_ids.device)
