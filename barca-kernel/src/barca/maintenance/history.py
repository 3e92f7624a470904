"""Removing old runs with their logs, old definitions, and the notes that nothing uses."""

from __future__ import annotations

import json
import os
from ast import literal_eval
from collections.abc import Collection, Sequence

from barca.maintenance.access import batches, live_runs
from barca.storage.ledger import SqlLedger

_ROW_BYTES = 250  # About what a run or a step takes in the ledger, without its text.
_ENDED = ("success", "failed", "cancelled", "error", "interrupted")
_BY_NODE = ("keys", "entries", "seal")  # Spaces of notes that only save time, named by node.


def ended_runs(ledger: SqlLedger) -> list[tuple[float, str, int]]:
    """(start, id, bytes) of each run that is over or has died, oldest first."""
    rows = ledger.query("SELECT coalesce(started, 0), run_id, status FROM runs")
    live = live_runs(ledger)
    logs = dict(ledger.query("SELECT run_id, sum(length(text) + 100) FROM logs GROUP BY run_id"))
    sql = f"SELECT run_id, sum(length(traceback) + {_ROW_BYTES}) FROM steps GROUP BY run_id"
    steps = dict(ledger.query(sql))
    # Version 0.1.0 could leave a row with no status, if a restore came as a server's run ended.
    return sorted(
        (started, id, int(_ROW_BYTES + logs.get(id, 0) + steps.get(id, 0)))
        for started, id, status in rows
        if status in (*_ENDED, None) or (status == "running" and id not in live)
    )


def drop_runs(ledger: SqlLedger, ids: Sequence[str]) -> None:
    for batch in batches([(id,) for id in ids]):
        with ledger.transaction() as db:
            for table in ("logs", "steps", "runs"):
                db.executemany(f"DELETE FROM {table} WHERE run_id = ?", batch)
            db.executemany("DELETE FROM notes WHERE space = 'outcome' AND name = ?", batch)


def drop_definitions(ledger: SqlLedger, before: float, forgotten: Collection[str]) -> None:
    """Old snapshots that no result came from. Only a forgotten node loses its latest."""
    with ledger.transaction() as db:
        used = set(ledger.query("SELECT DISTINCT node, definition FROM results"))
        rows = ledger.query("SELECT node, uid, definition, created FROM definitions ORDER BY uid")
        latest = {node: uid for node, uid, _, _ in rows}
        if unused := [
            (node, uid)
            for node, uid, definition, created in rows
            if (node, definition) not in used
            and (node in forgotten or (created < before and uid != latest[node]))
        ]:
            db.executemany("DELETE FROM definitions WHERE node = ? AND uid = ?", unused)
            # If a forgotten node comes back, its definition has to be recorded again.
            db.execute("DELETE FROM notes WHERE space = 'graph'")


def drop_notes(ledger: SqlLedger, root: str, inactive: Collection[str]) -> None:
    with ledger.transaction() as db:
        helpers = {name for (name,) in ledger.query("SELECT DISTINCT helpers FROM definitions")}
        parts = ledger.query("SELECT name, value FROM notes WHERE space = 'parts'")
        sources = {part for name, v in parts if name in helpers for part in json.loads(v).values()}
        recorded = ledger.lineages()
        latest = ledger.notes("latest")
        uids = {uid for (uid,) in ledger.query("SELECT uid FROM results")} if latest else set()
        runs = {id for (id,) in ledger.query("SELECT run_id FROM runs")}

        def is_unused(space: str, name: str) -> bool:
            if space in ("parts", "source"):
                return name not in (helpers if space == "parts" else sources)
            if space == "stamps":
                return not os.path.exists(os.path.join(root, literal_eval(name)))
            if space == "outcome":
                return name not in runs
            if space == "latest":
                return latest[name] not in uids
            if space == "failed" or space.startswith("readers "):
                return (node := name.partition("\n")[0]) in inactive and node not in recorded
            return space in _BY_NODE and name in inactive

        if unused := [n for n in ledger.query("SELECT space, name FROM notes") if is_unused(*n)]:
            db.executemany("DELETE FROM notes WHERE space = ? AND name = ?", unused)
