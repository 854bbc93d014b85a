"""The F-measures of ROUGE (Lin 2004), as Google's rouge-score computes them."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from forestmbr.core.arrays import Floats, Ints, Sequences, offsets_of
from forestmbr.core.errors import InputError, require, warn
from forestmbr.core.texts import Texts
from forestmbr.metrics.chunks import number_chunks
from forestmbr.metrics.matches import Tile
from forestmbr.metrics.protocols import MatchMetric, Metric, View, check_order
from forestmbr.metrics.splitting import Words
from forestmbr.metrics.subsequences import common_lengths, union_lengths

if TYPE_CHECKING:
    from torch import Tensor

_WORD = re.compile("[a-z0-9]+")


@dataclass(frozen=True, kw_only=True)
class _RougeWords(Words):
    """Runs of ASCII letters and digits, in lower case. Final tokens are split likewise."""

    tokenize: str = "none"
    lowercase: bool = True
    use_stemmer: bool = False

    def split_token(self, token: str) -> Sequence[str]:
        return self.split(token)

    def check_ids(self) -> None:
        if self.use_stemmer:
            raise InputError("token ids cannot be stemmed")

    def _encode(self, groups: Sequence[Texts], words: Sequence[str] | None) -> Sequences:
        return super()._encode([texts.like("text") for texts in groups], words)

    def _raw_chunks(self, texts: Sequence[str]) -> tuple[Sequences, Iterable[str]]:
        if any(map(_mostly_dropped, texts)):
            warn(
                "ROUGE reads only a-z and 0-9, so it drops most of a text here; "
                "set the metric's tokenize to intl, zh, ja-mecab or char, or use chrf"
            )
        return number_chunks(texts, tokens=False)

    def _split_chunk(self, chunk: str, /) -> Sequence[str]:
        words = _WORD.findall(chunk)
        return list(map(_stemmer(), words)) if self.use_stemmer else words


@dataclass(frozen=True, kw_only=True)
class _Rouge(Metric):
    use_stemmer: bool = False
    tokenize: str | None = None
    """A sacreBLEU tokeniser, in place of rouge-score's."""

    def __post_init__(self) -> None:
        if self.use_stemmer:
            if self.tokenize is not None:
                raise InputError("use_stemmer is for ROUGE's own English words; leave out tokenize")
            _stemmer()
        self._splitter  # noqa: B018 (a wrong tokeniser is refused now)

    @cached_property
    def _splitter(self) -> Words:
        if self.tokenize is None:
            return _RougeWords(use_stemmer=self.use_stemmer)
        return Words(tokenize=self.tokenize, lowercase=True)


@dataclass(frozen=True, kw_only=True)
class RougeN(_Rouge, MatchMetric):
    """The F-measure of the n-grams of one order."""

    order: int = 1

    def __post_init__(self) -> None:
        check_order("order", self.order)
        super().__post_init__()

    @cached_property
    def views(self) -> Sequence[View]:
        return [View(self._splitter, self.order)]

    @property
    def concave(self) -> bool:
        return True

    def from_matches(
        self, matches: Ints | Floats, hypothesis_totals: Floats, evidence_totals: Floats
    ) -> Floats:
        return _f_measure(matches[:, -1], hypothesis_totals[:, -1], evidence_totals[-1])

    def from_match_tensors(
        self, matches: Iterator[Tensor], hypothesis_totals: Tensor, evidence_totals: Tensor
    ) -> Tensor:
        *_, highest = matches
        return 2 * highest / (hypothesis_totals[-1] + evidence_totals[-1]).clamp(min=1)


class RougeL(_Rouge):
    """The F-measure of the longest common subsequence."""

    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        groups = [hypotheses] if evidence is hypotheses else [hypotheses, evidence]
        sizes, tiles = self._hits(groups, len(hypotheses), len(evidence))
        for rows, columns, hits in tiles:
            yield Tile(rows, columns, _f_measure(hits, sizes[rows], sizes[-len(evidence) :]))

    def _hits(
        self, groups: Sequence[Texts], height: int, width: int
    ) -> tuple[Floats, Iterator[Tile[Ints]]]:
        """Return each text's number of words, and how many of them match in each pair."""
        texts = self._splitter.encode(groups)
        return texts.lengths.astype(np.float64), common_lengths(texts, height, width)


class RougeLsum(RougeL):
    """ROUGE-L of summaries: each line of the evidence matches all of the hypothesis's lines."""

    def _hits(
        self, groups: Sequence[Texts], height: int, width: int
    ) -> tuple[Floats, Iterator[Tile[Ints]]]:
        summaries = [text.split("\n") for texts in groups for text in texts.strings]
        starts = offsets_of(list(map(len, summaries)))
        if starts[-1] == len(summaries):
            return super()._hits(groups, height, width)
        flat = Texts([line for summary in summaries for line in summary], groups[-1].form)
        lines = self._splitter.encode([flat])
        sizes = np.diff(lines.offsets[starts]).astype(np.float64)
        return sizes, union_lengths(lines, starts, height, width)


def _f_measure(hits: Ints | Floats, own: Floats, others: Floats) -> Floats:
    """Return 2PR / (P + R). Where either text is empty there are no hits, so any divisor serves."""
    scores: Floats = np.add.outer(np.maximum(own, 1) / 2, others / 2)
    return np.divide(hits, scores, out=scores)


def _mostly_dropped(text: str) -> bool:
    """Return whether most letters and digits are not ASCII. The first tests only save time."""
    if text.isascii() or 8 * len(text.encode("ascii", "ignore")) > 7 * len(text):
        return False
    return 2 * sum(map(len, _WORD.findall(text))) < sum(map(str.isalnum, text))


@functools.cache
def _stemmer() -> Callable[[str], str]:
    stem = require("nltk.stem.porter", extra="rouge").PorterStemmer().stem
    return functools.lru_cache(maxsize=2**16)(lambda word: stem(word) if len(word) > 3 else word)
