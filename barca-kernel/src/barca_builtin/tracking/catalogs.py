"""Lists the tables of a database file, with what its views read and its triggers write."""

from __future__ import annotations

import json
import os
import sqlite3
import sys
from collections.abc import Iterable
from contextlib import closing
from typing import Any

from barca.files import blocks_of
from barca.jobs import INSIDE_STEP
from barca.tuples import NamedTuple
from barca_builtin.sql.tables import usage_of

# It runs in a process of its own: DuckDB starts threads, and one process cannot see its own locks.
_ASK_DUCKDB = """
import duckdb, json, sys
options = dict(threads=1, autoinstall_known_extensions=False, autoload_known_extensions=False)
with duckdb.connect(sys.argv[1], read_only=True, config=options) as database:
    print(json.dumps(database.execute('''
        from (
            select database_name, 'table' as type, schema_name, table_name, sql from duckdb_tables()
            union all select database_name, 'view', schema_name, view_name, sql from duckdb_views()
                where not internal
            union all select database_name, 'view', schema_name, function_name, macro_definition
                from duckdb_functions() where not internal
        ) select * exclude (database_name) where database_name = current_database()
    ''').fetchall()))
"""


class Table(NamedTuple):
    exists: bool = True  # One that is gone stays listed, as the name of a table.
    sources: Iterable[str] = ()  # What it is a view of.
    cascades: Iterable[str] = ()  # What a write to it also writes, by a trigger or a foreign key.


def is_duckdb(path: str) -> bool:
    try:
        return next(blocks_of(path), b"")[8:12] == b"DUCK"
    except OSError:
        return False


def read_catalog(path: str) -> dict[str, Table] | None:
    """None if the file cannot be read now."""
    rows = _ask_duckdb(path) if is_duckdb(path) else _ask_sqlite(path)
    if rows is None:
        return None
    sources: dict[str, set[str]] = {}
    cascades: dict[str, set[str]] = {}
    for type, schema, bare, sql in rows:
        prefix = "" if schema == "main" else f"{schema.lower()}."
        name, usage = prefix + bare.lower(), usage_of(sql or "")
        its_sources = sources.setdefault(name, set())
        if type == "view":  # A name in it may have its database in front, or lack its schema.
            for parts in usage.reads:
                whole = ".".join(parts[-2:]).removeprefix("main.")
                its_sources |= {whole, prefix + whole, *(parts[-1:] if parts[2:] == () else ())}
        elif type == "trigger":
            cascades.setdefault(name, set()).update(parts[-1] for parts in usage.triggered)
        for parts in usage.parents:
            cascades.setdefault(parts[-1], set()).add(name)
    return {
        name: Table(True, sorted(found), sorted(cascades.get(name, ())))
        for name, found in sources.items()
    }


def _ask_sqlite(path: str) -> list[Any] | None:
    from urllib.parse import quote

    address = f"file:{quote(path, errors='surrogateescape')}?mode=ro"
    # Even a reader makes a log beside a file in WAL mode, and cannot remove it again.
    is_at_rest = next(blocks_of(path), b"")[18:20] == b"\2\2" and not os.path.exists(path + "-wal")
    listing = "select type, 'main', tbl_name, sql from sqlite_master where type != 'index'"
    try:
        with closing(
            sqlite3.connect(address + "&immutable=1" * is_at_rest, timeout=2, uri=True)
        ) as file:
            return file.execute(listing).fetchall()
    except sqlite3.Error:
        return None


def _ask_duckdb(path: str) -> list[Any] | None:
    import subprocess

    environment = {**os.environ, INSIDE_STEP: ""}  # So that a step waits for it, and does not fail.
    command = [sys.executable, "-P", "-c", _ASK_DUCKDB, path]
    asked = subprocess.run(command, capture_output=True, env=environment)
    return None if asked.returncode else list(json.loads(asked.stdout))
