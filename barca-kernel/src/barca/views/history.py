"""Past runs, their steps and their logs."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from barca import keys
from barca.engine.run import run_claim
from barca.errors import NotFound
from barca.views.times import precise, timestamp

if TYPE_CHECKING:
    from barca.protocols import Ledger

Json = dict[str, Any]
RECENT = 10_000


def settled(ledger: Ledger, row: Json) -> Json:
    """A run whose process has died is `interrupted`, whatever it last wrote."""
    claim = run_claim(row["run_id"])
    if row["status"] != "running" or not ledger.claim([claim])[0]:
        return row
    ledger.release([claim])
    row = ledger.runs(run_id=[row["run_id"]])[0]  # It may have ended just now.
    return {**row, "status": "interrupted"} if row["status"] == "running" else row


def run_entry(row: Json) -> Json:
    started, elapsed = row["started"], row["elapsed"]
    detail = json.loads(row["detail"] or "{}")
    counts = ("steps_total", "steps_executed", "steps_cached", "attempts")
    return {
        **{
            name: row[name]
            for name in ("run_id", "command", "target", "job", "status", "triggered_by")
        },
        "files": detail.get("files", []),
        "started_at": timestamp(started),
        "finished_at": None if elapsed is None else timestamp(started + elapsed),
        "elapsed_seconds": elapsed,
        **{name: row[name] or 0 for name in counts},
        "client_run_id": None,
        "scheduled_at": detail.get("scheduled_at"),
        "schedule_id": detail.get("schedule_id"),
        "error": row["error"],
        "failed_node": row["failed_node"],
        "failure": {"node": row["failed_node"], "error": row["error"]} if row["error"] else None,
    }


def history(ledger: Ledger, limit: int | None = None, offset: int = 0, **filters: Any) -> Json:
    """`filters` are those of `Ledger.runs`."""
    wanted = filters.get("status", ())
    if "running" in wanted or "interrupted" in wanted:  # The ledger cannot tell these two apart.
        rows = ledger.runs(**{**filters, "status": [*wanted, "running"]})
        rows = [row for row in (settled(ledger, row) for row in rows) if row["status"] in wanted]
        total, rows = len(rows), rows[offset:][:limit]
    else:
        rows = [settled(ledger, row) for row in ledger.runs(limit, offset, **filters)]
        total = ledger.count_runs(**filters)
    return {
        "runs": [run_entry(row) for row in rows],
        "total": total,
        "truncated": len(rows) < total,
    }


def find_run(ledger: Ledger, run_id: str | None) -> Json:
    """The row of a run, or of the latest."""
    rows = (
        ledger.runs(1, run_id=[run_id])
        if run_id and run_id.isprintable()
        else []
        if run_id
        else ledger.runs(1)
    )
    if not rows:
        problem = f"no run has the id '{run_id}'" if run_id else "nothing has run yet"
        raise NotFound(problem, "Run `barca history` to see the runs.")
    return settled(ledger, rows[0])


def step_entry(row: Json) -> Json:
    return {
        "node_id": row["node"],
        "partition_key": keys.label(row["key"]) or None,
        "run_id": row["run_id"],
        "status": "success" if row["status"] == "ran" else row["status"],
        "detail": row["detail"],
        "run_hash": row["run_hash"] or None,
        "attempts": row["attempts"],
        "created_at": timestamp(row["started"]),
        "started": row["started"],
        "elapsed_seconds": row["elapsed"],
        "error": row["error"] or None,
        "error_message": row["error"] or None,
        "error_traceback": row["traceback"] or None,
    }


def run_detail(ledger: Ledger, run_id: str | None, limit: int | None = 1000) -> Json:
    row = find_run(ledger, run_id)
    steps = ledger.steps(run_id=row["run_id"], limit=None if limit is None else limit + 1)
    shown = [step_entry(step) for step in steps[:limit]]
    truncated = len(shown) < len(steps)
    page = {"total": row["steps_executed"] if truncated else len(shown), "truncated": truncated}
    return {"run": run_entry(row), "steps": shown, "truncated": truncated, "steps_page": page}


def drafts(ledger: Ledger, run_id: str) -> list[Json]:
    """The lines that a run's steps are still drawing, in the form of `Ledger.logs`."""
    return ledger.notes("drafts", [run_id]).get(run_id, [])  # type: ignore[no-any-return]


def log_lines(blocks: list[Json], step: str | None = None, stream: str | None = None) -> list[Json]:
    """The lines of `Ledger.logs`, perhaps only one node's or step's, or one stream's."""
    lines = []
    for block in blocks:
        node = block["node"]
        name = keys.step_name(node, block["key"])
        names = (node, name, node.rpartition(":")[2], name[node.rfind(":") + 1 :])
        if step in (None, *names) and stream in (None, block["stream"]):
            about = {"node_id": name, "stream": block["stream"], "ts": precise(block["ts"])}
            lines += [{**about, "line": line} for line in block["text"].split("\n")]
    return lines


def stats(ledger: Ledger, node: str) -> Json:
    """Of its latest steps and runs, so that a long history costs no more."""
    steps = [row for row in ledger.steps(node=node, limit=RECENT) if row["attempts"]]
    times = sorted(row["elapsed"] for row in steps if row["status"] == "ran")

    def quantile(share: float) -> float | None:
        if not times:
            return None
        place, part = divmod(share * (len(times) - 1), 1)
        low = int(place)
        return float(times[low] + part * (times[min(low + 1, len(times) - 1)] - times[low]))

    asked = ledger.runs(RECENT, job=[node], status=["success"])
    ran = {row["run_id"] for row in steps}
    hits = sum(row["run_id"] not in ran for row in asked)
    return {
        "id": node,
        "total_runs": len(steps),
        "failures": sum(row["status"] == "failed" for row in steps),
        "cache_hit_rate": hits / len(asked) if asked else 0.0,  # Of the runs that named it alone.
        "avg_elapsed_seconds": sum(times) / len(times) if times else None,
        "median_elapsed_seconds": quantile(0.5),
        "p95_elapsed_seconds": quantile(0.95),
        "max_elapsed_seconds": quantile(1),
        "recent_runs": [step_entry(row) for row in steps[:10]],
    }
