"""A slot, on a Dask worker: it supervises one Barca worker process and relays what that says."""

from __future__ import annotations

import asyncio
import os
import pickle
import select
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory
from typing import Protocol, TypeVar

import barca
from barca.errors import BarcaError
from barca.jobs import Context
from barca.tuples import NamedTuple
from barca.writes import FileWrite
from barca_exec_dask.outputs import lay_out
from barca_exec_dask.receiving import Site, settle
from barca_exec_process.channel import Message, Say
from barca_exec_process.pool import EXIT_SECONDS
from barca_exec_process.process import ProcessWorker

TOPIC = OPERATION = "barca"
VERSIONS = f"Barca {barca.__version__} on Python {sys.version_info[0]}.{sys.version_info[1]}"
Answer_co = TypeVar("Answer_co", covariant=True)

_GLANCE = 0.05  # How often a slot checks that it is still wanted.
_GATHER = 0.01  # News waits this long for more, so that quick steps share a reply.
_LONGEST_SILENCE = 10
_orders: dict[str, SimpleQueue[tuple[bytes, Future[bytes]]]] = {}


class Order(Protocol[Answer_co]):
    """What the coordinator asks of a slot. It is pickled, and so is its answer."""

    def carry_out(self, host: Host) -> Answer_co: ...


class Start(NamedTuple):
    """Start a new process, and give it the project."""

    pickled: bytes  # A `Context` or a `Parcel`.

    def carry_out(self, host: Host) -> Site | None:
        return host.start(self.pickled)


class Heard(NamedTuple):
    messages: list[Message]
    has_more: bool  # The process will say more without being sent anything.


class Relay(NamedTuple):
    """Pass a message on to the process, if there is one, and listen to it."""

    message: Message | None

    def carry_out(self, host: Host) -> Heard:
        return host.relay(self.message)


class LayOut(NamedTuple):
    """Put outputs in the slot's copy of the project."""

    writes: list[FileWrite]

    def carry_out(self, host: Host) -> None:
        assert host.context
        lay_out(self.writes, host.context.root, host.context.artifacts)


class Stop(NamedTuple):
    def carry_out(self, host: Host) -> None:
        host.stop()


async def _receive(slot: str, order: bytes) -> bytes:
    """The handler of `OPERATION`, on the Dask worker's event loop. No bytes: the slot is gone."""
    reply: Future[bytes] = Future()
    if (queue := _orders.get(slot)) is None:
        return b""
    queue.put((order, reply))
    waiting = asyncio.wrap_future(reply)
    while slot in _orders and not reply.done():
        await asyncio.wait([waiting], timeout=1)
    return reply.result() if reply.done() else b""


def serve_slot(name: str) -> None:
    """The Dask task. It ends when it is cancelled, as it is when its coordinator dies."""
    from distributed import get_worker

    dask = get_worker()

    def wanted() -> bool:
        state = getattr(dask.state.tasks.get(name), "state", "")
        closing = dask.status.name in ("closing", "closed")
        return state in ("executing", "long-running") and not closing

    id = os.urandom(8).hex()
    orders = _orders[id] = SimpleQueue()
    dask.handlers[OPERATION] = _receive
    with TemporaryDirectory(dir=dask.local_directory, ignore_cleanup_errors=True) as scratch:
        host = Host(os.path.realpath(scratch), wanted)
        try:
            dask.log_event(TOPIC, [name, id, dask.address, VERSIONS])
            while wanted():
                with suppress(Empty):
                    order, reply = orders.get(timeout=_GLANCE)
                    reply.set_result(pickle.dumps(host.obey(pickle.loads(order))))
        finally:
            del _orders[id]
            host.stop()


class Host:
    def __init__(self, scratch: str, wanted: Callable[[], bool]) -> None:
        self.scratch = scratch
        self.wanted = wanted
        self.worker: ProcessWorker | None = None
        self.context: Context | None = None
        self.jobs = 0  # Of the batch in hand, those with no outcome yet.
        self.seceded = False

    def obey(self, order: Order[object]) -> object:
        try:
            return order.carry_out(self)
        except BarcaError as error:
            return error
        except Exception as error:
            cause = f"cannot run steps: {type(error).__name__}: {error}"
            return BarcaError(cause, "Check that it has the same packages as this machine.")

    def start(self, pickled: bytes) -> Site | None:
        self.stop()
        self.worker = ProcessWorker()  # It starts up while the project is unpacked.
        context, site = settle(pickle.loads(pickled), self.scratch)
        self.context = context
        self.worker.use(context)
        return site

    def stop(self) -> None:
        if self.worker and self.worker.is_open:
            if idle := not self.jobs and self.worker.token:
                self.worker.send(Say.STOP)
            self.worker.stop(patience=EXIT_SECONDS + 1 if idle else 0)
        self.worker, self.jobs = None, 0

    def relay(self, message: Message | None) -> Heard:
        assert self.worker
        if message:
            if message.kind is Say.RUN:
                self.jobs = len(message.body.jobs)
            self.worker.send(*message)
        heard: list[Message] = []
        deadline = time.monotonic() + _LONGEST_SILENCE
        while (left := deadline - time.monotonic()) > 0:
            if not self.wanted():
                return Heard(heard + self.worker.last_words(), has_more=False)
            watch = select.poll()
            for fd in self.worker.watched:
                watch.register(fd, select.POLLIN)
            if readable := {fd for fd, _ in watch.poll(min(left, _GLANCE) * 1000)}:
                heard += (news := self.worker.read(readable))
                if self._now_waits([item.kind for item in news]):
                    return Heard(heard, has_more=False)
                deadline = min(deadline, time.monotonic() + _GATHER)
        return Heard(heard, has_more=True)

    def _now_waits(self, kinds: list[Say]) -> bool:
        self.jobs -= kinds.count(Say.OUTCOME)
        if not {Say.PAUSED, Say.REFUSED, Say.DIED}.isdisjoint(kinds):
            self.jobs = 0
        if Say.FORK in kinds and not self.seceded:
            from distributed import secede

            secede()  # type: ignore[no-untyped-call]  # Its branches may need this thread.
            self.seceded = True
        return not self.jobs or Say.FORK in kinds
