"""Log Z, edge posteriors and expected n-gram counts as torch functions of the edges' scores.

Scores are indexed by edge id. The kernels run on the CPU in double precision, and results come
back with the scores' type and device.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from forestmbr.core.arrays import Floats
from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError
from forestmbr.core.forest import Forest
from forestmbr.core.scores import checked_scores
from forestmbr.inference.evidence import as_forest
from forestmbr.inference.gradients import score_gradients
from forestmbr.inference.inside_outside import Posteriors, inside_outside
from forestmbr.ngrams.circuit import Circuit, record_circuit
from forestmbr.ngrams.ids import Request, number_request


def edge_scores(evidence: Forest | Candidates) -> Tensor:
    """The forest's own scores, by edge id. An edge that was dropped has -inf."""
    return torch.from_numpy(_scores_by_id(as_forest(evidence))[:-1])


def log_z(evidence: Forest | Candidates, scores: Tensor) -> Tensor:
    """Log Z with ``scores`` in place of the forest's own. It can be differentiated twice.

    An edge that is impossible in the forest stays so, and an impossible edge's gradient is 0.
    """
    forest = as_forest(evidence)
    placed = _placed(forest, scores)
    total: Tensor = _LogZ.apply(placed, _posteriors(forest, placed))  # type: ignore[no-untyped-call]
    return _like(total, scores)


def edge_posteriors(evidence: Forest | Candidates, scores: Tensor) -> Tensor:
    """Each edge's expected number of uses, by id. This is the gradient of `log_z`."""
    forest = as_forest(evidence)
    visits = distribution(forest, _placed(forest, scores))[1]
    totals = visits.new_zeros(len(scores) + 1).index_add(0, _ids(forest), visits)
    return _like(totals[:-1], scores)


def expected_counts(evidence: Forest | Candidates, scores: Tensor, ngrams: Request) -> Tensor:
    """The expected count of each of the n-grams, given as words or as a string of them."""
    forest = as_forest(evidence)
    inputs = distribution(forest, _placed(forest, scores))
    table, _, ids = number_request(forest, ngrams)
    counts = run_circuit(record_circuit(forest, table), *inputs)
    return _like(counts[torch.from_numpy(ids.astype(np.int64))], scores)


def distribution(forest: Forest, placed: Tensor) -> tuple[Tensor, Tensor]:
    """Each edge's choice and visits. All three are indexed by position in the graph."""
    both: tuple[Tensor, Tensor] = _Distribution.apply(placed, _posteriors(forest, placed))  # type: ignore[no-untyped-call]
    return both


def run_circuit(circuit: Circuit, choices: Tensor, visits: Tensor) -> Tensor:
    counts: Tensor = _Counts.apply(choices, visits, circuit)  # type: ignore[no-untyped-call]
    return counts


def as_array(tensor: Tensor) -> Floats:
    return tensor.detach().contiguous().numpy()


class _LogZ(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, placed: Tensor, posteriors: Posteriors) -> Tensor:
        context.posteriors = posteriors
        context.save_for_backward(placed)
        return placed.new_tensor(posteriors.log_z)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        visits = _Distribution.apply(*context.saved_tensors, context.posteriors)[1]  # type: ignore[no-untyped-call]
        return visits * (gradient if context.posteriors.log_z > -np.inf else 0.0), None


class _Distribution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, _: Tensor, posteriors: Posteriors) -> tuple[Tensor, Tensor]:
        context.posteriors = posteriors
        return torch.from_numpy(posteriors.choices), torch.from_numpy(posteriors.edge_visits)

    @staticmethod
    @once_differentiable
    def backward(context: Any, by_choice: Tensor, by_visit: Tensor) -> tuple[Tensor, None]:
        gradients = score_gradients(context.posteriors, as_array(by_choice), as_array(by_visit))
        return torch.from_numpy(gradients), None


class _Counts(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, choices: Tensor, visits: Tensor, circuit: Circuit) -> Tensor:
        values = circuit.run(as_array(choices), as_array(visits))
        context.circuit = circuit
        context.save_for_backward(torch.from_numpy(values))
        return torch.from_numpy(values[circuit.outputs])

    @staticmethod
    @once_differentiable
    def backward(context: Any, by_count: Tensor) -> tuple[Tensor, Tensor, None]:
        values = as_array(*context.saved_tensors)
        by_choice, by_visit = context.circuit.reverse(values, as_array(by_count))
        return torch.from_numpy(by_choice), torch.from_numpy(by_visit), None


def _like(values: Tensor, scores: Tensor) -> Tensor:
    """Two steps, so that no copy to or from the device, forward or backward, is in float64."""
    return values.to(scores.dtype).to(scores.device)


def _posteriors(forest: Forest, placed: Tensor) -> Posteriors:
    ids = forest.edge_origins.ids
    scores = np.where(forest.scores == -np.inf, -np.inf, as_array(placed))
    checked = checked_scores(scores, lambda edge: f"forest {forest.id}, edge {ids[edge]}")
    return inside_outside(replace(forest, scores=checked))


def _placed(forest: Forest, scores: Tensor) -> Tensor:
    """Scores by position in the graph.

    Edges that the library added keep their scores, and copies of an edge keep their differences.
    """
    issued = forest.edge_origins.issued
    if not (torch.is_tensor(scores) and scores.is_floating_point() and scores.shape == (issued,)):
        is_tensor = torch.is_tensor(scores)
        found = f"{scores.dtype} {tuple(scores.shape)}" if is_tensor else type(scores).__name__
        raise InputError(
            f"forest {forest.id}: scores must be a floating-point tensor of the shape "
            f"({issued},), with one for each edge id, not {found}"
        )
    offsets, ids = np.zeros(forest.num_edges), _ids(forest)
    own = _scores_by_id(forest)[forest.edge_origins.ids]
    np.subtract(forest.scores, own, out=offsets, where=forest.scores > -np.inf)
    return torch.nn.functional.pad(scores.cpu().double(), (0, 1))[ids] + torch.from_numpy(offsets)


def _ids(forest: Forest) -> Tensor:
    """Each edge's id. Those without one come after the last."""
    origins = forest.edge_origins
    return torch.from_numpy(origins.ids.astype(np.int64) % (origins.issued + 1))


def _scores_by_id(forest: Forest) -> Floats:
    """The best copy's score, and then 0 for the edges without an id."""
    scores = np.full(forest.edge_origins.issued + 1, -np.inf)
    np.maximum.at(scores, forest.edge_origins.ids, forest.scores)
    scores[-1] = 0.0
    return scores
