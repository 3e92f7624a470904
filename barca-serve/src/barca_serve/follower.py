"""A run's events, read from the ledger, so that they are the same for any process at any time."""

from __future__ import annotations

from math import inf

from barca import keys
from barca.protocols import Ledger
from barca.records import LogBlock, RunStatus, StepRecord, StepStatus
from barca.tuples import NamedTuple
from barca_serve.runner import Runner
from barca_views import Document
from barca_views.history import UNFINISHED, log_lines

PAGE = 200


class Page(NamedTuple):
    records: list[StepRecord | LogBlock]  # In the order in which they came about.
    cursor: int
    has_more: bool


def read_page(ledger: Ledger, run_id: str, after: int) -> Page:
    blocks = ledger.logs(run_id, after, PAGE)
    steps = ledger.steps_of_run(run_id, limit=PAGE, after=after)
    # Go only as far as both lists are known to be complete. A page may be full, and a commit
    # between the two reads may have added blocks that belong among these steps.
    unread = ledger.logs(run_id, blocks[-1].seq if blocks else after, 1)
    end = min(unread[0].seq - 1 if unread else inf, steps[-1].seq if len(steps) == PAGE else inf)
    both: list[StepRecord | LogBlock] = [*steps, *blocks]
    records = sorted((found for found in both if found.seq <= end), key=lambda found: found.seq)
    return Page(records, records[-1].seq if records else after, has_more=end < inf)


class Follower:
    """Events are numbered from 0, and those up to `after` are left out."""

    def __init__(self, runner: Runner, run_id: str, after: int = -1) -> None:
        self.runner, self.run_id, self.after = runner, run_id, after
        self._number = 0
        self._seq = -1
        self._has_ended = False

    def read(self) -> list[tuple[int, Document]] | None:
        """The next events, which may be none for now. None after the last."""
        while not self._has_ended:
            if not (events := self._next()):
                return []
            first, self._number = self._number, self._number + len(events)
            if wanted := [(n, event) for n, event in enumerate(events, first) if n > self.after]:
                return wanted
        return None

    def _next(self) -> list[Document]:
        id, ledger = self.run_id, self.runner.kernel.reader
        record = self.runner.record(id)  # First: if it has ended, all else is there to be read.
        if not self._number:
            has_started = record.status != RunStatus.PENDING
            return [{"type": "run_started", "run_id": id}] if has_started else []
        page = read_page(ledger, id, self._seq)
        self._seq = page.cursor
        events = [event for found in page.records for event in _events_of(found)]
        if events or page.has_more or record.status in UNFINISHED:
            return events
        self._has_ended = True
        summary, is_ok = self.runner.archive.summary(record), record.status == RunStatus.SUCCESS
        ending = {"type": "run_finished", "run_id": id, "status": record.status, "ok": is_ok}
        return [{**ending, "targets": summary.targets, "outcome": summary.outcome}]


def _events_of(found: StepRecord | LogBlock) -> list[Document]:
    if isinstance(found, LogBlock):
        return [{"type": "log", **line} for line in log_lines([found])]
    return [step_finished(found)]


def step_finished(found: StepRecord) -> Document:
    return {
        "type": "step_finished",
        "node_id": found.node,
        "key": keys.label(found.key),
        "status": found.status,
        "ok": found.status == StepStatus.RAN,
        "elapsed_seconds": found.elapsed,
        "error": found.error or None,
    }
