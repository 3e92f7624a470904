"""`barca.get` and its kin, on a kernel that is kept warm for the current project."""

from __future__ import annotations

import atexit
import os
from _thread import RLock
from typing import TYPE_CHECKING, Any, Unpack

from barca.config import FILE, find_root
from barca.kernel import Kernel
from barca.plugins.installed import modified

if TYPE_CHECKING:
    from barca.api_types import (
        AcceptOptions,
        ChangeOptions,
        CompareOptions,
        Document,
        Path,
        PinOptions,
        RunOptions,
        Target,
        Targets,
    )

_lock = RLock()
_kernels: dict[str, Kernel] = {}  # By root.
_made_with: dict[str, object] = {}  # The settings of each, to notice when they change.
_inherited: list[Kernel] = []


def _kernel() -> Kernel:
    root = find_root(os.getcwd())
    with _lock:
        settings = _settings(root)
        if root in _kernels and _made_with[root] != settings:
            _kernels.pop(root).close()
        if root not in _kernels:
            _kernels[root], _made_with[root] = Kernel(root), settings
        return _kernels[root]


def _settings(root: str) -> object:
    """Plugins have variables too, such as the address of a store."""
    variables = {name: os.environ[name] for name in os.environ if name.startswith("BARCA_")}
    return variables, modified(os.path.join(root, FILE))


@atexit.register
def _close() -> None:
    while _kernels:
        _, kernel = _kernels.popitem()
        kernel.close()


def _disown() -> None:
    """A forked child must neither use nor close its parent's kernels."""
    global _lock
    _lock = RLock()  # Another of the parent's threads may have held it.
    _inherited.extend(_kernels.values())
    _kernels.clear()


os.register_at_fork(after_in_child=_disown)


def get(target: Targets = (), *files: Path, **options: Unpack[RunOptions]) -> Any:
    """Bring assets up to date and return their values. See `Kernel.get`."""
    return _kernel().get(target, *files, **options)


def run(target: Targets, *files: Path, **options: Unpack[RunOptions]) -> Any:
    """Run tasks and return what they return. See `Kernel.run`."""
    return _kernel().run(target, *files, **options)


def plan(target: Targets = (), *files: Path, **options: Unpack[RunOptions]) -> Document:
    """What `get` or `run` would do. See `Kernel.plan`."""
    return _kernel().plan(target, *files, **options)


def history(limit: int | None = 10) -> list[Document]:
    """Past runs, newest first."""
    return _kernel().history(limit)


def stats(target: str, *files: Path) -> Document:
    """How often and how long a node has run."""
    return _kernel().stats(target, *files)


def retry(run_id: str | None = None) -> Any:
    """Run what a run left undone. See `Kernel.retry`."""
    return _kernel().retry(run_id)


def compare(target: Target, **options: Unpack[CompareOptions]) -> Document:
    """A node's results side by side. See `Kernel.compare`."""
    return _kernel().compare(target, **options)


def pin(target: Target, **options: Unpack[PinOptions]) -> Document:
    """Hold an asset at the results of a run. See `Kernel.pin`."""
    return _kernel().pin(target, **options)


def unpin(target: Target, **options: Unpack[ChangeOptions]) -> Document:
    """Lift a pin."""
    return _kernel().unpin(target, **options)


def accept(target: Target, **options: Unpack[AcceptOptions]) -> Document:
    """Keep a node's results through an edit. See `Kernel.accept`."""
    return _kernel().accept(target, **options)


def forget(target: Target, **options: Unpack[ChangeOptions]) -> Document:
    """Drop a node's results."""
    return _kernel().forget(target, **options)
