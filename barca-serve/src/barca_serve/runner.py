"""The run queue. Each run that starts has a thread, and shares the kernel's workers."""

from __future__ import annotations

import gc
import time
from collections import deque
from threading import RLock, Thread

from barca import Kernel
from barca.errors import BarcaError, NotFound
from barca.model import Graph
from barca.records import Changes, RunFilter, RunRecord, RunStatus, StepStatus, storable
from barca.runs import Event, Request, RunReport
from barca_serve.accepted import Accepted, RunningStep, Stop
from barca_serve.archive import Archive, RunSummary, is_idle
from barca_serve.errors import Conflict, QueueFull, as_barca_error
from barca_serve.feed import Feed
from barca_serve.logs import log
from barca_serve.metrics import Metrics
from barca_serve.settings import Settings
from barca_serve.source import Source
from barca_serve.state import QUEUE
from barca_views.endings import counts_of, ending_of_record
from barca_views.history import UNFINISHED, Interruption, find_run, interruptions, whole
from barca_views.outcome import Printout
from barca_views.pace import Pace

# Workers bound the work. This bounds threads, most of which only wait for a worker or a lease.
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

    def accept(self, request: Request) -> Accepted:
        """Check a request, put it on record and queue it."""
        if len(self.queue) >= MAX_QUEUED:
            raise QueueFull(f"{MAX_QUEUED:,} runs are waiting", "Try again later, or cancel some.")
        graph = self._graph(request)
        try:
            plan = self.kernel.prepare(request._replace(graph=graph))
        except BarcaError as error:
            raise self.source.explain(error, request.targets) from None
        run = Accepted(request, [node.id for node in plan.named.values()], self.kernel.clock())
        if run.is_durable:
            self.kernel.ledger.acquire([run.lease])
            try:
                self._put_in_queue(run)
            except BarcaError:
                self.kernel.ledger.release([run.lease])
                raise
        self.submit(run, graph)
        return run

    def _graph(self, request: Request) -> Graph:
        return self.kernel.graph(request.paths) if request.paths else self.source.load()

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
                self._drop(run, Stop.REQUEUE)
            else:
                self.queue.append(run)
                self.feed.publish("run_queued", run_id=run.id)

    def _has_room(self) -> bool:
        return len(self.running) < self.max_runs

    def _start(self, run: Accepted, graph: Graph | None) -> None:
        run.record = run.record._replace(status=RunStatus.RUNNING)
        self.running.add(run)
        Thread(target=self._execute, args=(run, graph), daemon=True).start()

    def recover(self) -> None:
        """Queue the runs that a server which is gone had accepted."""
        ledger, changes = self.kernel.ledger, Changes()
        waiting = [Accepted.from_queue(id, queued) for id, queued in QUEUE.read(ledger).items()]
        for run in sorted(waiting, key=lambda run: run.order):
            if run.id in self.live or not ledger.acquire([run.lease])[0]:
                continue
            record = next(iter(ledger.runs(RunFilter(run_id=[run.id]))), None)
            status = record and record.status
            # A run that was going when its server died may be what killed it: it gets one more try.
            run.crashes += status == RunStatus.RUNNING
            if status in UNFINISHED and run.crashes <= 1:
                if record and status == RunStatus.RUNNING:
                    self._note_interruption(run, record, "the server died")
                used = [step.seq for step in ledger.steps_of_run(run.id)]
                used += [block.seq for block in ledger.logs(run.id)]
                run.request = run.request._replace(first_seq=1 + max(used, default=-1))
                self._put_in_queue(run)
                log.info("run resumed", run_id=run.id)
                self.submit(run)
            else:
                changes.put(QUEUE, run.id, None)
                ledger.release([run.lease])
        if changes:
            ledger.commit(changes)

    def _note_interruption(self, run: Accepted, record: RunRecord, why: str) -> None:
        nodes, kind = self.source.graph.nodes, self.kernel.plugins.kind
        kept = {
            (step.node, step.key)
            for step in self.kernel.ledger.steps_of_run(run.id)
            if step.status is StepStatus.RAN and step.node in nodes
            if not kind(nodes[step.node].kind).polled
        }
        at = record.started + (record.elapsed or 0)
        run.note_interruption(Interruption(record.started, at, why, len(kept)))

    def _put_in_queue(self, run: Accepted) -> None:
        changes = Changes()
        changes.put(QUEUE, run.id, run.queued)
        changes.runs.append(run.record._replace(status=RunStatus.PENDING))
        self.kernel.ledger.commit(changes)

    def record(self, run_id: str) -> RunRecord:
        """Any run's. One of ours is unfinished until its outcome can be read too."""
        if run := self.live.get(run_id):
            so_far = next(iter(self.kernel.reader.runs(RunFilter(run_id=[run_id]))), run.record)
            return so_far._replace(status=run.record.status)
        recent = self.archive.recent(run_id)
        return (recent and recent.record) or find_run(self.kernel.reader, run_id)

    def status(self, run_id: str) -> RunStatus:
        try:
            return self.record(run_id).status
        except NotFound:  # Its process died before it wrote anything.
            return RunStatus.INTERRUPTED

    def running_nodes(self) -> dict[str, str]:
        """By node id, a run in which one of its steps is running."""
        return {step.node: run.id for run in list(self.running) for step in list(run.steps)}

    def cancel(self, run_id: str) -> Accepted:
        with self._lock:
            if (run := self.live.get(run_id)) is None:
                if (status := self.record(run_id).status) in UNFINISHED:
                    raise Conflict(f"run {run_id} is another process's", "Stop it there.")
                raise Conflict(f"run {run_id} has finished ({status})", "There is nothing to stop.")
            run.stop = Stop.CANCEL
            if run in self.queue:
                self.queue.remove(run)
                self._drop(run, Stop.CANCEL)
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
                self._drop(run, Stop.REQUEUE)

    def stop_all(self, reason: Stop) -> None:
        with self._lock:
            for run in self.running:
                run.stop = run.stop or reason

    def _drop(self, run: Accepted, reason: Stop) -> None:
        run.stop, error = reason, "it was cancelled before it began"
        record = run.record._replace(status=RunStatus.CANCELLED, elapsed=0.0, error=error)
        self._finish(run, record, None)

    def _execute(self, run: Accepted, graph: Graph | None) -> None:
        limit = run.timeout or self.settings.run_timeout_seconds
        deadline = time.monotonic() + limit

        def must_stop() -> bool:
            if limit and not run.stop and time.monotonic() > deadline:
                run.stop = Stop.TIMEOUT
            return bool(run.stop)

        report = None
        try:
            request = run.request._replace(
                graph=graph or self._graph(run.request),
                run_id=run.id,
                every_key=False,
                most_keys_used=(run.printout or Printout(run.output, None, False)).most_keys_used,
                cancelled=must_stop,
                listener=lambda event: self._hear(run, event),
                listens_to=("run_started", "step_started", "step_progress", "step_finished"),
            )
            report = self.kernel.execute(request)
            record = report.record
            if record.status == RunStatus.CANCELLED and run.stop is Stop.TIMEOUT:
                problem = f"the run timed out after {limit:g}s"
                record = record._replace(status=RunStatus.ERROR, error=problem)
        except Exception as error:
            log.error("run broke off", run_id=run.id, exc_info=not isinstance(error, BarcaError))
            run.error = self.source.explain(as_barca_error(error), run.request.targets)
            problem = storable(run.error.error)
            record = run.record._replace(status=RunStatus.ERROR, elapsed=0.0, error=problem)
        self._finish(run, record, report)
        if (record.steps_total or 0) > LARGE_RUN:
            del report
            gc.collect()  # Its steps refer to each other, and an idle server is slow to collect.

    def _hear(self, run: Accepted, event: Event) -> None:
        run.pace = run.pace or Pace()
        run.pace.hear(event)
        if event.type == "step_started":
            run.steps[RunningStep(event.data["node_id"], event.data["key"])] = time.time()
        elif event.type == "step_finished":
            run.steps.pop(RunningStep(event.data["node_id"], event.data["key"]), None)
            self.metrics.steps.labels(event.data["status"]).inc()
        self.feed.publish(**event.as_json())

    def _finish(self, run: Accepted, record: RunRecord, report: RunReport | None) -> None:
        """`record` is the report's own, unless the server knows better why the run ended."""
        is_requeued = (
            run.stop is Stop.REQUEUE and run.is_durable and record.status == RunStatus.CANCELLED
        )
        try:
            if is_requeued:
                log.warning("run stopped, and queued for the next start", run_id=run.id)
                self._note_interruption(run, record, "the server stopped")
                self._put_in_queue(run)
            else:
                self._keep(run, record, report)
        except Exception:
            log.exception("the end of a run was not recorded", run_id=run.id)
        with self._lock:
            del self.live[run.id]
            self.running.discard(run)
            while self.queue and not self.draining and self._has_room():
                self._start(self.queue.popleft(), None)
        if not is_requeued:
            self._announce(record, idle=bool(report and is_idle(report)))
        run.done.set()

    def _summary(self, run: Accepted, record: RunRecord, report: RunReport | None) -> RunSummary:
        status = {"status": record.status, "run_id": run.id, "error": record.error}
        printout, total = run.printout, whole(record)
        if not report:
            targets = [{"id": id, "status": "cancelled"} for id in run.targets]
            ending = ending_of_record(record, run.error) if printout else None
            return RunSummary(targets, status, ending=ending)
        summary = self.archive.summarize(report, run.output, printout)
        outcome, ending = summary.outcome, summary.ending
        if record is not report.record:
            outcome, ending = {**outcome, **status}, ending and ending_of_record(record)
        if interruptions(record):
            counts = {"steps_executed": total.steps_executed, "elapsed_seconds": total.elapsed}
            outcome, ending = {**outcome, **counts}, ending and {**ending, **counts_of(record)}
        return summary._replace(outcome=outcome, ending=ending)

    def _keep(self, run: Accepted, record: RunRecord, report: RunReport | None) -> None:
        summary = self._summary(run, record, report)
        if run.request.dry_run:
            self.archive.remember(run.id, summary._replace(record=record))
            return
        if summary.outcome:
            self.archive.remember(run.id, summary)
        changes = Changes()
        if report:
            self.archive.keep(record, report, summary, changes)
        else:
            changes.runs.append(record)
        if run.is_durable:
            changes.put(QUEUE, run.id, None)
        if run.on_end:
            run.on_end(record, report, changes)
        self.kernel.ledger.commit(changes)
        self.kernel.ledger.release([run.lease])

    def _announce(self, record: RunRecord, idle: bool) -> None:
        status, seconds = str(record.status), record.elapsed or 0.0
        self.metrics.runs.labels(status, record.triggered_by).inc()
        self.metrics.seconds.observe(seconds)
        self.feed.publish("run_finished", run_id=record.run_id, status=status, idle=idle)
        if idle:
            return
        optional = {"steps_executed": record.steps_executed, "error": record.error}
        (log.info if record.status == RunStatus.SUCCESS else log.warning)(
            "run finished",
            run_id=record.run_id,
            job=record.job,
            status=status,
            triggered_by=record.triggered_by,
            **{name: value for name, value in optional.items() if value is not None},
            seconds=round(seconds, 3),
        )
