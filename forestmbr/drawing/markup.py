"""Users' text as it is shown: legible, wrapped, and never read as markup."""

import html
import re
import unicodedata
from collections.abc import Sequence

from forestmbr.core.units import Units, symbol_bytes

_MAX_LINES = 6
_WRAPPING_POINT = re.compile(r"[^ ]+ *| +")


def visible(text: str) -> str:
    """Escape control characters and line separators, since XML cannot hold some."""
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")
        or character in "\ufffe\uffff"
        else character
        for character in text
    )


def dot_lines(text: str, width: int) -> list[str]:
    """Lines for one of Graphviz's HTML-like labels, where a backslash is still an escape."""
    lines = _wrapped(visible(text[: 2 * width * _MAX_LINES]), width)
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES - 1 :] = [lines[_MAX_LINES - 1] + "…"]
    return [html.escape(line, False).replace("\\", "\\\\").replace("]", "&#93;") for line in lines]


def _wrapped(text: str, width: int) -> list[str]:
    """Break at spaces where there are any. East Asian characters count twice."""
    lines, used = [""], 0
    for word in _WRAPPING_POINT.findall(text):
        for piece in [word] if _width(word.rstrip(" ")) <= width else word:
            if used and used + _width(piece.rstrip(" ")) > width:
                lines.append("")
                used = 0
            lines[-1] += piece
            used += _width(piece)
    return [line.strip(" ") for line in lines if line.strip(" ")]


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1
        for c in text
    )


def phrase(symbols: Sequence[str], units: Units) -> str:
    """Spell symbols with their subwords joined, and a hyphen where a word goes on."""
    if units in ("tokens", "text") or not symbols:
        return " ".join(symbols)
    text = b"".join(symbol_bytes(s, units) for s in symbols).decode(errors="backslashreplace")
    if units == "bpe":
        return text.strip(" ") if text.endswith(" ") else text + "-"
    continues = text[:1].isalpha() and _width(text[0]) == 1
    return "-" * continues + text.strip(" ") or "␣"
