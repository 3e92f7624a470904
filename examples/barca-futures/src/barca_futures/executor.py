"""The coordinator's side: sessions that share a budget of workers and weight."""

from __future__ import annotations

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue

from barca.config import Config
from barca.jobs import Batch, Call, Context, Outcome, Output
from barca_futures.worker import Worker


class FuturesExecutor:
    in_process = False
    mixes_nodes = True

    def __init__(self, config: Config) -> None:
        self.size, self.capacity = config.pool_size, config.capacity
        # The runs of a server share the executor, and so its limits. A session has the weights
        # of its running batches here, and of the one that `has_room` has promised it.
        self.weights: dict[FuturesSession, list[int]] = {}
        self.lock = threading.Lock()

    def prepare(self, warm_up: Call) -> None:
        pass

    def open(self, context: Context) -> FuturesSession:
        return FuturesSession(self, context)

    def close(self) -> None:
        pass  # No worker outlives its session, so none has to be checked against a new context.

    def reserve(self, session: FuturesSession, weights: list[int]) -> bool:
        """Let the session have just these weights, if they fit beside the other sessions'."""
        with self.lock:
            proposed = {
                key: held for key, held in (self.weights | {session: weights}).items() if held
            }
            every = [weight for held in proposed.values() for weight in held]
            fits = len(every) <= 1 or (len(every) <= self.size and sum(every) <= self.capacity)
            if fits:
                self.weights = proposed
            return fits


class FuturesSession:
    def __init__(self, executor: FuturesExecutor, context: Context) -> None:
        self.executor, self.context = executor, context
        self.threads = ThreadPoolExecutor(executor.size)
        self.busy: dict[Future[None], Worker] = {}
        self.idle: list[Worker] = []
        self.weights: dict[Future[None], int] = {}
        self.news: SimpleQueue[Outcome | Output | Future[None]] = SimpleQueue()

    def has_room(self, weight: int) -> bool:
        return self.executor.reserve(self, [*self.weights.values(), weight])

    def submit(self, batch: Batch) -> None:
        worker = self.idle.pop() if self.idle else Worker(self.context, self.news.put)
        worker.unfinished = [job.ticket for job in batch.jobs]
        future = self.threads.submit(worker.run, batch)
        self.busy[future], self.weights[future] = worker, batch.weight
        future.add_done_callback(self.news.put)

    def poll(self, timeout: float) -> list[Outcome | Output]:
        self.executor.reserve(self, list(self.weights.values()))  # The promise ends here.
        news: list[Outcome | Output] = []
        with suppress(Empty):
            item = self.news.get(timeout=timeout)
            while True:
                if isinstance(item, Future):
                    self.batch_ended(item)
                else:
                    news.append(item)
                item = self.news.get_nowait()
        return news

    def batch_ended(self, future: Future[None]) -> None:
        future.result()  # Raises if the thread failed.
        worker = self.busy.pop(future)
        del self.weights[future]
        self.executor.reserve(self, list(self.weights.values()))
        if worker.is_alive:
            self.idle.append(worker)

    def close(self) -> None:
        for worker in self.busy.values():
            if worker.unfinished:
                worker.kill()
        self.threads.shutdown()
        for worker in *self.busy.values(), *self.idle:
            worker.close()
        self.executor.reserve(self, [])
