"""Whether a step is tried again, and when."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from barca.engine.progress import Node, Step


class Retries:
    def __init__(self) -> None:
        self._postponed: dict[Step, int] = {}  # How often each has asked to be tried again.

    def delay(self, step: Step) -> float | None:
        """None if it has had its last attempt. A retry that it asks for is not one of `retries`."""
        options, postponed = step.node.spec.options, self._postponed.get(step, 0)
        if asked := step.outcome and step.outcome.failure and step.outcome.failure.retry:
            self._postponed[step] = postponed + 1
            return asked.seconds if postponed < asked.at_most else None
        failures = step.attempts - postponed
        return options.retry_backoff * failures if failures < options.retries else None


class _Call:
    def __init__(self) -> None:
        self.jobs = 0  # How many have not ended yet.
        self.again: list[Step] = []
        self.due = 0.0


class BatchedCalls:
    """The running calls of batched functions. A call's keys that go again go together."""

    def __init__(self) -> None:
        self._running: dict[Node, dict[int, _Call]] = {}  # By `Step.call`.

    def sent(self, node: Node, call: int, jobs: int) -> None:
        self._running.setdefault(node, {}).setdefault(call, _Call()).jobs += jobs

    def is_running(self, node: Node) -> bool:
        return bool(self._running.get(node))

    def send_again(self, step: Step, due: float) -> None:
        call = self._running[step.node][step.call]
        call.again.append(step)
        call.due = max(call.due, due)

    def key_ended(self, step: Step) -> list[tuple[float, Step]] | None:
        """Once the call's last key has ended: those that go again, each with the time when."""
        call = self._running[step.node][step.call]
        call.jobs -= 1
        if call.jobs:
            return None
        del self._running[step.node][step.call]
        return [(call.due, each) for each in call.again]
