"""Libraries read and write large values by path, so those go to a temporary folder."""

from __future__ import annotations

import fcntl
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class TemporaryArtifacts:
    """The folder is made on first use, and goes with this object. A pickled copy only borrows it."""

    def __init__(self) -> None:
        self._folder = os.path.join(tempfile.gettempdir(), f"barca-{os.urandom(8).hex()}")
        self._staging = os.path.join(self._folder, "staging")
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, name)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Keeps a worker's `put` from landing between `delete`'s look and its removal."""
        fd = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX)
            yield
        finally:
            os.close(fd)

    def stage(self) -> str:
        for folder in self._folder, self._staging:
            os.makedirs(folder, 0o700, exist_ok=True)
        return os.path.join(self._staging, os.urandom(8).hex())

    def put(self, staged: str, name: str) -> None:
        with self._alone():
            os.replace(staged, self._path(name))

    def has(self, name: str, size: int) -> bool:
        with suppress(OSError):
            return os.path.getsize(self._path(name)) == size
        return False

    def fetch(self, name: str) -> str:
        os.stat(path := self._path(name))
        return path

    def discard(self, name: str) -> None:
        self.delete(name)

    def delete(self, name: str, written: float | None = None) -> None:
        with suppress(FileNotFoundError), self._alone():
            if written is None or written == os.path.getmtime(self._path(name)):
                os.unlink(self._path(name))

    def entries(self) -> Iterator[tuple[str, int, float]]:
        for name in os.listdir(self._folder) if os.path.isdir(self._folder) else ():
            if self._path(name) != self._staging:
                with suppress(FileNotFoundError):
                    status = os.stat(self._path(name))
                    yield name, status.st_size, status.st_mtime

    def abandoned(self) -> Iterator[tuple[str, int, float]]:
        """Whatever a dead worker has left goes with the folder."""
        return iter(())
