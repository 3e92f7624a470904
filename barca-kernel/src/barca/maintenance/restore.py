"""Puts a backup's rows in place of the ledger's, in one transaction, so that runs can go on."""

from __future__ import annotations

import os
import re
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from barca.digests import digest_file
from barca.errors import StorageError, UsageError
from barca.maintenance import backup
from barca.maintenance.access import is_empty, live_runs, pages, tables_of, turn
from barca.storage.folder import ARTIFACT_NAME
from barca.storage.ledger import DamagedLedger, SqlLedger
from barca.storage.schema import TABLES, create_tables, readable

if TYPE_CHECKING:
    from barca.kernel import Kernel

# These notes speak of files outside the store, and of work to do. A restore takes neither back.
_OUTSIDE = "(space IN ('latest', 'held', 'queue') OR substr(space, 1, 6) = 'sinks ')"
# Nor does it repeat a tick or undo a pause: these come from the backup only where there are none.
_SCHEDULES = "space IN ('schedule', 'paused')"
_BY_RUN = ("runs", "steps", "logs")


def restore(kernel: Kernel, source: str) -> dict[str, Any]:
    """The present ledger is kept: as a backup without artifacts or, if damaged, as it is."""
    source = os.path.realpath(source)
    with closing(_open(source)) as copy:
        kept = None
        try:
            tables_of(kernel.ledger).check()
        except DamagedLedger as damage:
            kept = damage.set_aside()
        ledger = tables_of(kernel.ledger)
        with turn(ledger):
            files = backup.files_named(copy)
            lost = [name for name in files if not _put_back(kernel, name, files[name], source)]
            # In one transaction, so that nothing is recorded too late for the copy and then lost.
            with ledger.transaction() as db:
                if not is_empty(ledger):
                    kept = backup.default_place(kernel, "before-restore-")
                    with backup.new_folder(kept) as folder:
                        backup.copy_ledger(db, folder)
                _replace_rows(ledger, db, copy)
        counts = {**backup.summary(copy), "artifacts": len(files) - len(lost)}
    return {"path": source, **counts, "missing": lost, "previous": kept}


def _open(source: str) -> sqlite3.Connection:
    """A checked, private copy of a backup's ledger, in this version's format."""
    path = Path(source, backup.LEDGER)
    if not path.is_file():
        raise UsageError(f"{source} is not a backup", "Name a folder that `barca backup` made.")
    copy = sqlite3.connect("", isolation_level=None)  # In a temporary file.
    try:
        with closing(sqlite3.connect(path.as_uri() + "?mode=ro", uri=True)) as original:
            original.backup(copy)
        found = readable(copy.execute("PRAGMA user_version").fetchone()[0], source)
        if (verdict := copy.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict.splitlines()[-1])
        if not found or not copy.execute("SELECT salt FROM meta").fetchall():
            raise sqlite3.DatabaseError("it holds no ledger")
        create_tables(copy, found)
    except BaseException as error:
        copy.close()
        if isinstance(error, sqlite3.Error):
            remedy = "Use another backup. Nothing has been changed."
            raise StorageError(f"cannot read the backup {source}: {error}", remedy) from error
        raise
    copy.execute(f"DELETE FROM notes WHERE {_OUTSIDE}")
    copy.execute("DELETE FROM runs WHERE status IS NULL")  # Version 0.1.0 could leave such rows.
    copy.execute("UPDATE runs SET status = 'interrupted' WHERE status IN ('pending', 'running')")
    return copy


def _put_back(kernel: Kernel, name: str, digest: str, source: str) -> bool:
    """Whether the store now has the artifact, whole."""
    if not re.fullmatch(ARTIFACT_NAME, name):  # It would be a path.
        return False
    artifacts, path = kernel.artifacts, os.path.join(source, backup.ARTIFACTS, name)
    with suppress(FileNotFoundError):
        if digest_file(artifacts.fetch(name)) == digest:
            return True
    if not os.path.isfile(path) or digest_file(path) != digest:
        return False
    staged = artifacts.stage()
    try:
        artifacts.put(shutil.copyfile(path, staged), name)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(staged)
    return True


def _replace_rows(ledger: SqlLedger, db: Any, copy: sqlite3.Connection) -> None:
    # Runs that are going on, or waiting to, keep their records and add their results later.
    pending = [row["run_id"] for row in ledger.runs(status=["pending"])]
    going = list({*live_runs(ledger), *pending, *ledger.notes("queue")})
    kept = {t: ledger.among(f"SELECT * FROM {t} WHERE run_id IN", (), going) for t in _BY_RUN}
    kept["notes"] = ledger.query(f"SELECT * FROM notes WHERE {_OUTSIDE} OR {_SCHEDULES}")
    # Past both revisions, so that every run sees that the heads have moved.
    salt, revision = copy.execute("SELECT salt, revision FROM meta").fetchone()
    db.execute(
        "UPDATE meta SET salt = ?, revision = ?", (salt, max(revision, ledger.revision()) + 1)
    )
    for table in (table for table in TABLES if table != "meta"):
        db.execute(f"DELETE FROM {table}")
        if kept.get(table):
            backup.insert(db, table, kept[table])
        for rows in pages(copy, f"SELECT * FROM {table}"):
            backup.insert(db, table, rows)
