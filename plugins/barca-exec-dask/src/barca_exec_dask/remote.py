"""What the pool takes for a worker process, while the real one is in a slot on Dask."""

from __future__ import annotations

import asyncio
import os
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import suppress
from functools import cache
from itertools import groupby

from barca.errors import BarcaError
from barca.jobs import Batch, Context
from barca.plugins import Plugins
from barca.writes import FileWrite
from barca_exec_dask import host
from barca_exec_dask.cluster import Cluster, Slot, SlotLost
from barca_exec_dask.outputs import RunOutputs
from barca_exec_dask.shipping import Shipment
from barca_exec_dask.vetting import Vetting
from barca_exec_process.channel import Message, Say
from barca_exec_process.tokens import StartTokens

_IDLE = 5  # After this many seconds, an unused slot goes back to a cluster that others may share.


class RemoteWorker:
    """A `barca_exec_process.protocols.Worker`. It shares only two queues and a pipe with its relay."""

    def __init__(
        self, cluster: Cluster, shipments: Mapping[str, Shipment], outputs: Mapping[str, RunOutputs]
    ) -> None:
        self.cluster = cluster
        self.outputs = outputs  # By run.
        self.shipments = shipments  # By token. A context that has none is true on the cluster.
        self.start_tokens: StartTokens | None = None
        self.token: str | None = None
        self.born = 0.0
        self.watched: list[int] = []

    def can_use(self, context: Context) -> bool:
        return self.token is None or (
            self.token == context.token and self.born >= context.born_after
        )

    def use(self, context: Context) -> None:
        if self.token is None:
            self.token, self.born = context.token, time.monotonic()
            listening, bell = os.pipe()
            os.set_blocking(bell, False)
            self.watched = [listening]
            self._relay = _Relay(
                self.cluster, context, self.shipments.get(context.token), self.outputs, bell
            )
            self._running = self.cluster.start(self._relay.run())

    def send(self, kind: Say, body: object = None) -> None:
        if self.is_open:
            orders = self._relay.orders
            self.cluster.loop.call_soon_threadsafe(orders.put_nowait, Message(kind, body))

    def read(self, readable: set[int]) -> list[Message]:
        """Raises the relay's error, once all that came before that has been handed over."""
        os.read(self.watched[0], 4096)
        inbox, messages = self._relay.inbox, list[Message]()
        while inbox and isinstance(first := inbox[0], Message):
            messages.append(first)
            inbox.popleft()
        if not messages and inbox and isinstance(error := inbox[0], BarcaError):
            raise error
        if messages and messages[-1].kind is Say.DIED:
            self.stop()
        return messages

    def last_words(self) -> list[Message]:
        self.stop()
        # A retry must not start beside the attempt before it.
        futures.wait([self._running], timeout=10)
        unread = list(self._relay.inbox)
        output = [item for item in unread if isinstance(item, Message) and item.kind is Say.OUTPUT]
        return [*output, Message(Say.DIED, "its worker was ended")]

    @property
    def is_open(self) -> bool:
        return bool(self.watched)

    def is_alive(self) -> bool:
        return self.is_open and not self._running.done()

    def stop(self, patience: float = 0, wait: bool = True) -> bool:
        has_ended = True
        if self.is_open:
            has_ended = bool(futures.wait([self._running], timeout=patience).done)
            self.cluster.loop.call_soon_threadsafe(self._relay.abort)
            os.close(self.watched.pop())
        return has_ended


