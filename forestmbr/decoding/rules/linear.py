"""MBR under linear BLEU (Tromble et al. 2008; Kumar et al. 2009)."""

from typing import TYPE_CHECKING, Annotated

from forestmbr.core.errors import InputError
from forestmbr.core.options import Option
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

_MOST_PAIRS = 1e10  # past this, a forest's path posteriors are far beyond their budget
_PENALTIES = (0.1, 0.4, 0.6, 0.8, 1.0, 1.2, 1.5)


@rule("linear")
def linear(
    evidence: "Evidence",
    *,
    hypotheses: "Evidence | None" = None,
    p: Annotated[float, Option("The unigram precision that is typical of the system.")] = 0.8,
    r: Annotated[float, Option("The ratio of each order's precision to the one before.")] = 0.6,
    word_penalty: Annotated[float, WORD_PENALTY.but(grid=_PENALTIES)] = 1.0,
    model_weight: Annotated[float, MODEL_WEIGHT] = 0.0,
    order: Annotated[int, Option("The longest n-grams.", "N", least=1)] = 4,
    search: Annotated[Search | None, SEARCH.but(unset="forest, if they are one")] = None,
    k: Annotated[int, K] = 1000,
    nbest: int = 1,
    budget: Annotated[int, MOST_EDGES] = BUDGET,
    tokenize: Annotated[str, TOKENIZE] = "13a",
    nfc: Annotated[bool | None, NFC] = None,
) -> "Decision":
    """Choose the hypothesis with the highest expected linear BLEU.

    Each occurrence of an n-gram gains its path posterior over ``order * p * r ** (n - 1)``. The k
    best strings are reranked, or back a search that is past its budget.

    Args:
        evidence: A forest, a `union` of several systems' forests, or a list.
        hypotheses: What may be chosen, as a forest or a list. By default, the evidence.
        nbest: How many strings the search returns for the ranking.
    """
    import numpy as np

    from forestmbr.decoding.search.ngram_gains import NgramRule
    from forestmbr.metrics.splitting import Words
    from forestmbr.ngrams.counting import NEGLIGIBLE
    from forestmbr.ngrams.posteriors import affordable_posteriors

    if not (1e-3 <= p <= 1 and 1e-3 <= r <= 1):
        raise InputError(f"p and r must be from 0.001 to 1, not {p} and {r}")

    def weigh(posteriors: "Posteriors", inventory: "Inventory") -> "tuple[Floats, bool]":
        values, exact = affordable_posteriors(posteriors, inventory)
        orders = inventory.table.orders[: len(values)]
        return values / (order * p * r ** np.arange(-1.0, order)).take(orders), exact

    gains = NgramRule(
        name="linear",
        order=order,
        weigh=weigh,
        word_gain=-word_penalty,
        model_weight=model_weight,
        floor=NEGLIGIBLE,
        most_pairs=_MOST_PAIRS,
    )
    splitter = Words(tokenize=tokenize)
    return gains.decide(
        evidence, hypotheses, splitter=splitter, search=search, k=k, nbest=nbest, budget=budget
    )
