"""What steps leave running or unfinished in a worker."""

from __future__ import annotations

import _thread
import atexit
import io
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from types import ModuleType


def threads() -> Collection[int]:
    return set(sys._current_frames()) if _thread._count() else ()


def left_a_thread(before: Collection[int], file_of: Callable[[str], str | None]) -> bool:
    """One that runs project code would print, read and fail in the next step's name."""
    if not _thread._count():
        return False
    from traceback import walk_stack

    return any(
        file_of(frame.f_globals.get("__name__", ""))
        for thread, top in sys._current_frames().items()
        if thread not in before and thread != _thread.get_ident()
        for frame, _ in walk_stack(top)
    )


def finish(modules: Iterable[ModuleType]) -> None:
    """Do what Python does at exit, as far as the project can tell."""
    if threading := sys.modules.get("threading"):
        threading._shutdown()  # It ends pools, and waits for the threads that are not daemons.
    atexit._run_exitfuncs()
    if logging := sys.modules.get("logging"):  # Its own handler may have been the coordinator's.
        logging.shutdown()
    flush(modules)


def flush(modules: Iterable[ModuleType]) -> None:
    """The files that the project's modules hold open."""
    for module in list(modules):
        for value in list(vars(module).values()):
            if type(value) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
                with suppress(ValueError, OSError):
                    value.flush()
