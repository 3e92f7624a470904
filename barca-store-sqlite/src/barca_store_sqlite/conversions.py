"""What migrations do to the rows that are already there, in SQLite and in PostgreSQL."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from barca.records import Json
    from barca_store_sqlite.rows import Connection


def add_salt(db: Connection) -> None:
    """Give a new store its one row of `meta`."""
    sql = "INSERT INTO meta SELECT ?, 0 WHERE NOT EXISTS (SELECT 1 FROM meta)"
    db.execute(sql, [os.urandom(16).hex()])


def convert_to_format_2(db: Connection) -> None:
    _move_writes_out_of_reads(db)
    # Such a summary only saves time, and the next run makes a new one.
    db.execute("DELETE FROM notes WHERE space = 'seal' AND value LIKE ?", ['%["wrote"%'])
    # Format 1 put a run in parts, so a restore in the middle of one could leave only the last.
    db.execute("DELETE FROM runs WHERE status IS NULL")
    db.execute(
        "UPDATE runs SET command = coalesce(command, ''), job = coalesce(job, ''), "
        "triggered_by = coalesce(triggered_by, ''), started = coalesce(started, 0) "
        "WHERE command IS NULL OR job IS NULL OR triggered_by IS NULL OR started IS NULL"
    )


def _move_writes_out_of_reads(db: Connection) -> None:
    """Format 1 listed a file that a step wrote among its reads, with the kind "wrote"."""
    where = "WHERE node = ? AND run_hash = ? AND uid = ?"
    writers = db.execute(
        "SELECT node, run_hash, uid FROM results WHERE reads LIKE ?", ['%["wrote"%']
    )
    for id in writers.fetchall():  # One at a time, since each may have thousands of reads.
        ((text,),) = db.execute(f"SELECT reads FROM results {where}", id).fetchall()
        try:
            entries = json.loads(text)
        except ValueError:  # It is garbled, which `barca doctor` reports. The rest has to open.
            continue
        reads = _compact([[kind, *rest] for kind, *rest in entries if kind != "wrote"])
        writes = _compact([[kind, *rest] for kind, *rest in entries if kind == "wrote"])
        db.execute(f"UPDATE results SET reads = ?, writes = ? {where}", [reads, writes, *id])


def _compact(entries: list[Json]) -> str:
    return json.dumps(entries, separators=(",", ":")) if entries else ""


BY_FORMAT = {2: convert_to_format_2}
