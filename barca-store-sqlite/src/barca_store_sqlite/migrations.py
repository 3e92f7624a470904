"""Brings a ledger up to this version's format. Several processes may try at once."""

from __future__ import annotations

import fcntl
import os
import sqlite3
from collections.abc import Callable

from sqlite_utils import Database, Migrations

from barca.storage.schema import FORMAT, MIGRATIONS, new_salt
from barca_store_sqlite.ledger import stored_format


def _running(statements: list[str]) -> Callable[[Database], None]:
    def migration(db: Database) -> None:
        for statement in statements:
            db.execute(statement)

    return migration


def migrate(connection: sqlite3.Connection, path: str) -> None:
    migrations = Migrations("barca")
    for name, statements in MIGRATIONS.items():
        migrations(name=name)(_running(statements))
    # Switching to WAL fails at once, without waiting, if another process is switching too.
    with open(os.path.join(os.path.dirname(path), "migration.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if stored_format(connection, path) == FORMAT:
            return
        connection.execute("PRAGMA journal_mode = WAL")
        db = Database(connection, execute_plugins=False, recursive_triggers=False)
        connection.execute("BEGIN IMMEDIATE")
        with connection:
            migrations.apply(db)
            connection.execute(*new_salt())
            connection.execute(f"PRAGMA user_version = {FORMAT}")
