"""The executor: steps go to the cluster, and work that concerns this machine's files stays here."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

from barca.config import Config
from barca.jobs import Batch, Context, Outcome, Output
from barca.protocols import Session
from barca.worker.pool import Pool
from barca_exec_dask.cluster import Cluster
from barca_exec_dask.remote import RemoteWorker
from barca_exec_dask.settings import Settings
from barca_exec_dask.shipping import Shipment

_TURN = 0.002  # How long to wait on one side while the other may have news.


class DaskExecutor:
    def __init__(self, config: Config) -> None:
        self.settings = Settings(config)
        self.here = Pool(config)
        self.there = _Slots(config, self.settings)

    @property
    def size(self) -> int:
        return self.there.size

    def prepare(self, files: Sequence[str]) -> None:
        """The cluster is not started on a hint."""

    def open(self, context: Context) -> Session:
        return _Router(self.here.open(context), self.there.open(self.there.ship(context)))

    def close(self) -> None:
        self.here.close()
        self.there.close()


class _Slots(Pool):
    takes_riders = False  # What is sent to a remote worker depends on the node.

    def __init__(self, config: Config, settings: Settings) -> None:
        super().__init__(config)
        self.settings = settings
        self.cluster = Cluster(settings, self._resize)
        self._shipment: Shipment | None = None
        self._resize(1)

    def _resize(self, threads: int) -> None:
        self.size = self.settings.slots or max(threads, 1)
        if self.size != self.config.pool_size or self.settings.scheduler:
            self.capacity = self.size

    def ship(self, context: Context) -> Context:
        """A local cluster shares all that the context speaks of. Any other needs a shipment."""
        if not self.settings.scheduler:
            return context
        shipment = Shipment.pack(context, self.settings)
        if not self._shipment or self._shipment.token != shipment.token:
            self._shipment = shipment
        return self._shipment

    def start_worker(self) -> RemoteWorker:
        return RemoteWorker(self.cluster)

    def close(self) -> None:
        super().close()
        self.cluster.close()


def _stays_here(batch: Batch) -> bool:
    """Calls index the project, compute keys or write sinks. Only one for a URL can run anywhere."""
    return bool(batch.call) and not all(
        any(isinstance(argument, str) and "://" in argument for argument in job[2])
        for job in batch.jobs
    )


class _Router:
    def __init__(self, here: Session, there: Session) -> None:
        self.here, self.there = here, there
        self.waiting: deque[Batch] = deque()  # For room here.
        self.tickets_here: set[int] = set()

    def has_room(self, weight: int) -> bool:
        return not self.waiting and self.there.has_room(weight)

    def submit(self, batch: Batch) -> None:
        if not _stays_here(batch):
            self.there.submit(batch)
            return
        self.waiting.append(batch)
        self.tickets_here.update(job[0] for job in batch.jobs)
        self._start_here()

    def _start_here(self) -> None:
        if self.waiting and self.here.has_room(self.waiting[0].weight):
            self.here.submit(self.waiting.popleft())

    def poll(self, timeout: float) -> list[Outcome | Output]:
        if not self.tickets_here:
            return self.there.poll(timeout)
        self._start_here()
        news = self.here.poll(min(timeout, _TURN))
        self.tickets_here -= {item.ticket for item in news if isinstance(item, Outcome)}
        return news + self.there.poll(0)

    def close(self) -> None:
        self.here.close()
        self.there.close()
