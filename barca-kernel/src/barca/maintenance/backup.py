"""Backups: a folder with the ledger's rows in a SQLite file, and the artifacts that they name.

Rows are copied one by one, so a backup of one kind of store can be restored into another.
"""

from __future__ import annotations

import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from barca.digests import digest_file
from barca.errors import StorageError, UsageError
from barca.maintenance.access import is_empty, pages, tables_of, turn
from barca.records import artifact_name
from barca.storage.folder import copy_permissions
from barca.storage.schema import FORMAT, TABLES, create_tables

if TYPE_CHECKING:
    from barca.kernel import Kernel

LEDGER, ARTIFACTS = "ledger.db", "artifacts"


def default_place(kernel: Kernel, label: str = "") -> str:
    name = f"{kernel.config.env}-{label}{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    return os.path.join(kernel.config.home, "backups", name)


def backup(kernel: Kernel, destination: str | None = None) -> dict[str, Any]:
    """Copy the store as it is at one moment. The folder appears only when it is complete."""
    ledger = tables_of(kernel.reader)
    if is_empty(ledger):
        raise UsageError(
            f"the environment '{kernel.config.env}' has nothing to back up", "Run something first."
        )
    destination = os.path.realpath(destination or default_place(kernel))
    with turn(ledger), new_folder(destination) as folder:
        ledger.check()
        with ledger.transaction(reading=True) as db:
            copy_ledger(db, folder)
        with closing(sqlite3.connect(os.path.join(folder, LEDGER))) as copy:
            counts, files = summary(copy), files_named(copy)
        os.mkdir(os.path.join(folder, ARTIFACTS))
        lost = [name for name in files if not _copy_artifact(kernel, name, files[name], folder)]
        _sync(os.path.join(folder, ARTIFACTS))
        size = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
    copied = len(files) - len(lost)
    return {"path": destination, **counts, "artifacts": copied, "bytes": size, "missing": lost}


@contextmanager
def new_folder(destination: str) -> Iterator[str]:
    if os.path.lexists(destination) and not (
        os.path.isdir(destination) and not os.listdir(destination)
    ):
        raise UsageError(f"{destination} is already there", "Name a new or an empty folder.")
    destination = os.path.realpath(destination)
    folder = f"{destination}.partial-{os.urandom(4).hex()}"
    try:
        os.makedirs(folder)
        try:
            copy_permissions(destination, folder)  # It takes the place of an empty folder.
            yield folder
            os.rename(folder, destination)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        _sync(os.path.dirname(destination))
    except (OSError, sqlite3.Error) as error:
        raise _unwritable(destination, error) from error


def _sync(path: str) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def _unwritable(place: str, error: Exception) -> StorageError:
    remedy = "Check that the disk has free space and the folder is writable."
    return StorageError(f"cannot write the backup {place}: {error}", remedy)


def copy_ledger(db: Any, folder: str) -> None:
    """`db` is the ledger's connection, in a transaction."""
    with closing(sqlite3.connect(os.path.join(folder, LEDGER))) as copy, copy:
        copy.execute("BEGIN")
        create_tables(copy)
        copy.execute(f"PRAGMA user_version = {FORMAT}")
        for table in TABLES:
            for rows in pages(db, f"SELECT * FROM {table}"):
                try:
                    insert(copy, table, rows)
                except sqlite3.Error as error:  # Or the ledger would take the blame.
                    raise _unwritable(folder, error) from error


def insert(connection: Any, table: str, rows: list[Any]) -> None:
    marks = ",".join("?" * len(rows[0]))
    connection.executemany(f"INSERT INTO {table} VALUES ({marks}) ON CONFLICT DO NOTHING", rows)


def summary(copy: sqlite3.Connection) -> dict[str, int]:
    tables = ("results", "runs")
    return {table: copy.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables}


def files_named(copy: sqlite3.Connection) -> dict[str, str]:
    """The digest of each artifact that a copy's results need."""
    rows = copy.execute("SELECT DISTINCT format, digest FROM results WHERE data IS NULL")
    return {artifact_name((format, digest, 0, None)): digest for format, digest in rows}


def _copy_artifact(kernel: Kernel, name: str, digest: str, folder: str) -> bool:
    with suppress(FileNotFoundError):
        path = shutil.copyfile(kernel.artifacts.fetch(name), os.path.join(folder, ARTIFACTS, name))
        if digest_file(path) == digest:
            _sync(path)
            return True
        os.unlink(path)
    return False
