"""Step 1 for `combine` of CTM files: the systems' words are joined by recording and channel."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from forestmbr.core.errors import InputError, warn
from forestmbr.corpus.pairing import Entry
from forestmbr.formats.catalog import FORMATS
from forestmbr.formats.keys import Key as SentenceKey
from forestmbr.formats.lists.ctm import Key, Transcript, as_list, read_transcripts, sentence_ids
from forestmbr.formats.output.ctm import is_ctm
from forestmbr.formats.pieces import Piece
from forestmbr.formats.scan.source import file_name, is_regular, open_source

_SHOWN = 5


def are_ctm(paths: object, format: str | None) -> bool:
    """Return whether the systems' files are CTM. One that is speaks for all."""
    if not isinstance(paths, list | tuple) or not paths:
        return False
    return format == "ctm" if format else any(map(_is_ctm, map(os.fspath, paths)))


def _is_ctm(path: str) -> bool:
    if is_ctm(path) or not is_regular(path):
        return is_ctm(path)
    with open_source(path) as source:
        return FORMATS["ctm"].opens(source.head)


class Recordings:
    """A CTM file for each system. A sentence is a list with a text from each."""

    def __init__(self, paths: Any) -> None:
        self.files: list[str] = [os.fspath(path) for path in paths]
        self.name, self.repeatable = self.files[0], True

    def total(self) -> int:
        return len(self._ids)

    def entries(self) -> Iterator[Entry]:
        place = f"{file_name(self.name)} and the others"
        for key, id in self._ids.items():
            transcripts = [system.get(key, Transcript()) for system in self._systems]
            yield Entry(Piece(place, id, as_list(transcripts, key, id)), SentenceKey(id))

    @cached_property
    def _systems(self) -> list[dict[Key, Transcript]]:
        systems = []
        for path in self.files:
            with open_source(path) as source:
                systems.append(read_transcripts(source))
        return systems

    @cached_property
    def _ids(self) -> Mapping[Key, str]:
        """In the order that the complete files share, or else sorted, as sclite wants them."""
        keys = sorted(set().union(*self._systems))
        orders = {tuple(system) for system in self._systems if len(system) == len(keys)}
        for number, path in enumerate(self.files):
            self._check_coverage(number, file_name(path), keys)
        return sentence_ids(orders.pop() if len(orders) == 1 else keys)

    def _check_coverage(self, number: int, name: str, keys: Sequence[Key]) -> None:
        own = self._systems[number]
        if not (missing := [key for key in keys if key not in own]):
            return
        others = self._systems[:number] + self._systems[number + 1 :]
        if own and all(other.keys().isdisjoint(own) for other in others):
            raise InputError(
                f"{name} shares no recording and channel with the other files: it has "
                f"{_some(list(own))}, and they have {_some(missing)}"
            )
        warn(f"{name} has no words for {len(missing):,} of {len(keys):,}: {_some(missing)}")


def _some(keys: Sequence[Key]) -> str:
    return ", ".join(repr(" ".join(key)) for key in keys[:_SHOWN]) + ", ..." * (len(keys) > _SHOWN)
