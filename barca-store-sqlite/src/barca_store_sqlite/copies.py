"""The contents of any ledger as one SQLite file, which is how a backup holds them."""

from __future__ import annotations

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from barca.errors import StorageError
from barca.maintenance import Contents
from barca_store_sqlite.ledger import check_file
from barca_store_sqlite.migrations import migrate_copy
from barca_store_sqlite.rows import FORMAT, Garbled, readable
from barca_store_sqlite.sql_ledger import SqlLedger


class _NewCopy(SqlLedger):
    def explain(self, error: Exception) -> Exception:
        return OSError(str(error))


class _OldCopy(SqlLedger):
    def __init__(self, connection: sqlite3.Connection, place: str) -> None:
        self.place = place
        super().__init__(connection)

    def explain(self, error: Exception) -> Exception:
        return _unreadable(self.place, error)


def _unreadable(place: str, error: Exception) -> StorageError:
    remedy = "Use another backup. Nothing has been changed."
    return StorageError(f"cannot read the backup {place}: {error}", remedy)


def write_copy(contents: Contents, path: str) -> None:
    """Make a new file. Raises `OSError` if it cannot be written."""
    migrate_copy(path)
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        _NewCopy(connection).replace(contents)


@contextmanager
def read_copy(path: str) -> Iterator[Contents]:
    """What a file of any format holds, once it is known to be whole. The file is not changed."""
    place = os.path.dirname(path)
    with ExitStack() as stack:
        private = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "copy.db")
        try:
            if _duplicate(path, private) < FORMAT:
                migrate_copy(private)
            connection = sqlite3.connect(private, isolation_level=None)
            copy = _OldCopy(stack.enter_context(closing(connection)), place)
            check_file(copy)
        except (sqlite3.Error, OSError, UnicodeDecodeError, Garbled) as error:
            raise _unreadable(place, error) from error
        yield stack.enter_context(copy.contents())


def _duplicate(path: str, duplicate: str) -> int:
    """Returns its format."""
    with closing(sqlite3.connect(duplicate)) as copy:
        with closing(sqlite3.connect(Path(path).as_uri() + "?mode=ro", uri=True)) as original:
            original.backup(copy)
        found = readable(copy.execute("PRAGMA user_version").fetchone()[0], os.path.dirname(path))
        if not found or not copy.execute("SELECT salt FROM meta").fetchall():
            raise Garbled("it holds no ledger")
        return found
