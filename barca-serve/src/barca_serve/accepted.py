"""A run that the server has taken on and not yet finished."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from enum import Enum, auto
from threading import Event
from typing import Any

from barca.errors import BarcaError
from barca.records import Changes, RunRecord, RunStatus
from barca.runs import Request, RunReport, new_run_id
from barca.tuples import NamedTuple
from barca_serve.state import BY_SCHEDULE, QueuedRun
from barca_views.history import Interruption, interruptions
from barca_views.outcome import Output, Printout
from barca_views.pace import Pace


class Stop(Enum):
    """Why a run is told to stop."""

    CANCEL = auto()
    TIMEOUT = auto()
    REQUEUE = auto()  # The server is ending, and leaves the run to the next one.


class RunningStep(NamedTuple):
    node: str
    key: str  # As people read it.


class Accepted:
    """`request` holds only JSON, so that it can wait in the ledger. `targets` are the ids it names."""

    # Given the closing record, adds to the commit that ends the run.
    on_end: Callable[[RunRecord, RunReport | None, Changes], None] | None = None

    def __init__(self, request: Request, targets: Sequence[str], at: float, id: str = "") -> None:
        self.id = id or new_run_id()
        self.request, self.targets = request, targets
        self.order = time.time_ns()
        self.crashes = 0
        self.lease = f"queued {self.id}"  # Says that a living server has it.
        self.is_tick = request.triggered_by == BY_SCHEDULE
        self.is_durable = not self.is_tick and not request.dry_run
        asked: Any = request.detail.get("printout")
        self.printout = Printout(*asked) if asked else None
        self.output: Output = "value" if request.detail.get("values") else None
        if self.printout:
            self.output = self.printout.output
        self.error: BarcaError | None = None  # What broke it off.
        self.timeout: float | None = request.detail.get("timeout_seconds")  # type: ignore[assignment]
        self.stop: Stop | None = None
        self.steps: dict[RunningStep, float] = {}  # When each started.
        self.pace: Pace | None = None  # From when it begins.
        self.done = Event()
        self._born = time.monotonic()
        self.record = RunRecord(
            run_id=self.id,
            command=request.command,
            target=",".join(request.targets) or None,
            job=",".join(targets) or "all",
            status=RunStatus.PENDING,
            triggered_by=request.triggered_by,
            started=at,
            detail=request.detail,
        )

    def wait_if_new(self) -> None:
        """Most runs end within moments, and waiting for that spares their clients a second poll."""
        self.done.wait(max(0, self._born + 0.02 - time.monotonic()))

    def note_interruption(self, cut: Interruption) -> None:
        detail = {**self.request.detail, "interruptions": [*interruptions(self.record), cut]}
        self.request = self.request._replace(detail=detail)
        self.record = self.record._replace(detail=detail)

    @property
    def queued(self) -> QueuedRun:
        usual = Request()._asdict()
        options = {name: v for name, v in self.request._asdict().items() if v != usual[name]}
        return QueuedRun(options, self.targets, self.record.started, self.order, self.crashes)

    @classmethod
    def from_queue(cls, id: str, queued: QueuedRun) -> Accepted:
        run = cls(Request(**queued.options), queued.targets, queued.at, id)
        run.order, run.crashes = queued.order, queued.crashes
        return run
