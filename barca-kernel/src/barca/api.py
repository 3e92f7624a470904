"""`barca.get` and its kin, on a kernel that is kept warm for the current project."""

from __future__ import annotations

import atexit
import os
from _thread import RLock
from typing import Any

from barca.config import FILE, find_root
from barca.installed import modified
from barca.kernel import Kernel, Path
from barca.targets import Targets

_SETTINGS = ("ENV", "STORE", "ARTIFACTS", "EXECUTOR", "POOL_SIZE", "CAPACITY")
_lock = RLock()
_kernels: dict[str, tuple[Any, Kernel]] = {}
_inherited: list[Any] = []


def _kernel() -> Kernel:
    root = find_root(os.getcwd())
    with _lock:
        known = _kernels.get(root)
        if known and known[0] == _settings(known[1]):
            return known[1]
        if known:
            known[1].close()
        kernel = Kernel(root)
        _kernels[root] = _settings(kernel), kernel
        return kernel


def _settings(kernel: Kernel) -> Any:
    variables = [os.environ.get(f"BARCA_{name}") for name in _SETTINGS]
    return variables, modified(os.path.join(kernel.config.root, FILE))


@atexit.register
def _close() -> None:
    while _kernels:
        _kernels.popitem()[1][1].close()


def _disown() -> None:
    """A forked child must neither use nor close its parent's kernels."""
    _inherited.append(dict(_kernels))
    _kernels.clear()


os.register_at_fork(after_in_child=_disown)


def get(target: Targets = (), *files: Path, **options: Any) -> Any:
    """Bring assets up to date and return their values. See `Kernel.get`."""
    return _kernel().get(target, *files, **options)


def run(target: Targets, *files: Path, **options: Any) -> Any:
    """Run tasks and return what they return. See `Kernel.run`."""
    return _kernel().run(target, *files, **options)


def plan(target: Targets = (), *files: Path, **options: Any) -> dict[str, Any]:
    """What `get` or `run` would do. See `Kernel.plan`."""
    return _kernel().plan(target, *files, **options)


def history(limit: int | None = 10) -> list[dict[str, Any]]:
    """Past runs, newest first."""
    return _kernel().history(limit)


def stats(target: str, *files: Path) -> dict[str, Any]:
    """How often and how long a node has run."""
    from barca.views.history import stats

    kernel = _kernel()
    return stats(kernel.reader, kernel.graph(files).find(target).id)
