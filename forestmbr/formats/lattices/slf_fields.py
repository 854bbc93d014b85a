"""The ``name=value`` fields of HTK's Standard Lattice Format, and its quotes and escapes."""

import re

import numpy as np

from forestmbr.core.arrays import Longs
from forestmbr.core.errors import InputError
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.formats.scan.fields import Column, split_fields
from forestmbr.formats.scan.source import Source, quoted
from forestmbr.formats.scan.spans import distinct_spans, spans_of

_LETTERS = tuple(map(chr, range(128)))
"""A name of one letter has its byte as its number."""
_SHORT_NAMES = {
    "UTTERANCE": "U",
    "VERSION": "V",
    "SUBLAT": "S",
    "NODES": "N",
    "LINKS": "L",
    "START": "S",
    "END": "E",
    "WORD": "W",
    "time": "t",
    "acoustic": "a",
    "language": "l",
    "ngram": "n",
    "posterior": "p",
}
# A quote counts only if it closes at the field's end: PocketSphinx writes 'em bare.
_SPECIAL = re.compile(
    r"""#(?<![^ \t\n]#).*"""
    r"""|"(?<==")(?:[^"\\\n]|\\.)*+"(?![^ \t\r\n])"""
    r"""|'(?<==')(?:[^'\\\n]|\\.)*+'(?![^ \t\r\n])"""
    r"""|\\."""
)
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)", re.DOTALL)
_BLANK_OR_ESCAPE = re.compile(r"\\?[ \t]|\\.")
_END_MARK = re.compile(r"\n\.[ \t]*+(?![^\n])")


class NamedFields:
    """A block of lines, whose names are numbered by their short forms."""

    def __init__(self, source: Source, first: int, text: str) -> None:
        if any(mark in text for mark in "#\"'\\"):
            text = _SPECIAL.sub(_without_blanks, text)
        self.fields = fields = split_fields(_END_MARK.sub("\n", text), first, source.place)
        self._owners = np.repeat(np.arange(len(fields.lines)), fields.widths)
        self._ids = Vocabulary(_LETTERS)
        data, (starts, ends) = np.frombuffer(fields.data, np.uint8), fields.spans.T
        self._names = data[starts].astype(np.int32)
        self._values = spans_of(starts + 2, ends)
        is_short = (data[starts + 1] == ord("=")) & (ends - starts > 2)
        if len(longer := np.flatnonzero(~is_short)):
            self._name_long_fields(longer)
        self._spellings = list(self._ids)

    def _name_long_fields(self, tokens: Longs) -> None:
        fields = self.fields
        starts, ends = fields.spans[tokens].T
        signs = np.flatnonzero(np.frombuffer(fields.data, np.uint8)[: ends[-1]] == ord("="))
        equals = np.append(signs, ends[-1])[np.searchsorted(signs, starts)]
        if (wrong := (equals == starts) | (equals + 1 >= ends)).any():
            token = tokens[np.argmax(wrong)]
            found = quoted(fields.data[slice(*fields.spans[token])].decode())
            place = fields.locate(self._owners[token])
            raise InputError(f"{place}: expected name=value, not {found}")
        names, ids = distinct_spans(fields.data, spans_of(starts, equals))
        short = self._ids.encode([[_SHORT_NAMES.get(name, name) for name in names]])
        self._names[tokens], self._values[tokens, 0] = short.symbols[ids], equals + 1

    def opening_with(self, name: str) -> Longs:
        return np.flatnonzero(self._names[self.fields.firsts] == self._ids[name])

    def row(self, row: int) -> dict[str, str]:
        tokens = slice(self.fields.firsts[row], self.fields.firsts[row] + self.fields.widths[row])
        pairs = zip(self._names[tokens].tolist(), self._values[tokens].tolist(), strict=True)
        return {self._spellings[id]: self.fields.data[slice(*span)].decode() for id, span in pairs}

    def columns(self, rows: Longs, wanted: list[str]) -> dict[str, tuple[Longs, Column]]:
        """For each wanted name that occurs: which of these rows have it, and their values."""
        fields = self.fields
        run = slice(fields.firsts[rows[0]], fields.firsts[rows[-1]] + fields.widths[rows[-1]])
        ranks = np.full(rows[-1] - rows[0] + 1, -1)
        ranks[rows - rows[0]] = np.arange(len(rows))
        owners = ranks[self._owners[run] - rows[0]]
        names = np.where(owners < 0, ord(" "), self._names[run])
        present = np.bincount(names, minlength=len(self._ids))
        columns = {}
        for name in wanted:
            if name in self._ids and present[self._ids[name]]:
                found = np.flatnonzero(names == self._ids[name])
                having, spans = owners[found], self._values[run].take(found, 0)
                column = Column(fields.data, spans, fields.lines[rows[having]], fields.place)
                if (repeated := having[1:] == having[:-1]).any():
                    place = column.locate(int(np.argmax(repeated)))
                    raise InputError(f"{place}: {name}= is given twice")
                columns[name] = having, column
        return columns


def _without_blanks(special: re.Match[str]) -> str:
    """Drop a comment, and spell a quoted or escaped blank in octal, so that blanks part fields."""
    text = special[0]
    if text[0] == "#":
        return ""
    inside = text if text[0] == "\\" else text[1:-1] or " "
    return _BLANK_OR_ESCAPE.sub(lambda m: r"\040" if m[0][-1] in " \t" else m[0], inside)


def unescaped(value: str) -> str | None:
    """The text of a value, or ``None`` if its octal escapes do not spell UTF-8."""
    if "\\" not in value:
        return value
    raw = _ESCAPE.sub(lambda m: bytes([int(m[1], 8)]) if len(m[1]) == 3 else m[1], value.encode())
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return None
