"""Writes one run's history: its record, its steps, and the events that go with them."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable
from itertools import count, islice
from typing import TYPE_CHECKING

from barca.engine import make
from barca.engine.deciding.decide import CHANGED
from barca.records import (
    RunRecord,
    RunStatus,
    StepId,
    StepInProgress,
    StepRecord,
    StepStatus,
    storable,
)
from barca.runs import USABLE

if TYPE_CHECKING:
    from barca.engine.progress import Step
    from barca.engine.recording.events import Events
    from barca.engine.recording.journal import Journal
    from barca.jobs import Outcome
    from barca.records import Json
    from barca.runs import Plan

_LISTED_FILES = 20
_LISTED_STEPS = 200
_HEARTBEAT_SECONDS = 5  # If the run's process dies, its record is no older than this.


def opening_record(run_id: str, plan: Plan, root: str, now: float) -> RunRecord:
    """It holds all of the request that a retry needs."""
    request = plan.request
    options = dict(
        refresh=request.refresh,
        refresh_all=request.refresh_all,
        failed=request.failed,
        partition=plan.keys.selections
        if plan.keys and len(plan.keys.selections) > 1
        else plan.selection,
        batch=request.batch,
        unpin=request.unpin,
        skip_blocked=request.skip_blocked,
        defer=request.defer,
        params=request.detail.get("params"),
        paths=[os.path.relpath(path, root) for path in plan.graph.origin.paths],
    )
    asked: dict[str, Json] = {name: value for name, value in options.items() if value}  # type: ignore[misc]
    if not request.cascade:
        asked["cascade"] = False
    detail: dict[str, Json] = {"files": plan.graph.origin.files[:_LISTED_FILES]}
    if asked:
        detail["request"] = asked
    if request.retry_of:
        detail["retry_of"] = request.retry_of
    names, ids = ",".join(plan.named) or None, ",".join(node.id for node in plan.named.values())
    return RunRecord(
        run_id, request.command, names, ids or "all", RunStatus.RUNNING, request.triggered_by, now,
        detail={**detail, **request.detail},
    )  # fmt: skip


class History:
    def __init__(
        self,
        run_id: str,
        plan: Plan,
        journal: Journal,
        events: Events,
        explain: Callable[[Step], None],
        counts: Callable[[], tuple[int, int]],
    ) -> None:
        """`counts` gives how many steps are settled, and how many are known."""
        self.sequence = count(plan.request.first_seq)  # Orders its steps and log lines together.
        self._run_id, self._is_tick = run_id, plan.request.is_tick
        self._journal, self._events, self._explain, self._counts = journal, events, explain, counts
        self._unsuccessful: dict[StepId, Outcome | None] = {}  # Those on record.
        self._starts: dict[Step, float] = {}  # Of the steps that may still be running.
        self._progress: dict[StepId, list[float | None]] = {}  # What each last told.
        self._has_news, self._noted_at = False, time.monotonic()

    @property
    def is_outdated(self) -> bool:
        """Whether `in_progress` has more to tell than when it was last asked."""
        return self._has_news or time.monotonic() - self._noted_at > _HEARTBEAT_SECONDS

    def in_progress(self) -> list[StepInProgress]:
        self._has_news, self._noted_at, now = False, time.monotonic(), time.time()
        self._starts = {step: at for step, at in self._starts.items() if not step.status}
        first = islice(self._starts.items(), _LISTED_STEPS)
        return [
            StepInProgress(*step.id, at, now - at, *self._progress.get(step.id, ()))
            for step, at in first
        ]

    def progressed(self, step: StepId, report: bytes) -> None:
        from barca.keys import label

        done, total = self._progress[step] = json.loads(report)
        self._has_news = True
        if self._events.are_heard("step_progress"):
            about = dict(node_id=step.node, key=label(step.key), done=done, total=total)
            self._events.emit("step_progress", **about)

    def start_over(self) -> None:
        self._starts.clear()

    def started(self, step: Step) -> None:
        self._starts[step], self._has_news = time.time(), True
        if step.attempts:
            self._progress.pop(step.id, None)
        if self._events.are_heard("step_started"):
            self._emit("step_started", step, attempt=step.attempts + 1)

    def settled(self, step: Step) -> None:
        """Record a step that was not served from the cache, unless an earlier pass has."""
        status, outcome, self._has_news = step.status, step.outcome, True
        has_run = status is StepStatus.RAN
        if step.node.is_forecast or step.is_recorded or not (has_run or self._is_news(step)):
            return
        step.is_recorded = has_run
        if step.decision.cause is CHANGED:
            self._explain(step)
        cause, failure = step.decision.cause, outcome.failure if outcome else None
        error, traceback = (
            (storable(failure.error), storable(failure.traceback)) if failure else ("", "")
        )
        started, elapsed = (outcome.started, outcome.elapsed) if outcome else (0.0, 0.0)
        record = make(StepRecord, (
            self._run_id, next(self.sequence), step.node.spec.id, step.key, status,
            storable(cause.detail) if cause else "", step.decision.cache_key, step.attempts,
            started or time.time(), elapsed, error, traceback,
            outcome.import_seconds if outcome else 0.0,
        ))  # fmt: skip
        self._journal.changes.steps.append(record)
        if self._events.are_heard("step_finished"):
            ended = dict(status=str(status), elapsed_seconds=elapsed, error=error or None)
            self._emit("step_finished", step, ok=status in USABLE, started=record.started, **ended)

    def _is_news(self, step: Step) -> bool:
        if step.status in (StepStatus.PENDING, StepStatus.UNKNOWN):
            return False
        if step.status == StepStatus.BLOCKED and self._is_tick:  # Every idle tick would add it.
            return False
        is_news = self._unsuccessful.get(step.id, step) is not step.outcome
        self._unsuccessful[step.id] = step.outcome
        return is_news

    def _emit(self, type: str, step: Step, **data: object) -> None:
        from barca.keys import label

        done, total = self._counts()
        about = dict(node_id=step.node.spec.id, key=label(step.key), done=done, total=total)
        self._events.emit(type, **about, **data)
