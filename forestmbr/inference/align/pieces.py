"""Cutting texts into the pieces that a lattice recombines, without losing a character."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from forestmbr.core.arrays import Ints, Sequences, take_rows
from forestmbr.core.texts import Texts
from forestmbr.core.vocabulary import Vocabulary

_HAN = "\u3001-\u303f\u3400-\u9fff\uf900-\ufaff\uff00-\uff65\U00020000-\U0003ffff"
_HIRAGANA, _KATAKANA = "\u3040-\u309f", "\u30a0-\u30ff"
_NOT_IN_A_WORD = rf"\s{_HAN}{_HIRAGANA}{_KATAKANA}"
_IN_AN_ENTITY = "(?:(?<=&quot)|(?<=&amp)|(?<=&[lg]t))"
# Only the marks that sacreBLEU splits off do so here, so that a text has its pieces' tokens.
_PIECE = re.compile(
    rf"""[ ][A-Za-z\xc0-\u052f]++(?=[.,]?[ ])  # a short cut for most words
    | (?=.)[ ]?[^\S ]*(?:
        ["(\[] | [^{_NOT_IN_A_WORD}]*[^{_NOT_IN_A_WORD}.,:;!?")\]](?:{_IN_AN_ENTITY};)?
        | [{_HIRAGANA}]+ | [{_KATAKANA}]+ | \S |
    )""",
    re.VERBOSE | re.DOTALL,
)


class Pieces(NamedTuple):
    """Texts as ids into ``distinct``, where each piece is a text of its own, in the same form.

    A piece of raw text is a word, a punctuation mark, a Chinese character or a run of kana, with
    the white space before it. A space is put before each text, so that a first word is like any
    other. Final tokens and token ids are their own pieces.
    """

    texts: Sequences
    distinct: Texts

    def join(self, pieces: Ints) -> Any:
        """Return the item of `Texts` that these pieces make."""
        parts = map(self.distinct.items.__getitem__, pieces.tolist())
        if self.distinct.form == "text":
            return "".join(parts)[1:]
        if self.distinct.form == "ids":
            return b"".join(parts)
        return " ".join(parts) if self.distinct.are_strings else tuple(chain(*parts))

    def phrase(self, pieces: Ints) -> str:
        """Return what these pieces add to a text. A text's first space is not part of it."""
        space = "" if self.distinct.form == "text" else " "
        return "".join([space + self.distinct.string(piece) for piece in pieces.tolist()])


def split_pieces(texts: Texts) -> Pieces:
    if texts.form == "text":
        return _split_raw(texts.items)
    if texts.form == "ids":
        ids, places = np.unique(texts.ids.symbols, return_inverse=True)
        sequences = Sequences(texts.ids.offsets, places.astype(np.int32))
        return Pieces(sequences, Texts([id.tobytes() for id in ids], "ids"))
    tokens = Vocabulary[str]()
    sequences = tokens.encode(texts.tokens)
    return Pieces(sequences, Texts(list(tokens if texts.are_strings else zip(tokens)), "tokens"))


def _split_raw(strings: Sequence[str]) -> Pieces:
    """Texts for one sentence share most runs between spaces, so each distinct one is cut once."""
    chunks, pieces = Vocabulary[str](), Vocabulary[str]()
    texts = chunks.encode([text.split(" ") for text in strings])
    symbols = pieces.encode([_PIECE.findall(" ".join(["", *chunks]))]).symbols
    opens = np.array([piece[0] == " " for piece in pieces], np.bool_)
    offsets, places = take_rows(np.flatnonzero(np.append(opens[symbols], True)), texts.symbols)
    return Pieces(Sequences(offsets[texts.offsets], symbols[places]), Texts(list(pieces), "text"))
