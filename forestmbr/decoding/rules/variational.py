"""Variational decoding (Li, Eisner and Khudanpur 2009)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from forestmbr.core.errors import InputError
from forestmbr.core.options import Option, numbers
from forestmbr.decoding.declaration import rule
from forestmbr.decoding.options import (
    MODEL_WEIGHT,
    MOST_EDGES,
    NFC,
    SEARCH,
    TOKENIZE,
    WORD_PENALTY,
    K,
    Search,
)
from forestmbr.ngrams.budget import BUDGET

if TYPE_CHECKING:
    from forestmbr.core.arrays import Floats
    from forestmbr.core.decision import Decision
    from forestmbr.decoding.problem import Evidence
    from forestmbr.inference.inside_outside import Posteriors
    from forestmbr.ngrams.inventory import Inventory

LOG_FLOOR = -100.0
"""The least log probability of a word, which is that of an n-gram that the evidence lacks."""

_ORDER_WEIGHTS = Option(
    "The weight of each order's model, from unigrams.",
    "W,W,...",
    parser=numbers,
    grid=((0.0, 1.0), (0.0, 0.0, 1.0), (0.0, 0.0, 0.0, 1.0), (0.25,) * 4),
)
_PENALTIES = (-2.0, -1.0, -0.5, -0.2, 0.0, 0.2, 0.5)


@rule("variational")
def variational(
    evidence: "Evidence",
    *,
    hypotheses: "Evidence | None" = None,
    order_weights: Annotated[Sequence[float], _ORDER_WEIGHTS] = (0.0, 1 / 3, 1 / 3, 1 / 3),
    word_penalty: Annotated[float, WORD_PENALTY.but(grid=_PENALTIES)] = 0.0,
    model_weight: Annotated[float, MODEL_WEIGHT] = 0.0,
    search: Annotated[Search | None, SEARCH.but(unset="forest, if they are one")] = None,
    k: Annotated[int, K] = 1000,
    nbest: int = 1,
    budget: Annotated[int, MOST_EDGES] = BUDGET,
    tokenize: Annotated[str, TOKENIZE] = "13a",
    nfc: Annotated[bool | None, NFC] = None,
) -> "Decision":
    """Choose the likeliest hypothesis under n-gram models fitted to the evidence.

    A model gives a word, or the end of the text, the expected count of its n-gram over that of
    the history. The gain is the weighted sum of the models' log probabilities.

    Args:
        evidence, hypotheses, nbest: As in `linear`.
    """
    import numpy as np

    from forestmbr.decoding.search.boundaries import START
    from forestmbr.decoding.search.ngram_gains import NgramRule
    from forestmbr.metrics.splitting import Words
    from forestmbr.ngrams.table import EMPTY

    weights = np.array(order_weights, np.float64)
    if weights.ndim != 1 or not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise InputError("order_weights must be finite numbers, none negative and not all zero")
    # Near the start of a text, the models of higher orders all see the same short history.
    usual, at_start = np.append(0.0, weights), np.append(0.0, np.cumsum(weights[::-1])[::-1])
    at_start[1] = 0.0

    def weigh(posteriors: "Posteriors", inventory: "Inventory") -> "tuple[Floats, bool]":
        table, counts, complete = inventory
        prefixes, orders = table.prefixes[: table.size], table.orders[: table.size]
        opens = (orders == 1) & (table.last_symbols[: table.size] == START)
        for _ in weights[1:]:
            opens[1:] |= opens[prefixes[1:]]
        histories = np.where(prefixes == EMPTY, posteriors.expected_length - 1, counts[prefixes])
        with np.errstate(divide="ignore", invalid="ignore"):
            above_floor = np.fmax(np.log(counts / histories) - LOG_FLOOR, 0.0)
        above_floor[histories == 0] = 0.0
        return np.where(opens, at_start[orders], usual[orders]) * above_floor, complete

    # Each model predicts every word and the end once, so the floors make a word penalty.
    floor = LOG_FLOOR * float(weights.sum())
    gains = NgramRule(
        name="variational",
        order=len(weights),
        weigh=weigh,
        word_gain=floor - word_penalty,
        model_weight=model_weight,
        floor=1e-60,
        constant=floor,
        boundaries=True,
    )
    splitter = Words(tokenize=tokenize)
    return gains.decide(
        evidence, hypotheses, splitter=splitter, search=search, k=k, nbest=nbest, budget=budget
    )
