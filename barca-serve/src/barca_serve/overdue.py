"""`alert_after`: tells of a node that has been stale, failed or running for too long.

It looks at the nodes' states now and then. A node may be put right and go wrong again between two
looks, so a trouble has marks, and it is the same trouble only while one of its marks stays.
"""

from __future__ import annotations

import time

from barca.model import Graph
from barca.records import Changes
from barca_serve.alerts import Alerts
from barca_serve.source import Source
from barca_serve.state import TROUBLES, Trouble
from barca_views import Document
from barca_views.nodes import node_statuses
from barca_views.states import Condition, State, survey

_LONGEST_PAUSE = 60.0
_LOOKS_PER_LIMIT = 10
_PAUSE_PER_SECOND_OF_LOOKING = 20


def _marks(status: Document) -> list[str]:
    """None for a node that is in no trouble."""
    marks = [f"run {status['running']}"] if "running" in status else []
    if status["state"] in (Condition.BROKEN, Condition.BLOCKED):
        marks.append(status["state"])
    if (failure := status.get("last_failure")) and not failure["undone"]:
        marks.append(str(Condition.FAILED))
    if status["cache"]["state"] in (State.STALE, State.PARTIAL, State.NEVER_RUN):
        last = status["last_materialization"] or {}
        missing = status.get("partitions", {}).get("missing_keys", ())
        marks += [f"key {key}" for key in missing] or [f"result {last.get('run_id')}"]
    return marks


class Overdue:
    def __init__(self, source: Source, alerts: Alerts) -> None:
        self._source, self._alerts, self._kernel = source, alerts, source.kernel
        self._graph: Graph | None = None
        self._limits: dict[str, float] = {}  # The `alert_after` of that graph's nodes, by id.
        self._looked_at = self._rested_at = float("-inf")

    def look_if_due(self) -> None:
        self._read_limits()
        pause = min([_LONGEST_PAUSE, *(s / _LOOKS_PER_LIMIT for s in self._limits.values())])
        now, began = self._kernel.clock(), time.monotonic()
        is_due = not 0 <= now - self._looked_at < pause
        # However short a limit is, a large project is not surveyed all of the time.
        if self._limits and is_due and (began >= self._rested_at or now - self._looked_at >= 60):
            self._looked_at = now
            self._look(now)
            self._rested_at = began + _PAUSE_PER_SECOND_OF_LOOKING * (time.monotonic() - began)

    def _read_limits(self) -> None:
        if self._graph is not (graph := self._source.graph):
            specs = [*graph.nodes.values(), *(u.spec for u in self._source.unloaded.values())]
            limits = {spec.id: spec.options.alert_after for spec in specs}
            self._limits = {id: limit for id, limit in limits.items() if limit is not None}
            self._graph = graph

    def _statuses(self) -> list[Document]:
        graph = self._source.load()
        self._read_limits()
        ids = [id for id in self._limits if id in graph.nodes]
        live = node_statuses(self._kernel, survey(self._kernel, graph, ids), ids) if ids else []
        return live + [u.status for id, u in self._source.unloaded.items() if id in self._limits]

    def _look(self, now: float) -> None:
        statuses, ledger, changes = self._statuses(), self._kernel.ledger, Changes()
        known = TROUBLES.read(ledger)
        for id in known.keys() - self._limits.keys() - self._source.unloaded.keys():
            changes.put(TROUBLES, id, None)
        for status in statuses:
            before = known.get(id := status["id"])
            if (trouble := self._follow(status, before, now)) != before:
                changes.put(TROUBLES, id, trouble)
        if changes:
            ledger.commit(changes)

    def _follow(self, status: Document, before: Trouble | None, now: float) -> Trouble | None:
        id, marks = status["id"], _marks(status)
        if before and not marks and status["cache"]["state"] == State.UNKNOWN:
            return before
        if before and not set(before.marks).isdisjoint(marks):
            trouble = before._replace(since=min(before.since, now), marks=marks)
        else:
            if before and before.alerted:
                self._alerts.recovered(id)
            trouble = Trouble(now, marks)
        if not marks:
            return None
        if trouble.alerted or now - trouble.since < self._limits[id]:
            return trouble
        self._alerts.overdue(id, status["state"], status["why"], now - trouble.since)
        return trouble._replace(alerted=True)
