"""How each schedule stands. `barca status`, `GET /schedule` and the UI all start from here."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING

from barca.errors import UsageError
from barca.records import RunStatus
from barca.runs import Request, Treatment, reach, refresh_command
from barca.tuples import NamedTuple
from barca_serve.state import FAILURES, LAST_TICKS, PAUSES, SCHEDULES, FailedTicks, LastTick, Pause
from barca_views import Document
from barca_views.times import precise
from barca_views.zones import zone_named

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import Graph, NodeSpec
    from barca.protocols import Ledger
    from barca.records import Json

_DEFAULT_FAILURE_CAP = 5
_LIMITS = ("max_failures", "timeout_seconds")  # The settings that say nothing of when it fires.


class Health(StrEnum):
    """The first that applies is the one."""

    BROKEN = "broken"  # Its file does not load.
    PAUSED = "paused"
    FAILING = "failing"  # It is at its failure cap.
    BLOCKED = "blocked"
    ACTIVE = "active"


class Standing(NamedTuple):
    node: NodeSpec
    tick: LastTick
    failed: FailedTicks | None
    pause: Pause | None  # One that holds now.
    blocked: str | None  # Why some of its targets cannot run.
    load_error: str | None

    @property
    def failures(self) -> int:
        """In a row."""
        return self.failed.count if self.failed else 0

    @property
    def health(self) -> tuple[Health, str | None]:
        """With the reason for it."""
        if self.load_error:
            return Health.BROKEN, self.load_error
        if self.pause:
            until = f" until {precise(self.pause.until)}" if self.pause.until else ""
            return Health.PAUSED, f"its schedule is paused{until}"
        if self.failed and self.failures >= failure_cap(self.node):
            why = f"its schedule is at its cap of {self.failures} failed ticks, and only polls"
            return Health.FAILING, why + f": {self.failed.error}" * bool(self.failed.error)
        return (Health.BLOCKED, self.blocked) if self.blocked else (Health.ACTIVE, None)

    @property
    def last_status(self) -> str | None:
        status = self.tick.last_status
        return str(Health.BLOCKED) if self.tick.blocked and status == RunStatus.SUCCESS else status

    @property
    def fields(self) -> Document:
        """Those that both documents have, in the same form."""
        cap, (health, why) = failure_cap(self.node), self.health
        return {
            "state": str(health),
            "why": why,
            "cron": cron_of(self.node),
            "timezone": self.node.options.freshness.settings.get("timezone"),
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


def timing(policy: str, settings: Mapping[str, Json], zone: str) -> str:
    """All that decides when a schedule fires. `zone` is the server's."""
    deciding = {name: value for name, value in settings.items() if name not in _LIMITS}
    return json.dumps([policy, {"timezone": zone, **deciding}], sort_keys=True)


def newest_uid(ledger: Ledger, id: str) -> int:
    return next((result.uid for result in ledger.history(id, limit=1)), 0)


def _never_computed(kernel: Kernel, graph: Graph) -> set[str]:
    """The pinned assets that have no result."""
    rules = kernel.plugins
    return {
        id
        for id, node in graph.nodes.items()
        if rules.policy(node.options.freshness.name).pinned and rules.kind(node.kind).cached
        if all(dimension.keys != () for dimension in node.dimensions)
        and not kernel.reader.has_results(id)
    }


def _blocked(kernel: Kernel, graph: Graph, id: str, tick: LastTick, unmet: set[str]) -> str | None:
    """What the graph alone can tell is as of now. The rest is as its last tick found it."""
    if unmet and id in graph.nodes and unmet & graph.above(reach(graph, kernel.plugins, id)):
        with suppress(UsageError):  # Then its ticks fail, and say why.
            plan = kernel.prepare(Request("tick", [id], graph=graph, dry_run=True))
            for needed in sorted(unmet.difference(plan.forecast)):
                if plan.treatments.get(needed) is Treatment.SERVE_PINNED:
                    return needs(kernel, graph, graph.nodes[needed])
    is_unchanged = tick.blocked and newest_uid(kernel.reader, tick.blocked_by) == tick.blocker_uid
    return tick.blocked if is_unchanged and tick.blocked_by in graph.nodes else None


def needs(kernel: Kernel, graph: Graph, node: NodeSpec) -> str:
    """Why a run that needs this node, which lacks a result, is blocked."""
    kind = kernel.plugins.kind(node.kind)
    remedy = refresh_command(graph, node) if kind.cached else f"barca run {graph.short_name(node)}"
    lack = "a result for each key" if node.dimensions else "a result"
    return f"it is blocked until {node.label} has {lack}: run `{remedy}`"


def standings(
    kernel: Kernel, graph: Graph, nodes: Sequence[NodeSpec], load_errors: Mapping[str, str] = {}
) -> list[Standing]:
    ledger, now, ids = kernel.reader, kernel.clock(), [node.id for node in nodes]
    ticks, failed = LAST_TICKS.read(ledger, ids), FAILURES.read(ledger, ids)
    pauses = {id: pause for id, pause in PAUSES.read(ledger, ids).items() if pause.holds(now)}
    unmet, found = _never_computed(kernel, graph) if nodes else set(), []
    for id, node in zip(ids, nodes, strict=True):
        blocked = _blocked(kernel, graph, id, tick := ticks.get(id, LastTick()), unmet)
        found.append(
            Standing(node, tick, failed.get(id), pauses.get(id), blocked, load_errors.get(id))
        )
    return found


def status_fields(kernel: Kernel, graph: Graph, nodes: Sequence[NodeSpec]) -> dict[str, Document]:
    """By id, the `schedule` in `barca status` of these nodes, which have ticks."""
    known, found = SCHEDULES.read(kernel.reader, [node.id for node in nodes]), {}
    for standing in standings(kernel, graph, nodes):
        id, tick, until = standing.node.id, standing.tick, standing.paused_until
        # By the zone of the server that last fired it, which need not be this machine's.
        now = datetime.fromtimestamp(
            kernel.clock(), zone_named(known[id].zone if id in known else "local")
        )
        policy, settings = standing.node.options.freshness
        fire = kernel.plugins.policy(policy).next_fire(settings, now)
        schedule = {
            **standing.fields,
            "next_fire": fire and precise(fire.timestamp()),
            "last_fired": precise(tick.last_fired) if tick.last_fired else None,
            "last_status": standing.last_status,
            "skip_reason": tick.skip_reason,
            "paused_until": precise(until) if until else None,
        }
        found[id] = {"schedule": schedule}
    return found
