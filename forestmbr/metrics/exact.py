"""Exact match, under which MBR is a majority vote (self-consistency; Wang et al. 2023)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from forestmbr.core.arrays import Floats, Longs
from forestmbr.core.texts import Texts
from forestmbr.metrics.matches import Tile, even_slices
from forestmbr.metrics.protocols import Metric

_TILE_CELLS = 1 << 22


@dataclass(frozen=True, kw_only=True)
class Exact(Metric):
    """1 for equal texts, and otherwise 0. MBR under it takes linear time."""

    lowercase: bool = False

    def compared(self, text: str) -> str:
        """Return the text in the form that must be equal."""
        return text.lower() if self.lowercase else text

    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        own, others = self._numbered(hypotheses, evidence)
        for rows in even_slices(len(own), _TILE_CELLS // len(others) + 1):
            yield Tile(rows, slice(0, len(others)), (own[rows, None] == others).astype(np.float64))

    def expected_gains(
        self, hypotheses: Texts, evidence: Texts, probabilities: Floats, source: str | None
    ) -> Floats:
        own, others = self._numbered(hypotheses, evidence)
        return np.bincount(others, probabilities, len(own))[own].astype(np.float64, copy=False)

    def _numbered(self, hypotheses: Texts, evidence: Texts) -> tuple[Longs, Longs]:
        texts = list(map(self.compared, [*hypotheses.strings, *evidence.strings]))
        numbers = Texts(texts, "text").distinct[1]
        return numbers[: len(hypotheses)], numbers[len(hypotheses) :]
