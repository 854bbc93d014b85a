"""How metrics split texts into the symbols whose n-grams they count."""

import functools
import re
import string
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from forestmbr.core.arrays import Sequences
from forestmbr.core.errors import InputError, MissingExtraError, check_choice, require, warn
from forestmbr.core.texts import Texts
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.metrics.chunks import code_points, number_chunks, substitute

UNSPACED_LETTERS = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""Thai, Lao, Tibetan, Burmese, Khmer, kana and Han, as ranges for a regular expression."""
_UNSPACED = re.compile(f"[{UNSPACED_LETTERS}][{UNSPACED_LETTERS}]{{3,}}")  # quicker than {4,}
# Most chunks are a word and a few marks, and need none of 13a's costly substitutions.
_PLAIN_CHUNK = re.compile(r"""(["(]?)((?:[A-Za-z'-]|[^\x00-\x7f\s])+)([")]?)([.,:;!?]?)""")


@dataclass(frozen=True, kw_only=True)
class Splitter(ABC):
    lowercase: bool = False

    @abstractmethod
    def split(self, text: str) -> Sequence[str]:
        """The symbols of a raw text."""

    @abstractmethod
    def split_token(self, token: str) -> Sequence[str]:
        """The symbols of a final token."""

    @property
    def keeps_tokens(self) -> bool:
        """Whether each final token is its own symbol."""
        return False

    def check_tokens(self) -> None:  # noqa: B027
        """Warn of any option that final tokens make idle."""

    def check_ids(self) -> None:
        """Refuse token ids if an option needs text. Otherwise they are taken as the symbols."""
        if self.lowercase:
            raise InputError("token ids cannot be lowercased")

    def encode(self, groups: Sequence[Texts], words: Sequence[str] | None = None) -> Sequences:
        """The texts of all groups, in order, as ids that extend those of any ``words``."""
        forms = {texts.form for texts in groups}
        if "ids" in forms:
            self.check_ids()
            return Texts([item for texts in groups for item in texts.like("ids").items], "ids").ids
        return self._encode(groups, words)

    @abstractmethod
    def _encode(self, groups: Sequence[Texts], words: Sequence[str] | None) -> Sequences: ...

    def _cased(self, groups: Sequence[Texts]) -> list[str]:
        strings = chain.from_iterable(texts.strings for texts in groups)
        return list(map(str.lower, strings) if self.lowercase else strings)


@dataclass(frozen=True, kw_only=True)
class Characters(Splitter):
    whitespace: bool = False

    def split(self, text: str) -> Sequence[str]:
        text = text.lower() if self.lowercase else text
        return list(text if self.whitespace else "".join(text.split()))

    def split_token(self, token: str) -> Sequence[str]:
        return self.split(token)

    def _encode(self, groups: Sequence[Texts], words: Sequence[str] | None) -> Sequences:
        offsets, symbols = code_points(self._cased(groups), whitespace=self.whitespace)
        if words is not None:
            codes, places = np.unique(symbols, return_inverse=True)
            symbols = Vocabulary(words).encode([list(map(chr, codes.tolist()))]).symbols[places]
        return Sequences(offsets, symbols)


@dataclass(frozen=True, kw_only=True)
class Words(Splitter):
    """The words that a sacreBLEU tokeniser finds in raw text."""

    tokenize: str = "13a"

    def __post_init__(self) -> None:
        if self.tokenize not in ("13a", "none"):
            _tokenizer(self.tokenize)

    def split(self, text: str) -> Sequence[str]:
        chunks = self._chunks(text.lower() if self.lowercase else text)
        return [word for chunk in chunks for word in self._split_chunk(chunk)]

    def split_token(self, token: str) -> Sequence[str]:
        return [token.lower() if self.lowercase else token]

    @property
    def keeps_tokens(self) -> bool:
        return not self.lowercase

    def check_tokens(self) -> None:
        if self.tokenize not in ("13a", "none"):
            warn(
                f"the evidence is tokens already, so tokenize={self.tokenize} is not applied; "
                "to apply it, set the units to text"
            )

    def _encode(self, groups: Sequence[Texts], words: Sequence[str] | None) -> Sequences:
        final = groups[0].form == "tokens"
        if final:
            self.check_tokens()
        texts, chunks = _final_tokens(groups) if final else self._raw_chunks(self._cased(groups))
        if final and self.keeps_tokens and words is None:
            return texts
        # Texts for one sentence share most chunks, so each distinct one is split once.
        split = self.split_token if final else self._split_chunk
        return substitute(texts, Vocabulary(words or ()).encode(list(map(split, chunks))))

    def _raw_chunks(self, texts: Sequence[str]) -> tuple[Sequences, Iterable[str]]:
        if self.tokenize in ("13a", "none"):
            _check_spacing(texts)
            if "\n" not in "".join(texts):
                return number_chunks(texts, tokens=False)
        chunks = Vocabulary[str]()
        return chunks.encode(list(map(self._chunks, texts))), chunks

    def _chunks(self, text: str) -> Sequence[str]:
        """Parts that are tokenised alike in any context. 13a joins words across a line break."""
        if self.tokenize == "none" or (self.tokenize == "13a" and "\n" not in text):
            return text.split()
        return [text.rstrip()]

    def _split_chunk(self, chunk: str, /) -> Sequence[str]:
        if self.tokenize == "none" or (self.tokenize == "13a" and chunk.isalnum()):
            return [chunk]
        if self.tokenize == "13a" and chunk[-1:] in ".," and (word := chunk[:-1]).isalpha():
            return [word, chunk[-1]]
        if self.tokenize == "13a" and (plain := _PLAIN_CHUNK.fullmatch(chunk)):
            return list(filter(None, plain.groups()))
        return _tokenizer(self.tokenize)(chunk).split()


@dataclass(frozen=True, kw_only=True)
class ChrfWords(Words):
    """chrF++'s words: one punctuation mark comes off the end of each, or else off the start."""

    tokenize: str = "none"

    def check_ids(self) -> None:
        raise InputError("chrF reads token ids as characters, so its word_order must be 0")

    def _split_chunk(self, chunk: str, /) -> Sequence[str]:
        if len(chunk) > 1 and chunk[-1] in string.punctuation:
            return [chunk[:-1], chunk[-1]]
        if len(chunk) > 1 and chunk[0] in string.punctuation:
            return [chunk[0], chunk[1:]]
        return [chunk]


