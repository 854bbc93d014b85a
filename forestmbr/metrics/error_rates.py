"""Edit distances and error rates as gains: 1 minus each, unclipped, so risk is its expectation."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np

from forestmbr.core.arrays import Floats
from forestmbr.core.texts import Texts
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.metrics.matches import Tile, even_slices
from forestmbr.metrics.protocols import Metric, PairScorer
from forestmbr.metrics.splitting import Characters, Splitter, Words

_TILE_CELLS = 1 << 22
_TER_CELLS = 1 << 12  # few, since a kernel cannot be interrupted


class Edits(Metric):
    """An edit distance between the symbols of two texts."""

    _is_rate: ClassVar[bool] = False
    """Whether to divide by the evidence's length, which counts as 1 if it is empty."""

    @property
    @abstractmethod
    def splitter(self) -> Splitter: ...

    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        from forestmbr.inference.align.distances import edit_distances

        encoded, width = self.splitter.encode([hypotheses, evidence]), len(evidence)
        symbols = encoded.symbols.tolist()
        texts = [symbols[start:end] for start, end in pairwise(encoded.offsets.tolist())]
        lengths, others = np.maximum(encoded.lengths[-width:], 1), texts[-width:]
        for rows in even_slices(len(hypotheses), _TILE_CELLS // width + 1):
            own = others if evidence is hypotheses and rows == slice(0, width) else texts[rows]
            edits = edit_distances(own, others)
            yield Tile(rows, slice(0, width), 1 - edits / (lengths if self._is_rate else 1))


@dataclass(frozen=True, kw_only=True)
class _WordEdits(Edits):
    tokenize: str = "none"
    lowercase: bool = False

    def __post_init__(self) -> None:
        Words(tokenize=self.tokenize)

    @property
    def splitter(self) -> Splitter:
        return Words(tokenize=self.tokenize, lowercase=self.lowercase)


@dataclass(frozen=True, kw_only=True)
class _CharEdits(Edits):
    lowercase: bool = False
    whitespace: bool = True

    @property
    def splitter(self) -> Splitter:
        return Characters(lowercase=self.lowercase, whitespace=self.whitespace)


@dataclass(frozen=True, kw_only=True)
class WordEdits(_WordEdits):
    """1 - the edit distance in words, so that the risk is the expected number of word errors.

    It is the metric to decide by when the output is judged by its word error rate. Raw text is
    split at white space, unless a tokeniser is named.
    """


@dataclass(frozen=True, kw_only=True)
class CharEdits(_CharEdits):
    """1 - the edit distance in characters. Spaces count, unless ``whitespace`` is false."""


@dataclass(frozen=True, kw_only=True)
class WER(_WordEdits):
    """1 - word error rate. Raw text is split at white space, unless a tokeniser is named.

    To decide, prefer `WordEdits`. A rate divides by the evidence's length, so one short junk text
    outweighs the rest: on crowd transcriptions, MBR by this metric makes twice the errors.
    """

    _is_rate = True


@dataclass(frozen=True, kw_only=True)
class CER(_CharEdits):
    """1 - character error rate. Spaces are characters, unless ``whitespace`` is false.

    To decide, prefer `CharEdits`: under a rate, one short junk text outweighs the rest.
    """

    _is_rate = True


@dataclass(frozen=True, kw_only=True)
class TER(Metric):
    """1 - sacreBLEU's translation edit rate / 100, with its options."""

    normalized: bool = False
    no_punct: bool = False
    asian_support: bool = False
    case_sensitive: bool = False

    def tiles(
        self, hypotheses: Texts, evidence: Texts, source: str | None
    ) -> Iterator[Tile[Floats]]:
        score, width = self.pair_scorer(hypotheses, evidence, source), len(evidence)
        for rows in even_slices(len(hypotheses), _TER_CELLS // width + 1):
            cells = np.arange(rows.start * width, rows.stop * width)
            yield Tile(rows, slice(0, width), score(*np.divmod(cells, width)).reshape(-1, width))

    def pair_scorer(self, hypotheses: Texts, evidence: Texts, source: str | None) -> PairScorer:
        from forestmbr.metrics.shifts import edit_gains

        tokenize = _tercom_tokenizer(self)
        own = [tokenize(text.rstrip()) for text in hypotheses.strings]
        others = [tokenize(text.rstrip()) for text in evidence.strings]
        if self.normalized:  # sacreBLEU tokenises a reference twice, which then can split more
            others = list(map(tokenize, others))
        texts = own if others == own else own + others
        words = Vocabulary[str]().encode(list(map(str.split, texts)))
        first = len(texts) - len(others)
        return lambda rows, columns: edit_gains(
            words, np.array(rows, np.int64), np.add(columns, first, dtype=np.int64)
        )


@functools.cache
def _tercom_tokenizer(metric: TER) -> Callable[[str], str]:
    import sacrebleu

    tokenizer: Callable[[str], str] = sacrebleu.TER(**asdict(metric)).tokenizer
    return tokenizer
