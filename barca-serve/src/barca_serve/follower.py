"""A run's events, read from the ledger, so that they are the same for any process at any time."""

from __future__ import annotations

from math import inf
from typing import Any

from barca import keys
from barca.engine.state import RAN
from barca.views.history import log_lines
from barca_serve.archive import UNFINISHED
from barca_serve.runner import Runner

Json = dict[str, Any]
PAGE = 200


class Follower:
    """Events are numbered from 0, and those up to `after` are left out."""

    def __init__(self, runner: Runner, run_id: str, after: int = -1) -> None:
        self.runner, self.run_id, self.after = runner, run_id, after
        self._number = 0
        self._seq = -1
        self._has_ended = False

    def read(self) -> list[tuple[int, Json]] | None:
        """The next events, which may be none for now. None after the last."""
        while not self._has_ended:
            if not (events := self._next()):
                return []
            first, self._number = self._number, self._number + len(events)
            if wanted := [(n, event) for n, event in enumerate(events, first) if n > self.after]:
                return wanted
        return None

    def _next(self) -> list[Json]:
        id, ledger = self.run_id, self.runner.kernel.reader
        row = self.runner.row(id)  # First: if it has ended, the rows read below are all there are.
        if not self._number:
            return [] if row["status"] == "pending" else [{"type": "run_started", "run_id": id}]
        blocks = ledger.logs(id, self._seq, PAGE)
        steps = ledger.steps(run_id=id, after=self._seq, limit=PAGE)
        # Go only as far as both kinds of row are known to be complete. A page may be full, and a
        # commit between the two reads may have added blocks that belong among these steps.
        last = blocks[-1]["seq"] if blocks else self._seq
        unread = ledger.logs(id, last, 1)
        end = min(
            unread[0]["seq"] - 1 if unread else inf, steps[-1]["seq"] if len(steps) == PAGE else inf
        )
        events: list[Json] = []
        for found in sorted([*steps, *blocks], key=lambda found: found["seq"]):
            if found["seq"] <= end:
                self._seq = found["seq"]
                lines = log_lines([found]) if "text" in found else None
                events += [{"type": "log", **line} for line in lines] if lines else [_step(found)]
        if events or unread or row["status"] in UNFINISHED:
            return events
        self._has_ended = True
        summary, status = self.runner.archive.summary(row), row["status"]
        ending = {"type": "run_finished", "run_id": id, "status": status, "ok": status == "success"}
        return [{**ending, "targets": summary["targets"], "outcome": summary["outcome"]}]


def _step(row: Json) -> Json:
    return {
        "type": "step_finished",
        "node_id": row["node"],
        "key": keys.label(row["key"]),
        "status": row["status"],
        "ok": row["status"] == RAN,
        "elapsed_seconds": row["elapsed"],
        "error": row["error"] or None,
    }
