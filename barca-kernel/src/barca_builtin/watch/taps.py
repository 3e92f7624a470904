"""Installs every tap on Python: one audit hook, and wrappers for what raises no event."""

from __future__ import annotations

import sys
from functools import cache

from . import clock, files, finalizers, interruptions, network, programs, variables
from .listener import Current, Listener, caller, package_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import ExitStack
    from typing import Any

# For modules that not every step imports: what to do once one has been.
ADAPTERS: dict[str, Callable[[Any], None]] = {"socket": network.adapt, "subprocess": programs.adapt}
# Native modules that open no file, and those of the standard library that do.
_OPEN_NOTHING, _OPEN_FILES = ("orjson", "xxhash"), ("_dbm", "_gdbm")


def install(stack: ExitStack, listener: Listener, owns_process: bool) -> None:
    _add_audit_hook()
    stack.callback(setattr, Current, "listener", Current.listener)
    Current.listener = listener
    for tap in files, variables, clock, programs:
        tap.install(stack)
    if owns_process and sys.platform == "linux":
        interruptions.install(stack)


def has_native_code() -> bool:
    # Asking a lazy module would load it.
    files = {n: getattr(m, "__dict__", {}).get("__file__") for n, m in list(sys.modules.items())}
    return any(_may_open_files(name, file) for name, file in files.items() if file)


def _may_open_files(module: str, file: Any) -> bool:
    """Whether a module is native code that Python cannot see into."""
    if not (isinstance(file, str) and file.endswith(".so")):
        return False
    top = module.partition(".")[0]
    return top in _OPEN_FILES or not (top in sys.stdlib_module_names or top in _OPEN_NOTHING)


def _import(listener: Listener, module: str, file: Any, *_: Any) -> None:
    if file and _may_open_files(module, file):
        listener.loading_native_code()


def _load_library(listener: Listener, name: Any) -> None:
    """With no name it is this process itself, which `ctypes` opens as it is imported."""
    if name or (listener.is_active and not listener.paused.get()):
        listener.loading_native_code()


def _unpickle(listener: Listener, module: str, name: str) -> None:
    listener.found_class(module, name)
    if (frame := caller()) and package_of(frame) not in ("barca", "multiprocessing", "copy"):
        listener.unpickling(module)


_AT_ANY_TIME: dict[str, Callable[..., None]] = {"import": _import, "ctypes.dlopen": _load_library}
_EVENTS: dict[str, Callable[..., None]] = {
    **files.EVENTS,
    **network.EVENTS,
    **programs.EVENTS,
    "pickle.find_class": _unpickle,
    **_AT_ANY_TIME,
}


@cache
def _add_audit_hook() -> None:
    """An audit hook cannot be removed, so there is one, and it is idle without a listener."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and (listener := Current.listener):
            if listener.is_active or event in _AT_ANY_TIME:
                _EVENTS[event](listener, *arguments)

    sys.addaudithook(hook)
    finalizers.make_safe()
