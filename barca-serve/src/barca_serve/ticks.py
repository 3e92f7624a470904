"""One tick of one schedule, from the checks that may skip it to its record."""

from __future__ import annotations

from collections.abc import Callable
from threading import Lock
from typing import Any, TypeVar

from barca.errors import BarcaError, UsageError
from barca.model import Graph
from barca.records import Changes, RunFilter, RunRecord, RunStatus, StateTable, StepStatus
from barca.runs import Request, RunReport, step_error
from barca_serve import failures
from barca_serve.accepted import Accepted, Stop
from barca_serve.alerts import Alerts
from barca_serve.archive import blocker_of
from barca_serve.logs import log
from barca_serve.runner import Runner
from barca_serve.schedules import failure_cap, needs, newest_uid, tick_timeout
from barca_serve.state import BY_SCHEDULE, FAILURES, LAST_TICKS, PAUSES, FailedTicks, LastTick
from barca_views.history import UNFINISHED, settled
from barca_views.times import precise

T = TypeVar("T")


class Ticks:
    def __init__(
        self, runner: Runner, alerts: Alerts, is_still_due: Callable[[str, float], bool]
    ) -> None:
        self.runner, self.alerts, self.kernel = runner, alerts, runner.kernel
        self.is_still_due = is_still_due
        self._lock = Lock()

    def last(self, id: str) -> LastTick:
        return LAST_TICKS.get(self.kernel.ledger, id) or LastTick()

    def put(self, table: StateTable[T], id: str, entry: T | None) -> None:
        changes = Changes()
        changes.put(table, id, entry)
        self.kernel.ledger.commit(changes)

    def update(self, id: str, **fields: Any) -> LastTick:
        """Change some fields of a schedule's `LastTick`, and return it as it was."""
        with self._lock:
            before = self.last(id)
            self.put(LAST_TICKS, id, before._replace(**fields))
            return before

    def skip(self, id: str, reason: str, run_id: str | None = None) -> None:
        now = self.kernel.clock()
        before = self.update(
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
        except UsageError as error:
            self._alert(id, {id: error.error}, None)
            return self.skip(id, "not_loaded")
        if (node := graph.nodes.get(id)) is None:
            if unloaded := self.runner.source.unloaded.get(id):
                self._alert(id, {id: str(unloaded.error["error"])}, None)
            return self.skip(id, "not_loaded")
        if not self.is_still_due(id, due):
            return None
        if (failed := self._failed_ticks(id)) and failed.count >= failure_cap(node):
            if not self._has_another_chance(graph, id, due, failed):
                return self.skip(id, "failing")
            self.put(FAILURES, id, None)
        return self._tick(graph, id, due)

    def _requested_run(self, id: str) -> str | None:
        """An unfinished run that someone asked of this node, here or elsewhere, but for a trial."""
        ledger = self.kernel.ledger
        for record in ledger.runs(RunFilter(status=UNFINISHED)):
            stands_in = record.triggered_by != BY_SCHEDULE and "params" not in record.detail
            if stands_in and f",{id}," in f",{record.job},":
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
        try:
            plan = self.kernel.prepare(Request("tick", [id], graph=graph, dry_run=True))
        except UsageError:  # That is what its ticks failed with.
            return False
        kind = self.kernel.plugins.kind
        sensors = [each for each in plan.treatments if kind(graph.nodes[each].kind).polled]
        if not (report := self._poll(graph, id, due, sensors) if sensors else None):
            return False
        if failures.is_new(failed, failures.readings(report)):
            return True
        if set(down := failures.failed_sensors(report)) - set(failed.down):
            if self._failed_ticks(id) == failed:  # Unless someone has reset the count meanwhile.
                self.put(FAILURES, id, failed._replace(down=down))
            told = dict.fromkeys(self.last(id).alerted_of, "")
            self._alert(id, {**told, **_errors(report)}, report.run_id)
        return False

    def _failed_ticks(self, id: str) -> FailedTicks | None:
        return FAILURES.get(self.kernel.ledger, id)

    def _poll(self, graph: Graph, id: str, due: float, sensors: list[str]) -> RunReport | None:
        poll, reports = self._accept(graph, id, due, "get", sensors), list[RunReport | None]()
        poll.on_end = lambda _, report, __: reports.append(report)
        self.runner.submit(poll, graph)
        poll.done.wait()
        return reports[0] if reports and poll.stop in (None, Stop.TIMEOUT) else None

    def _tick(self, graph: Graph, id: str, due: float) -> None:
        run, now = self._accept(graph, id, due, "tick", [id]), self.kernel.clock()
        self.runner.live[run.id] = run  # So that whoever reads `last_run` finds it.
        try:
            self.update(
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
                self.update(id, last_status=status, **owed)
                return
            failed, errors = None, _errors(report) if report else {}
            if record.status != RunStatus.SUCCESS:
                failed = self._one_more_failure(graph, id, record, report)
                errors = errors or {id: record.error or status}
            changes.put(FAILURES, id, failed)
            self.update(id, last_status=status, **self._blocked(graph, report))
            self._alert(id, errors, record.run_id)

        run.on_end = ended
        self.runner.submit(run, graph)
        run.done.wait()

    def _blocked(self, graph: Graph, report: RunReport | None) -> dict[str, str | int | None]:
        """The fields of a `LastTick` that say what blocked it."""
        if not (blocker := report and blocker_of(report)):
            return {"blocked": None}
        why, uid = needs(self.kernel, graph, blocker), newest_uid(self.kernel.ledger, blocker.id)
        return {"blocked": why, "blocked_by": blocker.id, "blocker_uid": uid}

    def _one_more_failure(
        self, graph: Graph, id: str, record: RunRecord, report: RunReport | None
    ) -> FailedTicks:
        before = self._failed_ticks(id)
        failed = failures.after_failure(self.kernel, graph, id, before, report, record.error)
        if failed.count == failure_cap(graph.nodes[id]):
            log.error("schedule is at its failure cap", node=id, failures=failed.count)
        return failed

    def _alert(self, id: str, errors: dict[str, str], run_id: str | None) -> None:
        """`errors` are those of all the nodes that are failing under this schedule now, by id."""
        before = self.last(id)
        if (before.alerted, list(before.alerted_of)) == (bool(errors), list(errors)):
            return
        self.update(id, alerted=bool(errors), alerted_of=list(errors))
        if new := {node: error for node, error in errors.items() if node not in before.alerted_of}:
            self.alerts.failing(id, new, run_id)
        elif not errors:
            self.alerts.recovered(id, run_id)


def _errors(report: RunReport) -> dict[str, str]:
    """By id, the first error of each node that failed, even of one that does not fail its run."""
    failed = (node.worst for node in report.nodes.values() if node.status is StepStatus.FAILED)
    errors: dict[str, str] = {}
    for step in [*report.failures, *failed]:
        if step.failure and step.id.node not in errors:
            errors[step.id.node] = step_error(step, report.run_id).error
    return errors
