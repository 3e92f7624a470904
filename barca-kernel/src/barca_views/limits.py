"""Who holds each limit, and who waits for it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from barca.records import StateTable, Subject
from barca.tuples import NamedTuple
from barca_views import Document
from barca_views.times import precise

if TYPE_CHECKING:
    from barca import Kernel
    from barca.protocols import Ledger


class Waiter(NamedTuple):
    node: str
    ticket: int  # The lowest goes first, and of equal ones, that of the lower run id.
    full: Sequence[str]  # The limits in which it has found no place, and so has a turn.
    since: float
    beat: int  # It changes for as long as the run keeps asking.


class LimitUse(NamedTuple):
    """What one run holds and waits for."""

    holding: Mapping[str, int]  # By node: how many places it has in each of its limits.
    waiting: Sequence[Waiter]  # Read `waiters`, since the ledger gives these back as lists.
    limits: Mapping[str, Sequence[str]]  # Those of each of these nodes.

    @property
    def waiters(self) -> list[Waiter]:
        return list(map(Waiter._make, self.waiting))


LIMIT_USE = StateTable("limits", LimitUse, Subject.RUN)


def life_lease(run_id: str) -> str:
    """A run has it for as long as its entry is true."""
    return f"limits of {run_id}"


def is_alive(ledger: Ledger, run_id: str) -> bool:
    if is_free := ledger.acquire([life_lease(run_id)])[0]:
        ledger.release([life_lease(run_id)])
    return not is_free


def limits(kernel: Kernel) -> list[Document]:
    """Each limit, with those who wait in the order of their turns."""
    ledger = kernel.reader
    uses = {id: use for id, use in LIMIT_USE.read(ledger).items() if is_alive(ledger, id)}
    queue = sorted((w.ticket, id, w) for id, use in uses.items() for w in use.waiters)
    return [
        {
            "name": name,
            "places": places,
            "holders": [
                {"run_id": id, "node_id": node, "places": count}
                for id, use in uses.items()
                for node, count in use.holding.items()
                if name in use.limits[node]
            ],
            "waiting": [
                {"run_id": id, "node_id": waiter.node, "since": precise(waiter.since)}
                for _, id, waiter in queue
                if name in waiter.full
            ],
        }
        for name, places in kernel.config.limits.items()
    ]
