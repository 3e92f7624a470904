"""A worker is a line of processes, each a fork of the one before it, and only the last is at work.

They all have the worker's pipes. One that can do no more hands its next order back to the one
before it, which has been waiting, and exits in its own time.
"""

from __future__ import annotations

import gc
import os
import signal
import warnings
from contextlib import suppress
from typing import NoReturn

from barca.jobs import Lesson
from barca_exec_process.channel import Channel, Message, Say


class Line:
    def __init__(self, replies: int, deaths: int, terminal: int) -> None:
        """`deaths` is where the pool looks for the exit status of a fork."""
        self._deaths = deaths
        self._private = [replies, terminal]
        self._parent: Channel | None = None
        self._leaving: list[int] = []  # Its forks that have handed back.
        self._is_forking = False
        os.register_at_fork(after_in_child=self._after_any_fork)

    def _after_any_fork(self) -> None:
        """A child that a step forks must not keep anyone from seeing this process end."""
        if not self._is_forking:
            for fd in self._private + ([self._parent.writing] if self._parent else []):
                os.dup2(0, fd, inheritable=False)

    @property
    def has_parent(self) -> bool:
        return self._parent is not None

    def fork(self) -> tuple[Lesson, list[Message]] | None:
        """The child gets None at once. The parent gets what the child hands back in the end."""
        self._leaving = [pid for pid in self._leaving if not _has_ended(pid, os.WNOHANG)]
        reading, writing = os.pipe()
        gc.freeze()  # Collecting would touch every object, and so copy every page.
        self._is_forking = True
        with warnings.catch_warnings(action="ignore"):  # The runtime has looked at the threads.
            pid = os.fork()
        self._is_forking = False
        os.close(writing if pid else reading)
        if pid:
            return self._wait_for(pid, Channel(reading, -1))
        if self._parent:
            os.close(self._parent.writing)
        self._parent, self._leaving = Channel(-1, writing), []
        return None

    def _wait_for(self, pid: int, child: Channel) -> tuple[Lesson, list[Message]]:
        try:
            lesson, count = child.receive_one().body
            orders = [child.receive_one() for _ in range(count)]
        except EOFError:
            self._die_with(pid)
        os.close(child.reading)
        self._leaving.append(pid)
        return lesson, orders

    def _die_with(self, pid: int) -> NoReturn:
        """It may have left children, or half a message. So the whole worker ends."""
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)  # It may only have closed its pipes.
            os.write(self._deaths, b"%d\n" % os.waitpid(pid, 0)[1])
        os.killpg(0, signal.SIGKILL)
        os._exit(1)

    def hand_back(self, lesson: Lesson, orders: list[Message]) -> None:
        assert self._parent
        with suppress(BrokenPipeError):  # The pool will see the end of the worker.
            self._parent.send(Say.LESSON, (lesson, len(orders)))
            for order in orders:
                self._parent.send(*order)

    def exit(self) -> NoReturn:
        """The pool knows that all are done when the last of them has closed its replies."""
        for fd in reversed(self._private):
            with suppress(OSError):
                os.close(fd)
        for pid in self._leaving:
            _has_ended(pid, 0)
        os._exit(0)


def _has_ended(pid: int, options: int) -> bool:
    try:
        return bool(os.waitpid(pid, options)[0])
    except ChildProcessError:
        return True
