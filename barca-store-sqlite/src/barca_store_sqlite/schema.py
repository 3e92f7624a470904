"""The ledger's tables, as migrations. A released one never changes: add the next, and raise `FORMAT`.

Only the process that `migrations.py` starts imports this module.
"""

from __future__ import annotations

import json
import sqlite3
from contextlib import closing

from sqlite_utils import Database, Migrations

from barca_store_sqlite.conversions import add_salt, convert_to_format_2
from barca_store_sqlite.rows import FORMAT

migrations = Migrations("barca")


@migrations(name="0001_initial")
def initial(db: Database) -> None:
    """A backup of format 1 has these tables, and no record of this migration."""
    if db.table("meta").exists():
        return
    _create(db, "meta", dict(salt=str, revision=int))
    # Append-only. `run_hash` is the cache key, which several results may have.
    results = dict(
        node=str, key=str, run_hash=str, uid=int, definition=str, basis=str, version=str,
        content=str, format=str, digest=str, size=int, data=bytes, reads=str, created=float,
        run_id=str,
    )  # fmt: skip
    db.table("results").create(
        results, pk=("node", "run_hash", "uid"), not_null=results.keys() - {"data"}
    )
    # Each step's current result.
    heads = dict(node=str, key=str, run_hash=str, uid=int)
    _create_clustered(db, "heads", heads, ("node", "key"))
    definitions = dict(
        node=str, uid=int, definition=str, location=str, line=int, kind=str, body=str, helpers=str,
        source=str, created=float,
    )  # fmt: skip
    _create(db, "definitions", definitions, ("node", "uid", "definition", "location"))
    runs = dict(
        run_id=str, command=str, target=str, job=str, status=str, triggered_by=str, started=float,
        elapsed=float, steps_total=int, steps_executed=int, steps_cached=int, attempts=int,
        error=str, failed_node=str, detail=str,
    )  # fmt: skip
    db.table("runs").create(runs, pk="run_id")
    db.table("runs").create_index(["started"], "runs_by_start")
    db.table("runs").create_index(["status", "started"], "runs_by_status")
    steps = dict(
        run_id=str, seq=int, node=str, key=str, status=str, detail=str, run_hash=str, attempts=int,
        started=float, elapsed=float, error=str, traceback=str,
    )  # fmt: skip
    _create_clustered(db, "steps", steps, ("run_id", "seq"))
    db.table("steps").create_index(["node", "started"], "steps_by_node")
    logs = dict(run_id=str, seq=int, node=str, key=str, stream=str, ts=float, text=str)
    _create(db, "logs", logs, ("run_id", "seq"))
    # The state tables: `space` is a table's name, `name` a key, and `value` its entry as JSON.
    _create(db, "notes", dict(space=str, name=str, value=str), ("space", "name"))


@migrations(name="0002_writes_params_pins")
def writes_params_and_pins(db: Database) -> None:
    db.table("results").add_column("writes", str, not_null_default="")
    db.table("results").add_column("params", str, not_null_default="")
    db.table("results").add_column("notes", str, not_null_default="")
    db.table("steps").add_column("import_seconds", float, not_null_default=0)
    _create(db, "pins", dict(node=str, key=str, run_hash=str, uid=int), ("node", "key"))
    convert_to_format_2(db.conn)


def _create(
    db: Database, name: str, columns: dict[str, type], key: tuple[str, ...] | None = None
) -> None:
    db.table(name).create(columns, pk=key, not_null=list(columns))


def _create_clustered(
    db: Database, name: str, columns: dict[str, type], key: tuple[str, ...]
) -> None:
    """A table that is stored in its key's index, which sqlite-utils has no option for."""
    sql = db.create_table_sql(name, columns, pk=key, not_null=list(columns))
    db.execute(f"{sql.strip().removesuffix(';')} WITHOUT ROWID")


def _database(connection: sqlite3.Connection) -> Database:
    return Database(connection, execute_plugins=False, recursive_triggers=False)


def apply(path: str, journal_mode: str) -> None:
    with closing(sqlite3.connect(path, timeout=120, isolation_level=None)) as connection:
        connection.execute(f"PRAGMA journal_mode = {journal_mode}")
        db = _database(connection)
        connection.execute("BEGIN IMMEDIATE")
        with connection:
            migrations.apply(db)
            add_salt(connection)
            connection.execute(f"PRAGMA user_version = {FORMAT}")


def print_declarations() -> None:
    """As JSON, by migration: the statements with which it changes the schema."""
    db = _database(sqlite3.connect(":memory:", isolation_level=None))
    migrations.ensure_migrations_table(db)
    names = [migration.name for migration in migrations.pending(db)]
    declared = {}
    for name, following in zip(names, [*names[1:], None], strict=True):
        executed: list[str] = []
        db.conn.set_trace_callback(executed.append)
        migrations.apply(db, stop_before=following)
        declared[name] = [sql for sql in executed if sql.startswith(("CREATE", "ALTER", "DROP"))]
    print(json.dumps(declared))
