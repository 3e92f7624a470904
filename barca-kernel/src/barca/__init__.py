"""Barca: an asset orchestrator that never does the same work twice."""

from typing import TYPE_CHECKING, Any

from barca.errors import BarcaError
from barca.nodes import (
    Always,
    Manual,
    Schedule,
    asset,
    asset_ref,
    collect,
    group,
    partitions,
    partitions_from,
    sensor,
    sink,
    task,
    unsafe,
)

if TYPE_CHECKING:
    from barca.api import get, history, plan, run, stats
    from barca.branches import BranchResultError, ParallelError, parallel, parallel_map
    from barca.kernel import Kernel
    from barca.observe import duckdb_connection, track, untracked
    from barca.plugins.manager import hookimpl

__version__ = "0.1.0"
__all__ = [
    "Always",
    "BarcaError",
    "BranchResultError",
    "Kernel",
    "Manual",
    "ParallelError",
    "Schedule",
    "asset",
    "asset_ref",
    "collect",
    "duckdb_connection",
    "get",
    "group",
    "history",
    "hookimpl",
    "parallel",
    "parallel_map",
    "partitions",
    "partitions_from",
    "plan",
    "run",
    "sensor",
    "sink",
    "stats",
    "task",
    "track",
    "unsafe",
    "untracked",
]  # fmt: skip

# Loaded on first use, so that importing a pipeline costs almost nothing.
_LAZY = {
    "api": ("get", "history", "plan", "run", "stats"),
    "plugins.manager": ("hookimpl",),
    "kernel": ("Kernel",),
    "branches": ("BranchResultError", "ParallelError", "parallel", "parallel_map"),
    "observe": ("duckdb_connection", "track", "untracked"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _LAZY.items():
            if name in names:
                globals()[name] = getattr(__import__(f"barca.{module}", fromlist=names), name)
                return globals()[name]
        raise AttributeError(f"module 'barca' has no attribute {name!r}")
