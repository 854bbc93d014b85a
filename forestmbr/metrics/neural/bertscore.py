"""BERTScore (Zhang et al. 2020), as the package bert-score computes it by default."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch import Tensor

from forestmbr.core.arrays import Floats, Longs
from forestmbr.core.devices import for_64_bits
from forestmbr.core.errors import InputError, check_choice, check_count
from forestmbr.core.texts import Texts
from forestmbr.metrics.matches import Tile
from forestmbr.metrics.neural.encoders import (
    Encoder,
    Encoding,
    Pretrained,
    in_passes,
    load_tokenizer,
    load_weights,
    token_ids,
)
from forestmbr.metrics.pairwise import Placement
from forestmbr.metrics.protocols import PairScorer

LAYERS = {
    "bert-base-chinese": 8,
    "bert-base-multilingual-cased": 9,
    "bert-base-uncased": 9,
    "bert-large-uncased": 18,
    "deberta-large-mnli": 18,
    "deberta-xlarge-mnli": 40,
    "distilbert-base-multilingual-cased": 5,
    "distilbert-base-uncased": 5,
    "distilroberta-base": 5,
    "roberta-base": 10,
    "roberta-large": 17,
    "xlm-roberta-base": 9,
    "xlm-roberta-large": 17,
}
"""The layers that BERTScore's authors chose for the usual models."""
_TOKENS = 1024, 8192  # along each side of a tile, given a GiB


class _TokenEncoder(Encoder):
    """Encodes a text as a row for each token: its unit vector, and last its weight in the text."""

    def __init__(self, name: str, layer: int) -> None:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if layer > config.num_hidden_layers:
            raise InputError(f"it has {config.num_hidden_layers} layers, so no layer {layer}")
        config.num_hidden_layers = layer
        model = load_weights(transformers.AutoModel, name, config=config, trust_remote_code=False)
        super().__init__(model.get_encoder() if config.is_encoder_decoder else model)
        self._tokenizer = tokenizer = load_tokenizer(name)
        self._space = " " if config.model_type in ("roberta", "gpt2") else ""
        self._marks = [
            id for id in (tokenizer.cls_token_id, tokenizer.sep_token_id) if id is not None
        ]
        self._limit = tokenizer.model_max_length
        if self._limit > 10**9:  # it names none
            self._limit = getattr(config, "max_position_embeddings", 514) - 2

    def encode(self, inputs: Sequence[str], placement: Placement) -> list[Encoding]:
        texts = [text and self._space + text for text in map(str.strip, inputs)]
        rows, cuts = token_ids(self._tokenizer, texts, self._limit)
        pad = self._tokenizer.pad_token_id or 0
        return list(map(Encoding, in_passes(rows, pad, self._forward, placement), cuts))

    def _forward(self, ids: Tensor, mask: Tensor) -> Sequence[Tensor]:
        states = self.model(input_ids=ids, attention_mask=mask.long())[0]
        counted = mask & ~torch.isin(ids, ids.new_tensor(self._marks))
        weights = counted / counted.sum(1, keepdim=True).clamp(min=1)
        rows = torch.cat([torch.nn.functional.normalize(states, dim=2), weights[..., None]], 2)
        return torch.split(rows[mask], mask.sum(1).tolist())


class _Tokens(NamedTuple):
    """Several texts' tokens end to end, which wastes nothing on padding.

    The weights and owners are where the vectors' device does its 64-bit work.
    """

    vectors: Tensor
    weights: Tensor
    owners: Tensor
    texts: int

    @classmethod
    def of(cls, encodings: Sequence[Tensor]) -> "_Tokens":
        rows = torch.cat(list(encodings))
        owners = torch.repeat_interleave(torch.tensor(list(map(len, encodings))))
        home = for_64_bits(rows.device)
        return cls(rows[:, :-1], rows[:, -1].to(home).double(), owners.to(home), len(encodings))

    def matched(self, others: "_Tokens", cosines: Tensor) -> Tensor:
        """For each other text and each of these, the average of its tokens' best cosines there.

        ``cosines`` has a row for each of the other tokens.
        """
        best = cosines.new_full((others.texts, len(self.owners)), -1.0)
        rows = others.owners.to(cosines.device)[:, None].expand_as(cosines)
        best.scatter_reduce_(0, rows, cosines, "amax")
        sums = self.weights.new_zeros((others.texts, self.texts))
        return sums.index_add_(1, self.owners, best.to(sums.device) * self.weights)

    @property
    def have_words(self) -> Tensor:
        return self.weights.new_zeros(self.texts).index_add_(0, self.owners, self.weights) > 0


