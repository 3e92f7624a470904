"""Sends the steps that have to run to the executor, once each, and takes in what comes back."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any

from barca import jobs, reads
from barca.engine.decide import RUN, entry_key
from barca.engine.logs import Logs
from barca.engine.recorder import Recorder
from barca.engine.state import FAILED, RAN, NodeRun, Step
from barca.jobs import Batch, Chunking, Outcome, Output
from barca.model import ALIGNED, COLLECT, ENTRY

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
        self.overlapping = False  # More than one job has been out since there last was none.
        self.must_restart = False
        self._tickets = count()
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
            node.ready, node.chunking = deque(), Chunking()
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
                shared: dict[int, Any] = {}
                self._submit(node, [(s, s.values, self._arguments(s, shared)) for s in steps], "")
                for step in steps if self.run.hears("step_started") else ():
                    self.run.started(step)

    def _claim(self, node: NodeRun, steps: list[Step]) -> list[Step]:
        """The steps that this run is to compute: not another run's, nor done by one meanwhile."""
        journal, ours = self.journal, []
        for step, granted in zip(steps, journal.claim([claim_name(s) for s in steps]), strict=True):
            if granted or not self._waits:
                ours.append(step)
            else:
                self.delayed.append((time.monotonic() + CLAIM_RETRY, step))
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

    def _arguments(self, step: Step, shared: dict[int, Any]) -> list[Any]:
        arguments = []
        sources = iter(step.sources)
        for place, (parameter, upstream, mode) in enumerate(step.node.edges):
            source = next(sources) if mode == ALIGNED else None
            if not parameter:
                continue
            payload: Any = None
            if parameter[0] == "_":
                pass
            elif mode == COLLECT:
                if place not in shared:
                    steps = self.run.walk.steps_of(upstream).values()
                    shared[place] = [s.result.blob for s in steps if s.result]
                payload = shared[place]
            elif result := (source or upstream.only).result:
                payload = result.blob
                if mode == ENTRY and upstream.entries and upstream.entries[1] is not None:
                    payload = payload, entry_key(step, upstream)
                else:
                    mode = ALIGNED
            arguments.append((parameter, mode, payload))
        return arguments

    def _submit(
        self, node: NodeRun, work: Sequence[tuple[Step | Call, Any, Any]], call: str
    ) -> None:
        self.overlapping = bool(self.flying)
        batch = Batch(run_id=self.run.id, node=node.spec.for_worker(), jobs=[])
        for owner, key, arguments in work:
            ticket = next(self._tickets)
            self.flying[ticket] = owner
            batch.jobs.append((ticket, key, arguments))
        if call:
            batch.call = call
        if homes := {up.spec.file for _, up, _ in node.edges} - {node.spec.file, ""}:
            batch.homes = sorted(homes)
        self.session.submit(batch)

    def receive(self, timeout: float) -> bool:
        """Wait for news and take it in. False if there was none."""
        news = self.session.poll(timeout)
        acted = False
        for item in news:
            owner = self.flying[item.ticket]
            if isinstance(item, Output):
                self.logs.add(
                    item, owner.node.spec.id, owner.key if isinstance(owner, Step) else ""
                )
                continue
            del self.flying[item.ticket]
            self.logs.end(item.ticket)
            if isinstance(owner, Step):
                self._step_ended(owner, item)
                acted = acted or owner.node.kind.acts
            elif item.status == jobs.RETURNED:
                self.calls.appendleft(owner)
            elif item.status == jobs.OK:
                self.run.planning_reads += item.reads
                owner.succeeded(item.value)
            elif not self._recovers(item, [owner.subject] if owner.subject else []):
                owner.failed(owner.node, item)
        if acted:  # A task is on record before anything that follows from it starts.
            self.journal.flush()
        return bool(news)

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
        step.outcome, step.elapsed = outcome, outcome.elapsed
        self.recorder.record(step, outcome, self.overlapping)
        if outcome.status == jobs.FAILED and step.attempts < spec.retries:
            self.logs.line(spec.id, step.key, f"attempt {step.attempts} failed: {outcome.error}")
            self.delayed.append((time.monotonic() + spec.retry_backoff * step.attempts, step))
            return
        self.journal.finished_with(claim_name(step))
        self.run.done[spec.id, step.key] = step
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
