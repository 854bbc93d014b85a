"""CSV and TSV with a header, quoted as in RFC 4180. The header shows the delimiter."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from forestmbr.formats.options import Options
from forestmbr.formats.records.cells import steps
from forestmbr.formats.records.mapping import Row
from forestmbr.formats.scan.sentences import raw_lines
from forestmbr.formats.scan.source import MAX_LINE_BYTES, NOT_UTF8, Source, quoted

_NAMES = re.compile(r'(?:"?[A-Za-z_][\w.]*"?)?(?:[,;\t]"?[A-Za-z_][\w.]*"?)+')
_SEPARATOR = re.compile(rb"\Asep=[,;\t](?![^\r\n])")  # a line for Excel, before the header
_UNDECODED = re.compile("[\udc80-\udcff]")


def rows(source: Source, _: Options) -> Iterator[Row]:
    # Lines keep their endings, which are part of a quoted cell.
    lines = (line.decode(errors="surrogateescape") + "\n" for line in raw_lines(source))
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    delimiter = _delimiter(first := _first_line(source))
    spaced = delimiter != "\t" and 0 < first.count(delimiter) == first.count(f"{delimiter} ")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    header: list[str] = []
    while True:
        place = source.place(reader.line_num + 1)
        try:
            cells, fault = next(reader), None
        except StopIteration:
            return
        except csv.Error as error:
            cells, fault = [], f'bad quoting ({error}); write "a ""b"" c" for a "b" c'
        if _UNDECODED.search("".join(cells)):
            cells, fault = [], NOT_UTF8
        if not fault and not "".join(cells).strip():
            continue
        if not header and _SEPARATOR.fullmatch(delimiter.join(cells).encode()):
            continue
        if not header:
            header = [name.strip() for name in cells]
            if fault := fault or _repeated(header):
                raise source.error(reader.line_num, fault)
        elif fault or len(cells) != len(header):
            fault = fault or f"the row has {len(cells)} cells, but the header has {len(header)}"
            # The first cell of a short row may be the rest of a broken line, and no id.
            known = dict(zip_longest(header, cells[: len(header)])) if cells[len(header) :] else {}
            yield Row(place, known, f"{place}: {fault}", True)
        else:
            yield Row(place, dict(zip(header, cells, strict=True)), None, True)


def names_a_field(source: Source, options: Options) -> bool:
    """Return whether the first line is a header with the samples or a column that was named."""
    line = _first_line(source)
    header = {name.strip(' \t"') for name in line.split(_delimiter(line))}
    names = ["samples", *(options.field_names or {}).values()]
    return not line.startswith(("{", "[")) and any({n, steps(n)[0]} & header for n in names)


def seems_a_table(source: Source) -> bool:
    named = {".csv", ".tsv"} & {suffix.lower() for suffix in Path(source.path).suffixes}
    return bool(named or _NAMES.fullmatch(_first_line(source)))


def _first_line(source: Source) -> str:
    head = _SEPARATOR.sub(b"", source.head.removeprefix(BOM_UTF8), count=1)
    line = head.lstrip(b"\r\n").partition(b"\n")[0]
    return line.decode(errors="replace").removesuffix("\r")


def _delimiter(header: str) -> str:
    return "\t" if "\t" in header.rstrip() else max(",;", key=re.sub('".*?"', "", header).count)


def _repeated(header: list[str]) -> str | None:
    twice = [name for name in dict.fromkeys(header) if name and header.count(name) > 1]
    return f"two columns are named {quoted(twice[0])}" if twice else None