@dataclass(frozen=True, kw_only=True)
class BERTScore(Pretrained):
    """BERTScore, without idf weights or rescaling. An empty text scores 0."""

    model: str = "google-bert/bert-base-multilingual-cased"
    layer: int | None = None
    measure: str = "f1"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("the measure", self.measure, ("f1", "precision", "recall"))
        check_count("layer", self._recipe[2], least=0)

    @property
    def _recipe(self) -> tuple[Any, ...]:
        layer = LAYERS.get(self.model.rpartition("/")[2]) if self.layer is None else self.layer
        if layer is None:
            raise InputError(f"name the layer to read, as in bertscore:model={self.model},layer=9")
        return _TokenEncoder, self.model, layer

    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        encodings = self._encoded(hypotheses, evidence, None)
        own, others = encodings[: len(hypotheses)], encodings[len(hypotheses) :]
        square, blocks = hypotheses.items == evidence.items, self._blocks(others)
        for number, rows in enumerate(self._blocks(own)):
            left = _Tokens.of(own[rows])
            # One text's precision is the other's recall, so half of a square is enough.
            for columns in blocks[number:] if square else blocks:
                diagonal = square and rows == columns
                precision, recall = _both(left, left if diagonal else _Tokens.of(others[columns]))
                yield Tile(rows, columns, self._measured(precision, recall))
                if square and not diagonal:
                    yield Tile(columns, rows, self._measured(recall.T, precision.T))

    def pair_scorer(self, hypotheses: Texts, evidence: Texts, source: str | None) -> PairScorer:
        encodings = self._encoded(hypotheses, evidence, None)

        def score(rows: Longs, columns: Longs) -> Floats:
            values = np.empty(len(rows))
            for row in np.unique(rows):
                own, cells = _Tokens.of([encodings[row]]), np.flatnonzero(rows == row)
                others = [encodings[len(hypotheses) + column] for column in columns[cells]]
                for block in self._blocks(others):
                    values[cells[block]] = self._measured(*_both(own, _Tokens.of(others[block])))[0]
            return values

        return score

    def _blocks(self, encodings: Sequence[Tensor]) -> list[slice]:
        """Cut the texts into runs whose tokens fit along a tile."""
        placement = self._placement
        room = 1 + int(placement.choose(*_TOKENS) * (placement.budget / 2**30) ** 0.5)
        blocks = np.cumsum(list(map(len, encodings))) // room
        starts = np.flatnonzero(np.diff(blocks, prepend=-1)).tolist()
        return list(map(slice, starts, [*starts[1:], len(encodings)]))

    def _measured(self, precision: Tensor, recall: Tensor) -> Floats:
        f1 = (2 * precision * recall / (precision + recall)).nan_to_num(0.0, 0.0, 0.0)
        return {"f1": f1, "precision": precision, "recall": recall}[self.measure].cpu().numpy()


def _both(own: _Tokens, others: _Tokens) -> tuple[Tensor, Tensor]:
    """Return the matrices of precision and recall."""
    cosines = own.vectors @ others.vectors.T
    recall = others.matched(own, cosines)
    if own is others:  # rounding must not break the tie between two texts
        precision = recall.fill_diagonal_(1.0).T
    else:
        precision = own.matched(others, cosines.T.contiguous()).T
    scored = own.have_words[:, None] & others.have_words
    return precision * scored, recall * scored
