"""What a process has that a fork would lose, or would share with its other forks. Linux only."""

from __future__ import annotations

import _thread
import atexit
import fcntl
import os
import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from barca.observe import paused
from barca_builtin.isolation import generators

_Mark = tuple[str, object]


class Footprint:
    """What importing a library adds is let pass, as it has to be wherever `multiprocessing` forks."""

    def __init__(self) -> None:
        self._harmless = _marks()

    @contextmanager
    def importing_a_library(self) -> Iterator[None]:
        before = _marks()
        try:
            yield
        finally:
            self._harmless |= _marks() - before

    def is_safe_to_fork(self, seeded: Collection[str] = ()) -> bool:
        """`seeded` are the generators that are put back before each step in any case."""
        added = _marks() - self._harmless
        return not _thread._count() and all(kind in seeded for kind, _ in added)

    def moved_generators(self, seeded: Collection[str]) -> bool:
        return not self._harmless.issuperset(_generator_marks(seeded))


def _generator_marks(but: Collection[str] = ()) -> list[_Mark]:
    return [(name, hash(state)) for name, state in generators.states(but).items()]


def _marks() -> set[_Mark]:
    token = paused.set(True)
    try:
        threads, descriptors = os.listdir("/proc/self/task"), os.listdir("/proc/self/fd")
    finally:
        paused.reset(token)
    finalizers = vars(weakref.finalize)["_registry"]
    return {
        *[("thread", thread) for thread in threads],
        *[("descriptor", fd) for fd in map(int, descriptors) if _has_a_position(fd)],
        *[("exit handler", number) for number in range(atexit._ncallbacks())],
        *[("finalizer", id(finalizer)) for finalizer in list(finalizers)],
        *_generator_marks(),
    }


def _has_a_position(fd: int) -> bool:
    """Forks can share a file that is only appended to, as a log is."""
    with suppress(OSError):  # The listing's own descriptor is closed by now.
        return fcntl.fcntl(fd, fcntl.F_GETFL) & (os.O_APPEND | os.O_ACCMODE) != (
            os.O_APPEND | os.O_WRONLY
        )
    return False
