"""Whether sentences come as their decoder numbered them. If not, the output is out of step."""

from forestmbr.core.errors import warn
from forestmbr.formats.catalog import Format
from forestmbr.formats.scan.numbers import MAX_DIGITS
from forestmbr.formats.scan.source import quoted


class Numbering:
    """Follows the ids of one input's files, and warns once."""

    def __init__(self) -> None:
        self._next: int | None = None
        self._late_start = self._warned = False
        self._name = ""

    def follow(self, id: str, name: str, row: Format) -> None:
        first = row.counts_from
        if first is None or self._warned:
            return
        if not (id.isdecimal() and len(id) <= MAX_DIGITS):
            if " " in id and not row.single:
                self._warned = True
                warn(f"{name}: {quoted(id)} is read as an id; is it a text, or a log's prefix?")
            return
        number, expected, opens = int(id), self._next, name != self._name
        self._next, self._name = number + 1, name
        if expected is None:
            # A sentence alone was surely picked, and so were files of one sentence each.
            self._late_start = number > first and not row.single
        elif self._late_start:
            self._warn(f"the ids start at {expected - 1}, and sentence {first} is missing")
        elif number > expected:
            self._warn(f"sentence {expected} is missing before sentence {number}")
        elif number < expected and not (opens and number in (first, expected - 1)):
            self._warn(f"sentence {number} comes after sentence {expected - 1}")

    def skip(self) -> None:
        """Count a sentence that could not be read, but keeps its place."""
        self._next = self._next and self._next + 1

    def _warn(self, cause: str) -> None:
        self._warned = True
        warn(
            f"{self._name}: {cause}, so output lines will be out of step with the source; was one "
            "skipped, or is it in another shard? --ids names each line"
        )
