"""One tick of one schedule, from the checks that may skip it to its record.

A schedule's state is three notes in the ledger, under its node's id, so that a restart loses none
of it and `barca status` can show it. They are apart because each has other writers:

    schedule  its latest tick, and `checked`, the time up to which no tick is owed
    failures  see `barca_serve.failures`
    paused    `until`, a time or None
"""

from __future__ import annotations

from collections.abc import Callable
from threading import Lock
from typing import Any

from barca.engine.report import Report
from barca.errors import BarcaError, UsageError
from barca.model import Graph, NodeSpec
from barca.records import Changes
from barca.views.history import settled
from barca.views.times import precise
from barca_serve import failures
from barca_serve.accepted import REQUEUE, Accepted
from barca_serve.archive import UNFINISHED
from barca_serve.logs import log
from barca_serve.runner import Runner
from barca_serve.webhook import Webhook

Json = dict[str, Any]


def failure_cap(node: NodeSpec) -> int:
    return int(node.freshness_settings.get("max_failures", 5))


def is_paused(pause: Json, now: float) -> bool:
    return bool(pause) and (pause["until"] is None or pause["until"] > now)


class Ticks:
    def __init__(
        self, runner: Runner, webhook: Webhook, is_scheduled: Callable[[str], bool]
    ) -> None:
        self.runner, self.webhook, self.kernel = runner, webhook, runner.kernel
        self.is_scheduled = is_scheduled
        self._lock = Lock()

    def note(self, space: str, id: str) -> Json:
        return self.kernel.ledger.notes(space, [id]).get(id, {})  # type: ignore[no-any-return]

    def put(self, space: str, id: str, note: Json | None) -> None:
        changes = Changes()
        changes.notes[space, id] = note
        self.kernel.ledger.commit(changes)

    def update(self, id: str, **fields: Any) -> Json:
        """Change a `schedule` note, and return it as it was."""
        with self._lock:
            before = self.note("schedule", id)
            self.put("schedule", id, {**before, **fields})
            return before

    def skip(self, id: str, reason: str, run_id: str | None = None) -> None:
        now = self.kernel.clock()
        before = self.update(
            id, checked=now, last_skipped=now, skip_reason=reason, skipped_for=run_id
        )
        self.runner.metrics.skips.labels(reason).inc()
        if before.get("skip_reason") != reason:
            log.info("tick skipped", node=id, reason=reason)
            self.runner.feed.publish("schedule_changed", node_id=id)

    def fire(self, id: str, due: float) -> None:
        """Returns when the tick's run has ended."""
        last = self.note("schedule", id)
        if last.get("last_fired") == due <= last["checked"]:  # By a server that led before.
            return None
        if is_paused(self.note("paused", id), self.kernel.clock()):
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
        if (failed := self.note("failures", id)).get("count", 0) >= failure_cap(node):
            if not self._has_another_chance(graph, id, due, failed):
                return self.skip(id, "failing")
            self.put("failures", id, None)
        return self._tick(graph, id, due)

    def _requested_run(self, id: str) -> str | None:
        """An unfinished run that someone asked of this node, here or in another process."""
        ledger = self.kernel.ledger
        for row in ledger.runs(status=list(UNFINISHED)):
            if row["triggered_by"] != "schedule" and f",{id}," in f",{row['job']},":
                if settled(ledger, row)["status"] in UNFINISHED:
                    return str(row["run_id"])
        return None

    def _accept(self, graph: Graph, id: str, due: float, command: str, ids: list[str]) -> Accepted:
        options = dict(command=command, targets=ids, triggered_by="schedule", verify=False)
        detail = {"schedule_id": id, "scheduled_at": precise(due).replace(".000", "")}
        run = Accepted({**options, "detail": detail}, ids, self.kernel.clock())
        run.timeout = graph.nodes[id].freshness_settings.get("timeout_seconds")
        return run

    def _has_another_chance(self, graph: Graph, id: str, due: float, failed: Json) -> bool:
        if failures.has_changed(self.kernel, graph, id, failed):
            return True
        seen: dict[str, str] = {}
        if failed["sensors"]:
            poll = self._accept(graph, id, due, "get", list(failed["sensors"]))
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
            started = dict(last_fired=due, last_run=run.id, last_status="running")
            before = self.update(id, checked=now, skip_reason=None, skipped_for=None, **started)
        except BarcaError:
            del self.runner.live[run.id]
            raise

        def ended(row: Json, report: Report | None, changes: Changes) -> None:
            status, alerted = row["status"], before.get("alerted", False)
            if status == "cancelled":
                owed = {"checked": due - 1} if run.stop == REQUEUE else {}
                self.update(id, last_status=status, **owed)
                return
            failed = None
            if status != "success":
                failed = failures.after_failure(
                    self.kernel, graph, id, self.note("failures", id), report
                )
                if failed["count"] == failure_cap(graph.nodes[id]):
                    log.error("schedule is at its failure cap", node=id, failures=failed["count"])
            changes.notes["failures", id] = failed
            self.update(id, last_status=status, alerted=bool(failed))
            if bool(failed) != alerted:
                self._alert(id, row)

        run.on_end = ended
        self.runner.submit(run, graph)
        run.done.wait()

    def _alert(self, id: str, row: Json) -> None:
        failing = row["status"] != "success"
        self.webhook.send(
            f"{id} is failing: {row['error']}"[:2000] if failing else f"{id} has recovered",
            event="failing" if failing else "recovered",
            node=id,
            env=self.kernel.config.env,
            **{name: row[name] for name in ("run_id", "failed_node", "error")},
        )
