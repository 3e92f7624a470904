"""How each schedule stands. `barca status` and `GET /schedule` both start from here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from barca.tuples import NamedTuple
from barca_serve.state import FAILURES, LAST_TICKS, PAUSES, LastTick, Pause
from barca_views import Document
from barca_views.nodes import next_fire
from barca_views.times import precise

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import NodeSpec
    from barca.records import Json

_DEFAULT_FAILURE_CAP = 5


class Standing(NamedTuple):
    node: NodeSpec
    tick: LastTick
    failures: int  # In a row.
    pause: Pause | None  # One that holds now.

    @property
    def fields(self) -> Document:
        """Those that both documents have, in the same form."""
        cap = failure_cap(self.node)
        return {
            "cron": cron_of(self.node),
            "failures": self.failures,
            "max_failures": cap,
            "failing": self.failures >= cap,
            "paused": self.pause is not None,
        }

    @property
    def paused_until(self) -> float | None:
        return self.pause.until if self.pause else None


def cron_of(node: NodeSpec) -> Json:
    return node.options.freshness.settings.get("cron")


def failure_cap(node: NodeSpec) -> int:
    cap = node.options.freshness.settings.get("max_failures")
    return cap if isinstance(cap, int) else _DEFAULT_FAILURE_CAP


def tick_timeout(node: NodeSpec) -> float | None:
    seconds = node.options.freshness.settings.get("timeout_seconds")
    return seconds if isinstance(seconds, int | float) else None


def standings(kernel: Kernel, nodes: Sequence[NodeSpec]) -> list[Standing]:
    ledger, now, ids = kernel.reader, kernel.clock(), [node.id for node in nodes]
    ticks = LAST_TICKS.read(ledger, ids)
    counts = {id: failed.count for id, failed in FAILURES.read(ledger, ids).items()}
    pauses = {id: pause for id, pause in PAUSES.read(ledger, ids).items() if pause.holds(now)}
    return [
        Standing(node, ticks.get(node.id, LastTick()), counts.get(node.id, 0), pauses.get(node.id))
        for node in nodes
    ]


def status_fields(kernel: Kernel, nodes: Sequence[NodeSpec]) -> dict[str, Document]:
    """By id, the `schedule` in `barca status` of those of these nodes that have ticks."""
    fires = {node.id: fire for node in nodes if (fire := next_fire(kernel, node))}
    found = {}
    for standing in standings(kernel, [node for node in nodes if node.id in fires]):
        id, tick, until = standing.node.id, standing.tick, standing.paused_until
        schedule = {
            **standing.fields,
            "next_fire": precise(fires[id].timestamp()),
            "last_fired": precise(tick.last_fired) if tick.last_fired else None,
            "last_status": tick.last_status,
            "skip_reason": tick.skip_reason,
            "paused_until": precise(until) if until else None,
        }
        found[id] = {"schedule": schedule}
    return found
