"""Drawing tokens from a whole vocabulary, under a temperature, top-p and the like."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import transformers

from forestmbr.core.errors import InputError
from forestmbr.nmt.adapter import TransformersModel
from forestmbr.nmt.generation import WARPERS
from forestmbr.nmt.model_inputs import Request
from forestmbr.nmt.sampling import Draw, Drawn, Draws

_ROWS = 64  # draws at once, each with a row as wide as the vocabulary


def warped_draw(
    model: TransformersModel, seeds: Sequence[int], options: Mapping[str, Any], device: Any
) -> Draw:
    """Draw from the distribution that ``generate(do_sample=True, **options)`` would draw from."""
    warpers: Any = transformers.LogitsProcessorList(
        _warper(name, value) for name, value in options.items()
    )
    generators = [
        torch.Generator(device).manual_seed(int(np.random.default_rng(seed).integers(2**63)))
        for seed in seeds
    ]

    def draw(live: Sequence[Drawn]) -> Draws:
        times = {drawn[:2]: drawn.times for drawn in live}
        found: dict[Request, list[tuple[int, float, int]]] = {request: [] for request in times}
        for group, log_probs in model.log_probs(list(times)):
            shares = warpers(None, log_probs.clone()).softmax(-1)
            if shares.isnan().any():
                raise InputError("the generation options leave no token to draw")
            parts = [
                part + n * shares.shape[1]
                for n, (request, row) in enumerate(zip(group, shares, strict=True))
                for part in _tokens(row, times[request], generators[request[0]])
            ]
            places, counts = torch.unique(torch.cat(parts), return_counts=True)
            columns = places.tolist(), log_probs.flatten()[places].tolist(), counts.tolist()
            for place, log_prob, count in zip(*columns, strict=True):
                n, token = divmod(place, shares.shape[1])
                found[group[n]].append((token, log_prob, count))
        return list(found.values())

    return draw


def _tokens(shares: torch.Tensor, times: int, generator: torch.Generator) -> Iterator[torch.Tensor]:
    """Draw ``times`` tokens from the shares, each from a row of its own.

    One draw a row is a race among the tokens, which a batch's rounding hardly ever sways. Several
    draws from one row would go by running sums, where rounding moves every rare token.
    """
    for start in range(0, times, _ROWS):
        rows = shares.expand(min(_ROWS, times - start), -1)
        yield torch.multinomial(rows, 1, generator=generator)


def _warper(name: str, value: Any) -> Any:
    try:
        return getattr(transformers, WARPERS[name])(value if name == "top_k" else float(value))
    except ValueError as error:
        raise InputError(str(error).replace("`", "")) from None
