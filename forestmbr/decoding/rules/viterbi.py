"""The model's own choice, as a rule."""

import numpy as np

from forestmbr.core.arrays import Floats
from forestmbr.core.candidates import Candidates
from forestmbr.core.decision import Decision
from forestmbr.core.errors import InputError
from forestmbr.core.forest import Forest
from forestmbr.decoding.problem import Evidence, Problem, as_candidates, pose
from forestmbr.inference.kbest import best_derivations


def viterbi(
    evidence: Evidence,
    *,
    hypotheses: Evidence | None = None,
    k: int | None = None,
    pad_id: int | None = None,
) -> Decision:
    """Choose the best-scored derivation or entry; its gain is its score.

    In a list without scores, a text's score is the log of its share of the samples.

    Args:
        evidence: A forest, `Candidates`, or a list of texts or derivations.
        hypotheses: Choose among these only. Those that are not in the list, or among the forest's
            k best, get the gain -inf.
        k: How many of a forest's best distinct strings to rank: 1, or 1,000 with ``hypotheses``.
        pad_id: The padding among token ids.
    """
    if k is None:
        k = 1 if hypotheses is None else 1000
    problem = pose(evidence, hypotheses, k=k, pad_id=pad_id)
    if problem.empty:
        return problem.give_up("viterbi")
    if hypotheses is not None:
        return problem.decide("viterbi", _looked_up(problem, k))
    own = problem.hypotheses
    return problem.decide("viterbi", _scores(own) if isinstance(own, Candidates) else own.scores)


def _scores(candidates: Candidates) -> Floats:
    if candidates.scores is not None:
        return candidates.scores
    places = candidates.entries.distinct[1]
    with np.errstate(divide="ignore"):
        scores: Floats = np.log(np.bincount(places, candidates.probabilities))[places]
    return scores


def _looked_up(problem: Problem, k: int) -> Floats:
    known = problem.evidence
    if isinstance(known, Forest):
        known = as_candidates(best_derivations(known, k, unique=True))
    spellings = known.entries, problem.texts
    texts, wanted = (
        map(tuple, side.tokens) if side.form == "tokens" else side.strings for side in spellings
    )
    best: dict[object, float] = {}
    for text, score in zip(texts, _scores(known).tolist(), strict=True):
        best[text] = max(score, best.get(text, -np.inf))
    gains = np.array([best.get(text, -np.inf) for text in wanted])
    if gains.max() == -np.inf:
        raise InputError(
            f"sentence {known.id}: no hypothesis is among {len(known):,} texts of the evidence, "
            "so none has a model score"
        )
    return gains
