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
    from barca.api import accept, compare, forget, get, history, pin, plan, retry, run, stats, unpin
    from barca.branches import BranchResultError, ParallelError, parallel, parallel_map
    from barca.helpers import (
        Failed,
        batches,
        batches_by,
        last_result,
        periods,
        previous,
        select,
        window,
        within,
    )
    from barca.kernel import Kernel
    from barca.observe import duckdb_connection, track, untracked
    from barca.plugins.manager import hookimpl
    from barca.secrets import secret
    from barca.steps import Abort, RetryAfter, context

__version__ = "0.1.0"
__all__ = [
    "Abort",
    "Always",
    "BarcaError",
    "BranchResultError",
    "Failed",
    "Kernel",
    "Manual",
    "ParallelError",
    "RetryAfter",
    "Schedule",
    "accept",
    "asset",
    "asset_ref",
    "batches",
    "batches_by",
    "collect",
    "compare",
    "context",
    "duckdb_connection",
    "forget",
    "get",
    "group",
    "history",
    "hookimpl",
    "last_result",
    "parallel",
    "parallel_map",
    "partitions",
    "partitions_from",
    "periods",
    "pin",
    "plan",
    "previous",
    "retry",
    "run",
    "secret",
    "select",
    "sensor",
    "sink",
    "stats",
    "task",
    "track",
    "unpin",
    "unsafe",
    "untracked",
    "window",
    "within",
]  # fmt: skip

# Loaded on first use, so that importing a pipeline costs almost nothing.
_LAZY = {
    "api": (
        "accept",
        "compare",
        "forget",
        "get",
        "history",
        "pin",
        "plan",
        "retry",
        "run",
        "stats",
        "unpin",
    ),
    "secrets": ("secret",),
    "steps": ("Abort", "RetryAfter", "context"),
    "plugins.manager": ("hookimpl",),
    "helpers": (
        "Failed",
        "batches",
        "batches_by",
        "last_result",
        "periods",
        "previous",
        "select",
        "window",
        "within",
    ),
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
