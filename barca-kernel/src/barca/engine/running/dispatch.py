"""Sends the steps that have to run to the executor, once each, and takes in what comes back."""

from __future__ import annotations

import time
from bisect import insort
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from itertools import count, takewhile
from typing import TYPE_CHECKING, Protocol

from barca.engine.progress import Node, Step
from barca.engine.running.attempts import BatchedCalls, Retries
from barca.engine.running.batching import Arguments, can_share_a_batch, for_worker, successors
from barca.jobs import Batch, BatchSizer, Call, Job, JobStatus, Outcome, Output
from barca.records import Blob, StepId, StepStatus
from barca.tuples import NamedTuple

if TYPE_CHECKING:
    from barca.engine.recording.journal import Journal
    from barca.engine.running.admissions import Admissions
    from barca.protocols import Admission, Executor, Session
    from barca.rules import Rules

    class Supervisor(Protocol):
        """What a dispatcher needs of its run."""

        def steps_of(self, node: Node) -> Mapping[str, Step]: ...
        def last_value(self, step: Step) -> Blob | None:
            """What `last_result()` gives the step."""

        def will_have_to_run(self, step: Step) -> bool: ...
        def advance(self) -> None:
            """Decide the steps whose inputs have just settled."""

        def still_to_run(self, node: Node, steps: list[Step]) -> list[Step]:
            """Their leases are held now. Settle those that can be served after all."""

        def starting(self, steps: Sequence[Step]) -> None:
            """They are about to be sent. This may start the run over."""

        def filtered(self, news: list[Outcome | Output]) -> list[Outcome | Output]:
            """As the run's `Filter`s leave it."""

        def started(self, step: Step) -> None: ...
        def printed(self, step: StepId, output: Output) -> None: ...
        def attempted(self, step: Step, outcome: Outcome, overlapped: bool) -> None: ...
        def job_ended(self, ticket: int) -> None: ...
        def will_retry(self, step: Step) -> None: ...
        def finished(self, step: Step, status: StepStatus) -> None: ...
        def recover(self, outcome: Outcome, inputs: Sequence[Step]) -> Outcome | None:
            """An input's bytes are lost. None if the run starts over to remake them, else the failure."""


LEASE_RETRY_SECONDS = 0.02
_MOST_CALLS_IN_A_BATCH = 32
_MOST_WARMED_UP = 3  # It is not yet known how many keys there will be.
_WARM_UP_SECONDS = 2.0  # A run that is otherwise done waits no longer, and ends that worker.
# The project's own code is not imported for this, since that may take a lock that a step needs.
_WARM_UP = Call("barca.jobs:_do_nothing", wants_libraries=True)


class PendingCall(NamedTuple):
    node: Node
    call: Call
    then: Callable[[Outcome], None]
    subject: Step | None  # The step whose result it loads.
    is_for_dry_run: bool = False  # It then does not wait for the steps of real runs.

    @property
    def weight(self) -> int:
        return 0 if self.is_for_dry_run else self.node.spec.options.weight


