"""BLEU and chrF matrices on a torch device, for a batch of sentences, tile by tile.

Counts are exact and all arithmetic on them is in 64 bits, so a GPU and a CPU choose alike. A device
without 64 bits takes only the matrix products.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from forestmbr.core.arrays import Floats, offsets_of
from forestmbr.core.devices import for_64_bits
from forestmbr.core.errors import InputError
from forestmbr.core.texts import ID_RANGE, MAX_ID, Texts
from forestmbr.metrics.device_matches import (
    Encoded,
    Incidence,
    aligned,
    exact_type,
    incidences,
    shared_features,
)
from forestmbr.metrics.matches import even_slices
from forestmbr.metrics.protocols import MatchMetric

_BYTES_PER_PAIR = 48
"""The most that a metric's formula holds at once."""
_BYTES_PER_SYMBOL = 256
"""What numbering a symbol's n-grams takes, at the usual orders."""


class Batch(NamedTuple):
    """Sentences, each with ``height`` hypotheses first and ``width`` evidence texts last."""

    views: Sequence[Encoded]
    height: int
    width: int
    device: torch.device
    """Where the products run. The symbols are where its 64-bit work is done."""


def similar_sentences(shapes: Sequence[tuple[int, int]], budget: int) -> Iterator[list[int]]:
    """Groups of positions whose matrices fit one tile when they are padded to one shape."""
    group: list[int] = []
    height = width = 0
    for position in sorted(range(len(shapes)), key=shapes.__getitem__):
        height, width = max(height, shapes[position][0]), max(width, shapes[position][1])
        if group and (len(group) + 1) * height * width > _tile_pairs(budget):
            yield group
            group, (height, width) = [], shapes[position]
        group.append(position)
    if group:
        yield group


def batch_of_texts(
    metric: MatchMetric, sentences: Sequence[tuple[Texts, Texts]], device: torch.device
) -> Batch:
    """Encode sentences as a batch, filling up those that have fewer texts with empty ones."""
    sizes = np.array([list(map(len, pair)) for pair in sentences])
    height, width = sizes.max(axis=0).tolist()
    sides = 1 if all(hypotheses is evidence for hypotheses, evidence in sentences) else 2
    present = np.hstack([np.arange(size.max()) < size[:, None] for size in sizes.T[:sides]])
    # Short lists cost more in calls than in symbols, so those of one form are split together.
    runs = itertools.groupby(sentences, lambda pair: (pair[0].form, pair[1].form))
    groups = [[texts for pair in run for texts in pair[:sides]] for _, run in runs]
    views = []
    for view in metric.views:
        parts = list(map(view.splitter.encode, groups))
        lengths = np.zeros(present.shape, np.int64)
        lengths[present] = np.concatenate([part.lengths for part in parts])
        symbols = torch.from_numpy(np.concatenate([part.symbols for part in parts]))
        views.append(Encoded(symbols.to(for_64_bits(device)).long(), lengths))
    return Batch(views, height, width, device)


def batch_of_ids(
    metric: MatchMetric,
    hypotheses: Tensor,
    evidence: Tensor,
    pad_id: int | None,
    device: torch.device,
) -> Batch:
    """Make a batch from ids (sentence, text, position)."""
    for view in metric.views:
        view.splitter.check_ids()
    sides = [hypotheses] if evidence is hypotheses else [hypotheses, evidence]
    if any(side.is_floating_point() for side in sides):
        raise InputError(ID_RANGE)
    sides = [side.to(for_64_bits(device)).long() for side in sides]
    masks = [torch.ones_like(s, dtype=torch.bool) if pad_id is None else s != pad_id for s in sides]
    kept = torch.cat([mask.flatten(1) for mask in masks], 1)
    symbols = torch.cat([side.flatten(1) for side in sides], 1)[kept]
    if ((symbols < 0) | (symbols > MAX_ID)).any():
        raise InputError(ID_RANGE)
    lengths = torch.cat([mask.sum(2) for mask in masks], 1)
    encoded = Encoded(symbols, lengths.cpu().numpy())
    return Batch([encoded], hypotheses.shape[1], evidence.shape[1], device)


