"""State about the files of one copy of the project, in `.barca/writes.db`.

It is not in the ledger, because every environment writes to the same files and tables, while
other copies that share a ledger have files of their own. Without it, writers only run again.
"""

from __future__ import annotations

import json
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from barca.config import Config
from barca.errors import StorageError
from barca.records import Json, StateTable
from barca_builtin.tracking.state import LOCAL_FILE

T = TypeVar("T")
_SCHEMA = """create table if not exists state (
    name text not null, key text not null, value text not null, primary key (name, key)
) without rowid"""


def _prepare(connection: sqlite3.Connection) -> None:
    connection.execute("pragma synchronous = off")  # An empty file is not worth waiting for.
    # Switching to WAL fails at once, without waiting, if another process is switching too.
    for tries_left in reversed(range(500)):
        try:
            connection.execute("pragma journal_mode = wal")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not tries_left:
                raise
            time.sleep(0.01)
    connection.execute(_SCHEMA)
    connection.execute("pragma synchronous = normal")


class LocalState:
    """A `barca.protocols.State`. Changes stay in memory until `commit`."""

    def __init__(self, config: Config) -> None:
        self._config, self._path = config, os.path.join(config.home, LOCAL_FILE)
        self._connection: sqlite3.Connection | None = None
        self._changes: dict[str, dict[str, Json]] = {}
        self._version: object = None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StorageError(
                f"cannot use .barca/{LOCAL_FILE}: {error}",
                "Check the disk's free space. If the file is damaged, delete it: "
                "the steps that write tables will then run once more.",
            ) from error

    def _open(self, create: bool = False) -> sqlite3.Connection | None:
        if not self._connection and (create or os.path.exists(self._path)):
            if create:
                self._config.make_state()
            self._connection = sqlite3.connect(self._path, timeout=60, isolation_level=None)
            _prepare(self._connection)
            self._version = self._connection.execute("pragma data_version").fetchone()
        return self._connection

    def state(self, table: str, keys: Sequence[str] | None = None) -> dict[str, Json]:
        """It is read a table at a time, so the caller keeps what it has read."""
        with self._explained():
            sql, connection = "select key, value from state where name = ?", self._open()
            rows = connection.execute(sql, [table]).fetchall() if connection else []
        values = json.loads(f"[{','.join([value for _, value in rows])}]")
        found = {key: value for (key, _), value in zip(rows, values, strict=True)}
        found.update(self._changes.get(table, ()))
        wanted = found if keys is None else keys
        return {key: found[key] for key in wanted if found.get(key) is not None}

    def put(self, table: StateTable[T], key: str, entry: T | None) -> None:
        self._changes.setdefault(table.name, {})[key] = entry  # type: ignore[assignment]

    def has_news(self) -> bool:
        """Whether another process has committed since this was last asked."""
        with self._explained():
            if not self._connection:
                return bool(self._open())
            before = self._version
            self._version = self._connection.execute("pragma data_version").fetchone()
        return bool(self._version != before)

    def commit(self, durably: bool = False) -> None:
        """`durably` waits for the disk. A change that is lost otherwise only causes a rerun."""
        if not self._changes:
            return
        entries = [(n, k, v) for n, table in self._changes.items() for k, v in table.items()]
        kept = [(name, key, json.dumps(value)) for name, key, value in entries if value is not None]
        dropped = [(name, key) for name, key, value in entries if value is None]
        with self._explained():
            connection = self._open(create=True)
            assert connection
            connection.execute(f"pragma synchronous = {'full' if durably else 'normal'}")
            with connection:
                connection.execute("begin immediate")
                connection.executemany("replace into state values (?, ?, ?)", kept)
                connection.executemany("delete from state where name = ? and key = ?", dropped)
        self._changes = {}

    def close(self) -> None:
        if self._connection:
            self._connection.close()
