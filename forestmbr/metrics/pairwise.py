"""Matrices of similarities, and their expectations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from forestmbr.core.arrays import Floats, Longs
from forestmbr.core.batches import batches
from forestmbr.core.errors import InputError, check_choice, require
from forestmbr.core.jit import inplace_kernel
from forestmbr.core.texts import Texts, as_texts
from forestmbr.core.units import UNITS, Units
from forestmbr.metrics.catalog import MetricLike, resolve_metric
from forestmbr.metrics.matches import Tile
from forestmbr.metrics.protocols import Comparison, MatchMetric, Metric

if TYPE_CHECKING:
    import torch


class Placement(NamedTuple):
    """A torch device, and how many bytes of it one tile may use."""

    device: torch.device
    budget: int

    def choose(self, on_cpu: int, on_gpu: int) -> int:
        """Return the size of a pass that suits the device."""
        return on_cpu if self.device.type == "cpu" else on_gpu


def place(device: Any, gibibytes: float, metrics: Sequence[Metric]) -> Placement | None:
    """Check that the device is present and that one of the metrics can use it."""
    if device is None:
        return None
    if not any(metric.uses_device for metric in metrics):
        raise InputError(
            f"only BLEU and chrF run on a device, and the pretrained metrics; "
            f"for {metrics[0].name}, name none"
        )
    if not 0 < gibibytes < np.inf:
        raise InputError(f"device_memory must be a positive number of GiB, not {gibibytes}")
    require("torch", extra="torch")
    from forestmbr.core.devices import find_device

    return Placement(find_device(device), int(gibibytes * 2**30))


def pairwise(
    hypotheses: Any,
    evidence: Any = None,
    *,
    metric: MetricLike = "bleu",
    units: Units | None = None,
    pad_id: int | None = None,
    source: str | Sequence[str] | None = None,
    batch: bool = False,
    device: str | torch.device | None = None,
    device_memory: float = 1.0,
) -> Any:
    """The similarity of every hypothesis to every evidence text, as an array in that order.

    Tensors of ids give a tensor, on ``device`` or else on theirs. Equal texts are scored once.

    Args:
        hypotheses: Strings, token lists, lists of token ids, or an array or tensor of ids.
        evidence: Likewise. By default, the hypotheses.
        metric: A name, a metric object, or a function of a hypothesis and an evidence text.
        units: What the symbols are. By default strings are raw text and token lists are tokens.
        pad_id: The padding among token ids.
        source: The source text for a batched metric; with ``batch``, one for each sentence.
        batch: Both sides have a list of texts for each of several sentences, and the result is a
            list of matrices. Ids with three dimensions imply this; if both sides have three, the
            result is one array or tensor.
        device: A torch device, ``"cuda"`` or ``"mps"``, for BLEU, chrF or a pretrained metric.
            By default, that of tensors on a GPU; all else runs in compiled code on the CPU.
        device_memory: The GiB that the work may use on the device, beside its input and result.
    """
    metric = resolve_metric(metric)
    check_choice("units", units or "text", UNITS)
    evidence = hypotheses if evidence is None else evidence
    tensors = all(hasattr(side, "is_cpu") for side in (hypotheses, evidence))
    if tensors and device is None and not hypotheses.is_cpu and isinstance(metric, MatchMetric):
        device = hypotheses.device
    placement = place(device, device_memory, [metric])
    if not isinstance(metric, MatchMetric):
        metric, placement = metric.on(placement), None
    ranks = [getattr(side, "ndim", None) for side in (hypotheses, evidence)]
    batch, stacked = batch or 3 in ranks, ranks == [3, 3]
    if tensors:
        _check_shapes(tuple(hypotheses.shape), tuple(evidence.shape), batch)
    if tensors and placement is not None:
        return _of_tensors(metric, hypotheses, evidence, pad_id, placement)

    if batch:
        sentences = _sentences(hypotheses, evidence, source)
    else:
        sentences = [(hypotheses, evidence, source)]
    pairs = [_as_pair(own, others, units, pad_id) for own, others, _ in sentences]
    if placement is None:
        asked = [Comparison(*pair, s[2]) for pair, s in zip(pairs, sentences, strict=True)]
        results = [matrix_of(metric, *each) for each in _prepared(metric, asked)]
    else:
        results = on_device(metric, pairs, placement)
    if batch and not stacked:
        return results
    if stacked:
        result = np.reshape(results, (*hypotheses.shape[:2], evidence.shape[1]))
    else:
        (result,) = results
    if tensors:
        from forestmbr.core.devices import delivered

        return delivered(require("torch", extra="torch").from_numpy(result), hypotheses.device)
    return result


def expected_gains(
    metric: Metric,
    hypotheses: Texts,
    evidence: Texts,
    probabilities: Floats,
    *,
    source: str | None = None,
    placement: Placement | None = None,
) -> Floats:
    """The matrix times the probabilities, tile by tile, so that it is never whole in memory."""
    if placement is not None and isinstance(metric, MatchMetric):
        from forestmbr.metrics.device import batch_of_texts, expectations

        batch = batch_of_texts(metric, [(hypotheses, evidence)], placement.device)
        return expectations(metric, batch, probabilities, placement.budget)
    return metric.on(placement).expected_gains(hypotheses, evidence, probabilities, source)


def _check_shapes(own: tuple[int, ...], others: tuple[int, ...], batch: bool) -> None:
    if not len(own) == len(others) == (3 if batch else 2) or own[:-2] != others[:-2]:
        raise InputError(
            "ids must have the shape (texts, length) or, for a batch, (sentences, texts, length), "
            f"with the same sentences on both sides, not {own} and {others}"
        )


def _sentences(hypotheses: Any, evidence: Any, source: Any) -> list[tuple[Any, Any, Any]]:
    own = list(hypotheses)
    others = own if evidence is hypotheses else list(evidence)
    sources = [source] * len(own) if isinstance(source, str | None) else list(source)
    for name, column in (("evidence", others), ("sources", sources)):
        if len(column) != len(own):
            raise InputError(
                f"there are hypotheses for {len(own)} sentences, but {name} for {len(column)}"
            )
    return list(zip(own, others, sources, strict=True))


def _as_pair(
    hypotheses: Any, evidence: Any, units: Units | None, pad_id: int | None
) -> tuple[Texts, Texts]:
    """Equal sides become one object, which is then split and numbered once."""
    others = as_texts(evidence, units=units, pad_id=pad_id)
    if hypotheses is evidence:
        return others, others
    own = as_texts(hypotheses, units=units, pad_id=pad_id).like(others)
    return others if own.items == others.items else own, others


def _prepared(metric: Metric, comparisons: Sequence[Comparison]) -> Iterator[Comparison]:
    for each in comparisons:
        metric.check_source(each.source)
    for batch in batches(comparisons, lambda each: each.hypotheses.size + each.evidence.size):
        metric.prepare(batch)
        yield from batch


def matrix_of(metric: Metric, hypotheses: Texts, evidence: Texts, source: str | None) -> Floats:
    (own, rows), (others, columns) = hypotheses.distinct, evidence.distinct
    return _assembled(metric.tiles(own, others, source) if own and others else (), rows, columns)


def _assembled(tiles: Iterable[Tile[Floats]], rows: Longs, columns: Longs) -> Floats:
    """The whole matrix from tiles of the distinct texts', given where each text is among those."""
    matrix, block, wanted = np.empty((len(rows), len(columns))), None, columns
    for tile in tiles:
        if tile.columns != block:
            block = tile.columns
            wanted = np.flatnonzero((columns >= block.start) & (columns < block.stop))
            places = (columns[wanted] - block.start).view(np.uint64)
        _copy_out(tile.values, rows - tile.rows.start, places, wanted.view(np.uint64), matrix)
    return matrix


