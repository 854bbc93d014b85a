"""COMET, and its estimates of quality without a reference."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn.functional import linear

from forestmbr.core.arrays import Floats, Longs
from forestmbr.core.errors import SetupError
from forestmbr.core.texts import Texts
from forestmbr.metrics.matches import Tile, even_slices
from forestmbr.metrics.neural.comet_model import JOINT, WITH_REFERENCE, CometModel
from forestmbr.metrics.neural.encoders import Pretrained
from forestmbr.metrics.protocols import PairScorer, QualityMetric

_PAIRS = 512, 8192  # in one pass, for each GiB
_TILE_CELLS = 1 << 20


class _Comet(Pretrained):
    @property
    def needs_source(self) -> bool:
        return True

    @property
    def _recipe(self) -> tuple[Any, ...]:
        return CometModel, self.model

    def _passes(self, size: int) -> list[slice]:
        placement = self._placement
        return even_slices(size, max(1, placement.choose(*_PAIRS) * placement.budget // 2**30))


@dataclass(frozen=True, kw_only=True)
class COMET(_Comet):
    """COMET's score, given the source, with the evidence as the reference."""

    model: str = "Unbabel/wmt22-comet-da"

    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        score, width = self.pair_scorer(hypotheses, evidence, source), len(evidence)
        for rows in even_slices(len(hypotheses), max(1, _TILE_CELLS // width)):
            cells = np.arange(rows.start * width, rows.stop * width)
            yield Tile(rows, slice(0, width), score(*np.divmod(cells, width)).reshape(-1, width))

    def pair_scorer(self, hypotheses: Texts, evidence: Texts, source: str | None) -> PairScorer:
        vectors = torch.stack(self._encoded(hypotheses, evidence, source))
        own, others, origin = torch.split(vectors, [len(hypotheses), len(evidence), 1])
        # Of the first layer's six inputs, only two depend on the pair. The others are done once.
        first, rest = self.encoder.estimator[0], self.encoder.estimator[1:]
        of_own, of_other, of_pair, of_source = first.weight.split(
            [n * own.shape[1] for n in (1, 1, 2, 2)], dim=1
        )
        own_part = linear(own, of_own, first.bias) + linear(_contrast(own, origin), of_source)
        other_part = linear(others, of_other)

        def score(rows: Longs, columns: Longs) -> Floats:
            values = np.empty(len(rows))
            for cells in self._passes(len(rows)):
                h, e = (torch.tensor(side[cells], device=own.device) for side in (rows, columns))
                hidden = linear(_contrast(own[h], others[e]), of_pair) + own_part[h] + other_part[e]
                values[cells] = rest(hidden)[:, 0].cpu().numpy()
            return values

        return score

    def _inputs(self, hypotheses: Texts, evidence: Texts, source: str | None) -> Sequence[Any]:
        inputs = [*super()._inputs(hypotheses, evidence, source), source]
        if self.encoder.kind != WITH_REFERENCE:
            raise SetupError(
                f"{self.model} does not encode references apart; write comet-qe:model={self.model}"
            )
        return inputs


@dataclass(frozen=True, kw_only=True)
class COMETQE(_Comet, QualityMetric):
    """COMET's estimate of a hypothesis's quality, from the source alone."""

    model: str = "Unbabel/wmt22-cometkiwi-da"

    def scores(self, hypotheses: Texts, source: str | None) -> Floats:
        features = torch.stack(self._encoded(hypotheses, hypotheses, source))
        if self.encoder.kind != JOINT:
            own, origin = features[:-1], features[-1:]
            features = torch.cat([own, origin.expand_as(own), _contrast(own, origin)], dim=1)
        scores = [self.encoder.estimator(features[rows]) for rows in self._passes(len(features))]
        return torch.cat(scores)[:, 0].cpu().double().numpy()

    def _inputs(self, hypotheses: Texts, evidence: Texts, source: str | None) -> Sequence[Any]:
        texts = super()._inputs(hypotheses, evidence, source)[: len(hypotheses)]
        kind = self.encoder.kind
        if kind == WITH_REFERENCE:
            raise SetupError(f"{self.model} needs references; write comet:model={self.model}")
        return [(text, source) for text in texts] if kind == JOINT else [*texts, source]


def _contrast(own: torch.Tensor, others: torch.Tensor) -> torch.Tensor:
    return torch.cat([own * others, (own - others).abs()], dim=1)
