"""The coordinator's connection to Dask, on an event loop of its own, and the slots that it holds."""

from __future__ import annotations

import asyncio
import logging
import os
import pickle
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from threading import RLock, Thread
from typing import Any, TypeVar, cast

from barca.errors import BarcaError
from barca_exec_dask import host
from barca_exec_dask.local import LocalCluster
from barca_exec_dask.settings import Settings

T = TypeVar("T")
_INSTALL = "Install the same Python and Barca, with its Dask plugin, on the scheduler and workers."


class SlotLost(Exception):
    """The Dask worker is gone, and the cluster is not."""


class Cluster:
    """Connects when the first slot is wanted, and again after the scheduler was lost."""

    def __init__(self, settings: Settings, resize: Callable[[int], None]) -> None:
        self.settings = settings
        self.resize = resize
        self.threads = 0
        self.slots: dict[str, Slot] = {}
        self.label = (
            f"the Dask scheduler at {settings.scheduler}"
            if settings.scheduler
            else "the local Dask cluster"
        )
        self._lock = RLock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._started: set[Future[None]] = set()
        self._keeper: asyncio.Task[None] | None = None
        self._client: asyncio.Future[Any]

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._thread = Thread(target=self._loop.run_forever, name="barca-dask", daemon=True)
                self._thread.start()
            return self._loop

    def start(self, work: Coroutine[Any, Any, None]) -> Future[None]:
        future = asyncio.run_coroutine_threadsafe(work, self.loop)
        self._started.add(future)
        future.add_done_callback(self._started.discard)
        return future

    def close(self) -> None:
        with self._lock:
            if loop := self._loop:
                wait(self._started.copy(), timeout=5)  # For the steps that are being ended.
                with suppress(TimeoutError):
                    self.start(self._disconnect()).result(timeout=10)
                loop.call_soon_threadsafe(loop.stop)
                self._thread.join()
                loop.close()
            self._loop = self._keeper = None

    # The rest runs on the loop.

    async def client(self) -> Any:
        if self._keeper is None:
            self._client = asyncio.get_running_loop().create_future()
            self._keeper = asyncio.create_task(self._keep_connection(self._client))
        return await asyncio.shield(self._client)

    async def _disconnect(self) -> None:
        if keeper := self._keeper:
            keeper.cancel()
            await asyncio.wait([keeper])
        for task in (others := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def _keep_connection(self, connected: asyncio.Future[Any]) -> None:
        local = client = counting = None
        try:
            local = None if self.settings.scheduler else LocalCluster(self.settings.slots)
            from distributed import Client  # While the local cluster starts.

            # Dask would print tracebacks about the outages that are reported here as one error.
            for name in ("distributed.client", "distributed.batched"):
                logging.getLogger(name).setLevel(logging.CRITICAL + 1)
            client = Client(  # type: ignore[no-untyped-call]
                await asyncio.to_thread(local.address) if local else self.settings.scheduler,
                security=local.credentials.security() if local else None,
                asynchronous=True,
                set_as_default=False,
                timeout=self.settings.wait_seconds,
                connection_limit=1 << 16,  # Each busy slot has one.
                name="barca",
            )
            await client
            client.subscribe_topic(host.TOPIC, self._greeted)  # type: ignore[no-untyped-call]
            client.subscribe_topic("all", self._heard)  # type: ignore[no-untyped-call]
            counting = asyncio.create_task(self._count_threads(client))
            connected.set_result(client)
            while client.status == "running":
                await asyncio.sleep(0.1)
            raise ConnectionError("the connection was lost")
        except Exception as error:
            self._fail(error)
        finally:
            if counting:
                counting.cancel()
            if client:
                with suppress(Exception, asyncio.CancelledError):
                    await asyncio.wait_for(client.close(), 2)  # type: ignore[no-untyped-call]
            if local:
                local.close()

    def _fail(self, error: Exception) -> None:
        if not isinstance(error, BarcaError):
            error = BarcaError(
                f"cannot use {self.label}: {error}",
                "Install Barca's extra `dask`."
                if isinstance(error, ImportError)
                else "Check that it is running and that `scheduler` under [plugins.dask] is right, "
                "then run it again. The steps that finished are kept.",
            )
        self._keeper = None
        for slot in self.slots.values():
            slot.end(error)

    async def _count_threads(self, client: Any) -> None:
        while True:
            with suppress(OSError):
                self.threads = sum((await client.nthreads()).values())
                self.resize(self.threads)
            await asyncio.sleep(1)

    def _greeted(self, event: tuple[float, list[str]]) -> None:
        name, id, address, versions = event[1]
        if (slot := self.slots.get(name)) and not slot.id:  # Dask may run a slot's task again.
            slot.id, slot.address = id, address
            slot.greeting.set_result(versions)

    def _heard(self, event: tuple[float, dict[str, Any]]) -> None:
        if event[1].get("action") == "remove-worker":
            for slot in self.slots.values():
                if slot.address == event[1]["worker"]:
                    slot.end(SlotLost())

    @property
    def is_short(self) -> bool:
        """Whether a slot is waiting for a thread."""
        return any(not slot.id for slot in self.slots.values())


class Slot:
    """One thread of one Dask worker. Orders reach it through the scheduler, each at most once."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.name = f"barca-{os.urandom(8).hex()}"
        self.id = self.address = ""
        self.greeting: asyncio.Future[str] = cluster.loop.create_future()
        self.ended: asyncio.Future[Exception] = cluster.loop.create_future()
        self._task: Any = None
        cluster.slots[self.name] = self

    def end(self, why: Exception) -> None:
        if not self.ended.done():
            self.ended.set_result(why)

    def release(self) -> None:
        """Dask cancels the task, which then ends its process and answers the order in hand."""
        if self._task is not None:
            self._task.release()
        if not self.id:
            self.end(SlotLost())

    def close(self) -> None:
        self.release()
        del self.cluster.slots[self.name]

    async def _unless_ended(self, work: Awaitable[T]) -> T:
        future = asyncio.ensure_future(work)
        either: list[asyncio.Future[Any]] = [future, self.ended]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if future.done():
            return future.result()
        future.cancel()
        raise self.ended.result()

    async def open(self) -> None:
        self._client = await self._unless_ended(self.cluster.client())
        self._task = self._client.submit(host.serve_slot, self.name, key=self.name)
        versions = await self._unless_ended(self._greeting())
        if versions != host.VERSIONS:
            raise BarcaError(
                f"the Dask worker {self.address} has {versions}, and this is {host.VERSIONS}",
                _INSTALL,
            )

    async def _greeting(self) -> str:
        cluster, empty_for = self.cluster, 0.0
        while not (await asyncio.wait([self.greeting], timeout=0.1))[0]:
            if self._task.status == "error":
                cause = await self._task.exception()
                raise BarcaError(f"{cluster.label} cannot run Barca: {cause!r}", _INSTALL)
            empty_for = 0 if cluster.threads else empty_for + 0.1
            if empty_for > cluster.settings.wait_seconds:
                raise BarcaError(
                    f"{cluster.label} has no workers",
                    "Start some, or raise `wait_seconds` under [plugins.dask].",
                )
        return self.greeting.result()

    async def order(self, order: host.Order[T]) -> T:
        message = {"op": host.OPERATION, "slot": self.id, "order": pickle.dumps(order)}
        try:
            answer = await self._unless_ended(
                self._client.scheduler.proxy(msg=message, worker=self.address)
            )
        except (OSError, RuntimeError):  # In a moment it is known which of the two is gone.
            await asyncio.wait([self.ended], timeout=2)
            answer = None
        if not answer:
            self.end(SlotLost())
            raise self.ended.result()
        if isinstance(found := pickle.loads(answer), BarcaError):
            found.error = f"the Dask worker {self.address} {found.error}"
            raise found
        return cast("T", found)
