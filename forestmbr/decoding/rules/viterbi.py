"""The model's own choice, as a rule."""

from typing import TYPE_CHECKING, Annotated

from forestmbr.decoding.declaration import rule
from forestmbr.decoding.options import (
    K,
)

if TYPE_CHECKING:
    from forestmbr.core.decision import Decision
    from forestmbr.decoding.problem import Evidence


@rule("viterbi")
def viterbi(
    evidence: "Evidence",
    *,
    hypotheses: "Evidence | None" = None,
    k: Annotated[int | None, K.but(unset="1, or 1000 with hypotheses")] = None,
    pad_id: int | None = None,
    nbest: int = 1,
) -> "Decision":
    """Choose the best-scored derivation or entry; its gain is its score.

    In a list without scores, a text's score is the log of its share of the samples.

    Args:
        evidence: A forest, `Candidates`, or a list of texts or derivations.
        hypotheses: Choose among these only. Those that are not in the list, or among the forest's
            k best, get the gain -inf.
        pad_id: The padding among token ids.
        nbest: How many of a forest's strings to rank, unless ``k`` says so.
    """
    from forestmbr.decoding.model_scores import own_scores, scores_in_evidence
    from forestmbr.decoding.problem import pose

    if k is None:
        k = nbest if hypotheses is None else 1000
    problem = pose(evidence, hypotheses, k=k, pad_id=pad_id)
    if problem.empty:
        return problem.give_up("viterbi")
    if hypotheses is None:
        return problem.decide("viterbi", own_scores(problem.hypotheses))
    return problem.decide("viterbi", scores_in_evidence(problem, k))
