"""Past runs, their steps and their logs."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from barca import keys
from barca.errors import NotFound
from barca.records import (
    LOG_DRAFTS,
    LogBlock,
    RunFilter,
    RunRecord,
    RunStatus,
    StepRecord,
    StepStatus,
)
from barca.tuples import NamedTuple
from barca_views import Document
from barca_views.times import precise, timestamp

if TYPE_CHECKING:
    from barca.protocols import Ledger

UNFINISHED = (RunStatus.PENDING, RunStatus.RUNNING)
RECENT = 10_000  # How many steps and runs `stats` looks at.
_EVERY_RUN = RunFilter()


def settled(ledger: Ledger, run: RunRecord) -> RunRecord:
    """A run whose process has died is `interrupted`, whatever it last wrote."""
    if run.status != RunStatus.RUNNING or not ledger.acquire([run.lease])[0]:
        return run
    ledger.release([run.lease])
    [run] = ledger.runs(RunFilter(run_id=[run.run_id]))  # It may have ended just now.
    return run._replace(status=RunStatus.INTERRUPTED) if run.status == RunStatus.RUNNING else run


def live_runs(ledger: Ledger) -> list[RunRecord]:
    """Those that some process is carrying out now."""
    runs = (settled(ledger, run) for run in ledger.runs(RunFilter(status=[RunStatus.RUNNING])))
    return [run for run in runs if run.status == RunStatus.RUNNING]


class Interruption(NamedTuple):
    """A time that a run was cut short, and then resumed. Its `detail` lists them."""

    started: float  # When the part that was cut short began.
    at: float
    why: str
    executed: int  # The steps that had run by then, and that the next part finds in the cache.


def interruptions(run: RunRecord) -> list[Interruption]:
    found: Any = run.detail.get("interruptions", ())
    return list(map(Interruption._make, found))


def whole(run: RunRecord) -> RunRecord:
    """A resumed run's record is of its last part. This counts the parts before it too."""
    if not (earlier := interruptions(run)):
        return run
    started, executed = earlier[0].started, earlier[-1].executed
    return run._replace(
        started=started,
        elapsed=None if run.elapsed is None else run.started + run.elapsed - started,
        steps_executed=(run.steps_executed or 0) + executed,
        steps_cached=max(0, (run.steps_cached or 0) - executed),
    )


def _note(run: RunRecord) -> str | None:
    """What its status leaves unsaid."""
    later = "queued again" if run.status == RunStatus.PENDING else "resumed"
    notes = [
        f"interrupted at {timestamp(cut.at)} UTC ({cut.why}), and {later}"
        for cut in interruptions(run)[-3:]
    ]
    if run.status == RunStatus.INTERRUPTED:
        at = timestamp(run.started + (run.elapsed or 0))
        notes.append(f"interrupted at {at} UTC (its process died)")
    if blocked := run.detail.get("blocked"):
        notes.append(str(blocked))
    detail: Any = run.detail
    if "retry_of" in detail:
        notes.append(f"a retry of {detail['retry_of']}")
    if "params" in detail:
        texts = {name: json.dumps(v, ensure_ascii=False) for name, v in detail["params"].items()}
        values = [f"{name.rpartition(':')[2]}={text}" for name, text in texts.items()]
        notes.append(f"a trial with {', '.join(values)}")
    if reason := detail.get("action", {}).get("reason"):
        notes.append(reason)
    return "; ".join(notes) or None


def run_entry(run: RunRecord) -> Document:
    run = whole(run)
    elapsed = None if run.status in UNFINISHED else run.elapsed
    is_blocked = run.status == RunStatus.SUCCESS and "blocked" in run.detail
    return {
        "run_id": run.run_id,
        "command": run.command,
        "target": run.target,
        "job": run.job,
        "status": str(run.status),
        "state": "blocked" if is_blocked else str(run.status),
        "note": _note(run),
        "triggered_by": run.triggered_by,
        "files": run.detail.get("files", []),
        "started_at": timestamp(run.started),
        "finished_at": None if elapsed is None else timestamp(run.started + elapsed),
        "elapsed_seconds": elapsed,
        "steps_total": run.steps_total or 0,
        "steps_executed": run.steps_executed or 0,
        "steps_cached": run.steps_cached or 0,
        "attempts": run.attempts or 0,
        "interruptions": [{"at": precise(cut.at), "why": cut.why} for cut in interruptions(run)],
        "client_run_id": None,
        "scheduled_at": run.detail.get("scheduled_at"),
        "schedule_id": run.detail.get("schedule_id"),
        "error": run.error,
        "failed_node": run.failed_node,
        **{
            name: run.detail[name]
            for name in ("params", "retry_of", "action")
            if name in run.detail
        },
        "failure": {"node": run.failed_node, "error": run.error} if run.error else None,
    }


def history(
    ledger: Ledger, limit: int | None = None, offset: int = 0, matching: RunFilter = _EVERY_RUN
) -> Document:
    wanted = matching.status or ()
    if RunStatus.RUNNING in wanted or RunStatus.INTERRUPTED in wanted:
        # The ledger cannot tell these two apart.
        candidates = ledger.runs(matching._replace(status=[*wanted, RunStatus.RUNNING]))
        runs = [run for run in (settled(ledger, run) for run in candidates) if run.status in wanted]
        total, runs = len(runs), runs[offset:][:limit]
    else:
        runs = [settled(ledger, run) for run in ledger.runs(matching, limit, offset)]
        total = ledger.count_runs(matching)
    return {"runs": list(map(run_entry, runs)), "total": total, "truncated": len(runs) < total}


