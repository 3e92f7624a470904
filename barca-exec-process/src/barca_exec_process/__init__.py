"""Barca's default executor: a pool of worker processes on this machine."""

from typing import Any

from barca.hookspecs import hookimpl
from barca.plugins import lazy


@hookimpl
def barca_executors() -> dict[str, Any]:
    return {"process": lazy("barca.worker.pool:Pool")}
