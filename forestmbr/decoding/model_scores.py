"""The scores that the model gave to hypotheses."""

import numpy as np

from forestmbr.core.arrays import Floats
from forestmbr.core.candidates import Candidates
from forestmbr.core.derivation import Derivations
from forestmbr.core.errors import InputError
from forestmbr.decoding.problem import Problem


def own_scores(candidates: Candidates | Derivations) -> Floats:
    """Return each entry's score or, without any, the log of its text's share."""
    if candidates.scores is not None:
        return candidates.scores
    assert isinstance(candidates, Candidates)
    places = candidates.entries.distinct[1]
    with np.errstate(divide="ignore"):
        scores: Floats = np.log(np.bincount(places, candidates.probabilities))[places]
    return scores


def scores_in_evidence(problem: Problem, k: int) -> Floats:
    """Look each hypothesis up in the list, or among the forest's k best. The absent get -inf."""
    known = problem.with_best_strings(k).evidence
    assert isinstance(known, Candidates)
    spellings = known.entries, problem.texts
    texts, wanted = (
        map(tuple, side.tokens) if side.form == "tokens" else side.strings for side in spellings
    )
    best: dict[object, float] = {}
    for text, score in zip(texts, own_scores(known).tolist(), strict=True):
        best[text] = max(score, best.get(text, -np.inf))
    gains = np.array([best.get(text, -np.inf) for text in wanted])
    if gains.max() == -np.inf:
        raise InputError(
            f"sentence {known.id}: no hypothesis is among {len(known):,} texts of the evidence, "
            "so none has a model score"
        )
    return gains
