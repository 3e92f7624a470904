"""The processes under a filter: whose step each belongs to, and how to read its memory."""

from __future__ import annotations

import os
from contextlib import suppress
from io import FileIO

from ..journal import Journal
from ..scope import Scope

_SWEEP_AT = 128
_LONGEST_PATH = 4096
# Where a program finds its libraries and its locale.
_ROUTINE = "/usr/lib/", "/lib/", "/lib64/", "/usr/lib64/", "/usr/share/locale/", "/etc/ld.so."
_SHORT_PATH = 128


class Owner:
    """A worker that has asked for the events of all that it starts."""

    def __init__(self, pid: int, journal: Journal) -> None:
        self.pid, self.journal = pid, journal
        self.is_alive = True
        briefing = journal.briefing()
        self.scope = Scope(briefing.root, briefing.libraries)
        self.root = os.fsencode(briefing.root)
        self.routine = tuple(
            os.fsencode(start) for start in _ROUTINE if not briefing.root.startswith(start)
        )

    def __del__(self) -> None:
        os.close(self.journal.fd)


class Process:
    def __init__(self, pid: int, parent: Process | None, uid: int) -> None:
        self.pid, self.uid = pid, uid
        self.owner: Owner | None = parent.owner if parent else None
        self.is_python: bool = bool(parent and parent.is_python)  # With the taps at work in it.
        self.has_executed: bool = bool(parent and parent.has_executed)  # Not just a fork.
        self.memory: FileIO | None = None

    def report(self, *entry: object) -> None:
        if self.owner and self.owner.is_alive:
            self.owner.journal.write(*entry)

    def read(self, tid: int, address: int, size: int) -> bytes:
        """Raises `PermissionError` if the system keeps its memory from us."""
        if (memory := self.memory) and (data := os.pread(memory.fileno(), size, address)):
            return data
        self.memory = memory = open_memory(tid)
        return os.pread(memory.fileno(), size, address)

    def text_at(self, tid: int, address: int) -> bytes:
        text, end, _ = self.read(tid, address, 256).partition(b"\0")
        return text if end else self.read(tid, address, _LONGEST_PATH).partition(b"\0")[0]

    def short_path_at(self, address: int) -> bytes:
        """For a quick test of how a path starts. Empty where that would not tell where it leads."""
        if not self.memory:
            return b""
        try:
            data = os.pread(self.memory.fileno(), _SHORT_PATH, address)
        except (OSError, OverflowError):
            return b""
        path, end, _ = data.partition(b"\0")
        return path if end and path.find(b"/../") < 0 else b""

    def write(self, address: int, data: bytes) -> None:
        assert self.memory
        os.pwrite(self.memory.fileno(), data, address)


def open_memory(tid: int) -> FileIO:
    return FileIO(f"/proc/{tid}/mem", "r+")


def _status(tid: int) -> tuple[int, int, int]:
    """A thread's process, that one's parent, and its user."""
    with FileIO(f"/proc/{tid}/status") as file:
        words = file.read(512).partition(b"\n")[2].split()  # The first line is its name.
    pid, parent, uid = [int(words[words.index(name) + 1]) for name in (b"Tgid:", b"PPid:", b"Uid:")]
    return pid, parent, uid


class Processes:
    def __init__(self) -> None:
        self.by_thread: dict[int, Process] = {}
        self._owners: list[Owner] = []
        self._sweep_at = _SWEEP_AT

    def meet(self, tid: int) -> Process:
        if len(self.by_thread) > self._sweep_at:
            self.sweep()
        pid, parent_pid, uid = _status(tid)
        if not (process := self.by_thread.get(pid)):
            parent = self._nearest(pid, parent_pid)
            process = self.by_thread[pid] = Process(pid, parent, uid)
            process.report("forked", pid, parent.pid if parent else 0)
        self.by_thread[tid] = process
        return process

    def _nearest(self, pid: int, parent: int) -> Process | None:
        """Its closest ancestor that has made a call. An orphan goes by its group or its session."""
        with suppress(OSError):
            while parent > 1 and parent not in self.by_thread:
                parent = _status(parent)[1]
        if parent in self.by_thread:
            return self.by_thread[parent]
        owners = [owner.pid for owner in self._owners[::-1]]
        relatives = map(self.by_thread.get, (os.getpgid(pid), os.getsid(pid), *owners))
        if relative := next(filter(None, relatives), None):
            relative = Process(relative.pid, relative, relative.uid)
            relative.is_python, relative.has_executed = False, False
        return relative

    def adopt(self, process: Process, journal: Journal) -> None:
        """From now on, the process has a journal of its own, or a new one."""
        owner, former = Owner(process.pid, journal), process.owner
        if former and former.pid == process.pid:
            former.is_alive = False
            for other in list(self.by_thread.values()):
                other.owner = owner if other.owner is former else other.owner
        process.owner, process.is_python = owner, True
        self._owners = [*self._owners, owner]

    def sweep(self) -> None:
        """Forget those that have ended, before their numbers are used again."""
        for tid in list(self.by_thread):
            if not os.access(f"/proc/{tid}", os.F_OK):
                self.by_thread.pop(tid, None)
        for owner in self._owners:
            owner.is_alive = owner.is_alive and owner.journal.has_reader()
        self._owners = [owner for owner in self._owners if owner.is_alive]
        self._sweep_at = len(self.by_thread) + _SWEEP_AT
