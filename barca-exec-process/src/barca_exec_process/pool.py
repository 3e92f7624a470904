"""The workers and the room to run on them, shared fairly by all runs of one kernel."""

from __future__ import annotations

import time
from _thread import RLock
from typing import TYPE_CHECKING

from barca.config import Config
from barca.jobs import Call, Context
from barca_exec_process.channel import Say
from barca_exec_process.exiting import EXIT_SECONDS as EXIT_SECONDS
from barca_exec_process.exiting import say_cut_short
from barca_exec_process.process import ProcessWorker, can_fork
from barca_exec_process.session import Session

if TYPE_CHECKING:
    from barca_exec_process.protocols import Worker

_LEAST_SPARES = 3  # A server's two previews, and a call that a page needs meanwhile.


class Pool:
    """A `barca.protocols.Executor`."""

    in_process = False
    mixes_nodes = True

    def __init__(self, config: Config) -> None:
        self.config = config
        self.size = config.pool_size
        self.capacity = config.capacity
        self._lock = RLock()
        self._idle: list[Worker] = []
        self._leaving: dict[Worker, float] = {}  # Those that are exiting, with their deadlines.
        self._running = 0
        self._load = 0
        self._spares_in_use = 0
        self._queue: dict[object, None] = {}  # Sessions that were refused room, longest first.

    def prepare(self, warm_up: Call) -> None:
        with self._lock:
            if not self._idle and not self._running and self.config.may_fork:
                self._idle.append(worker := self.start_worker())
                worker.send(Say.WARM_UP, warm_up)

    def open(self, context: Context) -> Session:
        with self._lock:
            for worker in self._idle:  # A prepared one sets itself up while the first job is made.
                if worker.token is None and worker.can_use(context):
                    worker.use(context)
        return Session(self, context)

    def start_worker(self, fixed_hashes: bool = False) -> Worker:
        """An executor whose workers are elsewhere overrides this."""
        return ProcessWorker(fork=self.config.may_fork and can_fork(), fixed_hashes=fixed_hashes)

    def reserve(self, session: object, weight: int) -> bool:
        """A step that is heavier than the whole capacity runs alone.

        A call with no weight has a spare place, so that no page of a server waits for a slow step.
        """
        with self._lock:
            if not weight:
                has_spare = self._spares_in_use < max(self.size, _LEAST_SPARES)
                self._spares_in_use += has_spare
                return has_spare
            fits = self._load + weight <= self.capacity or not self._running
            if fits and self._running < self.size and next(iter(self._queue), session) is session:
                self._queue.pop(session, None)
                self._running += 1
                self._load += weight
                return True
            self._queue[session] = None
            return False

    def vacate(self, weight: int) -> None:
        with self._lock:
            if weight:
                self._running -= 1
                self._load -= weight
            else:
                self._spares_in_use -= 1

    def stop_waiting(self, session: object) -> None:
        with self._lock:
            self._queue.pop(session, None)

    def is_shared(self, own: int) -> bool:
        """Whether room may come free without any news for a session that holds `own` places."""
        return self._running > own or len(self._queue) > 1 or not own

    def take(self, context: Context, new: bool = False) -> Worker:
        """A warm worker if one fits the context, else a new one."""
        with self._lock:
            while self._idle and not new:
                worker = self._idle.pop()
                if worker.can_use(context) and worker.is_alive():
                    break
                self.retire([worker])
            else:
                worker = self.start_worker(context.wants_fixed_hashes)
        worker.use(context)
        return worker

    def give_back(self, worker: Worker) -> None:
        with self._lock:
            self._idle.append(worker)
            # More than `size` exist only while steps wait in `parallel()`, and for spare places.
            extra = [self._idle.pop(0)] if len(self._idle) > 2 * self.size else []
        self.retire(extra)

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        self.retire(idle)
        with self._lock:
            leaving, self._leaving = self._leaving, {}
        try:
            for worker, deadline in leaving.items():
                self._see_off(worker, deadline)
        finally:
            for worker in leaving:  # Ctrl-C ends the wait.
                worker.stop()

    def retire(self, workers: list[Worker]) -> None:
        """Let idle workers exit in their own time. No run waits for them."""
        with self._lock:
            for worker in workers:
                worker.send(Say.STOP)
                self._leaving[worker] = time.monotonic() + (EXIT_SECONDS if worker.token else 0)
            for worker, deadline in list(self._leaving.items()):
                if worker not in workers and (time.monotonic() > deadline or not worker.is_alive()):
                    self._see_off(worker, self._leaving.pop(worker))

    def _see_off(self, worker: Worker, deadline: float) -> None:
        patience = max(0.001, deadline - time.monotonic()) if worker.token else 0
        # The command line is about to exit, and need not wait for memory to be freed.
        if not worker.stop(patience, wait=not self.config.may_fork) and worker.token:
            say_cut_short()
