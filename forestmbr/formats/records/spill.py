"""Grouping by key on the disk, so that memory stays flat in whatever order the keys come."""

import base64
import contextlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any


class Spill:
    """Values under keys, in a temporary database that has no name and ends with the process."""

    def __init__(self) -> None:
        self._base = sqlite3.connect("", check_same_thread=False)
        self._base.execute("CREATE TABLE runs (key TEXT, data TEXT)")
        self._base.execute("CREATE INDEX keys ON runs (key)")

    def add(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        runs = (
            (json.dumps(key), as_json([value for _, value in run]))
            for key, run in groupby(pairs, itemgetter(0))
        )
        with naming_the_disk():
            self._base.executemany("INSERT INTO runs VALUES (?, ?)", runs)

    def count(self) -> int:
        return int(self._base.execute("SELECT COUNT(DISTINCT key) FROM runs").fetchone()[0])

    def groups(self) -> Iterator[tuple[Any, str]]:
        """Yield each key, in the order of first appearance, with the JSON list of its values."""
        with naming_the_disk():
            for (key,) in self._base.execute(
                "SELECT key FROM runs GROUP BY key ORDER BY MIN(rowid)"
            ):
                runs = self._base.execute(
                    "SELECT data FROM runs WHERE key = ? ORDER BY rowid", [key]
                )
                yield json.loads(key), "[" + ",".join(data[1:-1] for (data,) in runs) + "]"

    def close(self) -> None:
        self._base.close()


@contextlib.contextmanager
def naming_the_disk() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(f"using a temporary file: {error}; TMPDIR says where") from None


def _plain(value: Any) -> Any:
    """Return what stands for a value that JSON lacks: an array, a date, or a library's object."""
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    for method in "tolist", "isoformat", "model_dump":
        if hasattr(value, method):
            return getattr(value, method)()
    attributes = getattr(value, "__dict__", {})
    return {name: each for name, each in attributes.items() if name[0] != "_"} or str(value)


as_json = json.JSONEncoder(default=_plain, separators=(",", ":")).encode
