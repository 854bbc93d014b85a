"""Step 1, reading: one input, which is files, a file for each system, or objects."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError
from forestmbr.core.forest import Forest
from forestmbr.corpus.lines import (
    Layout,
    Lines,
    common_length,
    is_filler,
    settle_together,
    side_by_side,
    split_key,
    unequal_lines,
)
from forestmbr.corpus.pairing import Entry
from forestmbr.formats.catalog import FORMATS
from forestmbr.formats.keys import Key
from forestmbr.formats.options import Options
from forestmbr.formats.pieces import Piece, decoded_line, pieces_of, read_pieces
from forestmbr.formats.read import count_sentences, find_files, groups_or_items
from forestmbr.formats.records.table import Group
from forestmbr.formats.scan.source import Cut, file_name, is_regular, quoted


class Input:
    """One role's sentences, as pieces that a worker can parse."""

    def __init__(
        self, role: str, corpus: Any, format: str | None, options: Options, *, strict: bool
    ) -> None:
        self._role, self._corpus = role, corpus
        self._format, self._options, self._strict = format, options, strict
        paths = corpus if isinstance(corpus, list | tuple) and corpus else [corpus]
        named = all(isinstance(path, str | os.PathLike) for path in paths)
        self.files = find_files(paths) if named else None
        self.name = os.fspath(paths[0]) if named else role
        self.repeatable = named or isinstance(corpus, Collection)
        """Whether it can be iterated again, provided that any files are regular ones."""
        self.layout: Layout | None = None
        """Where the keys stand, once flat text is found to have some."""
        self._begun: list[Iterator[Piece]] = []

    def ahead(self, count: int) -> list[Piece]:
        """Return the first sentences. The next iteration has them too, so a pipe loses none."""
        first: list[Piece] = []
        pieces = iter(self)
        try:
            first.extend(islice(pieces, count))
        except InputError as error:
            if not first:
                raise
            pieces = _failing(error)  # in its turn, after the sentences before it
        self._begun.append(chain(first, pieces))
        return first

    def has_records(self) -> bool:
        first = self.ahead(1)
        return any(isinstance(each.content, Group) or each.format == "jsonl" for each in first)

    def is_flat_text(self) -> bool:
        counted = self.files and self._options.num_candidates
        return bool(counted) and [each.format for each in self.ahead(1)] == ["text"]

    def first_keys(self, count: int) -> list[str]:
        keys = filter(None, (piece.key(self._options) for piece in self.ahead(count)))
        return [key.text for key in keys if key.kind != "number"]

    def __iter__(self) -> Iterator[Piece]:
        return self._begun.pop() if self._begun else self.afresh()

    def afresh(self) -> Iterator[Piece]:
        if self.files is not None:
            return read_pieces(self.files, self._format, self._options, strict=self._strict)
        groups, items = groups_or_items(
            self._corpus, self._role, self._options, strict=self._strict
        )
        return map(self._piece, enumerate(items)) if groups is None else pieces_of(groups)

    def entries(self) -> Iterator[Entry]:
        if self.layout is not None:
            return _keyed(self, self.layout)
        return (Entry(piece, partial(piece.key, self._options)) for piece in self)

    def total(self) -> int | None:
        """Return the number of sentences, if that is cheap to know."""
        try:
            return count_sentences(self.files or (), self._format)
        except InputError:
            return None  # reading names it

    def _piece(self, numbered: tuple[int, Any]) -> Piece:
        (position, item), options = numbered, self._options
        place = f"{self._role}, item {position}"
        if isinstance(item, str | os.PathLike):
            raise InputError(f"{place}: give paths as a list, and each sentence as a list of texts")
        try:
            if not isinstance(item, Forest | Candidates):
                item = Candidates(item, units=options.units, id=str(position))
            elif options.weights is not None:
                item = item.with_weights(options.weights)
            item = item.scaled(options.scale).with_word_reward(options.word_reward)
        except InputError as error:
            return Piece(place, str(position), InputError(f"{place}: {error}"))
        return Piece(place, item.id, item)


