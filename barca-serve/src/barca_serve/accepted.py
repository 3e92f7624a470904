"""A run that the server has taken on and not yet finished."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from threading import Event
from typing import Any

from barca.engine.report import Report
from barca.engine.run import new_run_id
from barca.records import Changes

Json = dict[str, Any]
# Why a run is told to stop.
CANCEL, TIMEOUT, REQUEUE = "cancel", "timeout", "requeue"
_NOT_KNOWN_YET = (
    "elapsed steps_total steps_executed steps_cached attempts error failed_node".split()
)


class Accepted:
    """`options` are JSON, and fields of `Request`. `targets` are the ids that they name."""

    timeout: float | None = None
    # Given the closing row, adds to the commit that ends the run.
    on_end: Callable[[Json, Report | None, Changes], None] | None = None

    def __init__(self, options: Json, targets: list[str], at: float, id: str = "") -> None:
        self.id = id or new_run_id()
        self.options, self.targets = options, targets
        self.note: Json = {
            "options": options,
            "targets": targets,
            "at": at,
            "order": time.time_ns(),
        }
        self.claim = f"queued {self.id}"  # Says that a living server has it.
        self.is_tick = options["triggered_by"] == "schedule"
        self.is_durable = not self.is_tick and not options.get("dry_run")
        self.wants_values = bool(options.get("detail", {}).get("values"))
        self.stop = ""
        self.steps: dict[tuple[str, str], float] = {}  # When each running (node, key) started.
        self.done = Event()
        self._born = time.monotonic()
        self.row: Json = {
            **dict.fromkeys(_NOT_KNOWN_YET),
            "run_id": self.id,
            "command": options["command"],
            "target": ",".join(options["targets"]) or None,
            "job": ",".join(targets) or "all",
            "status": "pending",
            "triggered_by": options["triggered_by"],
            "started": at,
            "detail": json.dumps(options.get("detail", {})),
        }

    def wait_if_new(self) -> None:
        """Most runs end within moments, and waiting for that spares their clients a second poll."""
        self.done.wait(max(0, self._born + 0.02 - time.monotonic()))

    @classmethod
    def from_note(cls, id: str, note: Json) -> Accepted:
        run = cls(note["options"], note["targets"], note["at"], id)
        run.note["order"] = note["order"]
        return run
