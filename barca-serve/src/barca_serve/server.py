"""The process: its socket, the loops that wait for time and for files, and how it stops."""

from __future__ import annotations

import gc
import os
import signal
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress

import anyio
import uvicorn
from anyio import to_thread

from barca.errors import BarcaError, UsageError
from barca_serve.accepted import CANCEL, REQUEUE
from barca_serve.api import create_app
from barca_serve.errors import as_barca_error
from barca_serve.logs import log
from barca_serve.service import Service
from barca_serve.settings import Settings


class _Http(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Ours drain first, and keep answering meanwhile."""
        yield


def listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=1024)
    except (OSError, TypeError) as error:
        raise UsageError(
            f"cannot listen on {settings.host} port {settings.port}: {error}",
            "Stop what is using that port, or choose another --port or --host.",
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(service: Service, listener: socket.socket) -> int:
    """Returns the exit code."""
    config = uvicorn.Config(
        create_app(service),
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=2,
    )
    gc.freeze()  # No collection needs to look at the libraries again.
    try:
        return anyio.run(_serve, service, _Http(config), listener)
    finally:
        service.close()


async def _serve(service: Service, http: _Http, listener: socket.socket) -> int:
    host, port = listener.getsockname()[:2]
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with anyio.create_task_group() as outer:
            async with anyio.create_task_group() as loops:
                loops.start_soon(_keep_time, service)
                if service.settings.watch:
                    loops.start_soon(_watch, service)
                outer.start_soon(http.serve, [listener])
                log.info(
                    "serving",
                    url=f"http://{f'[{host}]' if ':' in host else host}:{port}",
                    env=service.kernel.config.env,
                    nodes=len(service.source.graph.nodes),
                    schedules=len(service.scheduler.jobs) * service.schedules,
                )
                await anext(signals)
                loops.cancel_scope.cancel()
            code = await _drain(service, signals)
            service.is_closing = http.should_exit = True
    return code


async def _keep_time(service: Service) -> None:
    own_thread = anyio.CapacityLimiter(1)  # So that a crowd of requests delays no tick.

    def turn() -> float:
        wait = service.scheduler.step() if service.schedules else 1.0
        service.notice_other_runs()
        return wait

    while True:
        try:
            wait = await to_thread.run_sync(turn, limiter=own_thread)
            service.store_error = None
        except Exception as error:
            problem, wait = as_barca_error(error).error, 1.0
            if problem != service.store_error:
                log.error(
                    "cannot schedule", error=problem, exc_info=not isinstance(error, BarcaError)
                )
            service.store_error = problem
        # Never for long, since the clock may jump or the machine sleep.
        await anyio.sleep(max(0.001, min(wait, 1.0)))


async def _watch(service: Service) -> None:
    from watchfiles import awatch

    root, source = service.kernel.config.root, service.source

    def matters(_: object, path: str) -> bool:
        """Source files, and folders, which may have come or gone with some."""
        parts = path.removeprefix(root).split(os.sep)
        ignored = any(part.startswith(".") or part == "__pycache__" for part in parts)
        return not ignored and (path.endswith(".py") or "." not in parts[-1])

    outside = [path for path in source.paths if not path.startswith(os.path.join(root, ""))]
    changes = awatch(
        root,
        *outside,
        watch_filter=matters,
        debounce=500,
        ignore_permission_denied=True,
        # Looking again now and then also finds edits to helpers that live elsewhere.
        yield_on_timeout=True,
    )
    async for changed in changes:
        if changed or not source.graph.imported_at:
            with suppress(UsageError):  # It is in /health.
                await to_thread.run_sync(source.load, abandon_on_cancel=True)


async def _drain(service: Service, signals: AsyncIterator[signal.Signals]) -> int:
    runner, timeout = service.runner, service.settings.drain_timeout
    log.info("draining", running=len(runner.running), timeout=timeout)
    forced = False

    async def second_signal() -> None:
        nonlocal forced
        await anext(signals)
        forced = True
        log.error("cancelling the runs that are left", running=len(runner.running))
        runner.stop_all(CANCEL)

    async def until_idle() -> None:
        while service.is_busy:
            await anyio.sleep(0.02)

    async with anyio.create_task_group() as group:
        group.start_soon(second_signal)
        await to_thread.run_sync(runner.drain)
        with anyio.move_on_after(timeout):
            await until_idle()
        runner.stop_all(REQUEUE)
        await until_idle()
        group.cancel_scope.cancel()
    log.info("stopped")
    return int(forced)
