"""The executor `futures`: worker processes, each looked after by a thread of a `ThreadPoolExecutor`.

A `ProcessPoolExecutor` would not do. It cannot end one job, and its workers run the user's script again.
"""

from collections.abc import Callable

from barca import hookimpl
from barca.config import Config
from barca.plugins import lazy
from barca.protocols import Executor

BARCA_API = 2


@hookimpl
def barca_executors() -> dict[str, Callable[[Config], Executor]]:
    return {"futures": lazy("barca_futures.executor:FuturesExecutor")}
