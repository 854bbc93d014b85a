"""Where a text can be cut so that a tokeniser gives each part the tokens it has in the whole.

A tokeniser is a black box, so probes sort it into one of four kinds. It may split every character
apart; or Chinese characters as well as words; or words alone. Otherwise it segments by context, as
MeCab does, and no cut is safe. Tokens may also depend on being first or last (``zh`` and ``intl``
leave a final "2020." whole), so an inner part is tokenised between two anchors.
"""

import functools
import string
from collections.abc import Callable, Sequence
from itertools import product
from typing import TypeAlias

Split: TypeAlias = Callable[[str], Sequence[str]]

_HAN = "東京大学研究所"
_LETTERS = f"{string.digits}words{string.punctuation}&amp;ひらがな{_HAN}"
_UNSPACED = f"{_HAN}に行きました한국어를배웠습니다"
_REMEMBERED = 2**14


class Cutter:
    """Finds the safe cuts in texts for one tokeniser, and tokenises the parts.

    In its texts, bytes that are not yet a whole character are escaped as lone surrogates.
    """

    def __init__(self, split: Split) -> None:
        self._split = split
        self.splits_characters = list(split(_LETTERS)) == list(_LETTERS)
        self._splits_han = list(split(_HAN)) == list(_HAN)
        self.splits_words = self._splits_han or len(split(_UNSPACED)) <= 1
        self._before, self._after = "中" if self._splits_han else "x", " x"
        self._skipped = len(split(self._before))
        self._trimmed = len(split(self._before + self._after)) - self._skipped
        self._stands_alone = functools.lru_cache(_REMEMBERED)(self._probe)
        self.tokens = functools.lru_cache(_REMEMBERED)(self._tokens)
        self.tokens_anywhere = functools.lru_cache(_REMEMBERED)(self._tokens_anywhere)

    def cuts(self, text: str) -> list[int]:
        """The positions that are safe whatever comes before and after this text."""
        if not self.splits_words:
            return []
        start, end = 0, len(text) - 1
        while start < end and not _is_solid(text[start]):
            start += 1
        while end > start and not _is_solid(text[end]):
            end -= 1
        if not self._splits_han:
            return [i for i in range(start + 1, end + 1) if text[i] == " "]
        return [
            i
            for i in range(start + 1, end + 1)
            # The lower case of Σ depends on its neighbours.
            if text[i] == " "
            or (self._stands_alone(text[i - 1]) and "Σ" not in text[i - 1 : i + 1])
        ]

    def _tokens(self, part: str, first: bool, last: bool) -> tuple[str, ...]:
        """The tokens of the text between two cuts, or between a cut and an end of the whole."""
        if not part:
            return ()
        text = part.encode(errors="surrogateescape").decode(errors="replace")
        text = text.lstrip(" ") if first else self._before + text
        text = text.rstrip(" ") if last else text + self._after
        tokens = tuple(self._split(text))
        return tokens[0 if first else self._skipped : len(tokens) - (0 if last else self._trimmed)]

    def _tokens_anywhere(self, part: str) -> tuple[str, ...] | None:
        """A part's tokens, unless they depend on its being first or last."""
        variants = {self._tokens(part, *place) for place in product((False, True), repeat=2)}
        return variants.pop() if len(variants) == 1 else None

    def _probe(self, character: str) -> bool:
        if not _is_solid(character) or self.splits_characters:
            return _is_solid(character)
        return not character.isascii() and all(
            len(self._split(f"{side}{character}{side}")) == 3 for side in "a1"
        )


@functools.lru_cache(maxsize=4)
def cutter_of(split: Split) -> Cutter:
    """Return a tokeniser's `Cutter`, cached.

    A corpus's lattices have most of their words in common, so they share what it remembers.
    """
    return Cutter(split)


def _is_solid(character: str) -> bool:
    """Whether it is sure to survive stripping: escaped bytes might become a space."""
    return not (character.isspace() or "\udc80" <= character <= "\udcff")
