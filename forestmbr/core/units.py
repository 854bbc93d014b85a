"""What the symbols of some evidence are, and how they spell a text.

``tokens`` are final: no metric splits them further. ``text`` is raw text, whose symbols are the
runs between spaces, and which a metric tokenises in its own way. The others are subwords, which
spell raw text: ``sentencepiece`` (``▁Ha us``, with bytes such as ``<0xE4>``), ``bpe``
(``Ha@@ us``), ``byte-bpe`` (``ĠHa us``) and ``wordpiece`` (``Ha ##us``). ``verbatim`` is
written as ``sentencepiece`` is, but drops one leading space only, so it can spell any text.
"""

import functools
import re
from collections.abc import Iterable
from typing import Literal, TypeAlias, get_args

Units: TypeAlias = Literal[
    "tokens", "text", "sentencepiece", "bpe", "byte-bpe", "wordpiece", "verbatim"
]
UNITS: tuple[Units, ...] = get_args(Units)

# Decoders separate tokens by ASCII white space, so a no-break space belongs to its word.
_TOKEN = re.compile(r"[^ \t\r\n]+")
_BYTE_PIECE = re.compile(r"<0x[0-9A-F]{2}>")
_VERBATIM = re.compile(r"((?: |(?!<0x)[^\s\x00-\x1f▁])+)|(.)", re.DOTALL)

# Byte-level BPE writes a printable byte as itself, and the others as the characters from U+0100.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_UNPRINTABLE = sorted(set(range(0x100)) - set(_PRINTABLE))
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + rank): byte for rank, byte in enumerate(_UNPRINTABLE)
}


def split_tokens(text: str) -> list[str]:
    return _TOKEN.findall(text)


def spell(symbols: Iterable[str], units: Units) -> str:
    """The text that a sequence of symbols stands for."""
    if units in ("tokens", "text"):
        return " ".join(symbols)
    spelling = b"".join([symbol_bytes(symbol, units) for symbol in symbols])
    if units == "verbatim":
        return spelling.decode(errors="replace").removeprefix(" ")
    return spelling.decode(errors="replace").strip(" ")


def verbatim_symbols(piece: str) -> list[str]:
    """The symbols that add exactly this to a text. None has white space, so any format holds it."""
    symbols: list[str] = []
    for plain, other in _VERBATIM.findall(piece):
        symbols += [plain.replace(" ", "▁")] if plain else map("<0x{:02X}>".format, other.encode())
    return symbols


@functools.lru_cache(maxsize=2**16)
def symbol_bytes(symbol: str, units: Units) -> bytes:
    """What a symbol adds to a text, spaces included. It can be part of a character's UTF-8."""
    if units in ("sentencepiece", "verbatim"):
        if _BYTE_PIECE.fullmatch(symbol):
            return bytes.fromhex(symbol[3:5])
        text = symbol.replace("▁", " ")
    elif units == "byte-bpe":
        try:
            return bytes([_BYTE_OF[character] for character in symbol])
        except KeyError:  # a token that was added to the vocabulary as plain text
            text = symbol
    elif units == "bpe":
        text = symbol[:-2] if symbol.endswith("@@") else f"{symbol} "
    elif units == "wordpiece" and symbol.startswith("##"):
        text = symbol[2:]
    else:
        text = f" {symbol}"
    return text.encode(errors="surrogatepass")