def matrices(metric: MatchMetric, batch: Batch, budget: int) -> Tensor:
    """Similarities (sentence, hypothesis, evidence), where the symbols are."""
    symbols, lengths = batch.views[0]
    result = symbols.new_empty((len(lengths), batch.height, batch.width), dtype=torch.float64)
    if result.numel():
        with torch.autocast(batch.device.type, enabled=False):
            for cells, values in _tiles(metric, batch, budget):
                result[cells] = values
    return result


def expectations(metric: MatchMetric, batch: Batch, probabilities: Floats, budget: int) -> Floats:
    """One sentence's gains. Only they come back from the device."""
    weights = torch.tensor(probabilities, device=batch.views[0].symbols.device)
    gains = weights.new_zeros(batch.height)
    with torch.autocast(batch.device.type, enabled=False):
        for (_, rows, columns), values in _tiles(metric, batch, budget):
            gains[rows].addmv_(values[0], weights[columns])
    return gains.cpu().numpy()


def _tile_pairs(budget: int, count_bytes: int = 0) -> int:
    return max(budget // 2 // (_BYTES_PER_PAIR + count_bytes), 1)


def _tiles(
    metric: MatchMetric, batch: Batch, budget: int
) -> Iterator[tuple[tuple[slice, slice, slice], Tensor]]:
    """Yield each tile's place and similarities, within a budget of bytes.

    Half of the budget goes to a tile's scores, and a quarter each to operands and symbols.
    """
    views, height, width, device = batch
    size, per_sentence = views[0].lengths.shape
    home = views[0].symbols.device
    dtype = exact_type(max(view.lengths.max() for view in views), device)
    pairs = _tile_pairs(budget, sum(view.order for view in metric.views) * dtype.itemsize)
    side = math.isqrt(pairs)
    row_tiles = even_slices(height, max(side, pairs // aligned(width)))
    column_tiles = even_slices(width, max(side, pairs // aligned(height)))
    offsets = [offsets_of(view.lengths.sum(axis=1)) for view in views]
    most_symbols = int(np.diff(sum(offsets)).max()) + 1
    cells = aligned(height) * aligned(width)
    group = min(pairs // cells, budget // 4 // _BYTES_PER_SYMBOL // most_symbols)
    first = per_sentence - width

    for sentences in even_slices(size, max(group, 1)):
        features, totals = [], []
        for view, (symbols, lengths), starts in zip(metric.views, views, offsets, strict=True):
            part = Encoded(
                symbols[starts[sentences.start] : starts[sentences.stop]], lengths[sentences]
            )
            sizes = torch.from_numpy(part.lengths).to(home)
            features += [each.to(device) for each in incidences(part, sizes, view.order, height)]
            totals.append(sizes - torch.arange(view.order, device=home)[:, None, None])
        stacked = torch.cat(totals).clamp_(min=0).double()
        for rows, columns in itertools.product(row_tiles, column_tiles):
            # Matches are symmetric, so those of a list with itself serve two tiles.
            if not first and rows.start > columns.start:
                continue
            texts = slice(first + columns.start, first + columns.stop)
            matches = _matches(features, stacked, rows, texts, dtype, budget // 4)
            sides = stacked[:, :, rows, None], stacked[:, :, None, texts]
            yield (sentences, rows, columns), metric.from_match_tensors(iter(matches), *sides)
            if not first and rows != columns:
                mirrored = metric.from_match_tensors(iter(matches), *sides[::-1])
                yield (sentences, columns, rows), mirrored.mT
                del mirrored
            del matches


def _matches(
    features: Sequence[Incidence],
    totals: Tensor,
    rows: slice,
    columns: slice,
    dtype: torch.dtype,
    budget: int,
) -> list[Tensor]:
    matches = [
        shared_features(order, rows, columns, dtype, budget).to(totals.device) for order in features
    ]
    if rows == columns:
        # A text matches itself fully, though the features that it alone has were left out.
        for counts, total in zip(matches, totals[:, :, rows], strict=True):
            counts.diagonal(0, 1, 2).copy_(total)
    return matches
