"""Brings a ledger up to this version's format. Several processes may try at once.

This happens in a process of its own. sqlite-utils imports pandas and numpy wherever it finds them,
which would cost the caller 100 MB, and leave it unable to fork its workers.
"""

from __future__ import annotations

import fcntl
import os
import sqlite3
import sys
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

from barca.storage.schema import FORMAT, MIGRATIONS, new_salt

if TYPE_CHECKING:
    from sqlite_utils import Database


def migrate(path: str) -> None:
    import subprocess

    code = (
        f"import sys; sys.path[:] = {list(map(str, sys.path))!a}; "
        f"sys.modules.update(pandas=None, numpy=None); import {__name__} as m; m.apply({path!a})"
    )
    # Switching to WAL fails at once, without waiting, if another process is switching too.
    with open(os.path.join(os.path.dirname(path), "migration.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with closing(sqlite3.connect(path, timeout=120)) as connection:
            if connection.execute("PRAGMA user_version").fetchone()[0] >= FORMAT:
                return
        # It shares the lock, which so lasts until it is done, even if this process dies.
        done = subprocess.run([sys.executable, "-P", "-c", code], stdin=lock, capture_output=True)
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines() or ["its set-up was killed"]
        raise OSError(lines[-1])


def apply(path: str) -> None:
    from sqlite_utils import Database, Migrations

    migrations = Migrations("barca")
    for name, statements in MIGRATIONS.items():
        migrations(name=name)(_running(statements))
    with closing(sqlite3.connect(path, timeout=120, isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        db = Database(connection, execute_plugins=False, recursive_triggers=False)
        connection.execute("BEGIN IMMEDIATE")
        with connection:
            migrations.apply(db)
            connection.execute(*new_salt())
            connection.execute(f"PRAGMA user_version = {FORMAT}")


def _running(statements: list[str]) -> Callable[[Database], None]:
    def migration(db: Database) -> None:
        for statement in statements:
            db.execute(statement)

    return migration
