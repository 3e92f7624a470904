"""What the server keeps in the ledger, so that a restart loses none of it.

A schedule has four tables, each by its node's id. They are apart because each has other writers.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from barca.records import OnRestore, StateTable, Subject
from barca.tuples import NamedTuple
from barca_views import Document

BY_SCHEDULE, BY_API = "schedule", "api"  # The `triggered_by` of the server's own runs.


class LastTick(NamedTuple):
    checked: float = 0.0  # No tick is owed for the time up to this.
    last_fired: float | None = None  # When it was due.
    last_run: str | None = None
    last_status: str | None = None
    last_skipped: float | None = None
    skip_reason: str | None = None  # None once a later tick has fired.
    skipped_for: str | None = None  # The run that was in its way.
    alerted: bool = False  # The webhook was last told that it is failing.
    alerted_of: Sequence[str] = ()  # The failed nodes that it has been told of.
    blocked: str | None = None  # Why some of the last tick's targets could not run.
    blocked_by: str = ""  # The node that they needed,
    blocker_uid: int = 0  # and its newest result then. A later one may have mended it.


class KnownSchedule(NamedTuple):
    """A scheduled node as a server last saw it: to notice an edit, or to list it while it is broken."""

    name: str
    kind: str
    file: str
    policy: str
    settings: Mapping[str, Any]
    zone: str  # The server's.


class FailedTicks(NamedTuple):
    """Ticks that failed in a row, and what they failed with: see `barca_serve.failures`."""

    count: int  # type: ignore[assignment]  # It is stored under this name, which hides `tuple.count`.
    nodes: Sequence[str]
    sensors: Mapping[str, str]  # The version that each one gave.
    basis: str  # A digest of the code above the nodes, and of the results that they read.
    sources: str | None = None  # A digest of all source files, if an import failed.
    down: Sequence[str] = ()  # The sensors that failed when they were last polled.
    error: str | None = None  # Of the last tick.


class Trouble(NamedTuple):
    """A node with `alert_after` that is stale, failed or running: see `barca_serve.overdue`."""

    since: float
    marks: Sequence[str]
    alerted: bool = False


class Pause(NamedTuple):
    until: float | None = None

    def holds(self, now: float) -> bool:
        return self.until is None or self.until > now


class QueuedRun(NamedTuple):
    """A request that a server has accepted, until its run has ended."""

    options: Document  # Fields of a `Request`.
    targets: Sequence[str]  # The ids that it names.
    at: float
    order: int  # Its place among those that were accepted at the same time.
    crashes: int = 0  # How many servers have died while it ran.


class KeptOutcome(NamedTuple):
    outcome: Document
    outputs: Mapping[
        str, Mapping[str, Sequence[Any]]
    ]  # By id and key label: a `ResultId`'s fields.
    ending: Document | None = None


# A restore repeats no tick, undoes no pause, and takes back no request.
LAST_TICKS = StateTable("schedule", LastTick, on_restore=OnRestore.MERGE)
PAUSES = StateTable("paused", Pause, on_restore=OnRestore.MERGE)
QUEUE = StateTable("queue", QueuedRun, Subject.RUN, OnRestore.KEEP)
SCHEDULES = StateTable("scheduled", KnownSchedule, on_restore=OnRestore.MERGE)
FAILURES = StateTable("failures", FailedTicks)
TROUBLES = StateTable("troubles", Trouble, Subject.NODE, OnRestore.KEEP)
OUTCOMES = StateTable("outcome", KeptOutcome, Subject.RUN)
# The status of each of a run's targets, under their digest: most ticks of a schedule have the same.
TARGET_LISTS: StateTable[list[Document]] = StateTable("targets", list)

TABLES: list[StateTable[Any]] = [
    LAST_TICKS, PAUSES, SCHEDULES, QUEUE, FAILURES, TROUBLES, OUTCOMES, TARGET_LISTS,
]  # fmt: skip