def _final_tokens(groups: Sequence[Texts]) -> tuple[Sequences, Iterable[str]]:
    if all(texts.are_strings for texts in groups):
        return number_chunks([*chain(*(texts.items for texts in groups))], tokens=True)
    tokens = Vocabulary[str]()
    return tokens.encode([text for texts in groups for text in texts.tokens]), tokens


@functools.cache
def _tokenizer(name: str) -> Callable[[str], str]:
    from sacrebleu.metrics import BLEU

    check_choice("tokenize", name, BLEU.TOKENIZERS)
    if name == "ja-mecab":
        require("MeCab", extra="ja")
    try:
        tokenizer: Callable[[str], str] = BLEU(tokenize=name).tokenizer
    except (ImportError, RuntimeError) as error:
        raise MissingExtraError(" ".join(str(error).split())) from error
    except OSError as error:
        raise InputError(f"sacreBLEU cannot get the model for tokenize={name}: {error}") from error
    return tokenizer


def unspaced_share(texts: Sequence[str]) -> float:
    """How much of the first few texts is in a script without spaces."""
    sample = "".join(texts[:8])
    return 0.0 if sample.isascii() else sum(map(len, _UNSPACED.findall(sample))) / len(sample)


def _check_spacing(texts: Sequence[str]) -> None:
    if unspaced_share(texts) > 0.5:
        warn(
            "the texts are in a script without spaces, so whole phrases count as words; "
            "set the metric's tokenize to zh, ja-mecab or char, or use chrf"
        )
