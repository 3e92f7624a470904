"""How far a run has come, and how long the rest of it will take."""

from __future__ import annotations

import time
from collections.abc import Callable

from barca.runs import Event
from barca_views import Document

_LEAST_SECONDS, _LEAST_STEPS = 2.0, 3  # Before these, an estimate would only say how it started.


class Pace:
    """Goes by the steps that have run. Those that were cached took no time, and say nothing."""

    def __init__(self, monotonic: Callable[[], float] = time.monotonic) -> None:
        self.done = self.total = 0
        self._monotonic, self._began, self._executed = monotonic, monotonic(), 0

    def hear(self, event: Event) -> None:
        if event.type in ("step_started", "step_finished"):
            self.done, self.total = event.data["done"], event.data["total"]
            self._executed += event.data.get("status") in ("ran", "failed")

    @property
    def seconds_left(self) -> float | None:
        """If all steps that are not settled yet have to run."""
        elapsed = self._monotonic() - self._began
        if elapsed < _LEAST_SECONDS or self._executed < _LEAST_STEPS:
            return None
        return elapsed / self._executed * (self.total - self.done)

    def as_json(self) -> Document:
        return {"done": self.done, "total": self.total, "seconds_left": self.seconds_left}
