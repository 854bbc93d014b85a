"""Sentence BLEU (Papineni et al. 2002), as sacreBLEU computes it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from forestmbr.core.arrays import Floats, Ints
from forestmbr.core.errors import InputError, check_choice
from forestmbr.core.jit import inplace_kernel
from forestmbr.metrics.matches import Unsigned
from forestmbr.metrics.protocols import MatchMetric, View, check_order
from forestmbr.metrics.splitting import Words

if TYPE_CHECKING:
    from torch import Tensor

_SMOOTH_VALUES = {"add-k": 1.0, "add-k-all": 1.0, "exp": 0.0, "floor": 0.1, "none": 0.0}


class _Smoothing(NamedTuple):
    """Every method at once: what is added to each side of a precision, and what replaces a zero.

    The z-th order without matches gets ``floor * decay ** z`` of them.
    """

    add_to_unigrams: float
    add: float
    floor: float
    decay: float


@dataclass(frozen=True, kw_only=True)
class BLEU(MatchMetric):
    """sacreBLEU's sentence BLEU divided by 100, with its options.

    The default smoothing is ``add-k``, since ``exp`` and ``floor`` jump where an expected count is
    barely above 0. ``add-k-all`` adds to unigrams too (Shu and Nakayama 2017, appendix A.2).
    """

    tokenize: str = "13a"
    lowercase: bool = False
    smooth_method: str = "add-k"
    smooth_value: float | None = None
    max_ngram_order: int = 4
    effective_order: bool = True

    def __post_init__(self) -> None:
        check_choice("smooth_method", self.smooth_method, _SMOOTH_VALUES)
        check_order("max_ngram_order", self.max_ngram_order)
        if not 0 <= (self.smooth_value or 0) <= 1e6:
            raise InputError(f"smooth_value must be from 0 to 1e6, not {self.smooth_value}")
        Words(tokenize=self.tokenize)

    @cached_property
    def views(self) -> Sequence[View]:
        return [View(Words(tokenize=self.tokenize, lowercase=self.lowercase), self.max_ngram_order)]

    @cached_property
    def _smoothing(self) -> _Smoothing:
        method = self.smooth_method
        value = _SMOOTH_VALUES[method] if self.smooth_value is None else float(self.smooth_value)
        return _Smoothing(
            add_to_unigrams=value if method == "add-k-all" else 0.0,
            add=value if method.startswith("add-k") else 0.0,
            floor={"floor": value, "exp": 1.0}.get(method, 0.0),
            decay=0.5 if method == "exp" else 1.0,
        )

    @property
    def concave(self) -> bool:
        """A geometric mean is, unless a floor makes it jump where there is no match."""
        return not self._smoothing.floor

    def from_matches(
        self, matches: Ints | Floats, hypothesis_totals: Floats, evidence_totals: Floats
    ) -> Floats:
        # Lengths are whole numbers or there is only one, so few brevity penalties are needed.
        steps = np.empty(evidence_totals.shape[1], np.uint32)
        shortest, most = _steps_from_shortest(evidence_totals[0], steps)
        scores = np.empty((len(matches), len(steps)))
        options = self._smoothing, bool(self.effective_order)
        scratch = np.empty(len(steps)), np.empty(most + 1)
        _bleu(matches, hypothesis_totals, shortest, steps, *options, *scratch, scores)
        return scores

    def from_match_tensors(
        self, matches: Iterator[Tensor], hypothesis_totals: Tensor, evidence_totals: Tensor
    ) -> Tensor:
        import torch

        smoothing, lengths = self._smoothing, hypothesis_totals[0]
        totals = hypothesis_totals + smoothing.add
        totals[0] = lengths + smoothing.add_to_unigrams
        counted = totals > 0
        # Unigrams are not floored: without a match among them the score is 0.
        product = next(matches) + lengths.new_full((1,), smoothing.add_to_unigrams)
        floors = product.new_full((), smoothing.floor)
        for row, counts in enumerate(matches, 1):
            if smoothing.floor:
                matched = counts > 0
                if smoothing.decay != 1:
                    floors = floors.where(matched, floors * smoothing.decay)
                product.mul_(counts.where(matched, floors.where(counted[row], 1.0)))
            elif smoothing.add == 1:  # the default, in one pass over the matrix
                product.addcmul_(product, counts)
            else:
                product.mul_(counts + (~counted[row]).double().add_(smoothing.add))
        orders = counted.sum(0, dtype=product.dtype).clamp_(min=1)
        usable = (lengths > 0) & (counted[-1] | bool(self.effective_order))
        # On a GPU, prod would first compile a kernel.
        product.mul_(usable / totals.where(counted, 1.0).cumprod(0)[-1])
        torch.xlogy(1 / orders, product, out=product)
        shortfall = (lengths - evidence_totals[0]).clamp_(max=0)
        return product.addcdiv_(shortfall, lengths.clamp(min=1)).exp_()


@inplace_kernel
def _steps_from_shortest(lengths: Floats, steps: Unsigned) -> tuple[float, int]:
    shortest = longest = lengths[0]
    for length in lengths:
        shortest, longest = min(shortest, length), max(longest, length)
    for column in range(len(steps)):
        steps[column] = lengths[column] - shortest
    return shortest, int(longest - shortest)


@inplace_kernel
def _bleu(
    matches: Ints | Floats,
    totals: Floats,
    shortest: float,
    steps: Unsigned,
    smoothing: _Smoothing,
    effective_order: bool,
    floors: Floats,
    penalties: Floats,
    scores: Floats,
) -> None:
    for text in range(len(scores)):
        row, length = scores[text], totals[text, 0]
        # Unigrams are not floored: without a match among them the score is 0.
        counts, denominator, orders = matches[text, 0], length + smoothing.add_to_unigrams, 1
        for column in range(len(row)):
            row[column] = counts[column] + smoothing.add_to_unigrams
            floors[column] = smoothing.floor
        while orders < totals.shape[1] and totals[text, orders] + smoothing.add > 0:
            counts = matches[text, orders]
            if smoothing.floor:
                for column in range(len(row)):
                    floors[column] *= 1.0 if counts[column] > 0 else smoothing.decay
                    row[column] *= counts[column] if counts[column] > 0 else floors[column]
            else:
                for column in range(len(row)):
                    row[column] *= counts[column] + smoothing.add
            denominator *= totals[text, orders] + smoothing.add
            orders += 1
        usable = length > 0 and (effective_order or orders == totals.shape[1])
        scale = 1 / denominator if usable else 0.0
        if orders == 4:
            for column in range(len(row)):
                row[column] = math.sqrt(math.sqrt(row[column] * scale))
        else:
            for column in range(len(row)):
                row[column] = (row[column] * scale) ** (1 / orders)
        for place in range(min(len(penalties), len(row))):
            step = place if len(penalties) <= len(row) else steps[place]  # whichever are fewer
            excess = shortest + step - length
            penalties[step] = math.exp(-excess / max(length, 1.0)) if excess > 0 else 1.0
        for column in range(len(row)):
            row[column] *= penalties[steps[column]]
