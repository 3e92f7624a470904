"""One run from start to end: its loop, its record in the ledger, and its events."""

from __future__ import annotations

import json
import os
import time
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any

from barca import keys
from barca.engine.journal import Journal
from barca.engine.plan import Plan
from barca.engine.report import Report
from barca.engine.request import Request
from barca.engine.state import BLOCKED, FAILED, PENDING, RAN, UNKNOWN, USABLE, Step
from barca.engine.validity import Validity
from barca.engine.walk import Restart, Walk
from barca.errors import Cancelled
from barca.model import Graph
from barca.reads import Probe
from barca.records import Event, Read, storable

if TYPE_CHECKING:
    from barca.engine.databases import Databases
    from barca.engine.dispatch import Dispatcher
    from barca.jobs import Context, Outcome
    from barca.kernel import Kernel
    from barca.protocols import Executor, Ledger


def new_run_id() -> str:
    """Ids grow with time, which keeps the ledger's indexes compact."""
    return f"{int(time.time()):08x}{os.urandom(4).hex()}"


def run_claim(run_id: str) -> str:
    """Held for as long as a run goes on. If it is free, the run's process has died."""
    return f"run {run_id}"


class Run:
    def __init__(
        self, kernel: Kernel, graph: Graph, request: Request, plan: Plan, ledger: Ledger
    ) -> None:
        self.kernel, self.graph, self.request, self.plan = kernel, graph, request, plan
        self.id = request.run_id or new_run_id()
        self.is_dry = request.dry_run or request.command == "status"
        self.started_at, self._clock = kernel.clock(), time.monotonic()
        self.journal = Journal(ledger, writable=not self.is_dry)
        self.probe = Probe(kernel.config.root, ledger.salt, os.environ, kernel.installed.version)
        self.validity = Validity(self)
        self.walk: Walk
        self.done: dict[tuple[str, str], Step] = {}  # What it executed in its earlier passes.
        self.executed = self.polls = self.attempts = 0
        self.computed: dict[str, Any] = {}  # The partition keys that workers have computed.
        self.warnings: dict[tuple[str, str], str] = {}
        # What imports read to find the nodes and their keys.
        self.planning_reads: list[Read] = list(graph.facts["reads"])
        self.late_failures: list[Step] = []
        self.catch_ups = 0
        self.trusts_seals = not request.distrusted
        self._remade: set[tuple[str, str]] = set()
        self._recorded: dict[tuple[str, str], Any] = {}
        self.sequence = count(request.first_seq)  # Orders its steps and log lines together.
        self._graph_kept = False
        self._dispatcher: Dispatcher | None = None
        self._databases: Databases | None = None
        self._plugins_listen = not self.is_dry and kernel.plugins.implemented("barca_event")

    @property
    def executor(self) -> Executor:
        in_process = any(self.graph.nodes[id].in_process for id in self.plan.modes)
        return self.kernel.inline_executor() if in_process else self.kernel.executor

    def context(self) -> Context:
        steady = all(self.graph.nodes[id].steady_keys != "" for id in self.plan.modes)
        born_after = self.graph.imported_at or (0.0 if steady else self._clock)
        return self.kernel.context(self.graph.sources, born_after, self.journal.ledger.salt)

    @property
    def dispatcher(self) -> Dispatcher:
        """Made on first use: a run in which nothing has to run starts no worker."""
        if self._dispatcher is None:
            from barca.engine.dispatch import Dispatcher

            self.journal.announce()
            if self.journal.notes("databases"):
                self.databases.check_all()
            self._dispatcher = Dispatcher(self)
        return self._dispatcher

    @property
    def databases(self) -> Databases:
        if self._databases is None:
            from barca.engine.databases import Databases

            self._databases = Databases(self)
        return self._databases

    @cached_property
    def checkout(self) -> str:
        """For notes about local files, which are true of one copy of the project only."""
        return self.kernel.config.checkout() if self.kernel.on_disk else ""

    @property
    def is_busy(self) -> bool:
        return bool(self._dispatcher and self._dispatcher.flying)

    def execute(self) -> Report:
        """Failed steps and cancellation are in the report. Any other error is recorded and raised."""
        problem: BaseException | None = None
        self.walk = Walk(self)
        try:
            self._begin()
            while not self._pass():
                self.journal.flush()
                self.trusts_seals = False
                steps = (step for node in self.walk.nodes.values() for step in node.steps.values())
                self.done |= {(s.node.spec.id, s.key): s for s in steps if s.attempts and s.status}
                self.walk = Walk(self)
        except BaseException as error:
            problem = error
        try:
            report = self._end(problem)
        finally:
            self.journal.close()
        self.emit("run_finished", status=report.status, ok=not report.error)
        if problem and not isinstance(problem, Cancelled):
            raise problem
        return report

    def _begin(self) -> None:
        if self.is_dry:
            return
        request, targets = self.request, [node.id for node in self.plan.named.values()]
        options = dict(
            refresh=request.refresh, refresh_all=request.refresh_all, partition=self.plan.selection
        )
        asked = {name: value for name, value in options.items() if value}
        if not request.cascade:
            asked["cascade"] = False
        detail = {"files": self.graph.files[:20], **({"request": asked} if asked else {})}
        self.journal.claim([run_claim(self.id)])
        self.journal.changes.runs.append(
            {
                "run_id": self.id,
                "command": request.command,
                "target": ",".join(self.plan.named) or None,
                "job": ",".join(targets) or "all",
                "status": "running",
                "triggered_by": request.triggered_by,
                "started": self.started_at,
                "detail": json.dumps({**detail, **request.detail}),
            }
        )
        self.emit("run_started", command=request.command, nodes=len(self.plan.modes))

    def _pass(self) -> bool:
        """Take the walk to its end. False if it has to start over."""
        try:
            self.walk.advance()
            while self._dispatcher and self._dispatcher.has_work:
                self._turn(self._dispatcher)
            if (
                not (self._dispatcher and self._dispatcher.must_restart)
                and self._targets_are_whole()
            ):
                return True
        except Restart:
            while self._dispatcher and self._dispatcher.flying:
                self._dispatcher.must_restart = True
                self._turn(self._dispatcher)
        if self._dispatcher:
            self._dispatcher.reset()
        return False

    def _turn(self, dispatcher: Dispatcher) -> None:
        if self.request.cancelled and self.request.cancelled():
            raise Cancelled(
                "the run was cancelled", "Run it again; the steps that finished are kept."
            )
        self.journal.check_claims()
        dispatcher.send()
        dispatcher.logs.show_drafts()
        self._keep_graph()
        if self.walk.has_work and not dispatcher.must_restart:  # Another run did a step's work.
            self.walk.advance()
            return
        # Commit when the alternative is to wait. Between quick steps, that would cost more than they do.
        dirty = self.journal.writable and self.journal.dirty
        heard = dispatcher.receive(0.003 if dirty else 0.02)
        if dirty and (not heard or self.journal.overdue):
            self.journal.flush()
        if not dispatcher.must_restart:
            self.walk.advance()

    def _targets_are_whole(self) -> bool:
        if self.is_dry or not self.request.verify:
            return True
        whole = True
        for id in self.plan.targets if self.plan.named else self.plan.targets[-1:]:
            for step in self.walk.steps_of(self.walk.nodes[id]).values():
                if step.status in USABLE and step.result and not step.attempts:
                    if problem := self.validity.verify(step.result):
                        whole &= not self.lose(step, problem)
        return whole

    def lose(self, maker: Step, problem: str) -> bool:
        """Note that a result's bytes are lost. False if making them again cannot help."""
        name = maker.node.spec.id, maker.key
        if not maker.result or maker.node.kind.acts:
            return False
        if name in self._remade:  # Either it is about to be remade, or that did not help.
            return maker.result.digest in self.validity.distrusted
        self._remade.add(name)
        self.validity.distrusted[maker.result.digest] = problem
        return True

    def _end(self, problem: BaseException | None) -> Report:
        if dispatcher := self._dispatcher:
            dispatcher.session.close()
            dispatcher.logs.end_all()
        report = Report(self, time.monotonic() - self._clock, problem)
        if not self.is_dry:
            self.validity.remember_stamps()
            self._reset_schedules()
            self.journal.changes.runs.append(report.row())
        self._keep_graph()
        return report

    def _keep_graph(self) -> None:
        """Record its definitions and cache it. This is left until a worker has something to do."""
        if self._graph_kept:
            return
        self._graph_kept = True
        if not self.is_dry and self.journal.note("graph", "recorded") != self.graph.digest:
            from barca.engine.definitions import record

            record(self)
        self.kernel.loader.save()

    def _reset_schedules(self) -> None:
        """Asking for a scheduled node, or one that failed under it, resets its failure count."""
        if self.request.triggered_by != "schedule":
            asked = {node.id for node in self.plan.named.values()}
            for job, failures in self.journal.ledger.notes("failures").items():
                needed = (
                    id in self.plan.modes and id not in self.plan.forecast
                    for id in failures["nodes"]
                )
                if job in asked or any(needed):
                    self.journal.put("failures", job, None)

    # What the walk and the dispatcher report

    def started(self, step: Step) -> None:
        self.emit("step_started", **self._about(step), attempt=step.attempts + 1)

    def settled(self, step: Step) -> None:
        """Record a step that was not served from the cache."""
        name, outcome = (step.node.spec.id, step.key), step.outcome
        if step.node.forecast or step.status in (PENDING, UNKNOWN):
            return
        if step.status == BLOCKED and self.plan.is_tick:  # Every idle tick would add the same rows.
            return
        if step.is_recorded or self._recorded.get(name, step) is outcome:  # In an earlier pass.
            return
        if step.status == RAN:
            step.is_recorded = True
        else:
            self._recorded[name] = outcome
        error = traceback = ""
        if outcome and step.status == FAILED:
            error, traceback = storable(outcome.error), storable(outcome.traceback)
        started = (outcome and outcome.started) or time.time()
        elapsed = outcome.elapsed if outcome else 0.0
        self.journal.changes.steps.append(
            (self.id, next(self.sequence), *name, step.status, storable(self.why(step)),
             step.run_hash, step.attempts, started, elapsed, error, traceback)
        )  # fmt: skip
        if self.hears("step_finished"):
            ended = dict(status=step.status, elapsed_seconds=elapsed, error=error or None)
            self.emit("step_finished", **self._about(step), ok=step.status in USABLE, **ended)

    def fail_after_the_fact(self, step: Step, outcome: Outcome) -> None:
        """Its result stands, but its sink could not be written."""
        step.node.late_failure = True
        self.late_failures.append(failure := Step(step.node, step.key, step.values))
        failure.outcome, failure.status = outcome, FAILED
        self.settled(failure)

    def why(self, step: Step) -> str:
        if step.reason == "changed" and not step.detail:
            from barca.engine.definitions import explain

            step.detail = explain(self, step)
        return step.detail

    def warn(self, kind: str, node: str, message: str) -> None:
        self.warnings[kind, node] = message

    def _about(self, step: Step) -> dict[str, Any]:
        progress = {"done": self.walk.settled_steps, "total": self.walk.known_steps}
        return {"node_id": step.node.spec.id, "key": keys.label(step.key), **progress}

    def hears(self, type: str) -> bool:
        request = self.request
        wanted = request.listener and (request.listens_to is None or type in request.listens_to)
        return not self.is_dry and bool(wanted or self._plugins_listen or self.kernel.listeners)

    def emit(self, type: str, **data: Any) -> None:
        if self.hears(type):
            event = Event(type, self.id, data)
            if self.request.listener and type in (self.request.listens_to or (type,)):
                self.request.listener(event)
            self.kernel.broadcast(event)
