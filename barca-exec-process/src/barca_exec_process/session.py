"""One run's batches on the pool: timeouts, dead workers, and the branches of `parallel()`."""

from __future__ import annotations

import select
import time
from collections import deque
from typing import TYPE_CHECKING

from barca.jobs import Batch, BatchSizer, Context, Failure, Job, JobStatus, Outcome, Output
from barca_exec_process.channel import Message, Say

if TYPE_CHECKING:
    from barca_exec_process.protocols import Worker, Workers

PATIENCE = 0.03  # Seconds for which a batch may keep jobs that it has not started.
# To wake for each outcome of quick jobs costs more than the job, so they are left to gather.
_GATHERING_SECONDS = 0.001


class _Assignment:
    """A batch on a worker."""

    def __init__(self, batch: Batch, weight: int, worker: Worker, fork: _Fork | None) -> None:
        self.batch = batch
        self.weight = weight  # Of the room that was reserved for it.
        self.worker = worker
        self.fork = fork  # The `parallel()` call that these jobs are branches of.
        self.jobs = deque(batch.jobs)  # Those with no outcome yet; the first is running.
        self.deadline: float | None = None
        self.sent = 0.0
        self.is_revocable = False  # Its unstarted jobs can be taken back.
        self.has_room = True  # A step gives up its room while it waits for its branches.
        self.is_retiring = False  # Its worker is not to be used again.
        self.pace: float | None = None  # The seconds that a job took, if one has just ended.
        self.has_printed = False  # A job that prints cannot end until that has been read.

    @property
    def is_streaming(self) -> bool:
        """Whether outcomes come in quick succession, and the last of them is not about to."""
        if self.pace is None or self.has_printed:
            return False
        return self.pace < _GATHERING_SECONDS < self.pace * len(self.jobs)

    def send(self) -> None:
        batch, tokens = self.batch._replace(jobs=list(self.jobs)), self.worker.start_tokens
        self.sent = time.monotonic()
        self.is_revocable = bool(tokens and len(self.jobs) > 1 and not batch.in_one_call)
        if tokens and self.is_revocable:
            tokens.grant(len(self.jobs) - 1)
        self.worker.send(Say.RUN_BY_TOKEN if self.is_revocable else Say.RUN, batch)

    def revoke(self) -> list[Job]:
        """Take back the jobs for which the worker has not yet taken a token."""
        tokens = self.worker.start_tokens if self.is_revocable and self.worker.is_open else None
        self.is_revocable = False
        return [self.jobs.pop() for _ in range(tokens.revoke() if tokens else 0)][::-1]

    @property
    def step_ticket(self) -> int:
        return self.fork.caller.step_ticket if self.fork else self.jobs[0].ticket


class _Fork:
    """A `parallel()` call that a step is waiting on."""

    def __init__(self, caller: _Assignment, batch: Batch) -> None:
        self.caller = caller
        self.batch = batch
        self.waiting: deque[Job] = deque(batch.jobs)
        self.outcomes: dict[int, Outcome] = {}
        self.sizer = BatchSizer()


