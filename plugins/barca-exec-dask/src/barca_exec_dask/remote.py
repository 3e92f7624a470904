"""What the kernel's pool takes for a worker process, while the real one is in a slot on Dask."""

from __future__ import annotations

import asyncio
import os
import time
from collections import deque
from concurrent import futures
from contextlib import suppress
from typing import Any

from barca.errors import BarcaError
from barca.jobs import Context
from barca.model import NodeSpec
from barca.plugins import Plugins
from barca.worker import channel as say
from barca.worker.channel import DIED, OUTPUT
from barca_exec_dask import host
from barca_exec_dask.cluster import Cluster, Slot, SlotLost
from barca_exec_dask.host import Messages
from barca_exec_dask.shipping import Shipment
from barca_exec_dask.vetting import Vetting

_IDLE = 5  # After this many seconds, an unused slot goes back to a cluster that others may share.


class RemoteWorker:
    """The pool's side. It shares only `orders`, the inbox and a pipe with the relay."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.token: str | None = None
        self.born = 0.0
        self.watched: list[int] = []

    def use(self, context: Context) -> None:
        if self.token is None:
            self.token, self.born = context.token, time.monotonic()
            listening, bell = os.pipe()
            os.set_blocking(bell, False)
            self.watched = [listening]
            self._relay = _Relay(self.cluster, context, bell)
            self._running = self.cluster.start(self._relay.run())

    def send(self, *message: Any) -> None:
        self.cluster.loop.call_soon_threadsafe(self._relay.orders.put_nowait, message)

    def _take(self) -> list[Any]:
        inbox = self._relay.inbox
        return [inbox.popleft() for _ in range(len(inbox))]

    def read(self, readable: set[int]) -> Messages:
        os.read(self.watched[0], 4096)
        messages = self._take()
        for place, message in enumerate(messages):
            if isinstance(message, Exception):
                if not place:
                    raise message
                self._relay.inbox.append(message)  # First hand over what it finished before that.
                return messages[:place]
        if messages and messages[-1][0] == DIED:
            self.stop()
        return messages

    def last_words(self) -> Messages:
        self.stop()
        futures.wait(
            [self._running], timeout=10
        )  # A retry must not start beside the attempt before it.
        output = [m for m in self._take() if isinstance(m, tuple) and m[0] == OUTPUT]
        return [*output, (DIED, "its worker was ended")]

    @property
    def is_open(self) -> bool:
        return bool(self.watched)

    def is_alive(self) -> bool:
        return self.is_open and not self._running.done()

    def ask_to_stop(self) -> None:
        if self.is_open:
            self.send()

    def stop(self, patience: float = 0, wait: bool = True) -> bool:
        has_ended = True
        if self.is_open:
            has_ended = bool(futures.wait([self._running], timeout=patience).done)
            self.cluster.loop.call_soon_threadsafe(self._relay.abort)
            os.close(self.watched.pop())
        return has_ended


class _Relay:
    """The event loop's side. It takes a slot when there is work, and gives it back when idle."""

    def __init__(self, cluster: Cluster, context: Context, bell: int) -> None:
        self.cluster = cluster
        self.context = context
        self.bell = bell
        self.orders: asyncio.Queue[tuple[Any, ...]] = asyncio.Queue()
        self.inbox: deque[tuple[Any, ...] | Exception] = deque()
        self.slot: Slot | None = None
        self.vetting: Vetting | None = None
        self.plugins = Plugins(context.plugins, context.extra_plugins)
        self.aborted = False

    def abort(self) -> None:
        self.aborted = True
        self.orders.put_nowait(())
        if self.slot:
            self.slot.release()

    def _deliver(self, news: list[Any]) -> None:
        self.inbox += news
        with suppress(BlockingIOError, BrokenPipeError):
            os.write(self.bell, b".")

    async def run(self) -> None:
        try:
            while (message := await self._next_order()) and not self.aborted:
                await self._run_batch(message[1])
            if self.slot and not self.aborted and not self.slot.ended.done():
                await self.slot.order(host.STOP)
        except SlotLost:
            address = self.slot.address if self.slot else ""
            self._deliver([(DIED, f"its Dask worker {address} died")])
        except BarcaError as error:
            self._deliver([error])
        except Exception as error:
            cause = f"cannot use {self.cluster.label}: {type(error).__name__}: {error}"
            self._deliver([BarcaError(cause, "Run it again; the steps that finished are kept.")])
        finally:
            self._give_back()
            os.close(self.bell)

    def _give_back(self) -> None:
        if self.slot:
            self.slot.close()
        self.slot = None

    async def _next_order(self) -> tuple[Any, ...]:
        since = time.monotonic()
        while self.slot:
            with suppress(TimeoutError):
                async with asyncio.timeout(0.2):
                    return await self.orders.get()
            unused = self.cluster.settings.scheduler and time.monotonic() - since > _IDLE
            if unused or self.cluster.is_short:
                self._give_back()
        return await self.orders.get()

    async def _prepare(self, node: NodeSpec | None) -> Slot:
        """A slot whose process has the project, and the variables that the node declares."""
        declared = node.env if node else ()
        if self.slot and self.slot.ended.done():
            self._give_back()
        if self.slot and (not self.vetting or self.vetting.variables.issuperset(declared)):
            return self.slot
        from cloudpickle import dumps  # Plugins that were given as objects may need it.

        if not self.slot:
            self.slot = Slot(self.cluster)
            await self.slot.open()
        if isinstance(shipment := self.context, Shipment):
            parcel = await asyncio.to_thread(shipment.parcel, declared)
            site = await self.slot.order(host.START, dumps(parcel))
            self.vetting = Vetting(shipment, site, parcel.variables)
        else:
            await self.slot.order(host.START, dumps(self.context))
        return self.slot

    async def _run_batch(self, batch: dict[str, Any]) -> None:
        node = batch["node"] and NodeSpec.of(batch["node"])
        try:
            slot = await self._prepare(node)
        except SlotLost:  # Nothing has started, so one other worker may try.
            if self.aborted:
                raise
            slot = await self._prepare(node)
        # When a machine dies, the jobs after the first unanswered one are sent again. One that
        # has effects must then not have started, so those go out one by one.
        acts = node and self.plugins.named("barca_node_kinds", node.kind).acts
        spent = False
        for place, jobs in enumerate([[j] for j in batch["jobs"]] if acts else [batch["jobs"]]):
            if spent:
                self._deliver([(say.PAUSED,)])
                return
            message: tuple[Any, ...] | None = say.BATCH, {**batch, "jobs": jobs}
            while message != ():
                heard, has_more = await slot.order(host.RELAY, message)
                kinds = {item[0] for item in heard}
                spent = spent or say.SPENT in kinds
                if place and say.RETIRE in kinds:  # The pool would send the whole batch again.
                    heard = [(say.PAUSED,)]
                self._deliver(self.vetting.vet(node, heard) if self.vetting else heard)
                if not kinds.isdisjoint((say.RETIRE, say.PAUSED, DIED)):
                    return
                message = None if has_more else await self.orders.get() if say.FORK in kinds else ()
            if self.aborted:
                return
