"""What the taps report to: the worker's observer, or in a child, what writes to its journal."""

from __future__ import annotations

import _thread
import os
import sys
from abc import ABC, abstractmethod
from functools import cache

from . import kinds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextvars import ContextVar
    from types import FrameType
    from typing import Any

    from .journal import Journal
    from .scope import Scope


class Quiet:
    """Inside it, Python's own reads do not count. Unlike `untracked`, it hides no native ones."""

    __slots__ = ("_paused", "_token")

    def __init__(self, paused: ContextVar[bool]) -> None:
        self._paused = paused

    def __enter__(self) -> None:
        self._token = self._paused.set(True)

    def __exit__(self, *_: object) -> None:
        self._paused.reset(self._token)


class Opening:
    """What opening a file with these flags amounts to."""

    __slots__ = ("appends", "reads", "replaces", "writes")

    def __init__(self, flags: int, exists: bool) -> None:
        is_exclusive = bool(flags & os.O_EXCL and flags & os.O_CREAT)
        self.replaces = not exists if is_exclusive else bool(flags & os.O_TRUNC)
        self.appends = bool(flags & os.O_APPEND) and not self.replaces
        may_write = bool(flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT))
        self.writes = self.replaces or (may_write and not is_exclusive)
        self.reads = "" if self.replaces or flags & os.O_WRONLY else kinds.FILE  # The kind of read.
        if is_exclusive and exists:
            self.reads = kinds.EXISTS


opening = cache(Opening)


class Listener(ABC):
    scope: Scope
    paused: ContextVar[bool]
    journal: Journal | None = None
    is_supervised = False  # A supervisor writes this process's system calls to the journal.
    is_program = False  # It is a program that a step ran, and not the step or one of its pools.
    has_env_file = False  # A `.env` file has been loaded.

    @property
    @abstractmethod
    def is_active(self) -> bool:
        """Whether a step or an import is running."""

    @abstractmethod
    def read(self, kind: str, name: str) -> None: ...

    @abstractmethod
    def read_path(self, kind: str, path: Any) -> None: ...

    @abstractmethod
    def opened(self, path: Any, flags: int) -> None: ...

    @abstractmethod
    def wrote(self, path: Any, replaces: bool = True, appends: bool = False) -> None: ...

    @abstractmethod
    def moved(self, source: Any, target: Any) -> None: ...

    @abstractmethod
    def made_temporary(self, path: Any) -> None: ...

    @abstractmethod
    def connecting_to_sqlite(self, path: str) -> None: ...

    @abstractmethod
    def loading_native_code(self) -> None:
        """From now on, files may be opened in this process without Python's knowing."""

    @abstractmethod
    def before_program(self, name: str) -> bool:
        """A program or a fork is about to start. False if what it reads is of no interest."""

    @abstractmethod
    def forking(self) -> None: ...

    def linked(self, source: str, link: str) -> None:
        """It comes after `wrote`, with absolute paths."""
        self.note("linked", source, link)

    def ensured_folder(self, path: Any) -> None:  # noqa: B027
        """It is about to be made, unless it is there."""

    def unpickling(self, module: str) -> None:  # noqa: B027
        """A pickle that the step has read names a class of this module."""

    def found_class(self, module: str, name: str) -> None:  # noqa: B027
        """Any pickle, such as an input's, names this class or function."""

    def quiet(self) -> Quiet:
        return Quiet(self.paused)

    def note(self, name: str, *details: object) -> None:
        """Write an entry about this thread."""
        if self.journal:
            self.journal.write(name, os.getpid(), _thread.get_native_id(), *details)

    def announce(self, given: str) -> None:
        """This thread's next call on that path is Python's own, which the taps have dealt with."""
        if self.is_supervised:
            self.note("announced", given)

    def pause(self) -> None:
        """What native code reads does not count either, until `resume`.

        Other threads and other tasks of an event loop may still be at work, and theirs do.
        """
        if self.is_supervised and self.is_active:
            events = sys.modules.get("asyncio.events")
            if not (events and events._get_running_loop()):
                self.note("paused", not _thread._count())

    def resume(self) -> None:
        if self.is_supervised and self.is_active:
            self.note("resumed")


class Current:
    """Who hears the taps in this process."""

    listener: Listener | None = None


def active() -> Listener | None:
    listener = Current.listener
    return listener if listener and listener.is_active else None


def listening() -> Listener | None:
    """The same, unless the calling code is inside `untracked`."""
    listener = Current.listener
    return listener if listener and listener.is_active and not listener.paused.get() else None


_HERE = os.path.dirname(__file__) + os.sep


def caller() -> FrameType | None:
    """The frame that called a tap. None on a native library's own thread."""
    frame: FrameType | None = sys._getframe(1)
    # Each use of `f_code` would raise an audit event.
    while frame and str(frame.f_globals.get("__file__")).startswith(_HERE):
        frame = frame.f_back
    return frame


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