class Session:
    def __init__(self, pool: Workers, context: Context) -> None:
        self.pool = pool
        self.context = context
        self.assignments: list[_Assignment] = []
        self.forks: list[_Fork] = []
        self.news: list[Outcome | Output] = []
        self.reserved: int | None = None  # The weight that `has_room` has promised.
        self.refused = False

    def _reserve(self, weight: int) -> bool:
        self.refused = not self.pool.reserve(self, weight)
        return not self.refused

    def _unreserve(self) -> None:
        if self.reserved is not None:
            self.pool.vacate(self.reserved)
            self.reserved = None

    def has_room(self, weight: int) -> bool:
        if self.reserved != weight:
            self._unreserve()
            if self._serve_forks() and self._reserve(weight):
                self.reserved = weight
        return self.reserved is not None

    def submit(self, batch: Batch) -> None:
        self._start(batch, batch.weight if self.reserved is None else self.reserved, None)
        self.reserved = None

    def _start(self, batch: Batch, weight: int, fork: _Fork | None) -> None:
        assignment = _Assignment(batch, weight, self.pool.take(self.context), fork)
        self.assignments.append(assignment)
        assignment.send()

    def _serve_forks(self) -> bool:
        """Give room to the newest fork first, which bounds how many workers wait at once."""
        for fork in self.forks[::-1]:
            weight = fork.batch.weight
            while fork.waiting:
                if not self._reserve(weight):
                    return False
                count = fork.sizer.next(len(fork.waiting), self.pool.size)
                jobs = [fork.waiting.popleft() for _ in range(count)]
                self._start(fork.batch._replace(jobs=jobs), weight, fork)
            if len(fork.outcomes) == len(fork.batch.jobs):
                if not self._reserve(weight):
                    return False
                self.forks.remove(fork)
                fork.caller.has_room, fork.caller.weight = True, weight
                fork.caller.worker.send(
                    Say.RESUME, [fork.outcomes[job.ticket] for job in fork.batch.jobs]
                )
        return True

    def poll(self, timeout: float) -> list[Outcome | Output]:
        self._unreserve()
        self._serve_forks()
        if not self.refused:
            self.pool.stop_waiting(self)
        elif self.pool.is_shared(sum(assignment.has_room for assignment in self.assignments)):
            timeout = min(timeout, 0.003)
        self.refused = False
        if self.assignments and all(assignment.is_streaming for assignment in self.assignments):
            time.sleep(min(timeout, _GATHERING_SECONDS))
        watch = select.poll()
        for assignment in self.assignments:
            assignment.pace = None
            for fd in assignment.worker.watched:
                watch.register(fd, select.POLLIN)
            if assignment.deadline:
                timeout = max(0, min(timeout, assignment.deadline - time.monotonic()))
        readable = {fd for fd, _ in watch.poll(timeout * 1000)}
        for assignment in self.assignments[:]:
            if assignment.jobs and not readable.isdisjoint(assignment.worker.watched):
                self._hear(assignment, assignment.worker.read(readable))
            if (
                assignment.is_revocable
                and assignment.jobs
                and time.monotonic() > assignment.sent + PATIENCE
            ):
                self._give_back(
                    assignment, assignment.revoke()
                )  # A slow job must not hold up the others.
            if assignment.jobs and assignment.deadline and time.monotonic() > assignment.deadline:
                why = (
                    f"TimeoutError: it ran past its timeout of {assignment.batch.timeout:g} seconds"
                )
                self._hear(
                    assignment, [*assignment.worker.last_words()[:-1], Message(Say.DIED, why)]
                )
        news, self.news = self.news, []
        return news

    def _hear(self, assignment: _Assignment, messages: list[Message]) -> None:
        for kind, body in messages:
            if not assignment.jobs:
                break
            if kind is Say.OUTCOME:
                self._report(assignment, body)
            elif kind is Say.OUTPUT:
                assignment.has_printed = True
                self.news.append(Output(assignment.step_ticket, *body))
            elif kind is Say.STARTED:
                assignment.deadline = time.monotonic() + (assignment.batch.timeout or 0)
            elif kind is Say.FORK:
                self.forks.append(_Fork(assignment, body))
                self._leave_room(assignment)
            elif kind is Say.RETIRING:
                assignment.is_retiring = True
            elif kind is Say.REFUSED:
                self.pool.retire([assignment.worker])
                assignment.worker = self.pool.take(self.context, new=True)
                assignment.send()
            else:
                if kind is Say.DIED:
                    self._abandon_forks(assignment)
                    # A call that takes all of the keys has been working on each.
                    for job in list(assignment.jobs)[: None if assignment.batch.in_one_call else 1]:
                        self._report(
                            assignment, Outcome(job.ticket, JobStatus.FAILED, failure=Failure(body))
                        )
                self._return_jobs(assignment)
        if not assignment.jobs:
            self._end(assignment)
            if assignment.worker.is_open and assignment.is_retiring:
                self.pool.retire([assignment.worker])
            elif assignment.worker.is_open:
                self.pool.give_back(assignment.worker)

    def _report(self, assignment: _Assignment, outcome: Outcome) -> None:
        assignment.jobs.popleft()
        assignment.deadline, assignment.pace = None, outcome.elapsed
        if assignment.fork:
            assignment.fork.outcomes[outcome.ticket] = outcome
            assignment.fork.sizer.took(outcome.elapsed if outcome.started else 1.0)
        else:
            self.news.append(outcome)

    def _return_jobs(self, assignment: _Assignment) -> None:
        revoked = assignment.revoke()
        self._give_back(assignment, [*assignment.jobs, *revoked])
        assignment.jobs.clear()

    def _give_back(self, assignment: _Assignment, jobs: list[Job]) -> None:
        if assignment.fork:
            assignment.fork.waiting.extendleft(reversed(jobs))
        else:
            self.news += [Outcome(job.ticket, JobStatus.RETURNED) for job in jobs]

    def _leave_room(self, assignment: _Assignment) -> None:
        if assignment.has_room:
            assignment.has_room = False
            self.pool.vacate(assignment.weight)

    def _end(self, assignment: _Assignment) -> None:
        self._leave_room(assignment)
        self.assignments.remove(assignment)

    def _kill(self, assignment: _Assignment) -> None:
        self._abandon_forks(assignment)
        assignment.worker.stop()
        assignment.jobs.clear()
        self._end(assignment)

    def _abandon_forks(self, caller: _Assignment) -> None:
        self.forks = [fork for fork in self.forks if fork.caller is not caller]
        for assignment in [
            other for other in self.assignments if other.fork and other.fork.caller is caller
        ]:
            self._kill(assignment)

    def close(self) -> None:
        self._unreserve()
        self.pool.stop_waiting(self)
        while self.assignments:
            self._kill(self.assignments[0])
