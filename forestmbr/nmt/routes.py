"""Two routes to a prefix's next logits: a fast one for attention, and one for any model."""

import copy
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
import torch
from transformers import DynamicCache, EncoderDecoderCache

from forestmbr.nmt.attention_states import PADDING, AttentionStates, cache_of, tensors_of
from forestmbr.nmt.model_inputs import RAW_LOGITS, ModelInputs, Request
from forestmbr.nmt.step_model import Prefix

_MAX_ROWS = 256  # in one forward pass
Groups: TypeAlias = Iterator[tuple[list[Request], torch.Tensor]]


class Route(Protocol):
    def keeping(self, options: dict[str, Any]) -> dict[str, Any]:
        """Return options under which a search of all inputs leaves the states that it can."""

    def logits(self, requests: Iterable[Request]) -> Groups:
        """Yield groups of these distinct prefixes, with a row of logits for each."""


class KeptAttention:
    """Stores each position's keys and values, so that any prefix costs one more position.

    ``prompts`` are the decoder's, unpadded. With ``pads``, prefixes of all lengths share a pass.
    """

    def __init__(self, inputs: ModelInputs, prompts: Sequence[list[int]], *, pads: bool) -> None:
        self._inputs, self._prompts, self._pads = inputs, prompts, pads
        self._states, self._cross_states = AttentionStates(), list[torch.Tensor]()
        self._paths: dict[Request, list[int]] = {}  # the slots of a prefix, its prompt included

    def keeping(self, options: dict[str, Any]) -> dict[str, Any]:
        own, cross, start = DynamicCache(), DynamicCache(), None

        def keep(input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            nonlocal start
            beam, start = len(input_ids) // len(self._inputs), start or input_ids.shape[1]
            if not self._paths:
                self._keep_prompts(own, cross, beam)
            prefixes = map(tuple, input_ids[:, start:].tolist())
            self._keep(own, [(row // beam, prefix) for row, prefix in enumerate(prefixes)])
            return scores

        cache = own if self._inputs.encoded is None else EncoderDecoderCache(own, cross)
        return options | {
            self._inputs.cache_keyword: cache,
            "logits_processor": [*(options.get("logits_processor") or []), keep],
            "use_cache": True,
            "cache_implementation": None,
        }

    def logits(self, requests: Iterable[Request]) -> Groups:
        if not self._paths:
            arguments = self._inputs.of(slice(None))
            if self._inputs.encoded is not None:
                device = self._inputs.model.device
                arguments["decoder_input_ids"] = torch.tensor(self._prompts, device=device)
            self._inputs.generate(**arguments, **self.keeping(RAW_LOGITS), max_new_tokens=1)
        requests, ancestors = list(requests), set()
        for sentence, prefix in requests:
            while prefix and (sentence, prefix := prefix[:-1]) not in self._paths:
                ancestors.add((sentence, prefix))
        for _, level in itertools.groupby(sorted(ancestors, key=_depth), _depth):
            for group in _groups(level, self._length):
                self._forward(group)
        for group in _groups(requests, self._length):
            yield group, self._forward(group)

    def _keep_prompts(self, own: DynamicCache, cross: DynamicCache, beam: int) -> None:
        lengths = list(map(len, self._prompts))
        rows = np.repeat(np.arange(len(lengths)) * beam, lengths).tolist()
        slots = iter(self._states.add(own, rows, [p for n in lengths for p in range(-n, 0)]))
        for sentence, length in enumerate(lengths):
            self._paths[sentence, ()] = list(itertools.islice(slots, length))
        if self._inputs.encoded is not None:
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

    def _length(self, request: Request) -> int:
        return 0 if self._pads else len(self._past(*request))

    def _past(self, sentence: int, prefix: Prefix) -> list[int]:
        return self._paths[sentence, prefix[:-1]] if prefix else self._paths[sentence, ()][:-1]

    def _forward(self, requests: list[Request]) -> torch.Tensor:
        """Feed each prefix's last token, after the stored states of those before it."""
        inputs, pasts = self._inputs, [self._past(*request) for request in requests]
        width, device = max(map(len, pasts)), inputs.model.device
        table = [
            [sentence, (prefix or self._prompts[sentence])[-1], len(past)]
            + [PADDING] * (width - len(past))
            + past
            for (sentence, prefix), past in zip(requests, pasts, strict=True)
        ]
        sent = torch.from_numpy(np.array(table, np.int64)).to(device)
        rows, tokens, positions = sent[:, 0], sent[:, 1:2].contiguous(), sent[:, 2:3].contiguous()
        mask = (torch.arange(width + 1, device=device) >= width - positions).long()
        own = self._states.cache(sent[:, 3:])
        arguments: dict[str, Any]
        if inputs.encoded is None:
            arguments = {"input_ids": tokens, "attention_mask": mask, inputs.cache_keyword: own}
            if inputs.takes_positions:
                arguments["position_ids"] = positions
        else:
            if len(inputs) == 1:  # a clip has 1,500 states, too many to copy for each row
                cross = [each.expand(len(rows), -1, -1, -1) for each in self._cross_states]
            else:
                cross = [each.index_select(0, rows) for each in self._cross_states]
            arguments = inputs.of(rows) | {
                "decoder_input_ids": tokens,
                "decoder_attention_mask": mask,
                inputs.cache_keyword: EncoderDecoderCache(own, cache_of(cross)),
            }
        logits: torch.Tensor = inputs.model(**arguments, use_cache=True).logits
        self._keep(own, requests)
        return logits[:, -1].float()


class Reruns:
    """Takes one step on unpadded prefixes of equal length, which every model can do.

    With ``reorders``, the children of the last call's prefixes go on from its caches, as a beam
    does. Any other prefix is run from its start.
    """

    def __init__(self, inputs: ModelInputs, prompts: Sequence[list[int]], *, reorders: bool):
        self._inputs, self._prompts, self._reorders = inputs, prompts, reorders
        self._caches: list[Any] = []
        self._places: dict[Request, tuple[int, int]] = {}  # a cache, and a row of it

    def keeping(self, options: dict[str, Any]) -> dict[str, Any]:
        return options

    def logits(self, requests: Iterable[Request]) -> Groups:
        caches, places, self._caches, self._places = self._caches, self._places, [], {}

        def origin(request: Request) -> tuple[int, int]:
            sentence, prefix = request
            parent = places.get((sentence, prefix[:-1])) if prefix else None
            return -1 if parent is None else parent[0], len(self._prompts[sentence]) + len(prefix)

        for group in _groups(requests, origin):
            cache = None
            if (number := origin(group[0])[0]) >= 0:
                cache = caches[number]
                if len(group) == _MAX_ROWS:  # the next group may need it too
                    cache = copy.deepcopy(cache)
                else:
                    caches[number] = None
                rows = [places[sentence, prefix[:-1]][1] for sentence, prefix in group]
                cache.reorder_cache(torch.tensor(rows, device=self._inputs.model.device))
            logits, cache = self._step(group, cache)
            if self._reorders:
                self._places |= {each: (len(self._caches), row) for row, each in enumerate(group)}
                self._caches.append(cache)
            yield group, logits.float()

    def _step(self, requests: list[Request], cache: Any) -> tuple[torch.Tensor, Any]:
        inputs = self._inputs
        table = [[sentence, *self._prompts[sentence], *prefix] for sentence, prefix in requests]
        sent = torch.tensor(table, device=inputs.model.device)
        ids = sent[:, 1:].contiguous()
        if inputs.encoded is None:
            arguments = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        else:
            arguments = inputs.of(sent[:, 0]) | {"decoder_input_ids": ids}
            # As in training. generate() leaves out the source, and FSMT then masks no future.
            if not self._reorders:
                return inputs.model(**arguments, use_cache=False).logits[:, -1], None
            arguments["decoder_attention_mask"] = torch.ones_like(ids)
        if cache is not None:
            arguments[inputs.cache_keyword] = cache
        output = inputs.generate(
            **arguments, **RAW_LOGITS, max_new_tokens=1, use_cache=self._reorders
        )
        return output.logits[0], output.get(inputs.cache_keyword)


def _groups(requests: Iterable[Request], key: Callable[[Request], Any]) -> Iterator[list[Request]]:
    """Yield batches whose rows have the same key, ordered by input and then by length."""
    ordered = sorted(requests, key=lambda each: (key(each), each[0], _depth(each), each[1]))
    for _, alike in itertools.groupby(ordered, key):
        while group := list(itertools.islice(alike, _MAX_ROWS)):
            yield group


def _depth(request: Request) -> int:
    return len(request[1])
