"""The executor: steps go to the cluster, and work that concerns this machine's files stays here."""

from __future__ import annotations

from collections import deque
from weakref import WeakValueDictionary

from barca.config import Config
from barca.jobs import Batch, Call, Context, Outcome, Output
from barca.protocols import Executor, RunContext, Session
from barca_exec_dask.cluster import Cluster
from barca_exec_dask.outputs import RunOutputs
from barca_exec_dask.remote import RemoteWorker
from barca_exec_dask.settings import Settings
from barca_exec_dask.shipping import Shipment
from barca_exec_process.pool import Pool
from barca_exec_process.session import Session as PoolSession

_TURN = 0.002  # How long to wait on one side while the other may have news.


class DaskExecutor:
    """A `barca.protocols.Executor`."""

    in_process = False

    def __init__(self, config: Config) -> None:
        self.settings = Settings(config)
        self.here = Pool(config)
        self.there = _Slots(config, self.settings)

    @property
    def size(self) -> int:
        return self.there.size

    @property
    def mixes_nodes(self) -> bool:
        """No job follows one that has reads to vet, so such a project's would all come back."""
        shipment = self.there.latest
        return not (shipment and shipment.has_returned_jobs)

    def prepare(self, warm_up: Call) -> None:
        """The cluster is not started on a hint."""

    def follow(self, run: RunContext) -> RunOutputs | None:
        """Workers that have only a copy of the project need the outputs of a run sent to them."""
        if not self.settings.scheduler or self.settings.is_shared(run.config.root):
            return None
        outputs = self.there.outputs[run.run_id] = RunOutputs(run.plan.graph, run.artifacts)
        return outputs

    def open(self, context: Context) -> Session:
        return _Router(self.here.open(context), self.there.open(context))

    def close(self) -> None:
        self.here.close()
        self.there.close()


def follow(executor: Executor, run: RunContext) -> RunOutputs | None:
    """Another plugin may have registered its own executor under this name."""
    return executor.follow(run) if isinstance(executor, DaskExecutor) else None


class _Slots(Pool):
    """A pool whose workers are on the cluster."""

    def __init__(self, config: Config, settings: Settings) -> None:
        super().__init__(config)
        self.settings = settings
        self.cluster = Cluster(settings, self._resize)
        # By token. Each lasts while a session or a worker uses it, and the latest for the next run.
        self._shipments: WeakValueDictionary[str, Shipment] = WeakValueDictionary()
        self.latest: Shipment | None = None
        self.outputs: WeakValueDictionary[str, RunOutputs] = WeakValueDictionary()  # By run.
        self._resize(1)

    def _resize(self, threads: int) -> None:
        self.size = self.settings.slots or max(threads, 1)
        if self.size != self.config.pool_size or self.settings.scheduler:
            self.capacity = self.size

    def open(self, context: Context) -> PoolSession:
        """A local cluster shares all that the context speaks of. Any other needs a shipment."""
        if not self.settings.scheduler:
            return super().open(context)
        shipment = Shipment(context, self.settings)
        with self._lock:
            self.latest = shipment = self._shipments.setdefault(shipment.context.token, shipment)
        return _ShippingSession(self, shipment)

    def start_worker(self, fixed_hashes: bool = False) -> RemoteWorker:
        return RemoteWorker(self.cluster, self._shipments, self.outputs)

    def close(self) -> None:
        super().close()
        self.cluster.close()


class _ShippingSession(PoolSession):
    def __init__(self, pool: Pool, shipment: Shipment) -> None:
        super().__init__(pool, shipment.context)
        self.shipment = shipment  # Held for the workers that it has yet to start.


def _stays_here(batch: Batch) -> bool:
    """Calls index the project, compute keys or write sinks. Only one for a URL can run anywhere."""
    return any(job.call and not any(map(_is_url, job.call.arguments)) for job in batch.jobs)


def _is_url(argument: object) -> bool:
    return isinstance(argument, str) and "://" in argument


class _Router:
    """A session that is made of one on this machine and one on the cluster."""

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
        self.tickets_here.update(job.ticket for job in batch.jobs)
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
