"""The process: its socket, the loops that wait for time and for files, and how it stops."""

from __future__ import annotations

import gc
import signal
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto

import anyio
import uvicorn
from anyio import to_thread
from anyio.abc import TaskStatus

from barca.errors import UsageError
from barca_serve.accepted import Stop
from barca_serve.api import create_app
from barca_serve.logs import log
from barca_serve.peers import can_tell_users
from barca_serve.service import Service
from barca_serve.settings import Settings
from barca_serve.watcher import Watcher

_RELEASE_PAUSE = 0.5


class Ending(Enum):
    STOPPED = auto()  # By a signal.
    FORCED = auto()  # By a second one, which cancelled the runs.
    REPLACED = auto()  # A deploy has put another release in the project's place.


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


def serve(service: Service, listener: socket.socket) -> Ending:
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


async def _serve(service: Service, http: _Http, listener: socket.socket) -> Ending:
    host, port = listener.getsockname()[:2]
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with anyio.create_task_group() as outer:
            async with anyio.create_task_group() as loops:
                await loops.start(_repeat, service.turn)
                loops.start_soon(_repeat, service.alert_turn)
                if service.settings.watch:
                    loops.start_soon(_repeat, Watcher(service.source).turn)
                outer.start_soon(http.serve, [listener])
                log.info(
                    "serving",
                    url=f"http://{f'[{host}]' if ':' in host else host}:{port}",
                    env=service.kernel.config.env,
                    nodes=len(service.source.graph.nodes),
                    schedules=len(service.scheduler.jobs) * service.schedules,
                )
                ending = await _reason_to_end(service, signals)
                loops.cancel_scope.cancel()
            ending = await _drain(service, signals, ending)
            service.is_closing = http.should_exit = True
    return ending


async def _repeat(
    turn: Callable[[], float], task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED
) -> None:
    """`turn` says how long to wait for the next."""
    own_thread = anyio.CapacityLimiter(1)  # So that a crowd of requests delays no tick.

    wait = await to_thread.run_sync(turn, limiter=own_thread)
    task_status.started()
    while True:
        await anyio.sleep(wait)
        wait = await to_thread.run_sync(turn, limiter=own_thread)


async def _reason_to_end(service: Service, signals: AsyncIterator[signal.Signals]) -> Ending:
    while not service.release.is_replaced():
        with anyio.move_on_after(_RELEASE_PAUSE):
            await anext(signals)
            return Ending.STOPPED
    log.info("moving to a new release", folder=service.release.folder)
    return Ending.REPLACED


async def _drain(
    service: Service, signals: AsyncIterator[signal.Signals], ending: Ending
) -> Ending:
    runner, timeout = service.runner, service.settings.drain_timeout
    log.info("draining", running=len(runner.running), timeout=timeout)

    async def heed_signals() -> None:
        nonlocal ending
        if ending is Ending.REPLACED:  # No signal has come yet, so the first still lets runs end.
            await anext(signals)
            ending = Ending.STOPPED
        await anext(signals)
        ending = Ending.FORCED
        log.error("cancelling the runs that are left", running=len(runner.running))
        runner.stop_all(Stop.CANCEL)

    async def until_idle() -> None:
        while service.is_busy:
            await anyio.sleep(0.02)

    async with anyio.create_task_group() as group:
        group.start_soon(heed_signals)
        await to_thread.run_sync(runner.drain)
        with anyio.move_on_after(timeout):
            await until_idle()
        runner.stop_all(Stop.REQUEUE)
        await until_idle()
        group.cancel_scope.cancel()
    log.info("stopped")
    return ending
