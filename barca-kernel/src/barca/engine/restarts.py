"""What steps have written, or are going to, can make a run decide all again. This asks the tracker."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from barca.records import StepId, StepStatus

if TYPE_CHECKING:
    from barca.engine.deciding.evidence import StoredEvidence
    from barca.engine.deciding.walk import Walk
    from barca.engine.recording.events import Events
    from barca.engine.recording.journal import Journal
    from barca.protocols import RunContext

# Steps that read what one another write may never come to rest, so the same ones get only a few tries.
_MOST_REPEATS = 3
_WAIT_SECONDS = 0.05


class Restarts:
    def __init__(
        self, run: RunContext, journal: Journal, evidence: StoredEvidence, events: Events
    ) -> None:
        self._run, self._journal, self._evidence, self._events = run, journal, evidence, events
        self.overtaken: set[StepId] = set()  # The run takes these as it starts over.
        self._overtaken_before: list[set[StepId]] = []  # In each earlier pass.

    def has_waited(self, check_cancelled: Callable[[], None]) -> bool:
        """For other runs that want other work in the same files."""
        if not self._journal.writable:
            return False
        tracker, told = self._evidence.tracker, ""
        while what := tracker.waits_for():
            if what != told:
                self._events.emit("run_waiting", waits_for=what)
            told = what
            check_cancelled()
            time.sleep(_WAIT_SECONDS)
        if told:
            tracker.world_changed()
            self._journal.catch_up()
        return bool(told)

    def find_overtaken(self, walk: Walk) -> bool:
        """Whether some step has written what another, with no edge from it, had already read."""
        found = set(self._evidence.tracker.overtaken()) if self._evidence.has_tracker else set()
        before = self._overtaken_before
        # A chain of steps with no edges takes a pass for each link.
        if before.count(found) >= _MOST_REPEATS or len(before) > walk.known_steps + _MOST_REPEATS:
            for id in {step.node for step in found}:
                label = self._run.plan.graph.nodes[id].label
                message = f"{label} never comes to rest: other steps keep changing what it reads"
                self._run.warn("unsettled", id, f"{message}. Order them with inputs=")
        elif found:
            before.append(found)
            self.overtaken = set(found)
        return bool(self.overtaken)

    def is_foreseen(self, walk: Walk) -> bool:
        """In a dry run: False if a step that would run needs one above it to run again first."""
        if self._journal.writable or not self._evidence.has_tracker:
            return True
        steps = (step for node in walk.nodes.values() for step in node.steps.values())
        pending = {step.id: step.current for step in steps if step.status is StepStatus.PENDING}
        return not pending or self._evidence.tracker.before_attempts(pending)
