"""Reading in two steps: one process cuts files into sentences, and any process parses them."""

import io
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from xopen import xopen

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError
from forestmbr.core.forest import Forest
from forestmbr.formats.catalog import FORMATS, Format
from forestmbr.formats.keys import Key
from forestmbr.formats.numbering import Numbering
from forestmbr.formats.options import Options, PathLike
from forestmbr.formats.read import check_logprobs, finished, options_for, parsed, recognise
from forestmbr.formats.records.table import Group, Table
from forestmbr.formats.scan.sentences import raw_lines
from forestmbr.formats.scan.source import (
    MAX_WHOLE_BYTES,
    NOT_UTF8,
    Cut,
    Source,
    file_id,
    file_name,
    is_regular,
    open_source,
)


class Piece(NamedTuple):
    """One sentence of a file."""

    path: str
    id: str
    """The best guess, for when it cannot be parsed."""
    content: Cut | Group | bytes | Forest | Candidates | InputError
    """Lines or rows; a whole file, perhaps compressed; or what came of parsing while reading."""
    format: str = ""
    position: int = 0

    @property
    def place(self) -> str:
        if isinstance(self.content, Group):
            return self.content.place
        line = f", line {self.content.line}" if isinstance(self.content, Cut) else ""
        return file_name(self.path) + line

    @property
    def is_list(self) -> bool:
        """Whether it is sure to be no forest."""
        if self.format:
            return FORMATS[self.format].home.startswith(("lists.", "records."))
        return not isinstance(self.content, Forest)

    @property
    def size(self) -> float:
        """Roughly its characters."""
        content = self.content.data if isinstance(self.content, Cut | Group) else self.content
        if isinstance(content, Forest):
            return 10 * content.num_edges
        if isinstance(content, Candidates):
            return content.entries.size
        return len(content) if isinstance(content, bytes | str) else 0

    def key(self, given: Options) -> Key | None:
        """Find what names the sentence, without parsing the rest."""
        if isinstance(self.content, Group):
            return Key(self.id) if self.content.keyed else None
        if not isinstance(self.content, Cut):
            whole = self.format or isinstance(self.content, InputError)
            return Key.of_id(self.id, "file" if whole else "name")
        module = FORMATS[self.format].module
        if not hasattr(module, "key"):
            return None if self.content.id is None else Key.of_id(self.id)
        try:
            key: Key | None = module.key(Source.of(self.content, self.path, self.position), given)
        except (InputError, UnicodeError):
            return None  # parsing names it
        return key

    def parse(self, given: Options) -> Forest | Candidates:
        """What `read` gives for this sentence."""
        if isinstance(self.content, InputError):
            raise self.content
        if isinstance(self.content, Forest | Candidates):
            return self.content
        if isinstance(self.content, Group):
            return parsed(self.content, given)
        row = FORMATS[self.format]
        options = options_for(self.path, row, given, strict=False)
        if isinstance(self.content, Cut):
            source = Source.of(self.content, self.path, self.position)
        else:
            source = Source(xopen(io.BytesIO(self.content), "rb", threads=0), self.path)
        items = list(finished(lambda: row.module.read(source, options), source.name, options))
        if len(items) != 1:
            raise InputError(f"{self.place}: expected one sentence here, not {len(items)}")
        return items[0]


def read_pieces(
    files: Sequence[str], format: str | None, given: Options, *, strict: bool
) -> Iterator[Piece]:
    """Yield the files' sentences, unparsed.

    Among files of one sentence each, a file that cannot be read is one bad sentence.
    """
    check_logprobs(files, given)
    with Table() as table:
        yield from _of_files(files, format, given, table, strict=strict)
        yield from pieces_of(table.groups())


def pieces_of(groups: Iterable[Group]) -> Iterator[Piece]:
    return (Piece(group.place, group.id, group) for group in groups)


def _of_files(
    files: Sequence[str], format: str | None, given: Options, table: Table, *, strict: bool
) -> Iterator[Piece]:
    one_each, numbering = len(files) > 1, Numbering()
    for path in files:
        count = 0
        try:
            with open_source(path) as source:
                row = FORMATS[format] if format else recognise(source, given)
                options = options_for(source.name, row, given, strict=strict)
                one_each &= row.name == "jsonl" or not hasattr(row.module, "rows")
                if table.takes(source, row, options):
                    continue
                yield from pieces_of(table.groups())
                for piece in _pieces(source, row, options):
                    numbering.follow(piece.id, source.name, row)
                    yield piece
                    count += 1
        except InputError as error:
            named = str(error).startswith(file_name(path))
            fault = error if named else InputError(f"{file_name(path)}: {error}")
            if count or table.has_rows or not one_each:
                raise fault from None
            numbering.skip()
            yield Piece(path, file_id(path), fault)
        one_each &= count < 2


def _pieces(source: Source, row: Format, options: Options) -> Iterator[Piece]:
    path = source.path
    if hasattr(row.module, "cut"):
        for position, cut in enumerate(row.module.cut(source, options)):
            yield Piece(path, cut.id or str(position), cut, row.name, position)
    elif row.single and is_regular(path) and Path(path).stat().st_size <= MAX_WHOLE_BYTES:
        yield Piece(path, source.id, Path(path).read_bytes(), row.name)
    else:
        for item in finished(lambda: row.module.read(source, options), source.name, options):
            yield Piece(path, item.id, item)


def undecoded_lines(path: PathLike) -> Generator[bytes]:
    """A text file's lines. `decoded_line` finishes each, so that a bad one spoils no other."""
    with open_source(path) as source:
        source.chunk_bytes = 2**16  # many such files may be open at once
        yield from raw_lines(source)


def decoded_line(line: bytes, path: PathLike, position: int) -> str:
    try:
        return line.decode().removesuffix("\r")
    except UnicodeDecodeError:
        raise InputError(f"{file_name(os.fspath(path))}, line {position + 1}: {NOT_UTF8}") from None


def count_lines(path: PathLike) -> int | None:
    """Count a file's lines, or return None if it cannot be read twice."""
    if not is_regular(os.fspath(path)) and (path == "-" or Path(path).exists()):
        return None
    with open_source(path) as source:
        return source.count_lines()
