"""Several good texts that differ, by maximal marginal relevance (Carbonell and Goldstein 1998)."""

from dataclasses import replace

import numpy as np

from forestmbr.core.arrays import Floats
from forestmbr.core.decision import TIE, Decision
from forestmbr.core.errors import InputError, check_count
from forestmbr.decoding.rules.consensus import consensus
from forestmbr.metrics.pairwise import pairwise

_LIKENESS = "chrf:beta=1"


def diverse(decision: Decision, n: int, *, diversity: float = 0.3) -> list[tuple[str, float]]:
    """Return ``n`` good texts that differ from each other, with their gains, best first.

    The first is the decision's choice. Each further pick weighs its gain against its chrF to the
    nearest earlier pick. The gains are first scaled to spread as chrF's would, so that one setting
    suits any rule and metric.
    After a vote, no two of the texts have the same answer.

    Args:
        decision: Of any rule.
        n: The most texts to return.
        diversity: From 0, where only the gain counts, to 1, where only the difference does.
    """
    return thinned(decision, n, diversity).top(n)


def thinned(decision: Decision, n: int, diversity: float) -> Decision:
    """Return the decision with all but a diverse top n ruled out."""
    check_count("n", n)
    if not 0 <= diversity <= 1:
        raise InputError(f"the diversity must be from 0 to 1, not {diversity}")
    best: dict[str, int] = {}
    for position in decision.ranking.tolist():
        if decision.gains[position] > -np.inf:
            answer = decision.answers and decision.answers[position]
            best.setdefault(answer or decision.hypotheses[position], position)
    texts, positions = list(best), np.array(list(best.values()), np.int64)
    # Answers such as 42 and 43 are no closer for sharing a digit.
    if decision.answer and not any(" " in text for text in texts):
        diversity = 0.0
    picks = positions[_picks(texts, decision.gains[positions], n, diversity)]
    gains = np.full(len(decision.gains), -np.inf)
    gains[picks] = decision.gains[picks]
    return replace(decision, gains=gains)


def _picks(texts: list[str], gains: Floats, n: int, diversity: float) -> list[int]:
    """Pick among distinct texts that come best first."""
    if len(texts) <= n or not diversity:
        return list(range(min(n, len(texts))))
    usual = consensus(texts, metric=_LIKENESS).gains.std()
    gains = (gains - gains[0]) * usual / max(gains.std(), TIE)
    picks, nearest = [0], np.zeros(len(texts))
    while len(picks) < n:
        nearest = np.maximum(nearest, pairwise([texts[picks[-1]]], texts, metric=_LIKENESS)[0])
        # The square leaves junk, which is unlike anything, little lead over a mere rewording.
        worth = (1 - diversity) * gains - diversity * nearest**2
        worth[picks] = -np.inf
        picks.append(int(np.argmax(worth >= worth.max() - TIE)))
    return picks
