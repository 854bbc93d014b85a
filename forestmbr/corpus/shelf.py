"""Where sentences wait on the disk until their turn, so that memory stays flat."""

import pickle
import sqlite3
from collections.abc import Iterator
from typing import Any

from forestmbr.formats.records.spill import naming_the_disk


class Shelf:
    """Values in order, and by key, in a temporary database that no other process can open."""

    def __init__(self) -> None:
        self._base = sqlite3.connect("", check_same_thread=False)
        self._base.execute("CREATE TABLE shelf (key BLOB UNIQUE, data BLOB)")

    def put(self, key: str | None, value: object = None) -> bool:
        """Keep a value, or only the key. Return whether the key is new; if not, it is left off."""
        data = None if value is None else pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        insert = "INSERT OR IGNORE INTO shelf VALUES (?, ?)"
        with naming_the_disk():
            if not (new := self._base.execute(insert, (_raw(key), data)).rowcount > 0):
                self._base.execute(insert, (None, data))
        return new

    def __contains__(self, key: str | None) -> bool:
        """Whether it was ever put."""
        query = "SELECT 1 FROM shelf WHERE key = ?"
        return self._base.execute(query, [_raw(key)]).fetchone() is not None

    def take(self, key: str | None) -> Any:
        """Remove and return the key's value, if it is still there."""
        query = "SELECT data, rowid FROM shelf WHERE key = ? AND data NOT NULL"
        if (found := self._base.execute(query, [_raw(key)]).fetchone()) is None:
            return None
        with naming_the_disk():
            self._base.execute("UPDATE shelf SET data = NULL WHERE rowid = ?", found[1:])
        return pickle.loads(found[0])

    def __iter__(self) -> Iterator[Any]:
        """Yield the values that are left."""
        query = "SELECT data FROM shelf WHERE data NOT NULL ORDER BY rowid"
        return (pickle.loads(data) for (data,) in self._base.execute(query))

    def close(self) -> None:
        self._base.close()


def _raw(key: str | None) -> bytes | None:
    return None if key is None else key.encode(errors="surrogatepass")
