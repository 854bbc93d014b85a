"""Users' own metrics: a function of one pair of texts, or of all of them at once."""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from forestmbr.core.arrays import Floats
from forestmbr.core.errors import InputError
from forestmbr.core.texts import Texts, on_host
from forestmbr.metrics.matches import Tile
from forestmbr.metrics.protocols import Metric


@dataclass(frozen=True)
class _Custom(Metric):
    function: Callable[..., Any]

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    @property
    def uses_torch(self) -> bool:
        return "torch" in sys.modules

    @property
    def files(self) -> Sequence[str]:
        path = getattr(inspect.getmodule(self.function), "__file__", None)
        return [path] if path else []

    def _checked(self, result: Any, hypotheses: Sequence[str], evidence: Sequence[str]) -> Floats:
        if isinstance(result, list | tuple):
            result = [
                list(map(on_host, row)) if isinstance(row, list | tuple) else on_host(row)
                for row in result
            ]
        try:
            gains = np.asarray(on_host(result), np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"the metric {self.name} must return numbers: {error}") from None
        if gains.shape != (len(hypotheses), len(evidence)):
            raise InputError(
                f"the metric {self.name} must give one number for each of {len(hypotheses)} x "
                f"{len(evidence)} pairs of texts, but its result has the shape {gains.shape}"
            )
        if not np.isfinite(gains).all():
            row, column = np.argwhere(~np.isfinite(gains))[0]
            raise InputError(
                f"the metric {self.name} gave {gains[row, column]} for {hypotheses[row][:40]!r} "
                f"against {evidence[column][:40]!r}; gains must be finite numbers"
            )
        return gains


class Plain(_Custom):
    """``function(hypothesis, evidence)`` is the similarity of two strings."""

    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        others = evidence.strings
        for row, own in enumerate(hypotheses.strings):
            gains = self._checked([[self.function(own, other) for other in others]], [own], others)
            yield Tile(slice(row, row + 1), slice(0, len(others)), gains)


class _Batched(_Custom):
    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        own, others = hypotheses.strings, evidence.strings
        gains = self._checked(self.function(list(own), list(others), source), own, others)
        yield Tile(slice(0, len(own)), slice(0, len(others)), gains)


def batched(function: Callable[[list[str], list[str], str | None], Any]) -> Metric:
    """Make a metric of ``function(hypotheses, evidence, source)``; it serves as a decorator.

    The function is called once a sentence (by `fuse`, a few times), with two lists of distinct
    strings and the source or ``None``. It returns an array, tensor or nested list of shape
    (hypotheses, evidence).
    """
    return _Batched(function)
