"""`limit=`: at most so many steps at once, over all that share a ledger.

Each place of a limit is a lease, and so is free again when its holder's process dies. A batch takes
a place in all of its limits or in none, and waits for nothing while it has them: no deadlock.

A run that finds a limit full draws a ticket, and says so in a state table. From then on, runs with
later tickets leave that limit to it. They still pass it in the limits that it has not found full.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from barca.config import FILE
from barca.errors import UsageError, did_you_mean
from barca.jobs import HELD_LIMITS
from barca_views.limits import LIMIT_USE, LimitUse, Waiter, is_alive, life_lease

if TYPE_CHECKING:
    from barca.config import Config
    from barca.model import NodeSpec
    from barca.protocols import RunContext

# A waiter that leaves a free place untaken for this long has no free worker, or is suspended.
PATIENCE_SECONDS = 1.0


def check(config: Config, nodes: Iterable[NodeSpec]) -> None:
    for node in nodes:
        for name in sorted(set(node.options.limits) - config.limits.keys()):
            remedy = (
                f"{did_you_mean(name, config.limits)}Add `{name} = N` under [limits] in {FILE}."
            )
            error = UsageError(f"{node.name}: unknown limit '{name}'", remedy)
            raise error.at(node.file or "<cell>", node.line)


class Limits:
    """A `barca.protocols.Admission`."""

    def __init__(self, run: RunContext, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._run, self._ledger, self._monotonic = run, run.ledger, monotonic
        self._places = {name: _places(name, count) for name, count in run.config.limits.items()}
        # A step that started this command waits for it, and so lends it its own places.
        loans = json.loads(os.environ.get(HELD_LIMITS, "{}")).get(run.config.root, {})
        self._places |= {name: _places(f"{name} {loan}", 1) for name, loan in loans.items()}
        self._held: dict[str, list[list[str]]] = {}  # By node: the leases of each of its batches.
        self._taken: set[str] = set()
        self._waiting: dict[str, Waiter] = {}  # By node.
        self._beat_at: dict[str, float] = {}  # By node.
        # By run and node: a waiter's last beat, and since when a place has been free for it.
        self._offered: dict[tuple[str, str], tuple[int, float]] = {}
        self._ledger.acquire([life_lease(run.run_id)])

    def concerns(self, node: NodeSpec) -> bool:
        return bool(node.options.limits)

    def admit(self, node: NodeSpec) -> bool:
        names = node.options.limits
        if full := [name for name in names if self._taken.issuperset(self._places[name])]:
            self._wait(node, full)  # For this run's own steps, so the ledger need not be asked.
            return False
        leases = []
        for name in names:
            if lease := self._take(name):
                leases.append(lease)
            else:
                full.append(name)
        full = full or self._promised(node)
        if full:
            self._ledger.release(leases)
            self._wait(node, full)
            return False
        self._taken.update(leases)
        self._held.setdefault(node.id, []).append(leases)
        self._waiting.pop(node.id, None)
        self._publish()
        return True

    def release(self, node: NodeSpec) -> None:
        self._ledger.release(leases := self._held[node.id].pop())
        self._taken.difference_update(leases)
        self._publish()

    def close(self) -> None:
        self._ledger.release([*self._taken, life_lease(self._run.run_id)])
        self._run.state.put(LIMIT_USE, self._run.run_id, None)

    def _take(self, name: str) -> str | None:
        free = (lease for lease in self._places[name] if lease not in self._taken)
        return next((lease for lease in free if self._ledger.acquire([lease])[0]), None)

    def _other_waiters(self) -> list[tuple[str, Waiter]]:
        """Each with its run's id. The ledger is asked itself, since a run's view of it is cached."""
        uses = LIMIT_USE.read(self._ledger)
        uses.pop(self._run.run_id, None)
        return [(run_id, waiter) for run_id, use in uses.items() for waiter in use.waiters]

    def _promised(self, node: NodeSpec) -> list[str]:
        """The node's limits that each have a free place, but someone who has waited longer."""
        own, now, promised = self._waiting.get(node.id), self._monotonic(), set[str]()
        for run_id, other in self._other_waiters():
            shared = set(node.options.limits).intersection(other.full)
            if not shared or (own and (own.ticket, self._run.run_id) < (other.ticket, run_id)):
                continue
            beat, since = self._offered.get((run_id, other.node), (None, now))
            if beat != other.beat:
                self._offered[run_id, other.node] = other.beat, now
            elif now - since > PATIENCE_SECONDS:
                continue
            if is_alive(self._ledger, run_id):
                promised |= shared
            else:
                self._run.state.put(LIMIT_USE, run_id, None)
        return sorted(promised)

    def _wait(self, node: NodeSpec, full: list[str]) -> None:
        before, now = self._waiting.get(node.id), self._monotonic()
        waiter = before or Waiter(node.id, self._next_ticket(), [], self._run.now(), 0)
        waiter = waiter._replace(full=sorted({*waiter.full, *full}))
        if not before or now - self._beat_at[node.id] > PATIENCE_SECONDS / 3:
            self._beat_at[node.id] = now
            waiter = waiter._replace(beat=time.time_ns())
        if waiter != before:
            self._waiting[node.id] = waiter
            self._publish()

    def _next_ticket(self) -> int:
        return 1 + max([other.ticket for _, other in self._other_waiters()], default=0)

    def _publish(self) -> None:
        """It goes out with the run's next commit."""
        holding = {id: len(batches) for id, batches in self._held.items() if batches}
        nodes = self._run.plan.graph.nodes
        limits = {id: nodes[id].options.limits for id in {*holding, *self._waiting}}
        use = LimitUse(holding, list(self._waiting.values()), limits)
        self._run.state.put(LIMIT_USE, self._run.run_id, use)


def _places(name: str, count: int) -> list[str]:
    return [f"limit {name} {place}" for place in range(min(count, 10_000))]