def find_run(ledger: Ledger, run_id: str | None) -> RunRecord:
    """The run with this id, or the latest."""
    if not run_id:
        found, problem = ledger.runs(limit=1), "nothing has run yet"
    else:
        found = ledger.runs(RunFilter(run_id=[run_id])) if run_id.isprintable() else []
        problem = f"no run has the id '{run_id}'"
    if not found:
        raise NotFound(problem, "Run `barca history` to see the runs.")
    return settled(ledger, found[0])


def step_entry(step: StepRecord) -> Document:
    return {
        "node_id": step.node,
        "partition_key": keys.label(step.key) or None,
        "run_id": step.run_id,
        "status": "success" if step.status == StepStatus.RAN else str(step.status),
        "detail": step.detail,
        "run_hash": step.cache_key or None,
        "attempts": step.attempts,
        "created_at": timestamp(step.started),
        "started": step.started,
        "elapsed_seconds": step.elapsed,
        "import_seconds": step.import_seconds,
        "error": step.error or None,
        "error_message": step.error or None,
        "error_traceback": step.traceback or None,
    }


def unfinished_steps(run: RunRecord, ended: Iterable[StepRecord] = ()) -> list[Document]:
    """The steps that are running, or that were when the run was stopped, as `step_entry` has them."""
    is_running, over = run.status == RunStatus.RUNNING, {(step.node, step.key) for step in ended}
    status = str(run.status) if run.status != RunStatus.ERROR else str(RunStatus.CANCELLED)
    entries = []
    for node, key, started, elapsed, done, total in run.in_progress:
        if (node, key) not in over:
            so_far = max(elapsed, time.time() - started) if is_running else elapsed
            step = StepRecord(
                run.run_id, 0, node, key, StepStatus.PENDING, "", "", 1, started, so_far
            )
            progress = None if done is None else {"done": done, "total": total}
            entries.append({**step_entry(step), "status": status, "progress": progress})
    return entries


def run_detail(ledger: Ledger, run_id: str | None, limit: int | None = 1000) -> Document:
    run = find_run(ledger, run_id)
    steps = ledger.steps_of_run(run.run_id, None if limit is None else limit + 1)
    shown = [step_entry(step) for step in steps[:limit]]
    truncated = len(shown) < len(steps)
    page = {"total": run.steps_executed if truncated else len(shown), "truncated": truncated}
    return {
        "run": run_entry(run),
        "steps": shown,
        "unfinished_steps": unfinished_steps(run, steps),
        "truncated": truncated,
        "steps_page": page,
    }


def drafts(ledger: Ledger, run_id: str) -> list[LogBlock]:
    """The lines that a run's steps are still drawing."""
    return [LogBlock._make(fields) for fields in LOG_DRAFTS.get(ledger, run_id) or ()]


def names_of_step(node: str, key: str) -> set[str]:
    """What people may call a step: with or without its key, and with or without its file."""
    name = keys.step_name(node, key)
    return {node, name, node.rpartition(":")[2], name[node.rfind(":") + 1 :]}


def log_lines(
    blocks: Iterable[LogBlock], step: str | None = None, stream: str | None = None
) -> list[Document]:
    """The blocks' lines, perhaps only one node's or step's, or one stream's."""
    lines = []
    for block in blocks:
        is_wanted = step is None or step in names_of_step(block.node, block.key)
        if is_wanted and stream in (None, block.stream):
            name = keys.step_name(block.node, block.key)
            about = {"node_id": name, "stream": block.stream, "ts": precise(block.ts)}
            lines += [{**about, "line": line} for line in block.text.split("\n")]
    return lines


def stats(ledger: Ledger, node_id: str) -> Document:
    """Of its latest steps and runs, so that a long history costs no more."""
    steps = [step for step in ledger.steps_of_node(node_id, RECENT) if step.attempts]
    times = sorted(step.elapsed for step in steps if step.status == StepStatus.RAN)

    def quantile(share: float) -> float | None:
        if not times:
            return None
        place, part = divmod(share * (len(times) - 1), 1)
        low = int(place)
        return float(times[low] + part * (times[min(low + 1, len(times) - 1)] - times[low]))

    asked = ledger.runs(RunFilter(job=[node_id], status=[RunStatus.SUCCESS]), RECENT)
    ran = {step.run_id for step in steps}
    hits = sum(run.run_id not in ran for run in asked)
    return {
        "id": node_id,
        "total_runs": len(steps),
        "failures": sum(step.status == StepStatus.FAILED for step in steps),
        "cache_hit_rate": hits / len(asked) if asked else 0.0,  # Of the runs that named it alone.
        "avg_elapsed_seconds": sum(times) / len(times) if times else None,
        "median_elapsed_seconds": quantile(0.5),
        "p95_elapsed_seconds": quantile(0.95),
        "max_elapsed_seconds": quantile(1),
        "recent_runs": [step_entry(step) for step in steps[:10]],
    }
