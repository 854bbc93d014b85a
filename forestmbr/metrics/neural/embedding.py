"""The cosine of sentence embeddings, by sentence-transformers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from forestmbr.core.arrays import Floats
from forestmbr.core.texts import Texts
from forestmbr.metrics.matches import Tile, even_slices
from forestmbr.metrics.neural.encoders import Encoder, Encoding, Pretrained, token_ids
from forestmbr.metrics.pairwise import Placement
from forestmbr.metrics.protocols import PairScorer

_TILE_CELLS = 1 << 22


class _SentenceEncoder(Encoder):
    def __init__(self, name: str) -> None:
        self._model: Any = SentenceTransformer(name, device="cpu", trust_remote_code=False)
        super().__init__(self._model)

    def encode(self, inputs: Sequence[str], placement: Placement) -> list[Encoding]:
        model = self._model
        vectors = model.encode(list(inputs), convert_to_tensor=True, show_progress_bar=False)
        limit, cuts = model.max_seq_length, [False] * len(inputs)
        if isinstance(limit, int):  # static embeddings have none
            _, cuts = token_ids(model.tokenizer, inputs, limit)
        return [Encoding(row.clone(), cut) for row, cut in zip(vectors.cpu(), cuts, strict=True)]


@dataclass(frozen=True, kw_only=True)
class Embedding(Pretrained):
    """The cosine of two texts' embeddings.

    It is linear in the evidence's unit vectors, so MBR needs only their average.
    """

    model: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

    @property
    def _recipe(self) -> tuple[Any, ...]:
        return _SentenceEncoder, self.model

    def expected_gains(
        self, hypotheses: Texts, evidence: Texts, probabilities: Floats, source: str | None
    ) -> Floats:
        own, others = self._unit_vectors(hypotheses, evidence)
        return own @ (probabilities @ others)

    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        own, others = self._unit_vectors(hypotheses, evidence)
        for rows in even_slices(len(own), max(1, _TILE_CELLS // len(others))):
            yield Tile(rows, slice(0, len(others)), own[rows] @ others.T)

    def pair_scorer(self, hypotheses: Texts, evidence: Texts, source: str | None) -> PairScorer:
        own, others = self._unit_vectors(hypotheses, evidence)
        return lambda rows, columns: np.einsum("ij,ij->i", own[rows], others[columns])

    def _unit_vectors(self, hypotheses: Texts, evidence: Texts) -> list[Floats]:
        """Return both sides' unit vectors, in 64 bits so that two texts' tie stays a tie."""
        vectors = torch.stack(self._encoded(hypotheses, evidence, None)).double()
        return np.split(torch.nn.functional.normalize(vectors).numpy(), [len(hypotheses)])
