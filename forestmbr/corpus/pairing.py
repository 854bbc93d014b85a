"""Pairing the sentences of two inputs: by key where both have keys, and else by position.

The inputs are read in step for as long as their keys agree. If they ever differ, the rest of the
second waits on the disk.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from forestmbr.core.candidates import Candidates
from forestmbr.core.errors import InputError, warn
from forestmbr.core.forest import Forest
from forestmbr.corpus.shelf import Shelf
from forestmbr.formats.keys import Key
from forestmbr.formats.scan.source import quoted

MAIN = "the input"
_SHOWN = 10
_BY_POSITION = "--no-keys (in Python, keys=False) pairs by position"


class Entry:
    """One sentence: a value from each input so far. Its key is found only if it is needed."""

    __slots__ = "_key", "values"

    def __init__(self, value: Any, key: Key | Callable[[], Key | None] | None = None) -> None:
        self.values, self._key = [value], key

    @classmethod
    def of_item(cls, item: Forest | Candidates) -> "Entry":
        return cls(item, Key.of_id(item.id))

    @property
    def key(self) -> Key | None:
        if callable(self._key):
            self._key = self._key()
        return self._key

    @property
    def name(self) -> str | None:
        return self.key and self.key.text

    def plus(self, other: "Entry") -> "Entry":
        self.values += other.values
        if other.key and (self.key is None or self.key.kind == "number"):
            self._key = other.key
        return self


class Side(NamedTuple):
    name: str
    entries: Iterator[Entry]
    may_have_more: bool = False
    """Whether keys that the first input lacks earn only a warning."""
    stand_in: Callable[[InputError], Any] | None = None
    """Makes the value for a key that it lacks, if that is to spoil only the one sentence."""


def paired(first: Side, second: Side, keys: bool | None) -> Side:
    """Add the second input's values to the first's entries.

    Args:
        keys: True takes even numbers for keys, and False takes nothing for one.
    """
    return first._replace(entries=iter(_Pairing(first, second, keys)))


class _Pairing:
    def __init__(self, first: Side, second: Side, keys: bool | None) -> None:
        self._first, self._second, self._keys = first, second, keys
        self._count, self._matched, self._warned = 0, False, False
        self._numbers: tuple[int, int] | None = None

    def __iter__(self) -> Iterator[Entry]:
        firsts, seconds = self._first.entries, self._second.entries
        if self._keys is False:
            yield from self._by_position(firsts, seconds)
            return
        with closing(Shelf()) as shelf:
            for own, other in zip_longest(firsts, seconds):
                if own is None or other is None or not self._go_together(own, other, shelf):
                    break
                self._count += 1
                yield own.plus(other)
            else:
                return
            rest = chain(filter(None, [own]), firsts), chain(filter(None, [other]), seconds)
            has_keys = self._matched or (own and other)
            yield from self._by_key(*rest, shelf) if has_keys else self._by_position(*rest)

    def _go_together(self, own: Entry, other: Entry, shelf: Shelf) -> bool:
        if other.key is None or own.key is None:
            return True
        kinds = own.key.kind, other.key.kind
        if "number" in kinds and not self._keys:
            self._check_numbers(own.key.text, other.key.text)
            return True
        if own.key.text != other.key.text:
            return False
        self._matched = True
        if not shelf.put(own.key.text) and "file" not in kinds:
            repeated = f"{self._both} both repeat the key {quoted(own.key.text)}"
            self._warn_once(f"{repeated}; its sentences are paired in their order")
        return True

    def _check_numbers(self, own: str, other: str) -> None:
        """Inputs may count from anywhere, but must keep step. Ids that never change say nothing."""
        if not (own.isdecimal() and other.isdecimal() and max(len(own), len(other)) < 100):
            return
        before, self._numbers = self._numbers, (int(own), int(other))
        steps = before and {now - was for was, now in zip(before, self._numbers, strict=True)}
        if steps and len(steps - {0}) > 1:
            self._warn_once(
                f"{self._both} are paired by position, though their numbers are out of step "
                f"({own} meets {other}); --keys joins on the numbers, and --no-keys confirms this"
            )

    def _by_position(self, firsts: Iterator[Entry], seconds: Iterator[Entry]) -> Iterator[Entry]:
        first, second = self._first.name, self._second.name
        for own in firsts:
            if (other := next(seconds, None)) is None:
                raise InputError(f"{second} has {self._count} sentences, but {first} has more")
            self._count += 1
            yield own.plus(other)
        if extra := sum(1 for _ in seconds):
            total = self._count + extra
            raise InputError(f"{second} has {total} sentences, but {first} has {self._count}")

    def _by_key(
        self, firsts: Iterator[Entry], seconds: Iterator[Entry], shelf: Shelf
    ) -> Iterator[Entry]:
        repeats = _Tally(entry for entry in seconds if not shelf.put(entry.name, entry))
        with closing(Shelf()) as held:
            for own in () if self._matched else firsts:
                self._matched = own.name in shelf
                held.put(None, own)
                if self._matched:
                    break
            if not self._matched:
                self._note_no_common_key(next(iter(held)), next(iter(shelf)))
                yield from self._by_position(iter(held), iter(shelf))
                return
            if repeats.count:
                raise InputError(f"{self._second.name} repeats {repeats}; {_BY_POSITION}")
            rest = chain(held, firsts)
            for own in rest:
                yield own.plus(shelf.take(own.name) or self._missing(own, rest, shelf))
        if (spare := _Tally(shelf)).count:
            cause = f"{self._first.name} lacks {spare}, which {self._second.name} has"
            if not (self._second.may_have_more or self._second.stand_in):
                raise InputError(cause)
            warn(f"{cause}; those sentences are left out")

    def _note_no_common_key(self, own: Entry, other: Entry) -> None:
        cause = (
            f"{self._both} have no key in common (such as {quoted(own.name or '')} and "
            f"{quoted(other.name or '')})"
        )
        if self._keys:
            raise InputError(cause)
        if not any(each.key and each.key.kind == "file" for each in (own, other)):
            warn(f"{cause}, so they are paired by position; --no-keys confirms this")

    def _missing(self, own: Entry, rest: Iterator[Entry], shelf: Shelf) -> Entry:
        first, second = self._first.name, self._second.name
        if own.name in shelf:
            raise InputError(f"{first} repeats {_Tally([own])}; {_BY_POSITION}")
        if stand_in := self._second.stand_in:
            return Entry(stand_in(InputError(f"{second} lacks {_Tally([own])}")))
        lacking = (each for each in rest if not shelf.take(each.name) and each.name not in shelf)
        missing, spare = _Tally(chain([own], lacking)), _Tally(shelf)
        cause = f"{second} lacks {missing}, which {first} has"
        raise InputError(cause + f"; {first} lacks {spare}; {_BY_POSITION}" * bool(spare.count))

    @property
    def _both(self) -> str:
        return f"{self._first.name} and {self._second.name}"

    def _warn_once(self, message: str) -> None:
        if not self._warned:
            self._warned = True
            warn(message)


class _Tally:
    """Some entries' number and first keys, for a message."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.count, self._shown = 0, list[str]()
        for entry in entries:
            self.count += 1
            if self.count <= _SHOWN:
                self._shown.append("(none)" if entry.name is None else quoted(entry.name))

    def __str__(self) -> str:
        keys = ", ".join(self._shown) + ", ..." * (self.count > _SHOWN)
        return f"the key {keys}" if self.count == 1 else f"{self.count:,} keys ({keys})"
