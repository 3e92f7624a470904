"""Leases as locks on single bytes of one file. The system drops them when their process dies."""

from __future__ import annotations

import fcntl
import os
from _thread import RLock
from collections.abc import Iterable, Sequence

from barca.digests import digest

_lock = RLock()
_open: dict[str, FileLeases] = {}


def _after_fork() -> None:
    global _lock
    _lock = RLock()
    _open.clear()  # A child inherits no locks.


os.register_at_fork(after_in_child=_after_fork)


class FileLeases:
    """Such locks belong to the process, and closing any descriptor of the file drops them all.
    So each file has one instance, which also keeps the process's own threads apart."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.fd: int | None = None
        self.held: dict[str, int] = {}
        self.users = 0

    @classmethod
    def at(cls, path: str) -> FileLeases:
        path = os.path.realpath(path)  # The releases of a deploy may link to one `.barca/`.
        with _lock:
            leases = _open.setdefault(path, cls(path))
            leases.users += 1
            return leases

    def acquire(self, names: Sequence[str]) -> list[bool]:
        with _lock:
            if self.fd is not None and not self.held and not os.fstat(self.fd).st_nlink:
                self._shut()  # `.barca/` was deleted, and other processes lock a new file.
            if self.fd is None:
                self.fd = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666)
            return [name not in self.held and self._take(self.fd, name) for name in names]

    def _take(self, fd: int, name: str) -> bool:
        place = int(digest(name)[:15], 16)
        try:
            fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, place)
        except (BlockingIOError, PermissionError):
            return False
        self.held[name] = place
        return True

    def release(self, names: Iterable[str]) -> None:
        with _lock:
            for name in names:
                if (place := self.held.pop(name, None)) is not None and self.fd is not None:
                    fcntl.lockf(self.fd, fcntl.LOCK_UN, 1, place)

    def _shut(self) -> None:
        if self.fd is not None:
            os.close(self.fd)
        self.fd, self.held = None, {}

    def close(self) -> None:
        with _lock:
            self.users -= 1
            if not self.users:
                self._shut()