class _Relay:
    """The event loop's side. It takes a slot when there is work, and gives it back when idle."""

    def __init__(
        self,
        cluster: Cluster,
        context: Context,
        shipment: Shipment | None,
        outputs: Mapping[str, RunOutputs],
        bell: int,
    ) -> None:
        self.cluster = cluster
        self.context = context
        self.shipment = shipment
        self.outputs = outputs
        self.bell = bell
        self.orders: asyncio.Queue[Message] = asyncio.Queue()
        self.inbox: deque[Message | BarcaError] = deque()
        self.slot: Slot | None = None
        self.vetting: Vetting | None = None
        self.plugins = Plugins(context.plugins, context.extra_plugins)
        self.aborted = False

    def abort(self) -> None:
        self.aborted = True
        self.orders.put_nowait(Message(Say.STOP))
        if self.slot:
            self.slot.release()

    def _deliver(self, news: Sequence[Message | BarcaError]) -> None:
        self.inbox += news
        with suppress(BlockingIOError, BrokenPipeError):
            os.write(self.bell, b".")

    async def run(self) -> None:
        try:
            while (message := await self._next_order()).kind is Say.RUN and not self.aborted:
                await self._run_batch(message.body)
            if self.slot and not self.aborted and not self.slot.ended.done():
                await self.slot.order(host.Stop())
        except SlotLost:
            address = self.slot.address if self.slot else ""
            self._deliver([Message(Say.DIED, f"its Dask worker {address} died")])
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

    async def _next_order(self) -> Message:
        since = time.monotonic()
        while self.slot:
            with suppress(TimeoutError):
                async with asyncio.timeout(0.2):
                    return await self.orders.get()
            unused = self.cluster.settings.scheduler and time.monotonic() - since > _IDLE
            if unused or self.cluster.is_short:
                self._give_back()
        return await self.orders.get()

    async def _prepare(self, batch: Batch) -> Slot:
        """A slot whose process has the project, and the variables that the nodes declare."""
        declared = sorted({name for job in batch.jobs if job.node for name in job.node.options.env})
        if self.slot and self.slot.ended.done():
            self._give_back()
        if self.slot and (not self.vetting or self.vetting.variables.issuperset(declared)):
            return self.slot
        from cloudpickle import dumps  # Plugins that were given as objects may need it.

        if not self.slot:
            self.slot = Slot(self.cluster)
            await self.slot.open()
        if self.shipment:
            parcel = await asyncio.to_thread(self.shipment.parcel, declared)
            site = await self.slot.order(host.Start(dumps(parcel)))
            assert site
            self.vetting = Vetting(self.shipment, site, parcel.variables, self.plugins)
        else:
            await self.slot.order(host.Start(dumps(self.context)))
        return self.slot

    async def _run_batch(self, batch: Batch) -> None:
        try:
            slot = await self._prepare(batch)
        except SlotLost:  # Nothing has started, so one other worker may try.
            if self.aborted:
                raise
            slot = await self._prepare(batch)
        is_retiring = False
        for place, (outputs, part) in enumerate(self._parts(batch)):
            if is_retiring:
                self._deliver([Message(Say.PAUSED)])
                return
            if self.vetting and (unsent := self.vetting.unsent(outputs)):
                await slot.order(host.LayOut(unsent))
            said = await self._run_part(slot, part, is_first=not place)
            if self.aborted or not said.isdisjoint((Say.REFUSED, Say.PAUSED, Say.DIED)):
                return
            is_retiring = Say.RETIRING in said

    def _parts(self, batch: Batch) -> Iterator[tuple[Sequence[FileWrite], Batch]]:
        """The jobs that go out together, with the outputs that they need.

        When a machine dies, the jobs after the first unanswered one are sent again. One that has
        effects must then not have started, so those go out one by one. The jobs of one call all
        fail together.
        """
        node, outputs = batch.jobs[0].node, self.outputs.get(batch.run_id)
        goes_alone = not batch.in_one_call and node and self.plugins.kind(node.kind).acts
        above = cache(lambda id: outputs.above(id) if outputs else [])
        for needed, jobs in groupby(batch.jobs, lambda job: job.node and above(job.node.id)):
            for part in [[job] for job in jobs] if goes_alone else [list(jobs)]:
                yield needed or (), batch._replace(jobs=part)

    async def _run_part(self, slot: Slot, part: Batch, is_first: bool) -> set[Say]:
        """Relay in both directions until the process is idle. Returns the kinds of its messages."""
        said: set[Say] = set()
        nodes = {job.ticket: job.node for job in part.jobs}
        message: Message | None = Message(Say.RUN, part)
        while True:
            heard, has_more = await slot.order(host.Relay(message))
            kinds = {item.kind for item in heard}
            said |= kinds
            if Say.REFUSED in kinds and not is_first:  # Some of the batch has run.
                heard = [Message(Say.PAUSED)]
            self._deliver(self.vetting.vet(nodes, heard) if self.vetting else heard)
            waits_for_branches = Say.FORK in kinds and Say.DIED not in kinds
            if not (has_more or waits_for_branches):
                return said
            message = None if has_more else await self.orders.get()
            if message and message.kind is not Say.RESUME:  # It was aborted.
                return said
