"""The inputs of `decode`, each of which is files or any iterable of evidence."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError
from forestmbr.core.forest import Forest
from forestmbr.formats.options import Options, PathLike
from forestmbr.formats.pieces import Piece, read_pieces
from forestmbr.formats.read import find_files
from forestmbr.inference.subwords import join_subwords

Corpus: TypeAlias = PathLike | Iterable[PathLike] | Iterable[Forest | Candidates | Iterable[str]]
Join: TypeAlias = Literal["words", "characters"]

READING_OPTIONS = tuple(field.name for field in fields(Options))


class Input:
    """One role's sentences, not yet parsed."""

    def __init__(
        self, role: str, corpus: Any, format: str | None, options: Options, *, strict: bool
    ) -> None:
        self._role, self._corpus = role, corpus
        self.format, self.options, self._strict = format, options, strict
        paths = corpus if isinstance(corpus, list | tuple) and corpus else [corpus]
        named = all(isinstance(path, str | os.PathLike) for path in paths)
        self.files = find_files(paths) if named else None

    def __iter__(self) -> Iterator[Piece]:
        if self.files is not None:
            return read_pieces(self.files, self.format, self.options, strict=self._strict)
        return map(self._piece, enumerate(self._corpus))

    def _piece(self, numbered: tuple[int, Any]) -> Piece:
        position, item = numbered
        place = f"{self._role}, item {position}"
        if isinstance(item, str | os.PathLike):
            raise InputError(f"{place}: give paths as a list, and each sentence as a list of texts")
        try:
            if not isinstance(item, Forest | Candidates):
                item = Candidates(item, units=self.options.units, id=str(position))
            elif self.options.weights is not None:
                item = item.with_weights(self.options.weights)
            item = item.scaled(self.options.scale).with_word_reward(self.options.word_reward)
        except InputError as error:
            return Piece(place, str(position), InputError(f"{place}: {error}"))
        return Piece(place, item.id, item)

    def files_by_role(self) -> Mapping[str, list[str] | None]:
        """With those that the options name."""
        named = {"--logprobs": self.options.logprobs, "--symbols": self.options.symbols}
        extra = {flag: [os.fspath(path)] for flag, path in named.items() if path is not None}
        return {self._role: self.files, **extra}


class Parser(NamedTuple):
    """What a worker does with each piece. The word reward counts what subwords are joined into."""

    options: Options
    join: Join | None
    word_reward: float

    def __call__(self, piece: Piece) -> Forest | Candidates:
        item = piece.parse(self.options)
        if self.join is None:
            return item
        if isinstance(item, Forest):
            item = join_subwords(item, into=self.join)
        return item.with_word_reward(self.word_reward)


def open_input(
    role: str, corpus: Any, format: str | None, options: Options, join: Join | None, *, strict: bool
) -> tuple[Input, Parser]:
    before = options if join is None else replace(options, word_reward=0.0)
    parser = Parser(before, join, options.word_reward)
    return Input(role, corpus, format, before, strict=strict), parser
