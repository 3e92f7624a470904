"""Artifacts as files in a local folder.

A file is not synced before it is recorded. After a power cut its digest gives it away, and it is
computed again.
"""

from __future__ import annotations

import fcntl
import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from barca.files import is_alive
from barca.tuples import NamedTuple

_DAY = 86400
# The folder may be shared with other programs, whose files are never listed, and so never deleted.
ARTIFACT_NAME = r"[0-9a-f]{32}\.[^/]+"
_STAGED_NAME = r"\d{1,9}-[0-9a-f]{16}"


class FolderArtifacts:
    def __init__(self, folder: str, mode: int = 0o777) -> None:
        self.folder = folder
        self.mode = mode

    def _path(self, name: str) -> str:
        return os.path.join(self.folder, name[:2], name)

    def stage(self) -> str:
        staging = os.path.join(self.folder, "staging")
        if not os.path.isdir(staging):
            os.makedirs(self.folder, self.mode, exist_ok=True)
            os.makedirs(staging, exist_ok=True)
        return os.path.join(staging, f"{os.getpid()}-{os.urandom(8).hex()}")

    def put(self, staged: str, name: str) -> None:
        with suppress(FileExistsError):
            os.mkdir(os.path.dirname(self._path(name)))
        with self._locked(fcntl.LOCK_SH):
            os.replace(staged, self._path(name))

    @contextmanager
    def _locked(self, how: int) -> Iterator[None]:
        """Keeps a `put` from landing between `delete`'s look at a file and its removal."""
        fd = os.open(os.path.join(self.folder, "lock"), os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(fd, how)
            yield
        finally:
            os.close(fd)

    def has(self, name: str, size: int) -> bool:
        try:
            return os.stat(self._path(name)).st_size == size
        except OSError:
            return False

    def fetch(self, name: str) -> str:
        if not os.path.isfile(path := self._path(name)):
            raise FileNotFoundError(path)
        return path

    def discard(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._path(name))

    def delete(self, name: str, written: float | None = None) -> None:
        with suppress(FileNotFoundError), self._locked(fcntl.LOCK_EX):
            if written in (None, os.stat(self._path(name)).st_mtime):
                os.unlink(self._path(name))

    def entries(self) -> Iterator[tuple[str, int, float]]:
        for part in _names(self.folder):
            if re.fullmatch("[0-9a-f]{2}", part):
                found = named_like(ARTIFACT_NAME, os.path.join(self.folder, part))
                yield from (entry for entry in found if entry.name.startswith(part))

    def abandoned(self) -> Iterator[tuple[str, int, float]]:
        staging = os.path.join(self.folder, "staging")
        for name, size, written in named_like(_STAGED_NAME, staging, folders=True):
            # After a day, a live process of that number is another one.
            if written < time.time() - _DAY or not is_alive(name.partition("-")[0]):
                yield os.path.join(staging, name), size, written


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


class Entry(NamedTuple):
    name: str
    size: int
    written: float


def named_like(pattern: str, folder: str, folders: bool = False) -> Iterator[Entry]:
    """The matching files of a folder that others may be changing. Barca makes no links."""
    for name in filter(re.compile(pattern).fullmatch, _names(folder)):
        with suppress(FileNotFoundError):
            status = os.lstat(os.path.join(folder, name))
            if stat.S_ISREG(status.st_mode) or (folders and stat.S_ISDIR(status.st_mode)):
                yield Entry(name, status.st_size, status.st_mtime)
