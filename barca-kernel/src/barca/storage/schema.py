"""The ledger's tables, in SQL that SQLite and PostgreSQL both take (where BLOB is BYTEA).

A released migration never changes: add a new one. The store's format is how many it has had.
"""

import os
from typing import Any

from barca.errors import StorageError

MIGRATIONS: dict[str, list[str]] = {
    "0001_initial": [
        "CREATE TABLE meta (salt TEXT NOT NULL, revision BIGINT NOT NULL)",
        # Append-only. One run hash may have several results, each with its own reads.
        """CREATE TABLE results (
            node TEXT NOT NULL, key TEXT NOT NULL, run_hash TEXT NOT NULL, uid BIGINT NOT NULL,
            definition TEXT NOT NULL, basis TEXT NOT NULL, version TEXT NOT NULL,
            content TEXT NOT NULL, format TEXT NOT NULL, digest TEXT NOT NULL,
            size BIGINT NOT NULL, data BLOB, reads TEXT NOT NULL,
            created DOUBLE PRECISION NOT NULL, run_id TEXT NOT NULL,
            PRIMARY KEY (node, run_hash, uid))""",
        # Each step's current result: the one last computed or served.
        """CREATE TABLE heads (
            node TEXT NOT NULL, key TEXT NOT NULL, run_hash TEXT NOT NULL, uid BIGINT NOT NULL,
            PRIMARY KEY (node, key)) WITHOUT ROWID""",
        # Append-only. The notes of the spaces "parts" and "source" hold what `helpers` digests.
        """CREATE TABLE definitions (
            node TEXT NOT NULL, uid BIGINT NOT NULL, definition TEXT NOT NULL,
            location TEXT NOT NULL, line INTEGER NOT NULL, kind TEXT NOT NULL,
            body TEXT NOT NULL, helpers TEXT NOT NULL, source TEXT NOT NULL,
            created DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (node, uid, definition, location))""",
        """CREATE TABLE runs (
            run_id TEXT PRIMARY KEY, command TEXT, target TEXT, job TEXT, status TEXT,
            triggered_by TEXT, started DOUBLE PRECISION, elapsed DOUBLE PRECISION,
            steps_total BIGINT, steps_executed BIGINT, steps_cached BIGINT, attempts BIGINT,
            error TEXT, failed_node TEXT, detail TEXT)""",
        "CREATE INDEX runs_by_start ON runs (started)",
        "CREATE INDEX runs_by_status ON runs (status, started)",
        # The steps that were not served from the cache.
        """CREATE TABLE steps (
            run_id TEXT NOT NULL, seq BIGINT NOT NULL, node TEXT NOT NULL, key TEXT NOT NULL,
            status TEXT NOT NULL, detail TEXT NOT NULL, run_hash TEXT NOT NULL,
            attempts INTEGER NOT NULL, started DOUBLE PRECISION NOT NULL,
            elapsed DOUBLE PRECISION NOT NULL, error TEXT NOT NULL, traceback TEXT NOT NULL,
            PRIMARY KEY (run_id, seq)) WITHOUT ROWID""",
        "CREATE INDEX steps_by_node ON steps (node, started)",
        # Each row holds whole lines.
        """CREATE TABLE logs (
            run_id TEXT NOT NULL, seq BIGINT NOT NULL, node TEXT NOT NULL, key TEXT NOT NULL,
            stream TEXT NOT NULL, ts DOUBLE PRECISION NOT NULL, text TEXT NOT NULL,
            PRIMARY KEY (run_id, seq))""",
        """CREATE TABLE notes (
            space TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL,
            PRIMARY KEY (space, name))""",
    ],
}
FORMAT = len(MIGRATIONS)
TABLES = ("meta", "results", "heads", "definitions", "runs", "steps", "logs", "notes")


def readable(found: int, place: str) -> int:
    """The format that a store was found to have, unless it is a later one than this."""
    if found > FORMAT:
        raise StorageError(
            f"{place} has store format {found}, and this version of Barca reads up to {FORMAT}",
            "Upgrade Barca. The store has not been touched.",
        )
    return found


def create_tables(connection: Any, found: int = 0) -> None:
    """Bring a database that nobody else is using from the format `found` up to this one."""
    for statements in list(MIGRATIONS.values())[found:]:
        for statement in statements:
            connection.execute(statement)


def new_salt() -> tuple[str, tuple[str]]:
    """The statement that gives a new store its one row of `meta`."""
    sql = "INSERT INTO meta SELECT ?, 0 WHERE NOT EXISTS (SELECT 1 FROM meta)"
    return sql, (os.urandom(16).hex(),)
