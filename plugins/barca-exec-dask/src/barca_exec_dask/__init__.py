"""Runs Barca's steps on a Dask cluster.

Dask hands out *slots*: tasks that each supervise one ordinary Barca worker process (`host`). On the
coordinator a `RemoteWorker` stands in for that process, so `barca_exec_process` does the rest.
No step is a Dask task itself, and so Dask cannot run one again when a machine dies.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from barca import hookimpl
from barca.plugins import lazy

if TYPE_CHECKING:
    from barca import Kernel
    from barca.protocols import Followup, RunContext

BARCA_SETTINGS = {
    "scheduler": str,
    "slots": int,
    "wait_seconds": float,
    "include": list,
    "shared_folders": list,
    "env": list,
}


@hookimpl
def barca_executors() -> dict[str, Any]:
    return {"dask": lazy("barca_exec_dask.executor:DaskExecutor")}


@hookimpl
def barca_followup(kernel: Kernel, run: RunContext) -> Followup | None:
    if kernel.config.executor != "dask":
        return None
    followup: Followup | None = lazy("barca_exec_dask.executor:follow")(kernel.executor, run)
    return followup
