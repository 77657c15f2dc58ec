"""A list and a dictionary kept in temporary files, so that the size of a data set doesn't set the memory it takes.

Both give back copies: changing a value that was read changes nothing that is kept.
"""

import itertools
import pickle
import sqlite3
from collections.abc import Iterator
from operator import itemgetter
from typing import Generic, TypeVar

T = TypeVar("T")
Key = str | int | tuple[str | int, ...]


def _new_database(schema: str) -> sqlite3.Connection:
    # A database without a name has a file that goes with its process, even a killed one.
    database = sqlite3.connect("")
    database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -512; {schema}")
    return database


class DiskList(Generic[T]):
    """Values come back in order of their keys, and then in the order in which they were added."""

    def __init__(self) -> None:
        self._database = _new_database("CREATE TABLE items (key, value); CREATE INDEX by_key ON items (key)")
        self._count = 0

    def append(self, value: T, key: str = "") -> None:
        row = key.encode(errors="surrogatepass"), pickle.dumps(value)
        self._database.execute("INSERT INTO items VALUES (?, ?)", row)
        self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[T]:
        return (pickle.loads(value) for _, value in self._rows())

    def keys(self) -> Iterator[str]:
        rows = self._database.execute("SELECT DISTINCT key FROM items ORDER BY key")
        return (key.decode(errors="surrogatepass") for (key,) in rows)

    def groups(self) -> Iterator[list[T]]:
        """The values of each key."""
        for _, rows in itertools.groupby(self._rows(), itemgetter(0)):
            yield [pickle.loads(value) for _, value in rows]

    def _rows(self) -> Iterator[tuple[bytes, bytes]]:
        return self._database.execute("SELECT key, value FROM items ORDER BY key, rowid")


class DiskDict(Generic[T]):
    """Values by text keys, in a temporary database."""

    def __init__(self) -> None:
        self._database = _new_database("CREATE TABLE items (key PRIMARY KEY, value) WITHOUT ROWID")

    def __setitem__(self, key: Key, value: T) -> None:
        self._database.execute("REPLACE INTO items VALUES (?, ?)", (ascii(key), pickle.dumps(value)))

    def get(self, key: Key) -> T | None:
        row = self._database.execute("SELECT value FROM items WHERE key = ?", (ascii(key),)).fetchone()
        return pickle.loads(row[0]) if row else None
