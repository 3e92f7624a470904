"""One tick of one schedule, from the checks that may skip it to its record."""

from __future__ import annotations

from collections.abc import Callable
from threading import Lock
from typing import TypeVar

from barca.errors import BarcaError, UsageError
from barca.model import Graph
from barca.records import Changes, RunFilter, RunRecord, RunStatus, StateTable
from barca.runs import Request, RunReport
from barca_serve import failures
from barca_serve.accepted import Accepted, Stop
from barca_serve.logs import log
from barca_serve.runner import Runner
from barca_serve.schedules import failure_cap, tick_timeout
from barca_serve.state import BY_SCHEDULE, FAILURES, LAST_TICKS, PAUSES, FailedTicks, LastTick
from barca_serve.webhook import Webhook
from barca_views.history import UNFINISHED, settled
from barca_views.times import precise

T = TypeVar("T")


class Ticks:
    def __init__(
        self, runner: Runner, webhook: Webhook, is_scheduled: Callable[[str], bool]
    ) -> None:
        self.runner, self.webhook, self.kernel = runner, webhook, runner.kernel
        self.is_scheduled = is_scheduled
        self._lock = Lock()

    def last(self, id: str) -> LastTick:
        return LAST_TICKS.get(self.kernel.ledger, id) or LastTick()

    def put(self, table: StateTable[T], id: str, entry: T | None) -> None:
        changes = Changes()
        changes.put(table, id, entry)
        self.kernel.ledger.commit(changes)

    def _update(self, id: str, **fields: float | str | None) -> LastTick:
        """Change some fields of a schedule's `LastTick`, and return it as it was."""
        with self._lock:
            before = self.last(id)
            self.put(LAST_TICKS, id, before._replace(**fields))  # type: ignore[arg-type]
            return before

    def skip(self, id: str, reason: str, run_id: str | None = None) -> None:
        now = self.kernel.clock()
        before = self._update(
            id, checked=now, last_skipped=now, skip_reason=reason, skipped_for=run_id
        )
        self.runner.metrics.skips.labels(reason).inc()
        if before.skip_reason != reason:
            log.info("tick skipped", node=id, reason=reason)
            self.runner.feed.publish("schedule_changed", node_id=id)

    def fire(self, id: str, due: float) -> None:
        """Returns when the tick's run has ended."""
        last = self.last(id)
        if last.last_fired == due <= last.checked:  # By a server that led before.
            return None
        if (pause := PAUSES.get(self.kernel.ledger, id)) and pause.holds(self.kernel.clock()):
            return self.skip(id, "paused")
        if other := self._requested_run(id):
            return self.skip(id, "in_flight", other)
        try:
            graph = self.runner.source.load()
        except UsageError:
            return self.skip(id, "not_loaded")
        if (node := graph.nodes.get(id)) is None:
            return self.skip(id, "not_loaded")
        if not self.is_scheduled(id):  # An edit, which only this load has seen, took it off.
            return None
        if (failed := FAILURES.get(self.kernel.ledger, id)) and failed.count >= failure_cap(node):
            if not self._has_another_chance(graph, id, due, failed):
                return self.skip(id, "failing")
            self.put(FAILURES, id, None)
        return self._tick(graph, id, due)

    def _requested_run(self, id: str) -> str | None:
        """An unfinished run that someone asked of this node, here or in another process."""
        ledger = self.kernel.ledger
        for record in ledger.runs(RunFilter(status=UNFINISHED)):
            if record.triggered_by != BY_SCHEDULE and f",{id}," in f",{record.job},":
                if settled(ledger, record).status in UNFINISHED:
                    return record.run_id
        return None

    def _accept(self, graph: Graph, id: str, due: float, command: str, ids: list[str]) -> Accepted:
        detail = {"schedule_id": id, "scheduled_at": precise(due).replace(".000", "")}
        request = Request(command, ids, triggered_by=BY_SCHEDULE, verify=False, detail=detail)
        run = Accepted(request, ids, self.kernel.clock())
        run.timeout = tick_timeout(graph.nodes[id])
        return run

    def _has_another_chance(self, graph: Graph, id: str, due: float, failed: FailedTicks) -> bool:
        if failures.has_changed(self.kernel, graph, id, failed):
            return True
        seen: dict[str, str] = {}
        if failed.sensors:
            poll = self._accept(graph, id, due, "get", list(failed.sensors))
            poll.on_end = lambda _, report, __: seen.update(
                failures.readings(report) if report else {}
            )
            self.runner.submit(poll, graph)
            poll.done.wait()
        return failures.is_new(failed, seen)

    def _tick(self, graph: Graph, id: str, due: float) -> None:
        run, now = self._accept(graph, id, due, "tick", [id]), self.kernel.clock()
        self.runner.live[run.id] = run  # So that whoever reads `last_run` finds it.
        try:
            before = self._update(
                id,
                checked=now,
                last_fired=due,
                last_run=run.id,
                last_status=str(RunStatus.RUNNING),
                skip_reason=None,
                skipped_for=None,
            )
        except BarcaError:
            del self.runner.live[run.id]
            raise

        def ended(record: RunRecord, report: RunReport | None, changes: Changes) -> None:
            status = str(record.status)
            if record.status == RunStatus.CANCELLED:
                owed = {"checked": due - 1} if run.stop is Stop.REQUEUE else {}
                self._update(id, last_status=status, **owed)
                return
            has_failed = record.status != RunStatus.SUCCESS
            changes.put(
                FAILURES, id, self._one_more_failure(graph, id, report) if has_failed else None
            )
            self._update(id, last_status=status, alerted=has_failed)
            if has_failed != before.alerted:
                self._alert(id, record)

        run.on_end = ended
        self.runner.submit(run, graph)
        run.done.wait()

    def _one_more_failure(self, graph: Graph, id: str, report: RunReport | None) -> FailedTicks:
        before = FAILURES.get(self.kernel.ledger, id)
        failed = failures.after_failure(self.kernel, graph, id, before, report)
        if failed.count == failure_cap(graph.nodes[id]):
            log.error("schedule is at its failure cap", node=id, failures=failed.count)
        return failed

    def _alert(self, id: str, record: RunRecord) -> None:
        failing = record.status != RunStatus.SUCCESS
        self.webhook.send(
            f"{id} is failing: {record.error}"[:2000] if failing else f"{id} has recovered",
            event="failing" if failing else "recovered",
            node=id,
            env=self.kernel.config.env,
            run_id=record.run_id,
            failed_node=record.failed_node,
            error=record.error,
        )
