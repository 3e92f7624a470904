"""One run's batches on the pool: timeouts, dead workers, and the branches of `parallel()`."""

from __future__ import annotations

import select
import time
from collections import deque
from typing import TYPE_CHECKING, Any

from barca.jobs import FAILED, RETURNED, Batch, Chunking, Context, Job, Outcome, Output
from barca.worker import channel as say
from barca.worker.channel import DIED, OUTPUT, Worker

if TYPE_CHECKING:
    from barca.worker.pool import Pool
    from barca.worker.process import Permits

PATIENCE = 0.03  # Seconds for which a batch may keep jobs that it has not started.


class _Lease:
    """A batch on a worker."""

    def __init__(self, batch: Batch, worker: Worker, fork: _Fork | None) -> None:
        self.batch = batch
        self.worker = worker
        self.fork = fork  # The `parallel()` call that these jobs are branches of.
        self.jobs = deque(batch.jobs)  # Those with no outcome yet; the first is running.
        self.deadline: float | None = None
        self.sent = 0.0
        self.permits: Permits | None = None  # Set while jobs can be taken back.
        self.has_room = True  # A step gives up its room while it waits for its branches.
        self.is_spent = False  # Its worker is not to be used again.

    def send(self) -> None:
        fields, self.sent = self.batch.flatten(), time.monotonic()
        fields["jobs"] = list(self.jobs)
        self.permits = getattr(self.worker, "permits", None) if len(self.jobs) > 1 else None
        if self.permits:
            self.permits.grant(len(self.jobs) - 1)
            fields["needs_permits"] = True
        self.worker.send(say.BATCH, fields)

    def revoke(self) -> list[Job]:
        """Take back the jobs that the worker has not been given leave to start."""
        count = self.permits.revoke() if self.permits and self.worker.is_open else 0
        self.permits = None
        return [self.jobs.pop() for _ in range(count)][::-1]

    @property
    def step_ticket(self) -> int:
        return self.fork.caller.step_ticket if self.fork else self.jobs[0][0]


class _Fork:
    """A `parallel()` call that a step is waiting on."""

    def __init__(self, caller: _Lease, batch: Batch) -> None:
        self.caller = caller
        self.batch = batch
        self.waiting: deque[Job] = deque(batch.jobs)
        self.outcomes: dict[int, dict[str, Any]] = {}
        self.chunking = Chunking()


