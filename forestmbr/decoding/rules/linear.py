"""MBR under linear BLEU (Tromble et al. 2008; Kumar et al. 2009)."""

import numpy as np

from forestmbr.core.arrays import Floats
from forestmbr.core.decision import Decision
from forestmbr.core.errors import InputError
from forestmbr.decoding.problem import Evidence
from forestmbr.decoding.search.ngram_gains import NgramRule
from forestmbr.decoding.search.space import Search
from forestmbr.inference.inside_outside import Posteriors
from forestmbr.metrics.splitting import Words
from forestmbr.ngrams.posteriors import affordable_posteriors
from forestmbr.ngrams.search import BUDGET
from forestmbr.ngrams.table import NgramTable

_MOST_PAIRS = 1e10  # finding which n-grams can repeat takes a bit for each, on every edge


def linear(
    evidence: Evidence,
    *,
    hypotheses: Evidence | None = None,
    p: float = 0.8,
    r: float = 0.6,
    word_penalty: float = 1.0,
    model_weight: float = 0.0,
    order: int = 4,
    search: Search | None = None,
    k: int = 1000,
    nbest: int = 1,
    budget: int = BUDGET,
    tokenize: str = "13a",
) -> Decision:
    """Choose the hypothesis with the highest expected linear BLEU.

    Each occurrence of an n-gram gains its path posterior over ``order * p * r ** (n - 1)``.

    Args:
        evidence: A forest, a `union` of several systems' forests, or a list.
        hypotheses: What may be chosen, as a forest or a list. By default, the evidence.
        p: The unigram precision that is typical of the system.
        r: The ratio of each order's precision to the one before.
        word_penalty: What each word costs.
        model_weight: Adds this multiple of a hypothesis's model score.
        order: The longest n-grams.
        search: ``forest`` searches all of a forest, and is its default; ``kbest`` reranks.
        k: How many best strings are reranked, or back an approximate search.
        nbest: How many strings the search returns for the ranking.
        budget: The most edges that an exact search may split the forest into.
        tokenize: The sacreBLEU tokeniser for raw text and subwords.
    """
    if not (1e-3 <= p <= 1 and 1e-3 <= r <= 1):
        raise InputError(f"p and r must be from 0.001 to 1, not {p} and {r}")

    def weigh(posteriors: Posteriors, table: NgramTable, counts: Floats) -> tuple[Floats, bool]:
        values, exact = affordable_posteriors(posteriors, table, counts)
        return values / (order * p * r ** np.arange(-1.0, order))[table.orders[: table.size]], exact

    rule = NgramRule(
        name="linear",
        order=order,
        weigh=weigh,
        word_gain=-word_penalty,
        model_weight=model_weight,
        most_pairs=_MOST_PAIRS,
    )
    splitter = Words(tokenize=tokenize)
    return rule.decide(
        evidence, hypotheses, splitter=splitter, search=search, k=k, nbest=nbest, budget=budget
    )
