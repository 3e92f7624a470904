"""The process: its socket, the loops that wait for time and for files, and how it stops."""

from __future__ import annotations

import gc
import os
import signal
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import anyio
import uvicorn
from anyio import to_thread
from anyio.abc import TaskStatus

from barca.errors import UsageError
from barca_serve.accepted import CANCEL, REQUEUE
from barca_serve.api import create_app
from barca_serve.logs import log
from barca_serve.peers import can_tell_users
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
        create_app(service, _serves_own_user_only(service.settings, listener)),
        proxy_headers=False,  # Or a client could say that it is another connection.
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


def _serves_own_user_only(settings: Settings, listener: socket.socket) -> bool:
    if settings.token or settings.allowed_hosts:  # A proxy runs as a user of its own.
        return False
    if can_tell_users(listener):
        return True
    log.warning(
        "this system does not tell who connects, so every user of the machine is served",
        remediation="If you share the machine, set BARCA_SERVE_TOKEN or --token-file.",
    )
    return False


async def _serve(service: Service, http: _Http, listener: socket.socket) -> int:
    host, port = listener.getsockname()[:2]
    stopping = anyio.Event()
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with anyio.create_task_group() as outer:
            async with anyio.create_task_group() as loops:
                await loops.start(_keep_time, service)
                if service.settings.watch:
                    loops.start_soon(_watch, service, stopping)
                outer.start_soon(http.serve, [listener])
                log.info(
                    "serving",
                    url=f"http://{f'[{host}]' if ':' in host else host}:{port}",
                    env=service.kernel.config.env,
                    nodes=len(service.source.graph.nodes),
                    schedules=len(service.scheduler.jobs) * service.schedules,
                )
                await anext(signals)
                stopping.set()
                loops.cancel_scope.cancel()
            code = await _drain(service, signals)
            service.is_closing = http.should_exit = True
    return code


async def _keep_time(service: Service, task_status: TaskStatus[None]) -> None:
    own_thread = anyio.CapacityLimiter(1)  # So that a crowd of requests delays no tick.

    wait = await to_thread.run_sync(service.turn, limiter=own_thread)
    task_status.started()
    while True:
        await anyio.sleep(wait)
        wait = await to_thread.run_sync(service.turn, limiter=own_thread)


async def _watch(service: Service, stopping: anyio.Event) -> None:
    from watchfiles import Change, awatch

    root, source = service.kernel.config.root, service.source

    def matters(change: Change, path: str) -> bool:
        """Source files, and folders, which may have come or gone with some."""
        parts = path.removeprefix(root).split(os.sep)
        if any(part.startswith(".") or part == "__pycache__" for part in parts):
            return False
        if change == Change.deleted and any(
            os.path.join(root, file).startswith(path + os.sep) for file in source.graph.sources
        ):
            return True
        return path.endswith(".py") or (change == Change.added and os.path.isdir(path))

    def reload() -> None:
        try:
            source.load()
        except UsageError:
            pass  # It is in /health.
        except Exception:
            log.exception("cannot load the project")

    outside = [path for path in source.paths if not path.startswith(os.path.join(root, ""))]
    changes = awatch(
        root,
        *outside,
        watch_filter=matters,
        stop_event=stopping,  # Cancelling would wait for the watcher's thread to time out.
        debounce=500,
        ignore_permission_denied=True,
        # Looking again now and then also finds edits to helpers that live elsewhere.
        yield_on_timeout=True,
    )
    try:
        async for changed in changes:
            if changed or not source.graph.imported_at:
                await to_thread.run_sync(reload, abandon_on_cancel=True)
    except (OSError, RuntimeError) as error:
        remedy = "Set WATCHFILES_FORCE_POLLING=1. Each run still loads the current files."
        log.error("cannot watch files", error=str(error), remediation=remedy)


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
