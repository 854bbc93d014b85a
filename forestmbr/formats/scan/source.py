"""One input file: its bytes or lines, and the names of places in it."""

import contextlib
import io
import os
import re
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from operator import itemgetter
from pathlib import Path
from typing import IO, NamedTuple

from xopen import xopen

from forestmbr.core.arrays import Integers
from forestmbr.core.errors import InputError
from forestmbr.core.scores import Locate
from forestmbr.formats.options import PathLike

MAX_LINE_BYTES = 2**28
MAX_WHOLE_BYTES = 2**31 - 1
"""The most that is held for one sentence, after decompression."""

BLANKS = " \t\r"
"""What may pad a line. A no-break space and U+2028 are parts of words."""

NOT_UTF8 = "this is not UTF-8 text; save the file as UTF-8"

_HEAD_BYTES = 2**16
_CHUNK_BYTES = 2**20
_SUFFIXES = re.compile(r"(?<=.)(\.[A-Za-z]\w*)+$")


class Cut(NamedTuple):
    """The lines of one sentence, from this line of the file on."""

    line: int
    data: bytes
    id: str | None = None
    """If cutting reveals it."""
    scores: "Cut | None" = None
    """Its part of the file of log probabilities."""


class Source:
    """A decompressed stream that is read once, from start to end."""

    first_line, first_sentence = 1, 0
    cut: Cut | None = None
    """Set if the stream is only this piece of the file."""

    def __init__(self, stream: IO[bytes], path: str) -> None:
        self.path, self.name = path, file_name(path)
        self.chunk_bytes = _CHUNK_BYTES
        self._stream = stream
        self.head = self._pending = self._read(_HEAD_BYTES)
        """The first bytes. Looking at them consumes nothing."""

    @property
    def id(self) -> str:
        """The sentence's id, if the file holds one sentence and does not name it."""
        return file_id(self.path)

    @classmethod
    def of(cls, cut: Cut, path: str, position: int = 0) -> "Source":
        """Open one sentence of a file, so that its lines keep their numbers."""
        source = cls(io.BytesIO(cut.data), path)
        source.cut, source.first_line, source.first_sentence = cut, cut.line, position
        return source

    def place(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def locator(self, lines: Sequence[int] | Integers) -> Locate:
        """Names the place of item ``i``, which stands on line ``lines[i]``."""
        return lambda item: self.place(int(lines[item]))

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.place(line)}: {cause}")

    def take(self, size: int) -> bytes:
        """The next bytes, fewer only at the end. Memory follows the data, not ``size``."""
        parts, self._pending = [self._pending[:size]], self._pending[size:]
        missing = size - len(parts[0])
        while missing and (part := self._read(min(missing, 64 * _CHUNK_BYTES))):
            parts.append(part)
            missing -= len(part)
        return b"".join(parts)

    def first_lines(self) -> list[bytes]:
        """Return the head's lines, of which at least one is whole. This consumes nothing."""
        while b"\n" not in self._pending.lstrip() and len(self._pending) <= MAX_LINE_BYTES:
            if not (more := self._read(max(len(self._pending), _HEAD_BYTES))):
                break
            self._pending += more
        return self._pending.removeprefix(BOM_UTF8).split(b"\n")

    def whole(self) -> bytes:
        """All remaining bytes."""
        data = self.take(MAX_WHOLE_BYTES + 1)
        self._check_whole(len(data))
        return data

    def ahead(self) -> bytes:
        """All remaining bytes. This consumes nothing."""
        data = self.whole()
        self._stream = io.BytesIO(data)
        return data

    def whole_text(self) -> bytes:
        """All lines, known to be UTF-8, without any byte-order mark and with an LF at the end."""
        blocks, size = [], 1
        for first, block in self.byte_blocks():
            if not block.isascii():
                self._decode(block, first)
            blocks.append(block)
            self._check_whole(size := size + len(block))
        return b"".join(blocks if blocks and blocks[-1].endswith(b"\n") else [*blocks, b"\n"])

    def _check_whole(self, size: int) -> None:
        if size > MAX_WHOLE_BYTES:
            raise InputError(f"{self.name}: a forest may take at most {MAX_WHOLE_BYTES:,} bytes")

    def count_lines(self) -> int:
        return sum(block.count(b"\n", 0, -1) + 1 for _, block in self.byte_blocks())

    def all_lines(self) -> Iterator[tuple[int, str]]:
        """Every line with its number, from 1, and without its LF or CRLF."""
        for first, text in self.blocks():
            yield from enumerate(text.split("\n"), first)

    def lines(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, stripped of `BLANKS`, with their numbers."""
        stripped = (
            enumerate(map(str.strip, text.split("\n"), repeat(BLANKS)), first)
            for first, text in self.blocks()
        )
        return filter(itemgetter(1), chain.from_iterable(stripped))

    def blocks(self) -> Iterator[tuple[int, str]]:
        """Runs of whole lines, joined by LF and with none at the end, after the first's number."""
        for first, block in self.byte_blocks():
            yield first, self._decode(block.removesuffix(b"\n"), first)

    def byte_blocks(self) -> Iterator[tuple[int, bytes]]:
        """The same runs, undecoded and with their last LF."""
        number, unfinished = self.first_line, bytearray()
        self.check_line_ends()
        chunk = self.take(self.chunk_bytes).removeprefix(BOM_UTF8 if number == 1 else b"")
        while chunk:
            finished, newline, rest = chunk.rpartition(b"\n")
            if newline:
                yield number, b"".join([unfinished, finished, newline])
                number += finished.count(b"\n") + 1
                unfinished.clear()
            unfinished += rest
            if len(unfinished) > MAX_LINE_BYTES:
                raise self.error(number, f"a line may have at most {MAX_LINE_BYTES:,} bytes")
            chunk = self.take(self.chunk_bytes)
        if unfinished:
            yield number, bytes(unfinished)

    def check_line_ends(self) -> None:
        if b"\n" not in self.head and b"\r" in self.head.rstrip():
            cause = "lines end in a bare carriage return; save them with LF or CRLF"
            raise self.error(self.first_line, cause)

    def _decode(self, block: bytes, first: int) -> str:
        try:
            text = block.decode()
        except UnicodeDecodeError as error:
            line = first + block.count(b"\n", 0, error.start)
            raise self.error(line, NOT_UTF8) from None
        return text.replace("\r\n", "\n").removesuffix("\r") if b"\r" in block else text

    def _read(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except EOFError:
            raise InputError(f"{self.name}: the compressed file is truncated") from None
        except Exception as error:  # each decompressor has its own class of error
            raise InputError(f"{self.name}: cannot be read or decompressed: {error}") from error


@contextlib.contextmanager
def open_source(path: PathLike) -> Iterator[Source]:
    """Open a file, or standard input for ``-``."""
    name = os.fspath(path)
    with contextlib.ExitStack() as stack:
        try:
            raw = sys.stdin.buffer if name == "-" else stack.enter_context(Path(name).open("rb"))
        except OSError as error:
            raise type(error)(f"{name}: {error.strerror}") from None
        stream = xopen(raw, "rb", threads=0)
        if stream is not raw:
            stack.enter_context(stream)
        yield Source(stream, name)


def file_name(path: str) -> str:
    return "standard input" if path == "-" else path


def file_id(path: str) -> str:
    return "0" if path == "-" else _SUFFIXES.sub("", Path(path).name)


def is_regular(path: PathLike) -> bool:
    """Whether the file can be read twice, unlike a pipe."""
    return path != "-" and Path(path).is_file()


def read_lines(path: PathLike) -> list[str]:
    """The lines of a plain text file, blank ones included."""
    with open_source(path) as source:
        return [line for _, line in source.all_lines()]


def quoted(text: str) -> str:
    """A piece of the input, short and on one line, for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
