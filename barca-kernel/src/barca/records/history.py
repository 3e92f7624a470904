"""What is kept of a run: its own record, its steps and their logs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import cast

from barca.records.results import Json
from barca.tuples import NamedTuple


def storable(text: str) -> str:
    """No database takes a NUL or a lone surrogate as text."""
    if text.isprintable():
        return text
    return text.replace("\0", "\ufffd").encode(errors="backslashreplace").decode()


class RunStatus(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCESS = "success"
    FAILED = "failed"  # A step failed, or was blocked.
    ERROR = "error"  # Barca or its storage did.
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"  # Its process died.


class StepStatus(StrEnum):
    """The status that stands for several steps is the one that comes last here."""

    CACHED = "cached"
    RAN = "ran"
    UNKNOWN = "unknown"  # In a forecast: that depends on a value that is not there yet.
    PENDING = "pending"  # In a forecast: it would run.
    BLOCKED = "blocked"  # It, or something above it, is pinned and has no result.
    SKIPPED = "skipped"  # Something above it failed.
    FAILED = "failed"


class StepInProgress(NamedTuple):
    """A step that had started and not ended when its run's record was last written."""

    node: str
    key: str
    started: float
    elapsed: float
    done: float | None = None  # As it last told `progress`.
    total: float | None = None


class RunRecord(NamedTuple):
    """A run. Its later record replaces its earlier one, and its counts grow as it goes."""

    run_id: str
    command: str
    target: str | None  # The names that were asked for, joined by commas.
    job: str  # Their ids, or "all".
    status: RunStatus
    triggered_by: str
    started: float
    elapsed: float | None = None
    steps_total: int | None = None
    steps_executed: int | None = None
    steps_cached: int | None = None
    attempts: int | None = None
    error: str | None = None
    failed_node: str | None = None
    detail: Mapping[str, Json] = {}

    @property
    def lease(self) -> str:
        """Held for as long as the run goes on. If it is free, the run's process has died."""
        return f"run {self.run_id}"

    @property
    def in_progress(self) -> list[StepInProgress]:
        """The first of its steps that are running, or that were when it was stopped."""
        steps = cast(Sequence[Sequence[Json]], self.detail.get("in_progress", ()))
        return list(map(StepInProgress._make, steps))


class RunFilter(NamedTuple):
    """A run matches if each of its fields is among those given. None allows any."""

    run_id: Sequence[str] | None = None
    command: Sequence[str] | None = None
    job: Sequence[str] | None = None
    status: Sequence[str] | None = None
    triggered_by: Sequence[str] | None = None
    since: float | None = None  # It started then or later.
    text: str | None = None  # It is in its `job`, its `error` or a failed node's id, in any case.

    def allows(self, run: RunRecord) -> bool:
        texts = run.job, run.error or "", run.failed_node or "", str(run.detail.get("failed", ""))
        if self.text is not None and not any(self.text.lower() in t.lower() for t in texts):
            return False
        return (
            (self.since is None or run.started >= self.since)
            and (self.run_id is None or run.run_id in self.run_id)
            and (self.command is None or run.command in self.command)
            and (self.job is None or run.job in self.job)
            and (self.status is None or run.status in self.status)
            and (self.triggered_by is None or run.triggered_by in self.triggered_by)
        )


class StepRecord(NamedTuple):
    """A step that was not served from the cache. `(run_id, seq)` identifies it."""

    run_id: str
    seq: int  # Orders a run's steps and log blocks together.
    node: str
    key: str
    status: StepStatus
    detail: str  # Why it had to run.
    cache_key: str
    attempts: int
    started: float
    elapsed: float
    error: str = ""
    traceback: str = ""
    import_seconds: float = 0.0  # Spent on importing its file, and not a part of `elapsed`.


class LogBlock(NamedTuple):
    """One or more whole lines that a step printed. `(run_id, seq)` identifies it."""

    run_id: str
    seq: int
    node: str
    key: str
    stream: str
    ts: float
    text: str
