"""Sends the steps that have to run to the executor, once each, and takes in what comes back."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any

from barca import jobs, reads
from barca.engine import trains
from barca.engine.arguments import arguments_of
from barca.engine.decide import RUN
from barca.engine.logs import Logs
from barca.engine.overtaken import catch_up
from barca.engine.plan import CHANGED
from barca.engine.recorder import Recorder
from barca.engine.state import FAILED, RAN, NodeRun, Step
from barca.jobs import Batch, Chunking, Outcome, Output
from barca.model import ALIGNED

if TYPE_CHECKING:
    from barca.engine.run import Run

CLAIM_RETRY = 0.02


class Call:
    """Work for a worker that is not a step. `subject` is the step whose result it loads."""

    def __init__(
        self,
        node: NodeRun,
        target: str,
        arguments: Sequence[Any],
        succeeded: Callable[[Any], None],
        failed: Callable[[NodeRun, Outcome], None],
        subject: Step | None = None,
    ) -> None:
        self.node, self.target, self.arguments = node, target, arguments
        self.succeeded, self.failed, self.subject = succeeded, failed, subject


def claim_name(step: Step) -> str:
    return f"step {step.node.spec.id} {step.key}"


class Dispatcher:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.journal = run.journal
        self.executor = run.executor
        self.session = self.executor.open(run.context())
        self.logs = Logs(run)
        self.recorder = Recorder(run)
        self.queue: deque[NodeRun] = deque()  # The nodes that have ready steps.
        self.calls: deque[Call] = deque()
        self.delayed: list[tuple[float, Step]] = []  # Until a retry is due, or a claim may be free.
        self.flying: dict[int, Step | Call] = {}
        self.ahead: set[Step] = set()  # Riders that were sent before they could be decided.
        self.overlapping = False  # More than one job has been out since there last was none.
        self.must_restart = False
        self._tickets = count()
        self._news: deque[Outcome | Output] = deque()
        self._plain = Chunking()  # How long unpartitioned steps have been taking.
        self._takes_riders: bool = getattr(self.executor, "takes_riders", False)
        # A step that started this command holds claims, and may keep their other owners waiting.
        self._waits = os.environ.get(jobs.INSIDE_STEP) != run.kernel.config.root

    @property
    def has_work(self) -> bool:
        return bool(
            self.flying or (not self.must_restart and (self.queue or self.calls or self.delayed))
        )

    def reset(self) -> None:
        self.queue, self.calls, self.delayed, self.must_restart = deque(), deque(), [], False

    def add(self, step: Step) -> None:
        node = step.node
        if node.ready is None:
            node.ready = deque()
            node.chunking = Chunking() if node.spec.dimensions else self._plain
        if step in self.ahead:  # It is on its way already.
            self.ahead.remove(step)
            if self.run.hears("step_started"):
                self.run.started(step)
            return
        if not node.ready:
            self.queue.append(node)
        node.ready.append(step)

    def call(self, *fields: Any) -> None:
        self.calls.append(Call(*fields))

    def send(self) -> None:
        """Start as much as there is room for."""
        if self.delayed:
            now = time.monotonic()
            for step in [step for due, step in self.delayed if due <= now]:
                self.add(step)
            self.delayed = [entry for entry in self.delayed if entry[0] > now]
        session = self.session
        while (
            self.calls
            and not self.must_restart
            and session.has_room(self.calls[0].node.spec.weight)
        ):
            first = self.calls[0]
            like: list[Call] = []
            most = max(1, min(32, len(self.calls) // self.executor.size))
            while self.calls and len(like) < most and self.calls[0].node is first.node:
                if self.calls[0].target != first.target:
                    break
                like.append(self.calls.popleft())
            self._submit(first.node, [(call, (), call.arguments) for call in like], first.target)
        while self.queue and not self.must_restart and session.has_room(self.queue[0].spec.weight):
            node = self.queue[0]
            assert node.ready
            assert node.chunking
            size = node.chunking.next(len(node.ready), self.executor.size) if node.count > 1 else 1
            steps = [node.ready.popleft() for _ in range(size)]
            if not node.ready:
                self.queue.popleft()
            if steps := steps if node.kind.polled else self._claim(node, steps):
                self._send_steps(node, steps)

    def _send_steps(self, node: NodeRun, steps: list[Step]) -> None:
        shared: dict[int, Any] = {}
        work = [(step, step.values, arguments_of(self.run, step, shared)) for step in steps]
        riders = self._riders(steps[0]) if self._takes_riders and trains.can_ride(node) else []
        work += [(step, (), arguments_of(self.run, step, {})) for step, _ in riders]
        self._submit(node, work, "", riders)
        for step, _, _ in work if self.run.hears("step_started") else ():
            if step not in self.ahead:
                self.run.started(step)

    def _riders(self, first: Step) -> list[trains.Rider]:
        """As far as they can be claimed, and nobody else has recorded anything since they were read."""
        riders = trains.riders(first, self.queue, self.ahead, self._plain, self.executor.size)
        granted = self.journal.claim([claim_name(step) for step, _ in riders]) if riders else []
        epoch = self.journal.epoch
        fit = [
            got and max(s.epoch, s.node.epoch) == epoch
            for (s, _), got in zip(riders, granted, strict=True)
        ]
        seated = [*fit, False].index(False)
        for step, follows in riders[seated:]:
            self.journal.let_go(claim_name(step))
            if not follows:
                self.add(step)
        self.ahead.update([step for step, follows in riders[:seated] if follows])
        return riders[:seated]

    def _claim(self, node: NodeRun, steps: list[Step]) -> list[Step]:
        """The steps that this run is to compute: not another run's, nor done by one meanwhile."""
        journal, ours = self.journal, []
        for step, granted in zip(steps, journal.claim([claim_name(s) for s in steps]), strict=True):
            if granted or not self._waits:
                ours.append(step)
            else:
                self.delayed.append((time.monotonic() + CLAIM_RETRY, step))
        if ours and node.mode == CHANGED and journal.epoch and catch_up(self.run, node):
            self.must_restart = True
            for step in ours:
                journal.finished_with(claim_name(step))
            return []
        old = [s for s in ours if max(s.epoch, node.epoch) != journal.epoch]
        if not old:
            return ours
        heads = {head.key: head for head in journal.heads([node.spec.id], [s.key for s in old])}
        for step in old:
            step.epoch = journal.epoch
        moved = [step for step in old if heads.get(step.key) != step.head]
        for step in moved:
            step.head = heads.get(step.key)
        self.run.validity.world_changed()
        for step, verdict in zip(moved, self.run.walk.decider.decide(node, moved), strict=True):
            if verdict != RUN:
                step.reason = step.detail = ""
                journal.finished_with(claim_name(step))
                self.run.walk.settle(step, verdict)
        return [step for step in ours if not step.status]

    def _submit(
        self,
        node: NodeRun,
        work: Sequence[tuple[Step | Call, Any, Any]],
        call: str,
        riders: Sequence[trains.Rider] = (),
    ) -> None:
        self.overlapping = bool(self.flying)
        batch = Batch(run_id=self.run.id, node=node.spec.for_worker(), jobs=[])
        for owner, key, arguments in work:
            ticket = next(self._tickets)
            self.flying[ticket] = owner
            batch.jobs.append((ticket, key, arguments))
        if call:
            batch.call = call
        if riders:
            seats = zip(batch.jobs[1:], riders, strict=True)
            batch.riders = {
                job[0]: (vars(s.node.spec.for_worker()), follows) for job, (s, follows) in seats
            }
        nodes = [node, *(step.node for step, _ in riders)]
        if homes := {
            (n.spec.id, parameter): up.spec.file
            for n in nodes
            for parameter, up, _ in n.edges
            if parameter and up.spec.file not in (n.spec.file, "")
        }:
            batch.homes = homes
        self.session.submit(batch)

    def receive(self, timeout: float) -> bool:
        """Wait for news and take it in. False if there was none."""
        # What is left here if taking in an item makes the run start over is taken in next time.
        news = self._news = self._news or deque(self.session.poll(timeout))
        heard, acted = bool(news), False
        try:
            while news:
                owner = self.flying[news[0].ticket]
                if owner in self.ahead and not self.must_restart:
                    self.run.walk.advance()  # Its input has just settled, so it can be decided.
                self._take(owner, news.popleft())
                acted = acted or owner.node.kind.acts
        finally:
            if acted:  # A task is on record before anything that follows from it starts.
                self.journal.flush()
        return heard

    def _take(self, owner: Step | Call, item: Outcome | Output) -> None:
        if isinstance(item, Output):
            self.logs.add(item, owner.node.spec.id, owner.key if isinstance(owner, Step) else "")
            return
        del self.flying[item.ticket]
        self.logs.end(item.ticket)
        if isinstance(owner, Step):
            if owner in self.ahead:  # The walk has not come to want it, or not yet.
                self.ahead.remove(owner)
                self.journal.let_go(claim_name(owner))
            else:
                self._step_ended(owner, item)
        elif item.status == jobs.RETURNED:
            self.calls.appendleft(owner)
        elif item.status == jobs.OK:
            self.run.planning_reads += item.reads
            owner.succeeded(item.value)
        elif not self._recovers(item, [owner.subject] if owner.subject else []):
            owner.failed(owner.node, item)

    def _step_ended(self, step: Step, outcome: Outcome) -> None:
        node, spec = step.node, step.node.spec
        if outcome.status == jobs.RETURNED:
            self.add(step)
            return
        if outcome.status == jobs.LOST and self._recovers(outcome, self._inputs_of(step)):
            self.journal.finished_with(claim_name(step))
            return
        assert node.chunking
        node.chunking.took(outcome.elapsed if outcome.started else 1.0)
        step.attempts += 1
        self.run.attempts += 1
        step.outcome, step.elapsed = outcome, outcome.elapsed
        self.recorder.record(step, outcome, self.overlapping)
        if outcome.status == jobs.FAILED and step.attempts < spec.retries:
            self.logs.line(spec.id, step.key, f"attempt {step.attempts} failed: {outcome.error}")
            self.delayed.append((time.monotonic() + spec.retry_backoff * step.attempts, step))
            return
        self.journal.finished_with(claim_name(step))
        self.run.executed += 1
        self.run.polls += node.kind.polled
        self.run.walk.settle(step, RAN if outcome.status == jobs.OK else FAILED)
        if outcome.status == jobs.OK and not any(read[0] == reads.WROTE for read in outcome.reads):
            step.outcome = None  # Its result has the rest, and there may be a million.

    def _inputs_of(self, step: Step) -> list[Step]:
        wholes = [upstream for _, upstream, mode in step.node.edges if mode != ALIGNED]
        return [*step.sources, *(source for node in wholes for source in node.steps.values())]

    def _recovers(self, outcome: Outcome, inputs: list[Step]) -> bool:
        """If an input's bytes are lost, have the run make them again. Else say what went wrong."""
        if outcome.status != jobs.LOST:
            return False
        makers = [step for step in inputs if step.result and step.result.digest == outcome.value]
        if makers and self.run.lose(makers[0], outcome.error):
            self.must_restart = True
            return True
        source = makers[0].node.spec.label if makers else "a parallel() branch"
        outcome.error = f"the result of {source} {outcome.error}"
        outcome.remediation = "Return a value that can be read back, or choose another serializer=."
        return False
