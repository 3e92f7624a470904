"""Barca's default executor: a pool of supervised worker processes on this machine.

`pool` shares the workers among runs, and a `session` is one run's use of it. `process` starts and
ends a worker, `worker` and `forking` are what runs inside one,
and `channel` is what the two say to each other.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from barca import hookimpl
from barca.plugins import lazy

if TYPE_CHECKING:
    from barca.protocols import Executor

BARCA_SETTINGS: dict[str, type] = {}


@hookimpl
def barca_executors() -> "dict[str, Callable[..., Executor]]":
    return {"process": lazy("barca_exec_process.pool:Pool")}
