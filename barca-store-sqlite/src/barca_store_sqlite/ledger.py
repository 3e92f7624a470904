"""The ledger in one SQLite file, in WAL mode."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterable, Sequence

from barca.config import Config
from barca.errors import StorageError
from barca.storage.ledger import SqlLedger
from barca.storage.schema import FORMAT
from barca_store_sqlite.claims import Claims

FILE = "ledger.db"
_LONG_LOG = 400_000  # The first connection reads the whole log, so a long one is folded in.
_left_open: list[sqlite3.Connection] = []


def open_ledger(config: Config, create: bool) -> SqliteLedger | None:
    path = os.path.join(config.state, FILE)
    if not create and not os.path.exists(path):
        return None
    try:
        config.make_state()
        return SqliteLedger(path, keep_log=config.may_fork)
    except (sqlite3.Error, OSError) as error:
        raise explain(error, path) from error


def connect(path: str) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=120, isolation_level=None, check_same_thread=False)
    # In WAL mode a power cut may then lose the last commits, but never corrupts the file.
    connection.execute("PRAGMA synchronous = NORMAL")
    return connection


def stored_format(connection: sqlite3.Connection, path: str) -> int:
    found: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if found > FORMAT:
        raise StorageError(
            f"{path} has store format {found}, and this version of Barca reads up to {FORMAT}",
            "Upgrade Barca. The store has not been touched.",
        )
    return found


def explain(error: Exception, path: str) -> StorageError:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        remedy = "Put a backup in its place with `barca restore`, or move it away to start afresh."
    elif name.startswith("SQLITE_BUSY"):
        remedy = "Another program is holding it locked. Close that program and try again."
    else:
        remedy = (
            "Check that the disk has free space (`barca gc` makes some) and the folder is writable."
        )
    return StorageError(f"cannot use the ledger {path}: {error}", remedy)


class SqliteLedger(SqlLedger):
    def __init__(self, path: str, keep_log: bool = False) -> None:
        self.path = path
        self.keep_log = keep_log
        connection = connect(path)
        if stored_format(connection, path) < FORMAT:
            from barca_store_sqlite.migrations import migrate

            migrate(connection, path)
        super().__init__(connection)
        self.file = os.stat(path)
        self.claims = Claims.at(os.path.join(os.path.dirname(path), "claims.lock"))

    def is_attached(self) -> bool:
        try:
            return os.path.samestat(self.file, os.stat(self.path))
        except FileNotFoundError:
            return False

    def explain(self, error: Exception) -> Exception:
        return explain(error, self.path)

    def claim(self, names: Sequence[str]) -> list[bool]:
        try:
            return self.claims.take(names)
        except OSError as error:
            raise self.explain(error) from error

    def release(self, names: Iterable[str]) -> None:
        self.claims.release(names)

    def close(self) -> None:
        """Closing folds the log into the file and syncs both, which takes longer than a small run.
        A process that is about to exit leaves a short log for the next one instead."""
        log = self.path + "-wal"
        if not self.keep_log or not os.path.exists(log) or os.path.getsize(log) > _LONG_LOG:
            super().close()
        else:
            _left_open.append(self.connection)
        self.claims.close()
