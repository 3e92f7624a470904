"""What `barca history`, `logs` and `retry` ask, of this machine's ledger or of a server's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from barca.config import duration
from barca.errors import NotFound, did_you_mean, unknown
from barca.keys import step_name
from barca.records import RunFilter, RunRecord, RunStatus
from barca_views import Document
from barca_views.history import UNFINISHED, drafts, find_run, history, log_lines, names_of_step

if TYPE_CHECKING:
    from barca import Kernel
    from barca.protocols import Ledger
    from barca.runs import Request

STATUSES = list(map(str, RunStatus))


def _moment(text: str, now: float) -> float:
    from datetime import UTC, datetime

    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return now - duration(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def past_runs(
    kernel: Kernel,
    limit: int | None,
    status: Sequence[str] | None,
    target: str | None,
    triggered_by: Sequence[str] | None,
    since: str | None,
) -> Document:
    for name in set(status or ()) - set(STATUSES):
        raise unknown("status", name, STATUSES)
    jobs = None
    if target:
        jobs = [target, *(id for id in kernel.reader.lineages() if id.endswith(f":{target}"))]
    start = _moment(since, kernel.clock()) if since else None
    matching = RunFilter(job=jobs, status=status, triggered_by=triggered_by, since=start)
    return history(kernel.reader, limit, matching=matching)


def log_page(
    ledger: Ledger, run: RunRecord, after: int, step: str | None, stream: str | None
) -> Document:
    """`run` is read before the lines, so that none is missing once it says that it has ended."""
    blocks = ledger.logs(run.run_id, after)
    if step and step.endswith("]") and blocks and not log_lines(blocks, step):
        step = _printer_for(ledger, run.run_id, step)
    return {
        "run_id": run.run_id,
        "status": str(run.status),
        "logs": log_lines(blocks, step, stream),
        "drafts": log_lines(drafts(ledger, run.run_id), step, stream),
        "cursor": blocks[-1].seq if blocks else after,
    }


def _printer_for(ledger: Ledger, run_id: str, name: str) -> str:
    """What a batched call printed is kept under its first key. Its keys all have one start."""
    firsts: dict[tuple[str, float], str] = {}
    for step in ledger.steps_of_run(run_id):
        first = firsts.setdefault((step.node, step.started), step.key)
        if step.attempts and name in names_of_step(step.node, step.key):
            return step_name(step.node, first)
    return name


def logs_of(
    ledger: Ledger,
    run: str | None,
    follow: bool,
    after: int | None,
    step: str | None,
    stream: str | None,
) -> Document:
    """By default, of the latest run. `after` is None for the first page."""
    if follow and not run:
        going = history(ledger, 1, matching=RunFilter(status=[RunStatus.RUNNING]))["runs"]
        run = going[0]["run_id"] if going else None
    record = find_run(ledger, run)
    if step and after is None and record.status not in UNFINISHED:
        _check_step(ledger, record.run_id, step)
    return log_page(ledger, record, -1 if after is None else after, step, stream)


def _check_step(ledger: Ledger, run_id: str, name: str) -> None:
    """No lines for a name may mean a silent step, or a mistake."""
    steps = ledger.steps_of_run(run_id)
    has_ended = any(name in names_of_step(step.node, step.key) for step in steps)
    if not has_ended and not log_lines(ledger.logs(run_id), name):
        hint = did_you_mean(name, {step.node.rpartition(":")[2] for step in steps})
        raise NotFound(
            f"no step named '{name}' ran in run {run_id}",
            f"{hint}`barca history {run_id}` lists its steps; a cached one has no log.",
        )


def retry_note(request: Request) -> str:
    """For someone who named no run."""
    return f"retrying `{' '.join([request.command, *request.targets])}` ({request.retry_of})"
