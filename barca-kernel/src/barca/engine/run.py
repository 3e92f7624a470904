"""One run from start to end. It makes the engine's parts, gives each what it needs, and loops."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Protocol

from barca.engine.context import Context
from barca.engine.deciding.evidence import StoredEvidence
from barca.engine.deciding.walk import Walk
from barca.engine.progress import Node, Restart, Step
from barca.engine.recording.events import Events, Listener
from barca.engine.recording.history import History, opening_record
from barca.engine.recording.journal import Journal
from barca.engine.recording.report import (
    Reports,
    Tally,
    as_error,
    cancellation,
    node_report,
    status_of,
    step_report,
)
from barca.engine.restarts import Restarts
from barca.errors import Cancelled
from barca.records import RECORDED_GRAPH, SERVED, RunRecord, StepId, StepStatus, storable
from barca.runs import USABLE, Plan, RunReport, new_run_id

if TYPE_CHECKING:
    from barca import jobs
    from barca.config import Config
    from barca.engine.deciding.explain import Explainer
    from barca.engine.partitioning.key_layout import KeyFinder
    from barca.engine.running.dispatch import Dispatcher
    from barca.engine.running.supervisor import RunSupervisor
    from barca.model import Graph, NodeSpec, SourceFile
    from barca.plugins import Plugins
    from barca.protocols import (
        ArtifactStore,
        Control,
        Executor,
        Fallback,
        Followup,
        Ledger,
        NodeSource,
    )
    from barca.reads import World
    from barca.values import Values

    class Parts(Protocol):
        """What a run needs of a kernel."""

        config: Config
        plugins: Plugins
        clock: Callable[[], float]
        tolerant: bool

        @property
        def artifacts(self) -> ArtifactStore: ...
        @property
        def values(self) -> Values: ...
        @property
        def control(self) -> Control: ...
        def world(self, salt: str) -> World: ...
        def executor_for(self, nodes: Sequence[NodeSpec]) -> Executor: ...
        def context(
            self, sources: Mapping[str, SourceFile], born_after: float, salt: str
        ) -> jobs.Context: ...
        def sources(self, graph: Graph, nodes: Sequence[NodeSpec]) -> Mapping[str, NodeSource]: ...
        def save_caches(self) -> None: ...


class Run:
    """It is the `Driver` of each of its passes."""

    def __init__(
        self, parts: Parts, plan: Plan, ledger: Ledger, subscribers: Sequence[Listener]
    ) -> None:
        request, plugins = plan.request, parts.plugins
        self._parts, self._plan, self._began = parts, plan, time.monotonic()
        self._id = request.run_id or new_run_id()
        self._record = opening_record(self._id, plan, parts.config.root, parts.clock())
        self._journal = journal = Journal(ledger, writable=not request.is_dry)
        world = parts.world(ledger.salt)
        self._context = context = Context(
            self._id, plan, parts.config, journal, world, lambda: parts.artifacts, parts.clock, self
        )
        self._evidence = StoredEvidence(
            context, plugins, lambda: plugins.hook("barca_tracker")(run=context), request.distrusted
        )
        journal.before_commit = self._evidence.commit
        self._events = Events(self._id, request, subscribers)
        if plugins.implemented("barca_event") and not request.is_dry:
            self._events.last = lambda event: plugins.hook("barca_event")(event=event)
        self._history = History(self._id, plan, journal, self._events, self._explain, self._counts)
        self._sources_of = partial(parts.sources, plan.graph)
        self._dispatcher: Dispatcher | None = None
        self._supervisor: RunSupervisor | None = None
        self._planning_reads = list(plan.graph.origin.reads)
        self._late_failures: list[Step] = []
        self._graph_is_kept = False
        self._restarts = Restarts(context, journal, self._evidence, self._events)

        self.variable, self.settled = world.variable, self._history.settled
        self.executed: dict[StepId, Step] = {}
        self.followups: Sequence[Followup] = (
            () if request.is_dry else plugins.hook("barca_followup")(kernel=parts, run=context)
        )
        self.fallback: Fallback | None = parts.control.fallback(context) if request.defer else None
        self._walk = self._new_walk(trusts_summaries=not request.distrusted)

    def _new_walk(self, trusts_summaries: bool) -> Walk:
        parts = self._plan, self._parts.plugins, self._journal, self._evidence
        return Walk(*parts, self, trusts_summaries)

    def execute(self) -> RunReport:
        """Failed steps and cancellation are in the report. Any other error is recorded and raised."""
        problem: BaseException | None = None
        try:
            self._begin()
            while not self._pass():
                self._start_over()
        except BaseException as error:
            problem = error
        try:
            report = self._end(problem)
        finally:
            self._journal.close()
            if self.fallback:
                self.fallback.close()
            if self._evidence.has_tracker:
                self._evidence.tracker.close()
        self._events.emit("run_finished", status=str(report.status), ok=not report.error)
        if problem and not isinstance(problem, Cancelled):
            raise problem
        return report

    def _begin(self) -> None:
        if not self._plan.request.is_dry:
            self._journal.acquire([self._record.lease])
            self._journal.changes.runs.append(self._record)
            self._events.emit(
                "run_started",
                command=self._record.command,
                target=self._record.target,
                triggered_by=self._record.triggered_by,
                env=self._parts.config.env,
                nodes=len(self._plan.treatments),
            )

    def _pass(self) -> bool:
        """Take the walk to its end. False if it has to start over."""
        try:
            self._walk.advance()
            if self._dispatcher and self._restarts.has_waited(self._check_cancelled):
                return False
            while self._dispatcher and self._dispatcher.has_work:
                self._turn(self._dispatcher)
            if self._dispatcher and (
                self._dispatcher.is_draining or self._restarts.find_overtaken(self._walk)
            ):
                return False
            return self._restarts.is_foreseen(self._walk) and self._is_complete()
        except Restart:
            while self._dispatcher and self._dispatcher.is_busy:
                self._dispatcher.is_draining = True
                self._turn(self._dispatcher)
            return False

    def _check_cancelled(self) -> None:
        if (is_cancelled := self._plan.request.cancelled) and is_cancelled():
            raise cancellation()

    def _turn(self, dispatcher: Dispatcher) -> None:
        self._check_cancelled()
        journal = self._journal
        journal.check_leases()
        dispatcher.send()
        assert self._supervisor
        self._supervisor.logs.show_drafts()
        if edited := self._keep_graph():
            self._warm_up_workers(dispatcher, edited)
        # The walk has work here only if another run has done a step's.
        if dispatcher.is_draining or not self._walk.has_work:
            # A commit costs more than a quick step, so it comes once the workers have their work.
            if journal.is_overdue and journal.has_uncommitted:
                self._commit()
            has_uncommitted = journal.has_uncommitted
            heard = dispatcher.receive(journal.patience if has_uncommitted else 0.02)
            if not heard and (has_uncommitted or self._history.is_outdated):
                self._commit()
        if not dispatcher.is_draining:
            self._walk.advance()

    def _commit(self) -> None:
        self._journal.changes.runs.append(self._record_so_far())
        self._journal.flush()

    def _record_so_far(self) -> RunRecord:
        """It tells other processes how far the run is, and stands if this one dies."""
        supervisor, detail = self._supervisor, self._record.detail
        if steps := self._history.in_progress():
            detail = {**detail, "in_progress": steps}
        return self._record._replace(
            elapsed=time.monotonic() - self._began,
            steps_total=self._walk.known_steps,
            steps_executed=supervisor.executed if supervisor else 0,
            steps_cached=self._walk.cached_steps,
            attempts=supervisor.attempts if supervisor else 0,
            detail=detail,
        )

    def _start_over(self) -> None:
        self._journal.flush()
        self._history.start_over()
        for node in self._walk.nodes.values():
            self.executed |= {s.id: s for s in node.steps.values() if s.attempts and s.status}
        while self._restarts.overtaken:
            self.executed.pop(self._restarts.overtaken.pop(), None)
        vars(self).pop("key_finder", None)  # What it was asking of workers is dropped.
        self._walk = self._new_walk(trusts_summaries=False)
        if self._dispatcher and self._supervisor:
            self._dispatcher.start_over()
            self._supervisor.walk = self._walk

    def _is_complete(self) -> bool:
        """Whether the caller can have all that it will ask for."""
        plan, walk, is_whole = self._plan, self._walk, True
        request, is_verified = plan.request, plan.request.verify and not plan.request.is_dry
        for node in walk.nodes.values() if request.every_key else ():
            walk.steps_of(node)
        for id in plan.targets if plan.named else plan.targets[-1:]:
            node = walk.nodes[id]
            if node.asked is not None or (
                is_verified and node.step_count <= request.most_keys_used
            ):
                walk.steps_of(node, node.asked)
            for step in node.steps.values() if is_verified else ():
                if step.status in USABLE and step.result and not step.attempts:
                    if problem := self._evidence.verify(step.result):
                        is_whole &= not self._evidence.distrust(step, problem)
        return is_whole

    def _warm_up_workers(self, dispatcher: Dispatcher, edited: Sequence[NodeSpec]) -> None:
        """For a node whose keys are going to fan out, but which has to wait for them or an input."""
        for spec in edited:
            node = self._walk.nodes.get(spec.id) if spec.dimensions else None
            if node and not (node.steps or node.status or node.grouping or node.is_forecast):
                dispatcher.warm_up_workers(node)
                return

    def _keep_graph(self) -> Sequence[NodeSpec]:
        """Record its definitions and cache it. This is left until a worker has something to do.

        Returns the nodes that are new or edited.
        """
        edited: Sequence[NodeSpec] = ()
        if self._graph_is_kept:
            return edited
        self._graph_is_kept, graph, journal = True, self._plan.graph, self._journal
        if journal.writable and RECORDED_GRAPH.get(journal, "recorded") != graph.digest:
            from barca.engine.recording.definitions import record_definitions

            edited = record_definitions(graph, journal, self._sources_of, self._parts.clock())
        self._parts.save_caches()
        return edited

    def _end(self, problem: BaseException | None) -> RunReport:
        if self._dispatcher and self._supervisor:
            self._dispatcher.close()
            self._supervisor.logs.end_all()
        self._walk.close()
        if self._journal.writable:
            detail = {**self._record.detail, SERVED.name: self._walk.listing()}
            self._record = self._record._replace(detail=detail)
        report = self._report(problem)
        if self._journal.writable:
            self._evidence.remember_files()
            self._journal.changes.runs.append(report.record)
            if self._parts.plugins.implemented("barca_run_ending"):
                self._parts.plugins.hook("barca_run_ending")(report=report, state=self._journal)
        self._keep_graph()
        return report

    def _report(self, problem: BaseException | None) -> RunReport:
        plan, nodes, supervisor = self._plan, self._walk.nodes, self._supervisor
        tally = Tally(plan, nodes, self._explain)
        if plan.request.all_causes:
            for node in tally.outdated:
                self._explainer.find_all_causes(node)
        failures = list(map(step_report, [*self._late_failures, *tally.failed]))
        error = as_error(problem) if problem else tally.error(failures, self._id)
        record = self._record_so_far()._replace(
            status=status_of(error, broke_off=bool(problem)),
            steps_cached=tally.cached,
            error=storable(error.error) if error else None,
            failed_node=failures[0].id.node if failures else None,
        )
        warnings = [*self._context.warnings.values(), *tally.notes()]
        polls, reports = supervisor.polls if supervisor else 0, Reports(nodes, node_report)
        reads, capacity = self._planning_reads, self._parts.config.capacity
        return RunReport(record, plan, reports, error, failures, warnings, polls, reads, capacity)

    # The parts that not every run needs

    @cached_property
    def _explainer(self) -> Explainer:
        from barca.engine.deciding.explain import Explainer

        return Explainer(self._journal, self._evidence, self._sources_of, self.variable)

    def _explain(self, step: Step) -> None:
        self._explainer.explain(step)

    def _counts(self) -> tuple[int, int]:
        return self._walk.settled_steps, self._walk.known_steps

    @cached_property
    def key_finder(self) -> KeyFinder:
        from barca.engine.partitioning.key_finder import WorkerKeyFinder

        return WorkerKeyFinder(self._journal, self._ask, self._record.started, self._parts.tolerant)

    def _dispatch(self) -> Dispatcher:
        """A run in which nothing has to run starts no worker."""
        if self._dispatcher:
            return self._dispatcher
        parts, journal, plugins = self._parts, self._journal, self._parts.plugins
        journal.announce()
        specs, origin = [node.spec for node in self._walk.nodes.values()], self._plan.graph.origin
        # Keys that could differ each time are computed by a worker that imports the project anew.
        needs_new_worker = any(spec.code.steady_keys == "" for spec in specs)
        born_after = origin.imported_at or (self._began if needs_new_worker else 0.0)
        executor = parts.executor_for(specs)
        session = executor.open(parts.context(origin.sources, born_after, journal.ledger.salt))
        # Only now, so that a worker gets ready meanwhile.
        from barca.engine.recording.logs import Logs
        from barca.engine.recording.recorder import Recorder
        from barca.engine.running.dispatch import Dispatcher
        from barca.engine.running.supervisor import RunSupervisor
        from barca.jobs import INSIDE_STEP

        logs = Logs(self._id, journal, self._events, self._history.sequence, parts.clock)
        recorder = Recorder(self._context, plugins, journal, self._evidence)
        self._supervisor = RunSupervisor(
            self._walk,
            self._evidence,
            recorder,
            self._history,
            logs,
            self._drain,
            self._context.warn,
            plugins.hook("barca_filter")(run=self._context),
        )
        admissions = plugins.hook("barca_admission")(run=self._context)
        # A step that started this command holds leases, and may keep their other owners waiting.
        waits = os.environ.get(INSIDE_STEP) != parts.config.root
        self._dispatcher = Dispatcher(
            self._id, executor, session, journal, plugins, self._supervisor, admissions, waits
        )
        return self._dispatcher

    def _drain(self) -> None:
        self._dispatch().is_draining = True

    # For the walk, and for plugins

    @property
    def is_busy(self) -> bool:
        return bool(self._dispatcher and self._dispatcher.is_busy)

    def start(self, step: Step) -> None:
        (self._dispatcher or self._dispatch()).add(step)

    def override(self, node: Node) -> None:
        from barca.engine.deciding.overrides import give

        value, parts = self._plan.overrides[node.spec.id], self._parts
        give(node, value, parts.values, parts.plugins, self._record.started)

    def _ask(
        self,
        node: Node,
        function: str,
        arguments: Sequence[object],
        subject: Step | None,
        then: Callable[[jobs.Outcome], None],
    ) -> None:
        from barca.engine.running.dispatch import PendingCall
        from barca.jobs import Call

        def ended(outcome: jobs.Outcome) -> None:
            self._planning_reads += outcome.reads
            then(outcome)

        call = Call(function, arguments, imports=subject is None)  # Else it only loads a value.
        is_dry = self._plan.request.is_dry
        self._dispatch().add_call(PendingCall(node, call, ended, subject, is_dry))

    def call_for(self, step: StepId, call: jobs.Call, then: Callable[[jobs.Outcome], None]) -> None:
        from barca.engine.running.dispatch import PendingCall

        def ended(outcome: jobs.Outcome) -> None:
            self._evidence.world_changed()
            then(outcome)

        node = self._walk.nodes[step.node]
        self._dispatch().add_call(PendingCall(node, call, ended, node.steps.get(step.key)))

    def fail_followup(self, step: StepId, failure: jobs.Failure) -> None:
        from barca.jobs import JobStatus, Outcome

        node = self._walk.nodes[step.node]
        node.followup_failed = True
        failed = Step(node, step.key, node.steps[step.key].values if step.key else ())
        failed.status = StepStatus.FAILED
        failed.outcome = Outcome(0, JobStatus.FAILED, failure=failure)
        self._late_failures.append(failed)
        self.settled(failed)
