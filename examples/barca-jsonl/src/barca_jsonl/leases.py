"""Leases that end with their process.

Each ledger lists the names that it holds in a file of its own, and keeps that file locked. The system
drops the lock when the process dies, and the list then counts for nothing. A lock for each name would
take more files than a process may have open.
"""

import fcntl
import json
import secrets
from collections.abc import Iterable, Sequence
from pathlib import Path


class FileLeases:
    """The caller keeps other threads and processes out of `acquire` and `release`."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / f"{secrets.token_hex(8)}.leases"
        self.held: set[str] = set()
        self.file = self.path.open("x")
        fcntl.flock(self.file, fcntl.LOCK_EX)
        self.save()

    def acquire(self, names: Sequence[str]) -> list[bool]:
        others = [path for path in self.path.parent.glob("*.leases") if path != self.path]
        taken = {name for path in others for name in held_in(path)}
        granted = []
        for name in names:
            granted.append(is_free := name not in taken and name not in self.held)
            if is_free:
                self.held.add(name)
        self.save()
        return granted

    def release(self, names: Iterable[str]) -> None:
        self.held.difference_update(names)
        self.save()

    def save(self) -> None:
        self.file.seek(0)
        self.file.write(json.dumps(list(self.held)))
        self.file.truncate()

    def close(self) -> None:
        fcntl.flock(self.file, fcntl.LOCK_UN)  # A fork may still have it open.
        self.file.close()


def held_in(path: Path) -> list[str]:
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return list(json.load(file))
    path.unlink()
    return []
