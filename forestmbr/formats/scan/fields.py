"""Lines of fields between blanks, split a block at a time so that no Python runs for each line."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from forestmbr.core.arrays import Bytes, Floats, Integers, Ints, Longs
from forestmbr.core.errors import InputError
from forestmbr.core.jit import inplace_kernel, wide
from forestmbr.core.vocabulary import Vocabulary
from forestmbr.formats.scan.numbers import parse_index
from forestmbr.formats.scan.source import quoted
from forestmbr.formats.scan.spans import distinct_spans, short_index, span_numbers, token_spans


class Column(NamedTuple):
    """Spans of a block, each with the number of its line."""

    data: bytes
    spans: Ints
    lines: Longs
    place: Callable[[int], str]

    def locate(self, item: int) -> str:
        return self.place(int(self.lines[item]))

    def text(self, item: int) -> str:
        return self.data[slice(*self.spans[item])].decode()

    def texts(self) -> list[str]:
        return [self.data[start:end].decode() for start, end in self.spans.tolist()]

    def numbers(self) -> Floats:
        return span_numbers(self.data, self.spans, self.locate)

    def indices(self) -> Longs:
        values = np.empty(len(self.spans), np.int64)
        _parse_indices(np.frombuffer(self.data, np.uint8), self.spans, values)
        for item in np.flatnonzero(values < 0).tolist():
            values[item] = parse_index(self.text(item), self.locate(item))
        return values

    def ids_in(self, vocabulary: Vocabulary[str]) -> Ints:
        texts, ids = distinct_spans(self.data, self.spans)
        return vocabulary.encode([texts]).symbols[ids]


class Fields(NamedTuple):
    """A row for each line that is not blank. Row ``r`` has the spans from ``firsts[r]`` on."""

    firsts: Longs
    widths: Longs
    lines: Longs
    spans: Ints
    data: bytes
    place: Callable[[int], str]

    def rows(self, chosen: slice | Integers) -> Fields:
        return Fields(self.firsts[chosen], self.widths[chosen], self.lines[chosen], *self[3:])

    def column(self, index: int | Integers) -> Column:
        """One field of every row. No row may be too short for it."""
        return Column(self.data, self.spans.take(self.firsts + index, 0), self.lines, self.place)

    def row(self, row: int) -> list[str]:
        spans = self.spans[self.firsts[row] :][: self.widths[row]]
        return [self.data[start:end].decode() for start, end in spans.tolist()]

    def locate(self, row: int) -> str:
        return self.place(int(self.lines[row]))

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.locate(row)}: {quoted(' '.join(self.row(row)))} {cause}")


def split_fields(text: str, first_line: int, place: Callable[[int], str]) -> Fields:
    data = f"\n{text}\n".encode()
    spans, offsets = token_spans(data)
    widths = offsets[1:] - offsets[:-1]
    filled = np.flatnonzero(widths)
    return Fields(offsets[filled], widths[filled], filled + first_line, spans, data, place)


@inplace_kernel
def _parse_indices(data: Bytes, spans: Ints, values: Longs) -> None:
    for item in range(len(spans)):
        values[item] = short_index(data, wide(spans[item, 0]), wide(spans[item, 1]))