class Session:
    def __init__(self, pool: Pool, context: Context) -> None:
        self.pool = pool
        self.context = context
        self.leases: list[_Lease] = []
        self.forks: list[_Fork] = []
        self.news: list[Outcome | Output] = []
        self.reserved = 0
        self.refused = False

    def _reserve(self, weight: int) -> bool:
        self.refused = not self.pool.reserve(self, weight)
        return not self.refused

    def _unreserve(self) -> None:
        if self.reserved:
            self.pool.vacate(self.reserved)
            self.reserved = 0

    def has_room(self, weight: int) -> bool:
        if self.reserved != weight:
            self._unreserve()
            if self._serve_forks() and self._reserve(weight):
                self.reserved = weight
        return bool(self.reserved)

    def submit(self, batch: Batch) -> None:
        self._start(batch, None)
        self.reserved = 0

    def _start(self, batch: Batch, fork: _Fork | None) -> None:
        lease = _Lease(batch, self.pool.take(self.context), fork)
        self.leases.append(lease)
        lease.send()

    def _serve_forks(self) -> bool:
        """Give room to the newest fork first, which bounds how many workers wait at once."""
        for fork in self.forks[::-1]:
            weight = fork.batch.weight
            while fork.waiting:
                if not self._reserve(weight):
                    return False
                count = fork.chunking.next(len(fork.waiting), self.pool.size)
                jobs = [fork.waiting.popleft() for _ in range(count)]
                self._start(Batch(**{**vars(fork.batch), "jobs": jobs}), fork)
            if len(fork.outcomes) == len(fork.batch.jobs):
                if not self._reserve(weight):
                    return False
                self.forks.remove(fork)
                fork.caller.has_room = True
                fork.caller.worker.send(
                    say.RESUME, [fork.outcomes[job[0]] for job in fork.batch.jobs]
                )
        return True

    def poll(self, timeout: float) -> list[Outcome | Output]:
        self._unreserve()
        self._serve_forks()
        if not self.refused:
            self.pool.stop_waiting(self)
        elif self.pool.is_shared(sum(lease.has_room for lease in self.leases)):
            timeout = min(timeout, 0.003)
        self.refused = False
        watch = select.poll()
        for lease in self.leases:
            for fd in lease.worker.watched:
                watch.register(fd, select.POLLIN)
            if lease.deadline:
                timeout = max(0, min(timeout, lease.deadline - time.monotonic()))
        readable = {fd for fd, _ in watch.poll(timeout * 1000)}
        for lease in self.leases[:]:
            if lease.jobs and not readable.isdisjoint(lease.worker.watched):
                self._hear(lease, lease.worker.read(readable))
            if lease.permits and lease.jobs and time.monotonic() > lease.sent + PATIENCE:
                self._give_back(lease, lease.revoke())  # A slow job must not hold up the others.
            if lease.jobs and lease.deadline and time.monotonic() > lease.deadline:
                why = f"TimeoutError: it ran past its timeout of {lease.batch.timeout:g} seconds"
                self._hear(lease, [*lease.worker.last_words()[:-1], (DIED, why)])
        news, self.news = self.news, []
        return news

    def _hear(self, lease: _Lease, messages: list[tuple[Any, ...]]) -> None:
        for what, *body in messages:
            if not lease.jobs:
                break
            if what == say.OUTCOME:
                self._report(lease, body[0])
            elif what == OUTPUT:
                self.news.append(Output(ticket=lease.step_ticket, stream=body[0], data=body[1]))
            elif what == say.STARTED:
                lease.deadline = time.monotonic() + (lease.batch.timeout or 0)
            elif what == say.FORK:
                self.forks.append(_Fork(lease, body[0]))
                self._leave_room(lease)
            elif what == say.SPENT:
                lease.is_spent = True
            elif what == say.RETIRE:
                self.pool.retire([lease.worker])
                lease.worker = self.pool.take(self.context, new=True)
                lease.send()
            else:
                if what == DIED:
                    self._abandon_forks(lease)
                    self._report(lease, dict(ticket=lease.jobs[0][0], status=FAILED, error=body[0]))
                self._return_jobs(lease)
        if not lease.jobs:
            self._end(lease)
            if lease.worker.is_open and lease.is_spent:
                self.pool.retire([lease.worker])
            elif lease.worker.is_open:
                self.pool.give_back(lease.worker)

    def _report(self, lease: _Lease, fields: dict[str, Any]) -> None:
        lease.jobs.popleft()
        lease.deadline = None
        if lease.fork:
            lease.fork.outcomes[fields["ticket"]] = fields
            lease.fork.chunking.took(fields.get("elapsed", 1.0))
        else:
            self.news.append(Outcome.of(fields))

    def _return_jobs(self, lease: _Lease) -> None:
        revoked = lease.revoke()
        self._give_back(lease, [*lease.jobs, *revoked])
        lease.jobs.clear()

    def _give_back(self, lease: _Lease, jobs: list[Job]) -> None:
        if lease.fork:
            lease.fork.waiting.extendleft(reversed(jobs))
        else:
            self.news += [Outcome(ticket=job[0], status=RETURNED) for job in jobs]

    def _leave_room(self, lease: _Lease) -> None:
        if lease.has_room:
            lease.has_room = False
            self.pool.vacate(lease.batch.weight)

    def _end(self, lease: _Lease) -> None:
        self._leave_room(lease)
        self.leases.remove(lease)

    def _kill(self, lease: _Lease) -> None:
        self._abandon_forks(lease)
        lease.worker.stop()
        lease.jobs.clear()
        self._end(lease)

    def _abandon_forks(self, caller: _Lease) -> None:
        self.forks = [fork for fork in self.forks if fork.caller is not caller]
        for lease in [other for other in self.leases if other.fork and other.fork.caller is caller]:
            self._kill(lease)

    def close(self) -> None:
        self._unreserve()
        self.pool.stop_waiting(self)
        while self.leases:
            self._kill(self.leases[0])
