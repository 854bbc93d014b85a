"""Clipped n-gram matches in torch, as one matrix product for each order.

Shu and Nakayama (2017, appendix A.2) take an N x N x M minimum of counts. With occurrences as
binary features that minimum is an inner product, which suits tensor cores.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from forestmbr.core.arrays import Longs, offsets_of
from forestmbr.core.devices import for_64_bits
from forestmbr.core.errors import InputError

# Tensor cores want every dimension to be a multiple of this.
_ALIGNMENT = 16


class Encoded(NamedTuple):
    """Sentences' texts in one view: all symbols in a row, and lengths (sentence, text).

    The lengths are on the host, which plans the work by them.
    """

    symbols: Tensor
    lengths: Longs


class Incidence(NamedTuple):
    """The features of one order: ``owners[i]`` has the feature ``columns[i]``, or none if it is -1.

    An owner is ``text * batch + sentence``. Text ``t`` of all sentences has the entries from
    ``offsets[t]`` to ``offsets[t + 1]``. Each sentence numbers its own columns, below ``width``.
    """

    batch: int
    offsets: Longs
    owners: Tensor
    columns: Tensor
    width: int

    def to(self, device: torch.device) -> "Incidence":
        return self._replace(owners=self.owners.to(device), columns=self.columns.to(device))


def exact_type(longest: int, device: torch.device) -> torch.dtype:
    """The quickest type that holds every count up to this length, and so every partial sum."""
    if longest <= 2048 and device.type == "cuda":
        return torch.float16
    if longest <= 1 << 24:
        return torch.float32
    if for_64_bits(device) != device:
        raise InputError(f"on {device}, a text may have at most {1 << 24:,} symbols")
    return torch.float64


def incidences(encoded: Encoded, lengths: Tensor, order: int, height: int) -> list[Incidence]:
    """For each order, the features that a hypothesis shares with another, evidence text.

    A sentence's first ``height`` texts are hypotheses and the rest evidence; if there is no rest,
    they are both. Shapes do not depend on the data, so the host waits for the device only once.
    """
    symbols, (batch, per_sentence) = encoded.symbols + 1, lengths.shape
    places = torch.arange(len(symbols), device=symbols.device)
    ends = lengths.flatten().cumsum(0)
    owners = torch.searchsorted(ends, places, right=True)
    sentences, remaining = owners // per_sentence, ends[owners] - places
    bounds = torch.nn.functional.pad(lengths.sum(1).cumsum(0), (1, 0))
    # The result goes text by text, so that a tile reads only its own part.
    owners = owners % per_sentence * batch + sentences
    targets = lengths.T.flatten().cumsum(0)[owners] - remaining

    ngrams, found, starts = sentences, [], []
    for n in range(order):
        # An n-gram's key is (prefix id, last symbol), where the symbol 0 means past the end.
        whole = remaining > n
        keys = symbols.roll(-n).mul_(whole).add_(ngrams, alpha=1 << 32)
        # The empty prefix is the sentence, so sorting leaves each sentence's range in place.
        keys, positions = keys.sort(stable=True)
        firsts = torch.searchsorted(keys, keys)
        ngrams = torch.empty_like(firsts).scatter_(0, positions, firsts)
        holders, whole = owners[positions], whole[positions]
        runs = holders.add(firsts, alpha=batch * per_sentence)
        features = firsts.add_(places).sub_(torch.searchsorted(runs, runs))

        if height == per_sentence:
            shared = _tally(features, whole) > 1
        else:
            shared = _tally(features, whole & (holders < height * batch)) > 0
            shared &= _tally(features, whole & (holders >= height * batch)) > 0
        before = torch.nn.functional.pad(shared.cumsum(0), (1, 0))
        starts.append(before[bounds])
        columns = torch.where(shared, before[:-1] - starts[-1][sentences], -1)[features]
        found.append(torch.empty_like(columns).scatter_(0, targets[positions], columns))
    offsets = offsets_of(encoded.lengths.sum(axis=0))
    owners = torch.empty_like(owners).scatter_(0, targets, owners)
    widths = torch.stack(starts).diff().amax(1).tolist()
    return [Incidence(batch, offsets, owners, *pair) for pair in zip(found, widths, strict=True)]


def _tally(features: Tensor, counted: Tensor) -> Tensor:
    ones = counted.int()
    return torch.zeros_like(ones).index_add_(0, features, ones)


def shared_features(
    incidence: Incidence, rows: slice, columns: slice, dtype: torch.dtype, budget: int
) -> Tensor:
    """How many features each pair of texts shares, using about ``budget`` bytes for operands."""
    height, width = rows.stop - rows.start, columns.stop - columns.start
    per_feature = incidence.batch * (aligned(height) + aligned(width)) * dtype.itemsize
    step = aligned(max(min(budget // per_feature, incidence.width), 1))
    counts = None
    for first in range(0, max(incidence.width, 1), step):
        features = slice(first, min(first + step, aligned(max(incidence.width, 1))))
        left = _dense(incidence, rows, features, dtype)
        right = left if rows == columns else _dense(incidence, columns, features, dtype)
        counts = left.bmm(right.mT) if counts is None else counts.baddbmm_(left, right.mT)
        del left, right
    assert counts is not None
    return counts[:, :height, :width]


def _dense(incidence: Incidence, texts: slice, features: slice, dtype: torch.dtype) -> Tensor:
    """A block (sentence, text, feature) of the matrix of ones and zeros.

    Other features land in a margin between the rows, since selecting them would wait for a count.
    """
    batch, offsets, owners, columns, _ = incidence
    entries = slice(offsets[texts.start], offsets[texts.stop])
    width = features.stop - features.start
    shape = aligned(texts.stop - texts.start), batch, width + _ALIGNMENT
    cells = (columns[entries] - features.start).clamp_(-1, width)
    cells.add_(owners[entries] - texts.start * batch, alpha=shape[2])
    block: Tensor = cells.new_zeros(shape, dtype=dtype)
    if len(cells):  # some releases of MPS refuse an empty index
        block.view(-1).index_fill_(0, cells, 1)
    return block[:, :, :width].transpose(0, 1)


def aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT
