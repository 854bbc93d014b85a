"""Unigram precision, the linear metric of DeNero, Chiang and Knight (2009)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forestmbr.core.arrays import Floats
from forestmbr.core.texts import Texts
from forestmbr.metrics.matches import Tile, match_tiles
from forestmbr.metrics.occurrences import Occurrences
from forestmbr.metrics.protocols import Expected, LinearMetric, View
from forestmbr.metrics.splitting import Words
from forestmbr.ngrams.changes import Changes


@dataclass(frozen=True, kw_only=True)
class UnigramPrecision(LinearMetric):
    """The share of a hypothesis's word types that the evidence has; 0 if it has no words."""

    tokenize: str = "13a"
    lowercase: bool = False

    def __post_init__(self) -> None:
        Words(tokenize=self.tokenize)

    @cached_property
    def views(self) -> Sequence[View]:
        return [View(Words(tokenize=self.tokenize, lowercase=self.lowercase), 1, presence=True)]

    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        occurrences = self.views[0].number(hypotheses, evidence)
        types = _types(occurrences, len(hypotheses))
        for rows, columns, matches in match_tiles([occurrences], len(hypotheses), len(evidence)):
            yield Tile(rows, columns, matches[:, 0] / types[rows])

    def against(self, expected: Sequence[Expected]) -> Floats:
        (words,) = expected
        return (words.matches() / _types(words.occurrences, words.size))[:, 0]


def _types(occurrences: Occurrences | Changes, texts: int) -> Floats:
    types: Floats = np.maximum(occurrences.sums(np.ones(len(occurrences.ngrams)), texts), 1.0)
    return types
