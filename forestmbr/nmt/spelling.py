"""How a transformers tokeniser spells its tokens."""

import re
from collections.abc import Iterable
from typing import Any

from forestmbr.core.errors import InputError
from forestmbr.core.units import Units, spell

# Rare enough that a subword vocabulary splits them, with and without a word of its own to end on.
_PROBE = "the zyxqvwk of a qwjzkxv"
_MARKS: dict[Units, str] = {"sentencepiece": "▁", "byte-bpe": "Ġ", "bpe": "@@", "wordpiece": "##"}


class Spelling:
    """A tokeniser's subword scheme, and the symbol of each token in it.

    With ``one_line``, a token that holds a line break ends the text there. The tokens ``ends``
    spell nothing, whether the tokeniser counts them as special or not.
    """

    def __init__(self, tokenizer: Any, *, one_line: bool = False, ends: Iterable[int] = ()) -> None:
        self._tokenizer = tokenizer
        self.units = _units_of(tokenizer)
        spaced = tokenizer.encode("the end .", add_special_tokens=False)
        self.tidy_spaces: bool = tokenizer.decode(spaced).endswith("end.")
        self._symbols: dict[int, str] = {}
        if one_line:
            line_break = re.compile("Ċ|\n" if self.units == "byte-bpe" else "^<0x0A>$|\n")
            for symbol, token in tokenizer.get_vocab().items():
                if found := line_break.search(symbol):
                    self._symbols[token] = symbol[: found.start()]
        self.line_ends = frozenset(self._symbols)
        self._symbols |= dict.fromkeys(ends, "")

    def symbols(self, tokens: Iterable[int]) -> dict[int, str]:
        """Return each token's symbol.

        A special token's symbol is "": whatever decoding leaves out is not a word.
        """
        wanted = set(tokens)
        for token in wanted - self._symbols.keys():
            self._symbols[token] = self._symbol(token)
        return {token: self._symbols[token] for token in wanted}

    def _symbol(self, token: int) -> str:
        try:
            symbol: str = self._tokenizer.convert_ids_to_tokens(token) or ""
        except LookupError:  # a model's vocabulary is often padded beyond its tokeniser's
            return ""
        # Decoding is the test, as Whisper's timestamps are not listed among its special tokens.
        shown = self._tokenizer.decode([token], skip_special_tokens=True)
        return symbol if shown or not spell([symbol], self.units).strip() else ""


def _units_of(tokenizer: Any) -> Units:
    pieces = tokenizer.tokenize(_PROBE)
    for units, mark in _MARKS.items():
        if any(mark in piece for piece in pieces):
            return units
    if tokenizer.convert_tokens_to_string(pieces) == " ".join(pieces):
        return "text"
    raise InputError(
        f"{type(tokenizer).__name__} splits text as {pieces[:4]}..., which is none of "
        "SentencePiece, @@ BPE, byte-level BPE, WordPiece or whole words"
    )
