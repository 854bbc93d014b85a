"""MBR by a matrix of similarities that is already computed."""

from collections.abc import Mapping
from typing import Any

from forestmbr.core.candidates import Candidates
from forestmbr.core.decision import Decision
from forestmbr.core.errors import InputError
from forestmbr.core.options import given
from forestmbr.core.scores import softmax
from forestmbr.decoding.problem import Problem
from forestmbr.metrics.custom import checked_gains


def is_matrix(metric: object) -> bool:
    return isinstance(metric, list | tuple) or hasattr(metric, "__array__")


def by_matrix(problem: Problem, matrix: Any, idle: Mapping[str, object]) -> Decision:
    """Decide by every entry's own row and column. The idle options must not have been given."""
    for name in given(idle):
        raise InputError(f"{name} does not apply to a matrix that is already computed")
    if not isinstance(evidence := problem.evidence, Candidates):
        raise InputError("a matrix needs a list as the evidence, with a text for each column")
    if problem.empty:
        return problem.give_up("mbr")
    values = checked_gains("the matrix", matrix, problem.listed.texts, evidence.texts)
    return problem.decide("mbr", values @ softmax(evidence.log_weights(problem.weighting)))
