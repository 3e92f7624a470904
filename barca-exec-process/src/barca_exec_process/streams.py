"""A worker's standard streams. All that a job prints is in the pool's hands before the job ends."""

from __future__ import annotations

import io
import os
import select
import sys
import time
from collections.abc import Callable, Sequence


class Streams:
    def __init__(self, outputs: Sequence[int], unread: Sequence[int]) -> None:
        """`outputs` are to be stdout and stderr, and `unread` are the same pipes' other ends."""
        self._outputs = outputs
        self._unread = select.poll()
        for fd in unread:
            self._unread.register(fd, select.POLLIN)
        self._flush_c: Callable[[None], object] | None = None
        self._known_modules = set(sys.modules)
        self._inherited = sys.stdout, sys.stderr  # Collecting these would close the descriptors.
        self.terminal = _copy_of_stderr()  # The coordinator's.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        # It is opened now, since no file can be once the supervisor of system calls has died.
        self._null = os.open(os.devnull, os.O_WRONLY)
        self._attach()

    def _attach(self) -> None:
        streams = []
        for number, fd in enumerate(self._outputs, 1):
            os.dup2(fd, number)
            raw = io.BufferedWriter(io.FileIO(number, "w", closefd=False))
            streams.append(io.TextIOWrapper(raw, "utf-8", "backslashreplace", line_buffering=True))
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__ = streams  # type: ignore[misc]

    def hand_over(self, is_last: bool = False) -> bool:
        """Wait until the pool has taken the output. False if something keeps on printing.

        After its last job, no thread of this process is to print in another job's name.
        """
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        except (ValueError, OSError):  # The step closed one.
            self._attach()
        if not self._flush_c and len(sys.modules) != len(self._known_modules):
            self._look_for_native_code()
        if self._flush_c:
            self._flush_c(None)
        if is_last:
            self.silence()
        else:
            for number, fd in enumerate(self._outputs, 1):  # The step may have redirected them.
                os.dup2(fd, number)
        for _ in range(5000):
            if not self._unread.poll(0):
                return True
            time.sleep(0.0001)
        return False

    def _look_for_native_code(self) -> None:
        """That has buffers of its own, and importing ctypes to flush them costs milliseconds."""
        names, self._known_modules = sys.modules.keys() - self._known_modules, set(sys.modules)
        foreign = [name for name in names if name.partition(".")[0] not in sys.stdlib_module_names]
        files = [getattr(sys.modules.get(name), "__dict__", {}).get("__file__") for name in foreign]
        if "ctypes" in sys.modules or any(str(file).endswith(".so") for file in files):
            import ctypes

            self._flush_c = ctypes.CDLL(None).fflush

    def speak_to_the_terminal(self) -> None:
        self._outputs = self.terminal, self.terminal
        self._attach()

    def silence(self) -> None:
        os.dup2(self._null, 1)
        os.dup2(self._null, 2)


def _copy_of_stderr() -> int:
    try:
        return os.dup(2)
    except OSError:  # It is closed.
        return os.open(os.devnull, os.O_WRONLY)