def _failing(error: InputError) -> Iterator[Piece]:
    yield from ()
    raise error


def _keyed(pieces: Iterable[Piece], layout: Layout) -> Iterator[Entry]:
    """Take the key off each line of flat text."""
    for piece in pieces:
        if not isinstance(cut := piece.content, Cut) or piece.format != "text":
            raise InputError(f"{piece.place}: this is no text with keys, as the files before it")
        lines = cut.data.split(b"\n")[:-1]
        if all(map(is_filler, lines)):
            continue
        keys, texts = zip(*(split_key(line, layout) or ("", b"") for line in lines), strict=True)
        for number, key in enumerate(keys, cut.line):
            if not key or key != keys[0]:
                cause = f"the key {quoted(key)}, not {quoted(keys[0])}" if key else "no key"
                raise InputError(
                    f"{file_name(piece.path)}, line {number}: this has {cause}; all the lines of "
                    "a sentence (-n) need its key"
                )
        cut = cut._replace(data=b"\n".join([*texts, b""]), id=keys[0])
        yield Entry(piece._replace(id=keys[0], content=cut), Key(keys[0]))


class Row(NamedTuple):
    """The same line of each system's file. It stands where a `Piece` does."""

    paths: Sequence[str]
    position: int
    lines: Sequence[bytes]
    key: str | None = None

    @property
    def id(self) -> str:
        return self.key or str(self.position)

    @property
    def place(self) -> str:
        line = "" if self.key else f", line {self.position + 1}"
        return f"{file_name(self.paths[0])} and the others{line}"

    @property
    def is_list(self) -> bool:
        return True

    @property
    def size(self) -> float:
        return sum(map(len, self.lines))

    def parse(self, options: Options) -> Candidates:
        pairs = zip(self.lines, self.paths, strict=True)
        texts = [decoded_line(line, path, self.position) for line, path in pairs]
        return Candidates(texts, units=options.units or "text", id=self.id)


class Systems:
    """A file for each system, with a line for each sentence."""

    def __init__(
        self, paths: Any, beside: Sequence[Lines], format: str | None, keys: bool | None
    ) -> None:
        """Count the lines, also of the files ``beside`` them, before any work is spent."""
        if isinstance(paths, str | os.PathLike) or not paths:
            raise InputError("give a list of files, one for each system")
        self.files: list[str] = [os.fspath(path) for path in paths]
        self.name, self.repeatable, self._keys = self.files[0], True, keys
        self.lines, self._beside = [Lines(path, keys) for path in self.files], beside
        self._surely_text = format == "text" or all(map(is_regular, self.files))
        self._total = common_length([*self.lines, *beside])

    def total(self) -> int | None:
        return self._total

    @cached_property
    def layouts(self) -> list[Layout | None]:
        if not self._surely_text and FORMATS["ctm"].opens(b"\n".join(self.lines[0].head)):
            raise InputError(f"{file_name(self.name)} seems to be CTM; give --format ctm")
        settle_together(self.lines, self._beside)
        return [each.layout for each in self.lines]

    def entries(self) -> Iterator[Entry]:
        if not any(self.layouts):
            yield from map(Entry, self._rows())
            return
        for position, entry in enumerate(side_by_side(self.lines, self._keys)):
            yield Entry(Row(self.files, position, entry.values, entry.name), entry.key)

    def _rows(self) -> Iterator[Row]:
        streams = list(map(iter, self.lines))
        for position, row in enumerate(zip_longest(*streams)):
            if None in row:  # a pipe, which could not be counted first
                counts = [
                    position + (line is not None) + sum(1 for _ in rest)
                    for line, rest in zip(row, streams, strict=True)
                ]
                raise unequal_lines(dict(zip(self.files, counts, strict=True)))
            yield Row(self.files, position, row)
