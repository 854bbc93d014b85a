"""An LSTM that estimates a token-overlap metric (Shu and Nakayama 2017, equations 5 to 7).

Equation 7 gives the similarity here, and the risk is 1 minus it. As a discrepancy it could not fit:
its product is largest between a text and itself, where a discrepancy is smallest.
"""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from forestmbr.core.arrays import Floats, Longs, row_of_each
from forestmbr.core.errors import InputError, check_count
from forestmbr.core.texts import Texts
from forestmbr.metrics.matches import Tile
from forestmbr.metrics.neural.checkpoints import PathLike
from forestmbr.metrics.neural.trainable import Trainable, digest
from forestmbr.metrics.protocols import Metric
from forestmbr.metrics.splitting import Words

_END = 0
_SCALE = 0.1  # of the scores (A.3)
_WIDEST = 4096
_ROWS = 256  # in one pass, and in one tile


class RiskEstimator(Trainable, Metric):
    """A learned metric, which sees only which tokens of a sentence's texts are equal.

    Get one from `train_estimator` or `load`. It is symmetric and not confined to [0, 1], and a
    pair's value varies a little with the other texts of the call, which share its numbering.
    """

    kind = "estimator"
    _name = "estimator"

    def __init__(
        self, *, hidden: int, vocabulary: int, tokenize: str = "13a", lowercase: bool = False
    ) -> None:
        super().__init__()
        check_count("hidden", hidden)
        check_count("vocabulary", vocabulary, least=2)
        if max(hidden, vocabulary) > _WIDEST:
            raise InputError(f"hidden and vocabulary may be at most {_WIDEST}")
        self._splitter = Words(tokenize=tokenize, lowercase=lowercase)
        self.config = {
            "hidden": hidden,
            "vocabulary": vocabulary,
            "tokenize": tokenize,
            "lowercase": lowercase,
        }
        self.lstm = nn.LSTM(vocabulary, hidden, batch_first=True)
        self.v, self.b = nn.Parameter(torch.zeros(hidden)), nn.Parameter(torch.zeros(()))
        # It starts near a bag of tokens: each leaves its own mark, and little is forgotten.
        with torch.no_grad():
            self.lstm.get_parameter("weight_ih_l0")[2 * hidden : 3 * hidden].normal_(std=0.5)
            self.lstm.get_parameter("bias_ih_l0")[hidden : 2 * hidden].fill_(4.0)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        estimator = super().load(path)
        estimator._name = f"estimator:{path}"
        return estimator

    @classmethod
    def parse(cls, name: str, text: str) -> Self:
        return cls.load(text)

    @property
    def uses_torch(self) -> bool:
        return True

    @property
    def name(self) -> str:
        return self._name

    def __repr__(self) -> str:
        parameters = digest(tensor.cpu().numpy() for tensor in self.state_dict().values())
        return f"<RiskEstimator {parameters}: {self.lstm.hidden_size} units>"

    def renumbered(self, texts: Texts) -> list[Longs]:
        """Number tokens by the first position at which any text has them, and add an end mark.

        The texts' order does not matter. Ids start again once the vocabulary is used up.
        """
        order = np.array(sorted(range(len(texts)), key=texts.items.__getitem__), np.int64)
        offsets, symbols = self._splitter.encode([texts.take(order)])
        positions = np.arange(len(symbols)) - offsets[row_of_each(offsets)]
        by_position = np.argsort(positions, kind="stable")
        tokens, firsts = np.unique(symbols[by_position], return_index=True)
        ranks = np.argsort(np.argsort(firsts))[np.searchsorted(tokens, symbols)]
        ids = np.insert(1 + ranks % (self.config["vocabulary"] - 1), offsets[1:], _END)
        rows = np.split(ids, offsets[1:-1] + np.arange(1, len(texts)))
        return [rows[place] for place in np.argsort(order)]

    def states(self, rows: Sequence[Longs]) -> Tensor:
        """Equations 5 and 6: each text's last hidden state."""
        lengths = np.array(list(map(len, rows)))
        padded = np.zeros((len(rows), lengths.max()), np.int64)
        padded[np.arange(lengths.max()) < lengths[:, None]] = np.concatenate(rows)
        ids = torch.from_numpy(padded).to(self.v.device)[..., None]
        one_hot = self.v.new_zeros((*padded.shape, self.lstm.input_size)).scatter_(2, ids, 1.0)
        hidden: Tensor = self.lstm(one_hot)[0]
        return hidden[torch.arange(len(rows)), torch.from_numpy(lengths - 1)]

    def forward(self, own: Tensor, others: Tensor) -> Tensor:
        """Equation 7, between each of two sets of states."""
        return _SCALE * (own @ others.T + (own @ self.v)[:, None] + others @ self.v + self.b)

    @torch.no_grad()
    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        sides = [hypotheses.like(evidence), evidence.like(hypotheses)]
        if sides[0].are_strings != sides[1].are_strings:
            sides = [Texts(side.strings, side.form) for side in sides]
        texts, places = Texts([*sides[0].items, *sides[1].items], sides[0].form).distinct
        rows = self.renumbered(texts)
        states = self.v.new_empty((len(rows), len(self.v)))
        for alike in torch.split(torch.tensor(list(map(len, rows))).argsort(stable=True), _ROWS):
            states[alike] = self.states([rows[place] for place in alike.tolist()])
        own, others = torch.split(
            states[torch.from_numpy(places)], [len(hypotheses), len(evidence)]
        )
        for start in range(0, len(own), _ROWS):
            values = self(own[start : start + _ROWS], others).cpu().double().numpy()
            yield Tile(slice(start, start + len(values)), slice(0, len(others)), values)
