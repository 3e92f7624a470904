"""The run queue. Each run that starts has a thread, and shares the kernel's workers."""

from __future__ import annotations

import gc
import time
from collections import deque
from threading import RLock, Thread
from typing import Any

from barca.engine.report import Report
from barca.engine.request import Request
from barca.errors import BarcaError, NotFound
from barca.kernel import Kernel
from barca.model import Graph
from barca.records import Changes, Event, storable
from barca.views import history
from barca_serve.accepted import CANCEL, REQUEUE, TIMEOUT, Accepted
from barca_serve.archive import UNFINISHED, Archive, is_idle, summarize
from barca_serve.errors import Conflict, QueueFull, as_barca_error
from barca_serve.feed import Feed
from barca_serve.logs import log
from barca_serve.metrics import Metrics
from barca_serve.settings import Settings
from barca_serve.source import Source

Json = dict[str, Any]
# Workers bound the work. This bounds threads, most of which only wait for a worker or a claim.
DEFAULT_MAX_RUNS = 64
MAX_QUEUED = 10_000
LARGE_RUN = 1000  # Steps.


class Runner:
    def __init__(
        self, kernel: Kernel, settings: Settings, source: Source, feed: Feed, metrics: Metrics
    ) -> None:
        self.kernel, self.settings, self.source = kernel, settings, source
        self.feed, self.metrics = feed, metrics
        self.archive = Archive(kernel)
        self.max_runs = settings.max_runs or DEFAULT_MAX_RUNS
        self.draining = False
        self.live: dict[str, Accepted] = {}
        self.running: set[Accepted] = set()
        self.queue: deque[Accepted] = deque()
        self._lock = RLock()

    def accept(self, options: Json) -> Accepted:
        """Check a request, put it on record and queue it. `options` are fields of `Request`."""
        if len(self.queue) >= MAX_QUEUED:
            raise QueueFull(f"{MAX_QUEUED:,} runs are waiting", "Try again later, or cancel some.")
        graph = self._graph(options)
        try:
            plan = self.kernel.prepare(Request(**options, graph=graph))
        except BarcaError as error:
            if graph.errors:  # The node may be in a broken file.
                error.details["load_errors"] = graph.errors
            raise
        run = Accepted(options, [node.id for node in plan.named.values()], self.kernel.clock())
        if run.is_durable:
            self.kernel.ledger.claim([run.claim])
            try:
                self._put_in_queue(run)
            except BarcaError:
                self.kernel.ledger.release([run.claim])
                raise
        self.submit(run, graph)
        return run

    def _graph(self, options: Json) -> Graph:
        return self.kernel.graph(options["paths"]) if options.get("paths") else self.source.load()

    def submit(self, run: Accepted, graph: Graph | None = None) -> None:
        """`graph` is current, and saves loading one if the run can start at once."""
        with self._lock:
            self.live[run.id] = run
            # By default a tick never waits for requests: each schedule has one run at most.
            if not self.draining and (
                self._has_room() or (run.is_tick and not self.settings.max_runs)
            ):
                self._start(run, graph)
            elif self.draining and run.is_tick:
                self._drop(run, REQUEUE)
            else:
                self.queue.append(run)
                self.feed.publish("run_queued", run_id=run.id)

    def _has_room(self) -> bool:
        return len(self.running) < self.max_runs

    def _start(self, run: Accepted, graph: Graph | None) -> None:
        run.row["status"] = "running"
        self.running.add(run)
        Thread(target=self._execute, args=(run, graph), daemon=True).start()

    def recover(self) -> None:
        """Queue the runs that a server which is gone had accepted."""
        ledger, changes = self.kernel.ledger, Changes()
        for id, note in sorted(ledger.notes("queue").items(), key=lambda item: item[1]["order"]):
            run = Accepted.from_note(id, note)
            if id in self.live or not ledger.claim([run.claim])[0]:
                continue
            status = next((row["status"] for row in ledger.runs(run_id=[id])), "")
            # A run that was going when its server died may be what killed it: it gets one more try.
            run.note["crashes"] = note.get("crashes", 0) + (status == "running")
            if status in UNFINISHED and run.note["crashes"] <= 1:
                rows = [*ledger.steps(run_id=id), *ledger.logs(id)]
                run.options["first_seq"] = 1 + max((row["seq"] for row in rows), default=-1)
                self._put_in_queue(run)
                log.info("run resumed", run_id=id)
                self.submit(run)
            else:
                changes.notes["queue", id] = None
                ledger.release([run.claim])
        if changes:
            ledger.commit(changes)

    def _put_in_queue(self, run: Accepted) -> None:
        changes = Changes()
        changes.notes["queue", run.id] = run.note
        changes.runs.append({**run.row, "status": "pending"})
        self.kernel.ledger.commit(changes)

    def row(self, run_id: str) -> Json:
        """Any run's row. One of ours is unfinished until its outcome can be read too."""
        if run := self.live.get(run_id):
            return dict(run.row)
        return self.archive.recent(run_id).get("row") or history.find_run(
            self.kernel.reader, run_id
        )

    def status(self, run_id: str) -> str:
        try:
            return str(self.row(run_id)["status"])
        except NotFound:  # Its process died before it wrote anything.
            return "interrupted"

    def cancel(self, run_id: str) -> Accepted:
        with self._lock:
            if (run := self.live.get(run_id)) is None:
                if (status := self.row(run_id)["status"]) in ("pending", "running"):
                    raise Conflict(f"run {run_id} is another process's", "Stop it there.")
                raise Conflict(f"run {run_id} has finished ({status})", "There is nothing to stop.")
            run.stop = CANCEL
            if run in self.queue:
                self.queue.remove(run)
                self._drop(run, CANCEL)
            return run

    def position(self, run: Accepted) -> int | None:
        with self._lock:
            return self.queue.index(run) + 1 if run in self.queue else None

    def drain(self) -> None:
        """Start nothing more. Requests wait for the next server, and its catch-up redoes ticks."""
        with self._lock:
            self.draining = True
            for run in [run for run in self.queue if not run.is_durable]:
                self.queue.remove(run)
                self._drop(run, REQUEUE)

    def stop_all(self, reason: str) -> None:
        with self._lock:
            for run in self.running:
                run.stop = run.stop or reason

    def _drop(self, run: Accepted, reason: str) -> None:
        run.stop = reason
        self._finish(
            run, None, {"status": "cancelled", "error": "it was cancelled before it began"}
        )

    def _execute(self, run: Accepted, graph: Graph | None) -> None:
        limit = run.timeout or self.settings.run_timeout_seconds
        deadline = time.monotonic() + limit

        def must_stop() -> bool:
            if limit and not run.stop and time.monotonic() > deadline:
                run.stop = TIMEOUT
            return bool(run.stop)

        report, ending = None, {}
        try:
            report = self.kernel.execute(
                Request(
                    **run.options,
                    graph=graph or self._graph(run.options),
                    run_id=run.id,
                    cancelled=must_stop,
                    listener=lambda event: self._hear(run, event),
                    listens_to=("run_started", "step_started", "step_finished"),
                )
            )
            if report.status == "cancelled" and run.stop == TIMEOUT:
                ending = {"status": "error", "error": f"the run timed out after {limit:g}s"}
        except Exception as error:
            log.error("run broke off", run_id=run.id, exc_info=not isinstance(error, BarcaError))
            ending = {"status": "error", "error": storable(as_barca_error(error).error)}
        self._finish(run, report, ending)
        if report and report.run.walk.known_steps > LARGE_RUN:
            del report
            gc.collect()  # Its steps refer to each other, and an idle server is slow to collect.

    def _hear(self, run: Accepted, event: Event) -> None:
        if event.type == "step_started":
            run.steps[event.data["node_id"], event.data["key"]] = time.time()
        elif event.type == "step_finished":
            run.steps.pop((event.data["node_id"], event.data["key"]), None)
            self.metrics.steps.labels(event.data["status"]).inc()
        self.feed.publish(**event.as_json())

    def _finish(self, run: Accepted, report: Report | None, ending: Json) -> None:
        """`ending` is what to record in place of the report's own status, if anything."""
        row = {**run.row, "elapsed": 0.0, **(report.row() if report else {}), **ending}
        if run.stop == REQUEUE and run.is_durable and row["status"] == "cancelled":
            row = {**run.row, "status": "pending"}
        try:
            self._record(run, report, row, changed=bool(ending))
        except Exception:
            log.exception("the end of a run was not recorded", run_id=run.id)
        with self._lock:
            del self.live[run.id]
            self.running.discard(run)
            while self.queue and not self.draining and self._has_room():
                self._start(self.queue.popleft(), None)
        if row["status"] != "pending":
            self._announce(row, idle=bool(report and is_idle(report)))
        run.done.set()

    def _record(self, run: Accepted, report: Report | None, row: Json, changed: bool) -> None:
        changes = Changes()
        if row["status"] == "pending":
            log.warning("run stopped, and queued for the next start", run_id=run.id)
            self._put_in_queue(run)
            return
        if changed:
            changes.runs.append(row)
        if report:
            summary = summarize(report, run.wants_values)
            if changed:
                summary["outcome"].update(status=row["status"], error=row["error"])
        else:
            targets = [{"id": id, "status": "cancelled"} for id in run.targets]
            shown = {name: row[name] for name in ("status", "run_id", "error")}
            summary = {"targets": targets, "outcome": shown}
        if run.options.get("dry_run"):  # It is in no ledger.
            self.archive.remember(run.id, {**summary, "row": row})
            return
        if "outcome" in summary:
            self.archive.remember(run.id, summary)
        if report:
            self.archive.keep(report, summary, changes)
        if run.is_durable:
            changes.notes["queue", run.id] = None
        if run.on_end:
            run.on_end(row, report, changes)
        self.kernel.ledger.commit(changes)
        self.kernel.ledger.release([run.claim])

    def _announce(self, row: Json, idle: bool) -> None:
        status, cause = row["status"], row["triggered_by"]
        self.metrics.runs.labels(status, cause).inc()
        self.metrics.seconds.observe(row["elapsed"])
        self.feed.publish("run_finished", run_id=row["run_id"], status=status, idle=idle)
        if not idle:
            names = ("run_id", "job", "status", "triggered_by", "steps_executed", "error")
            (log.info if status == "success" else log.warning)(
                "run finished",
                **{name: row[name] for name in names if row[name] is not None},
                seconds=round(row["elapsed"], 3),
            )
