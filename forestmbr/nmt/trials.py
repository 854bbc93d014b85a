"""Finding what a model can do by trying it, on a few tokens and once.

Every model can be run from the start on unpadded inputs. A faster way is taken only if it gives
the same logits, so no list of families is kept, and a new one is slow at worst.
"""

import functools
import itertools
import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from forestmbr.nmt.model_inputs import RAW_LOGITS, ModelInputs, Request
from forestmbr.nmt.routes import KeptAttention, Reruns, Route

Result = TypeVar("Result")
Logits = dict[Request, torch.Tensor]
_log = logging.getLogger("forestmbr")


class Searching(NamedTuple):
    batches: bool
    """Whether padding before a prompt leaves its scores alone."""
    caches: bool
    """Whether the model's cache follows the beam."""


class Resuming(NamedTuple):
    route: Callable[[ModelInputs, Sequence[list[int]]], Route]
    vocabulary: int


def _once(find: Callable[[ModelInputs], Result]) -> Callable[[ModelInputs], Result]:
    known: WeakKeyDictionary[Any, dict[Any, Result]] = WeakKeyDictionary()

    @functools.wraps(find)
    def remembered(inputs: ModelInputs) -> Result:
        model = inputs.model
        found, state = known.setdefault(model, {}), (model.device, model.dtype, model.training)
        if state not in found:
            with torch.no_grad(), warnings.catch_warnings(action="ignore"):
                found[state] = find(inputs)
        return found[state]

    return remembered


@_once
def searching(inputs: ModelInputs) -> Searching:
    """Return the fastest way in which ``generate`` searches rightly."""
    trial = _Trial(inputs)
    for caches, batches in itertools.product((True, False), repeat=2):
        if trial.passes(partial(trial.searched, RAW_LOGITS | {"use_cache": caches}, batches)):
            if not batches:
                _log.info("padding sways this model, so it searches a sentence at a time")
            if not caches:
                _log.info("this model's cache does not follow a beam, so it searches without one")
            return Searching(batches, caches)
    _log.warning("this model's search scores a prefix otherwise than a run from its start does")
    return Searching(batches=True, caches=True)


@_once
def resuming(inputs: ModelInputs) -> Resuming:
    """Return the fastest route that is right."""
    trial, routes = _Trial(inputs), list[Callable[..., Route]]()
    if all(searching(inputs)) and _has_only_attention(inputs.model):
        # Other decoders count a cache's slots to find the position, so padding would shift it.
        # In half precision, the trial might take that for rounding.
        if inputs.takes_positions or hasattr(inputs.model.config, "relative_attention_num_buckets"):
            routes.append(partial(KeptAttention, pads=True))
        routes.append(partial(KeptAttention, pads=False))
    routes.append(partial(Reruns, reorders=True))
    for route in routes:
        if trial.passes(partial(trial.resumed, route)):
            return Resuming(route, trial.vocabulary)
    _log.info("this model's cache cannot be reordered, so each step runs its prefixes again")
    return Resuming(partial(Reruns, reorders=False), trial.vocabulary)


def _has_only_attention(model: Any) -> bool:
    """Other layers, such as those that compress their past, may differ only on long inputs."""
    try:
        layers = DynamicCache(config=model.config).layers
    except Exception:  # it has a cache of its own
        return False
    return all(type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) for layer in layers)


class _Trial:
    """Two prompts of unequal length, each with the prefixes a, b, bc and bd."""

    def __init__(self, inputs: ModelInputs) -> None:
        last = inputs.tensors["input_ids"][0, -1:].tolist() if inputs.encoded is None else []
        first = inputs.miniature([last])
        output = first.generate(
            **first.of(slice(None)), **RAW_LOGITS, max_new_tokens=1, use_cache=False
        )
        self.vocabulary: int = output.logits[0].shape[-1]
        # Special tokens stand at the ends of a vocabulary, and some models treat them apart.
        middle = range(self.vocabulary // 3, 2 * self.vocabulary // 3 + 1)
        self._tokens = a, b, c, d = [middle[n % len(middle)] for n in range(4)]
        self._prompts = [[c, a], [d, b, a, c, c, b]]
        self._inputs = inputs.miniature(self._prompts)
        if inputs.encoded is not None:
            self._prompts = output.sequences[:, :-1].tolist() * 2
        self._levels = [
            [(sentence, prefix) for sentence in (0, 1) for prefix in prefixes]
            for prefixes in ([()], [(a,), (b,)], [(b, c), (b, d), (a,)])
        ]
        slowly = Reruns(self._inputs, self._prompts, reorders=False)
        self._expected = _by_request(slowly, self._levels[-1])
        # Quantised weights and TF32 round by more than their dtype tells, so that is measured.
        noise = self._error(_by_request(slowly, [(1, (b, c))]))
        self._tolerance = max(1e-4, 16 * torch.finfo(inputs.model.dtype).eps, 8 * noise)

    def passes(self, run: Callable[[], Logits]) -> bool:
        try:
            return self._error(run()) <= self._tolerance
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception:  # each kind of model fails in its own way
            _log.debug("a faster way failed its trial", exc_info=True)
            return False

    def searched(self, options: Mapping[str, Any], batches: bool) -> Logits:
        """Steer a beam of two so that its rows change parents, and return its third step."""
        a, b, c, d = self._tokens
        rows = [self._inputs.of(slice(None))] if batches else map(self._inputs.alone, (0, 1))
        found = []
        for arguments in rows:
            script = iter([(0, a, b), (1, c, d), (0, a, b)])
            processors = [*options.get("logits_processor", []), partial(_steered, script)]
            steering = {"num_beams": 2, "max_new_tokens": 3, "logits_processor": processors}
            found.extend(self._inputs.generate(**arguments, **{**options, **steering}).logits[2])
        return dict(zip([(n, (b, last)) for n in (0, 1) for last in (c, d)], found, strict=True))

    def resumed(self, make: Callable[..., Route]) -> Logits:
        """Go down the levels as sampling does, after any search that leaves states."""
        route = make(self._inputs, self._prompts)
        if isinstance(route, KeptAttention):
            found = self.searched(route.keeping(RAW_LOGITS), True)
            is_right = self._error(found) <= self._tolerance
            return _by_request(route, self._levels[-1]) if is_right else found
        return [_by_request(route, level) for level in self._levels][-1]

    def _error(self, found: Logits) -> float:
        """Return how far logits are from those expected, relative to their spread."""
        ours = torch.stack(list(found.values())).float()
        theirs = torch.stack([self._expected[request] for request in found])
        usable = theirs > -1e4  # a model may mask tokens itself
        ours, theirs = ours[usable], theirs[usable]
        return float((ours - theirs).std() / theirs.std().clamp(min=1e-12))


def _by_request(route: Route, requests: list[Request]) -> Logits:
    groups = route.logits(requests)
    return {each: row for group, rows in groups for each, row in zip(group, rows, strict=True)}


def _steered(script: Any, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
    slot, first, second = next(script)
    scores = torch.full_like(scores, -1e4)
    scores[slot::2, first], scores[slot::2, second] = -1.0, -2.0
    return scores
