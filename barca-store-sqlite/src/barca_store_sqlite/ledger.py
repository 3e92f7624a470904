"""The ledger in one SQLite file, in WAL mode."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from barca.config import Config
from barca.errors import DamagedLedger, StorageError
from barca_store_sqlite.leases import FileLeases
from barca_store_sqlite.rows import (
    COLUMNS,
    FORMAT,
    RUN_STATUSES,
    STEP_STATUSES,
    Garbled,
    parse,
    readable,
    too_old,
)
from barca_store_sqlite.sql_ledger import SqlLedger

FILE = "ledger.db"
_LONG_LOG = 400_000  # The first connection reads the whole log, so a long one is folded in.
_LOG_LIMIT = 8 << 20  # What the log shrinks back to after a large commit.
_PATIENCE = 120  # Seconds to wait for another writer.
_TYPES = {"TEXT", "INTEGER", "BIGINT", "REAL", "DOUBLE PRECISION", "BLOB"}  # Of any format.
_left_open: list[sqlite3.Connection] = []


def open_ledger(config: Config, create: bool) -> SqliteLedger | None:
    path = os.path.join(config.state, FILE)
    if not create and not os.path.exists(path):
        return None
    try:
        if config.is_read_only:
            return SqliteLedger(path, is_read_only=True) if os.path.getsize(path) else None
        config.make_state()
        return SqliteLedger(path, keep_log=config.may_fork)
    except (sqlite3.Error, OSError, UnicodeDecodeError, Garbled) as error:
        raise explain(error, path) from error


def explain(error: Exception, path: str) -> StorageError:
    name = getattr(error, "sqlite_errorname", "")
    garbled = ("no such table", "no such column", "Could not decode", "unsupported file format")
    if isinstance(error, UnicodeDecodeError):  # SQLite's message quotes the damage.
        return damaged(path, "its schema is garbled")
    if isinstance(error, Garbled):
        return damaged(path, str(error))
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or str(error).startswith(garbled):
        return damaged(path, str(error))
    if name.startswith("SQLITE_BUSY"):
        remedy = "Another program is holding it locked. Close that program and try again."
    else:
        remedy = (
            "Check that the disk has free space (`barca gc` makes some) and the folder is writable."
        )
    return StorageError(f"cannot use the ledger {path}: {error}", remedy)


def damaged(path: str, why: str) -> DamagedLedger:
    return DamagedLedger(
        f"the ledger {path} is damaged: {why}",
        "Put a backup in its place with `barca restore`, or move it away to start afresh.",
        set_aside=lambda: _set_aside(path),
    )


def _set_aside(path: str) -> str:
    aside = f"{path}.damaged-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}"
    for suffix in ("-wal", "-shm", ""):  # The log goes first, or a new ledger might take it up.
        with suppress(FileNotFoundError):
            os.rename(path + suffix, aside + suffix)
    return aside


def check_file(ledger: SqlLedger) -> None:
    """Read all of a SQLite ledger, and raise `Garbled` if it is damaged."""
    if (verdict := ledger.query("PRAGMA integrity_check(1)")[0][0]) != "ok":
        raise Garbled(verdict.splitlines()[-1])
    for table, columns in COLUMNS.items():
        found = ledger.query("SELECT name, type FROM pragma_table_info(?)", [table])
        if {name for name, type in found if type in _TYPES} != set(columns.split(", ")):
            raise Garbled(f"its table `{table}` is not as Barca made it")
    for table, statuses in ("runs", RUN_STATUSES), ("steps", STEP_STATUSES):
        if any(s not in statuses for (s,) in ledger.query(f"SELECT DISTINCT status FROM {table}")):
            raise Garbled(f"a status in its table `{table}` is garbled")
    # SQLite also objects to a NaN, so Python has the last word.
    for (detail,) in ledger.query(
        "SELECT detail FROM runs WHERE detail <> '' AND NOT json_valid(detail)"
    ):
        parse(detail)


def _read_only(path: str) -> str:
    from pathlib import Path

    return f"{Path(path).as_uri()}?mode=ro"


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except FileNotFoundError:
        return 0


class SqliteLedger(SqlLedger):
    connection: sqlite3.Connection

    def __init__(self, path: str, keep_log: bool = False, is_read_only: bool = False) -> None:
        self.path = path
        self.keep_log = keep_log
        name = _read_only(path) if is_read_only else path
        connection = sqlite3.connect(
            name, timeout=_PATIENCE, isolation_level=None, check_same_thread=False, uri=is_read_only
        )
        try:
            # In WAL mode a power cut may then lose the last commits, but never corrupts the file.
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute(f"PRAGMA journal_size_limit = {_LOG_LIMIT}")
            if readable(connection.execute("PRAGMA user_version").fetchone()[0], path) < FORMAT:
                from barca_store_sqlite.migrations import migrate

                if is_read_only:
                    raise too_old(path)
                migrate(path)
            super().__init__(connection)
        except BaseException:
            if _size(path + "-wal"):  # Closing would fold it into a file that is to stay untouched.
                _left_open.append(connection)
            else:
                connection.close()
            raise
        self.file = os.stat(path)
        self.leases = FileLeases.at(os.path.join(os.path.dirname(path), "claims.lock"))

    def is_attached(self) -> bool:
        try:
            return os.path.samestat(self.file, os.stat(self.path))
        except FileNotFoundError:
            return False

    def explain(self, error: Exception) -> Exception:
        return explain(error, self.path)

    def start(self, begin: str) -> None:
        """In short waits, since Ctrl-C cannot interrupt one."""
        deadline = time.monotonic() + _PATIENCE
        self.connection.execute("PRAGMA busy_timeout = 200")
        try:
            while True:
                try:
                    return super().start(begin)
                except sqlite3.OperationalError as error:
                    if "BUSY" not in error.sqlite_errorname or time.monotonic() > deadline:
                        raise
        finally:
            self.connection.execute(f"PRAGMA busy_timeout = {_PATIENCE * 1000}")

    def size(self) -> int:
        return int(self.query("PRAGMA page_count")[0][0] * self._page_size())

    def _page_size(self) -> int:
        return int(self.query("PRAGMA page_size")[0][0])

    def check(self) -> None:
        with self.explaining():
            check_file(self)

    def compact(self) -> None:
        free = self.query("PRAGMA freelist_count")[0][0] * self._page_size()
        if free > self.size() / 10:
            self.query("VACUUM")
        self.query("PRAGMA wal_checkpoint(PASSIVE)")

    def acquire(self, names: Sequence[str]) -> list[bool]:
        try:
            return self.leases.acquire(names)
        except OSError as error:
            raise self.explain(error) from error

    def release(self, names: Iterable[str]) -> None:
        self.leases.release(names)

    def close(self) -> None:
        """Closing folds the log into the file and syncs both, which takes longer than a small run.
        A process that is about to exit leaves a short log for the next one instead."""
        if self.keep_log and 0 < _size(self.path + "-wal") <= _LONG_LOG:
            _left_open.append(self.connection)
        else:
            super().close()
        self.leases.close()