class Dispatcher:
    def __init__(
        self,
        run_id: str,
        executor: Executor,
        session: Session,
        journal: Journal,
        rules: Rules,
        supervisor: Supervisor,
        admissions: Sequence[Admission] = (),
        waits_for_leases: bool = True,
        monotonic: Callable[[], float] = time.monotonic,
    ) -> None:
        self.is_draining = False  # Nothing new starts, since the run is about to start over.
        self._run_id, self._executor, self._session = run_id, executor, session
        self._journal, self._rules, self._supervisor = journal, rules, supervisor
        self._waits_for_leases = waits_for_leases
        self._admissions: Admissions | None = None
        if admissions:
            from barca.engine.running.admissions import Admissions

            self._admissions = Admissions(admissions)
        self._monotonic = monotonic
        self._queue: deque[Node] = deque()  # The nodes that have ready steps.
        self._calls: deque[PendingCall] = deque()
        # Steps that wait until a retry is due, or until a lease may be free.
        self._delayed: list[tuple[float, Step]] = []
        self._running: dict[int, Step | PendingCall] = {}  # By ticket.
        self._batched, self._retries = BatchedCalls(), Retries()
        self._sent_ahead: set[Step] = set()  # Sent behind an input, and not yet asked for.
        self._overlapping = False  # More than one batch has been out since there last was none.
        self._tickets = count()
        self._news: deque[Outcome | Output] = deque()
        self._sizers: dict[Node | None, BatchSizer] = {None: BatchSizer()}
        self._warm_up: PendingCall | None = None
        self._warm_up_deadline = 0.0

    @property
    def is_busy(self) -> bool:
        if self._warm_up and self._monotonic() > self._warm_up_deadline:  # An import may hang.
            return any(owner is not self._warm_up for owner in self._running.values())
        return bool(self._running)

    @property
    def has_work(self) -> bool:
        is_waiting = self._queue or self._calls or self._delayed
        return self.is_busy or bool(is_waiting and not self.is_draining)

    def start_over(self) -> None:
        self._queue, self._calls, self._delayed, self.is_draining = deque(), deque(), [], False

    def close(self) -> None:
        try:
            self._session.close()
        finally:
            if self._admissions:
                self._admissions.close()

    def _sizer(self, node: Node) -> BatchSizer:
        """Unpartitioned steps share one, since each has only itself to go by."""
        owner = node if node.spec.dimensions else None
        return self._sizers.get(owner) or self._sizers.setdefault(owner, BatchSizer())

    def add(self, step: Step) -> None:
        if step in self._sent_ahead:
            self._sent_ahead.remove(step)
            self._supervisor.started(step)
        elif ready := step.node.ready:
            axis = step.node.grid and step.node.grid.axis
            if (
                axis
                and axis.is_time
                and not step.call
                and axis.age(step.place) < axis.age(ready[-1].place)
            ):
                insort(ready, step, key=lambda each: axis.age(each.place))  # The newest go first.
            else:
                ready.append(step)
        else:
            step.node.ready = deque([step])
            self._queue.append(step.node)

    def add_call(self, call: PendingCall) -> None:
        self._calls.append(call)

    # Sending

    def send(self) -> None:
        """Start as much as there is room for."""
        if self._delayed:
            now, delayed, self._delayed = self._monotonic(), self._delayed, []
            for due, step in delayed:
                self.add(step) if due <= now else self._delayed.append((due, step))
        while self._calls and self._has_room(self._calls[0].weight):
            self._send_calls()
        refused = []
        while self._queue and self._has_room((node := self._queue[0]).spec.options.weight):
            if self._admissions and not self._admissions.admit(node.spec):
                refused.append(self._queue.popleft())
            else:
                self._send_steps(node)
        self._queue.extendleft(reversed(refused))

    def warm_up_workers(self, node: Node) -> None:
        """Have idle workers import its libraries now, and not only once its keys are ready."""
        call = self._warm_up = PendingCall(node, _WARM_UP, lambda outcome: None, None)
        self._warm_up_deadline = self._monotonic() + _WARM_UP_SECONDS
        for _ in range(min(self._executor.size - 1, _MOST_WARMED_UP)):
            if not self._calls and self._has_room(call.weight):
                self.add_call(call)
                self._send_calls()

    def _has_room(self, weight: int) -> bool:
        return not self.is_draining and self._session.has_room(weight)

    def _is_limited(self, node: Node) -> bool:
        return self._admissions is not None and self._admissions.concern(node.spec)

    def _release_admissions(self, node: Node) -> None:
        if self._admissions:
            self._admissions.release(node.spec)

    def _send_calls(self) -> None:
        first, spec, jobs = self._calls[0], for_worker(self._calls[0].node.spec), list[Job]()
        most = max(1, min(_MOST_CALLS_IN_A_BATCH, len(self._calls) // self._executor.size))
        self._overlapping = bool(self._running)
        while self._calls and len(jobs) < most:
            pending = self._calls[0]
            if pending.node is not first.node or pending.call.function != first.call.function:
                break
            jobs.append(Job(self._ticket_for(self._calls.popleft()), spec, call=pending.call))
        self._session.submit(Batch(self._run_id, jobs))

    def _ticket_for(self, owner: Step | PendingCall) -> int:
        self._running[ticket := next(self._tickets)] = owner
        return ticket

    def _send_steps(self, node: Node) -> None:
        assert node.ready
        if call := node.ready[0].call:
            size = len(list(takewhile(lambda step: step.call == call, node.ready)))
        else:  # A batched node's steps come here only to have their outputs put back.
            size = (
                1 if node.grouping else self._sizer(node).next(len(node.ready), self._executor.size)
            )
        steps = [node.ready.popleft() for _ in range(size)]
        if not node.ready:
            self._queue.popleft()
        is_limited = self._is_limited(node)
        if not (steps := steps if node.kind.polled else self._acquire(node, steps)):
            self._release_batched(node)
            return self._release_admissions(node)
        if self._executor.mixes_nodes and not is_limited and can_share_a_batch(node):
            steps += self._companions(steps[0])
        arguments = Arguments(self._supervisor.steps_of, self._supervisor.last_value)
        try:
            all_arguments = [arguments.of(step) for step in steps]
            self._supervisor.starting(steps)
        except BaseException:  # The run starts over.
            self._release_admissions(node)
            raise
        self._overlapping, spec, jobs = bool(self._running), for_worker(node.spec), []
        for step, its_arguments in zip(steps, all_arguments, strict=True):
            its_spec = spec if step.node is node else for_worker(step.node.spec)
            follows = step in self._sent_ahead
            ticket, attempt = self._ticket_for(step), step.attempts + 1
            jobs.append(Job(ticket, its_spec, step.values, its_arguments, follows, None, attempt))
        if self._admissions and is_limited:
            self._admissions.hold(node.spec, [job.ticket for job in jobs])
        if node.grouping:
            self._batched.sent(node, call, len(jobs))
        self._session.submit(Batch(self._run_id, jobs, in_one_call=bool(node.grouping)))
        for step in steps:
            if step not in self._sent_ahead:
                self._supervisor.started(step)
        return None

    def _acquire(self, node: Node, steps: list[Step]) -> list[Step]:
        """The steps that this run is to compute: not another run's, nor done by one meanwhile."""
        ours, retry_at = [], self._monotonic() + LEASE_RETRY_SECONDS
        granted = self._journal.acquire([step.lease for step in steps])
        for step, is_granted in zip(steps, granted, strict=True):
            if is_granted or not self._waits_for_leases:
                ours.append(step)
            else:
                self._delayed.append((retry_at, step))
        may_be_done = self._journal.epoch or not node.replaces_current
        if not (ours and (may_be_done or any(step.decision.status for step in ours))):
            return ours
        left = self._supervisor.still_to_run(node, ours)
        for step in set(ours).difference(left):
            self._release(step)
        return left

    def _release(self, step: Step) -> None:
        if not step.node.grouping:
            self._journal.release_after_commit(step.lease)

    def _release_batched(self, node: Node) -> None:
        """Its keys share one lease, which is held for as long as any call is out."""
        if node.grouping and not self._batched.is_running(node):
            self._journal.release_after_commit(Step(node, "", ()).lease)

    def _send_again(self, step: Step, delay: float = 0.0) -> None:
        if step.node.grouping:
            self._batched.send_again(step, self._monotonic() + delay)
        else:
            self._delayed.append((self._monotonic() + delay, step))

    def _batched_key_ended(self, step: Step) -> None:
        if (again := self._batched.key_ended(step)) is not None:
            self._delayed += again
            self._release_batched(step.node)

    def _companions(self, first: Step) -> list[Step]:
        """Quick steps of other nodes to send behind this one, since a trip costs more than they do.

        Each is ready itself, or is sure to have to run once the step just before it has.
        """
        chosen: dict[Step, bool] = {}  # Whether each follows from the one before it.
        workers, last = self._executor.size, first
        share = len(self._queue) // workers
        for _ in range(self._sizers[None].next(1 << 30, workers) - 1):
            if successor := next(filter(self._can_go_ahead, successors(last.node)), None):
                chosen[last := successor] = True
            elif share and (ready := self._queue[0].ready) and self._is_to_run_with(ready[0]):
                share -= 1
                self._queue.popleft()
                chosen[last := ready.popleft()] = False
            else:
                break
        return self._keep_leased(chosen) if chosen else []

    def _can_join(self, node: Node) -> bool:
        return can_share_a_batch(node) and not self._is_limited(node)

    def _is_to_run_with(self, step: Step) -> bool:
        """One that has a status waits only to have its outputs put back."""
        return not step.decision.status and self._can_join(step.node)

    def _can_go_ahead(self, step: Step) -> bool:
        """One that was sent behind an earlier attempt, and is not back yet, must not be sent twice."""
        if step in self._sent_ahead or self._is_limited(step.node):
            return False
        return self._supervisor.will_have_to_run(step)

    def _keep_leased(self, chosen: dict[Step, bool]) -> list[Step]:
        """As far as their leases are free, and nobody else has committed since they were read."""
        steps, journal = list(chosen), self._journal
        granted = journal.acquire([step.lease for step in steps])
        fit = [
            got and max(step.epoch, step.node.epoch) == journal.epoch
            for step, got in zip(steps, granted, strict=True)
        ]
        kept = [*fit, False].index(False)
        for step in steps[kept:]:
            journal.release_now(step.lease)
            if not chosen[step]:
                self.add(step)
        self._sent_ahead.update([step for step in steps[:kept] if chosen[step]])
        return steps[:kept]

    # Receiving

    def receive(self, timeout: float) -> bool:
        """Wait for news and take it in. False if there was none."""
        # What is left here if taking in an item makes the run start over is taken in next time.
        news = self._news = self._news or deque(
            self._supervisor.filtered(self._session.poll(timeout))
        )
        heard, acted = bool(news), False
        try:
            while news:
                owner = self._running[news[0].ticket]
                if type(owner) is Step and owner in self._sent_ahead and not self.is_draining:
                    self._supervisor.advance()  # Its input has just settled, so it can be decided.
                if isinstance(item := news.popleft(), Output):
                    step = owner.id if isinstance(owner, Step) else StepId(owner.node.spec.id)
                    self._supervisor.printed(step, item)
                else:
                    acted = acted or owner.node.kind.acts
                    self._ended(owner, item)
        finally:
            if acted:  # A task is on record before anything that follows from it starts.
                self._journal.flush()
        return heard

    def _ended(self, owner: Step | PendingCall, outcome: Outcome) -> None:
        del self._running[outcome.ticket]
        self._supervisor.job_ended(outcome.ticket)
        if self._admissions:
            self._admissions.job_ended(outcome.ticket)
        if not isinstance(owner, Step):
            self._call_ended(owner, outcome)
        elif owner in self._sent_ahead:  # The walk has not come to want it, or not yet.
            self._sent_ahead.remove(owner)
            self._journal.release_now(owner.lease)
        elif outcome.status is JobStatus.RETURNED:
            self._send_again(owner) if owner.node.grouping else self.add(owner)
        elif outcome.status is not JobStatus.LOST:
            self._step_ended(owner, outcome)
        elif failed := self._supervisor.recover(outcome, _inputs_of(owner)):
            self._step_ended(owner, failed)
        else:
            self._release(owner)
        if isinstance(owner, Step) and owner.node.grouping:
            self._batched_key_ended(owner)

    def _call_ended(self, pending: PendingCall, outcome: Outcome) -> None:
        if outcome.status is JobStatus.RETURNED:
            self._calls.appendleft(pending)
        elif outcome.status is not JobStatus.LOST:
            pending.then(outcome)
        elif failed := self._supervisor.recover(
            outcome, [pending.subject] if pending.subject else []
        ):
            pending.then(failed)

    def _step_ended(self, step: Step, outcome: Outcome) -> None:
        self._sizer(step.node).took(outcome.elapsed if outcome.started else 1.0)
        step.attempts += 1
        step.outcome, step.elapsed = outcome, outcome.elapsed
        self._supervisor.attempted(step, outcome, self._overlapping)
        if outcome.status is JobStatus.FAILED and (delay := self._retries.delay(step)) is not None:
            self._supervisor.will_retry(step)
            self._send_again(step, delay)
            return
        self._release(step)
        self._supervisor.finished(step, StepStatus.FAILED if outcome.failure else StepStatus.RAN)
        if not (outcome.failure or outcome.writes):
            step.outcome = None  # Its result has the rest, and there may be a million.


def _inputs_of(step: Step) -> list[Step]:
    mapped = [upstream for _, upstream in step.node.mapped]
    wholes = [upstream for _, upstream in step.node.inputs if upstream not in mapped]
    sources = [source for sources in step.sources for source in sources]
    if step.node.last_results:
        sources.append(last := Step(step.node, step.key, step.values))
        last.result = step.current
    return sources + [source for node in wholes for source in node.steps.values()]