@inplace_kernel
def _copy_out(values: Floats, rows: Longs, places: Longs, columns: Longs, matrix: Floats) -> None:
    for row in range(len(rows)):
        if 0 <= rows[row] < len(values):
            source, target = values[rows[row]], matrix[row]
            if len(columns) == len(target):  # one block of columns, the usual case
                for column in range(len(target)):
                    target[column] = source[places[column]]
            else:
                for column in range(len(columns)):
                    target[columns[column]] = source[places[column]]


def on_device(
    metric: Metric, pairs: Sequence[tuple[Texts, Texts]], placement: Placement
) -> list[Floats]:
    from forestmbr.metrics.device import batch_of_texts, matrices, similar_sentences

    assert isinstance(metric, MatchMetric)
    distinct = [(own.distinct[0], others.distinct[0]) for own, others in pairs]
    shapes, results = [(len(own), len(others)) for own, others in distinct], {}
    for group in similar_sentences(shapes, placement.budget):
        batch = batch_of_texts(metric, [distinct[position] for position in group], placement.device)
        padded = matrices(metric, batch, placement.budget).cpu().numpy()
        if padded.shape == (1, *map(len, pairs[group[0]])):  # no repeats or padding to undo
            results[group[0]] = padded[0]
            continue
        for position, values in zip(group, padded, strict=True):
            tile = Tile(slice(0, batch.height), slice(0, batch.width), values)
            results[position] = _assembled([tile], *(side.distinct[1] for side in pairs[position]))
    return [results[position] for position in range(len(pairs))]


def _of_tensors(
    metric: Metric,
    hypotheses: torch.Tensor,
    evidence: torch.Tensor,
    pad_id: int | None,
    placement: Placement,
) -> torch.Tensor:
    from forestmbr.core.devices import delivered
    from forestmbr.metrics.device import batch_of_ids, matrices

    assert isinstance(metric, MatchMetric)
    single = hypotheses.ndim == 2
    own = hypotheses[None] if single else hypotheses
    others = own if evidence is hypotheses else evidence[None] if single else evidence
    batch = batch_of_ids(metric, own, others, pad_id, placement.device)
    result = delivered(matrices(metric, batch, placement.budget), placement.device)
    return result[0] if single else result
