"""Lets quick steps of different nodes share one trip to a worker, which costs more than they do.

A rider is either ready itself, or is sure to have to run once the step just before it has.
"""

from __future__ import annotations

from collections import deque

from barca.engine.plan import CURRENT, FORCE
from barca.engine.state import USABLE, NodeRun, Step
from barca.jobs import Chunking
from barca.model import WHOLE

Rider = tuple[Step, bool]  # And whether it follows from the step before it.


def can_ride(node: NodeRun) -> bool:
    """Only plain assets do: nothing has to happen between them, or be timed."""
    spec = node.spec
    is_plain = not (spec.dimensions or spec.sinks or spec.timeout_seconds) and spec.weight == 1
    return is_plain and node.kind.cached and not node.forecast and node.mode in (CURRENT, FORCE)


def _successor(step: Step) -> Step | None:
    """A step that waits for this one alone, and that no stored result can stand in for."""
    node = step.node
    for consumer, _ in node.consumers[:8]:
        if consumer.waiting == 1 and not consumer.blind and can_ride(consumer):
            if any(up is node and mode != WHOLE for _, up, mode in consumer.edges):
                continue
            after = consumer.only
            others = (up.status in USABLE for _, up, _ in consumer.edges if up is not node)
            if (after.head is None or consumer.mode == FORCE) and all(others):
                return after
    return None


def riders(
    first: Step, queue: deque[NodeRun], away: set[Step], chunking: Chunking, workers: int
) -> list[Rider]:
    """The steps to send behind `first`. Those that were ready are taken from the queue.

    Those `away` are not yet back from behind an earlier attempt, and must not be out twice.
    """
    found: list[Rider] = []
    share, last = len(queue) // workers, first
    for _ in range(chunking.next(1 << 30, workers) - 1):
        if (after := _successor(last)) and after not in away:
            found.append((last := after, True))
        elif share and (ready := queue[0].ready) and can_ride(queue[0]):
            share -= 1
            queue.popleft()
            found.append((last := ready.popleft(), False))
        else:
            break
    return found
