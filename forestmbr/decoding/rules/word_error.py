"""Minimum expected word error on lattices (Xu, Povey, Mangu and Zhu 2011)."""

from typing import TYPE_CHECKING, Annotated

from forestmbr.decoding.declaration import rule
from forestmbr.decoding.options import (
    K,
)

if TYPE_CHECKING:
    from forestmbr.core.decision import Decision
    from forestmbr.decoding.problem import Evidence


@rule("word-error", evaluate="wer")
def word_error(
    evidence: "Evidence",
    *,
    hypotheses: "Evidence | None" = None,
    k: Annotated[int | None, K.but(unset="1 for a lattice, else 1000")] = None,
) -> "Decision":
    """Choose the words with the fewest expected errors; the decision's risk is that number.

    Starting from the best path, it aligns the lattice with the current words and puts the
    likeliest word in each slot, until nothing changes. The result need not be a path. It comes
    with ``confidences`` and a ``confusion_network``. A lattice's k best strings are tried as other
    starting points, which can beat Kaldi's single descent.

    Args:
        evidence: A lattice or a list. Any other forest counts through its k best strings.
        hypotheses: Choose among these instead, a list or a forest's k best.
    """
    from forestmbr.decoding.problem import pose
    from forestmbr.decoding.search.descent import fewest_errors

    starts, k = (1, 1000) if k is None else (k, k)
    problem = pose(evidence, hypotheses, k=1 if hypotheses is None else k)
    if problem.empty:
        return problem.give_up("word-error")
    return fewest_errors(problem, free=hypotheses is None, k=k, starts=starts)
