"""Runs Barca's steps on a Dask cluster.

Dask hands out *slots*: tasks that each supervise one ordinary Barca worker process (`host`). On the
coordinator a `RemoteWorker` stands in for that process, so `barca_exec_process` does the rest.
No step is a Dask task itself, and so Dask cannot run one again when a machine dies.
"""

from typing import Any

from barca import hookimpl
from barca.plugins import lazy


@hookimpl
def barca_executors() -> dict[str, Any]:
    return {"dask": lazy("barca_exec_dask.executor:DaskExecutor")}
