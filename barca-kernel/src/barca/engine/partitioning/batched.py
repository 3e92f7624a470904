"""Holds a batched node's steps back until it is known which of them have to run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from typing import TYPE_CHECKING

from barca.engine.deciding.decide import Decision
from barca.engine.partitioning.grouping import calls_of
from barca.engine.partitioning.key_layout import NoKeys
from barca.engine.progress import NotYet
from barca.records import StepStatus
from barca.runs import Cause, Reason

if TYPE_CHECKING:
    from barca.engine.partitioning.key_layout import KeyFinder
    from barca.engine.progress import Node, Step


class Batched:
    def __init__(self, finder: KeyFinder, start: Callable[[Step], None], is_counted: bool) -> None:
        """With `is_counted`, the steps of a forecast are grouped too, to say in how many calls."""
        self._finder, self._start, self._is_counted = finder, start, is_counted
        self._undecided: dict[Node, int] = {}
        self._held: dict[Node, list[Step]] = {}
        self._grouping: dict[Node, list[Step]] = {}  # These wait for their labels.
        self._numbers = count(1)

    def expect(self, node: Node, steps: int) -> None:
        self._undecided[node] = steps

    def decided(self, node: Node, steps: Sequence[Step]) -> None:
        self._undecided[node] -= len(steps)
        if node.is_forecast and self._is_counted:
            for step in steps:
                if step.decision.status in (None, StepStatus.PENDING):
                    self.hold(step)

    def hold(self, step: Step) -> None:
        self._held.setdefault(step.node, []).append(step)

    def start_calls(self) -> list[Step]:
        """Start the calls that are complete. Returns the steps that have failed for want of labels."""
        for node in list(self._held):
            # Keys that take one another can never all be ready at once.
            is_complete = not self._undecided[node] or any(k.upstream is node for k in node.links)
            if is_complete and node not in self._grouping:
                self._grouping[node] = self._held.pop(node)
        failed = []
        for node, steps in list(self._grouping.items()):
            try:
                self._start_each(node, calls_of(node, steps, self._finder.labels))
            except NotYet:
                continue
            except NoKeys as error:
                assert error.outcome.failure
                cause = Cause(Reason.FAILED, error.outcome.failure.error)
                for step in () if node.is_forecast else steps:
                    step.decision = Decision(StepStatus.FAILED, cause=cause)
                    step.outcome = error.outcome
                    failed.append(step)
            del self._grouping[node]
        return failed

    def _start_each(self, node: Node, calls: Sequence[Sequence[Step]]) -> None:
        node.calls = (node.calls or 0) + len(calls)
        for call in () if node.is_forecast else calls:
            number = next(self._numbers)
            for step in call:
                step.call = number
                self._start(step)
