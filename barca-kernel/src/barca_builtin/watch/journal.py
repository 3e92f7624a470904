"""One file to which all of a worker's processes, and their supervisor, append what they see.

An entry is the name of a method of `barca_builtin.runtime.elsewhere.Elsewhere`, and its arguments.
Each is written before the call that it tells of goes ahead, so they are in order.
"""

from __future__ import annotations

import marshal
import os
import posix  # The taps are on `os`, and would take what is asked here for the step's questions.
import sys
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    FlatStatus = tuple[int, int, int, int, int] | None

_FORMAT = 4  # Of `marshal`, which every Python has at hand, and all versions read alike.
_LENGTH = 4
_TOKEN = 16
_COMFORTABLE_SIZE = 1 << 20


class Briefing:
    """What another process has to know of the project. It is at the start of the journal."""

    def __init__(
        self,
        root: str,
        libraries: list[str],
        hashed: list[str],
        prefix: str,
        adapted: list[str],
        plugins: bytes,
    ) -> None:
        self.root = root
        self.libraries = libraries
        self.hashed = hashed  # The source files that definition hashes cover.
        self.prefix = prefix  # The worker's `sys.prefix`.
        self.adapted = adapted  # The libraries that plugins have adapters for.
        self.plugins = plugins  # Their table, pickled.


class Journal:
    def __init__(self, path: str, token: str, fd: int) -> None:
        self.path, self.token, self.fd = path, token, fd
        self._identity = _identity(fd)
        self._start = self._offset = 0
        self._creator = os.getpid()

    @classmethod
    def create(cls, briefing: Briefing) -> Journal:
        import fcntl

        fd, path = _new_file()
        fcntl.fcntl(fd, fcntl.F_SETFL, os.O_APPEND)
        journal = cls(path, os.urandom(_TOKEN // 2).hex(), fd)
        journal._start = journal._offset = os.write(
            fd, journal.token.encode() + _framed(vars(briefing))
        )
        return journal

    @property
    def address(self) -> str:
        return self.token + self.path

    @classmethod
    def at(cls, address: str) -> Journal | None:
        """None if its worker is gone. The path may then be that of any other file."""
        token, path = address[:_TOKEN], address[_TOKEN:]
        with suppress(OSError):
            if posix.stat(path).st_size:
                fd = posix.open(path, os.O_RDWR | os.O_APPEND)
                if os.pread(fd, _TOKEN, 0) == token.encode():
                    return cls(path, token, fd)
                os.close(fd)
        return None

    def briefing(self) -> Briefing:
        size = int.from_bytes(os.pread(self.fd, _LENGTH, _TOKEN), "little")
        return Briefing(**marshal.loads(os.pread(self.fd, size, _TOKEN + _LENGTH)))

    def is_open(self) -> bool:
        """A daemon may close every descriptor, and then use the same number for a file of its own."""
        try:
            return _identity(self.fd) == self._identity
        except OSError:
            return False

    def has_reader(self) -> bool:
        try:
            status = posix.stat(self.path)
        except OSError:
            return False
        return (status.st_dev, status.st_ino) == self._identity

    def write(self, *entry: object) -> None:
        os.write(self.fd, _framed(entry))  # One appending write, so that processes do not mix.

    def read(self) -> Iterator[tuple[Any, ...]]:
        """The entries that are new, and whole."""
        if sys.platform == "linux" and self._offset - self._start > _COMFORTABLE_SIZE:
            self._free_what_is_read()
        size, start = posix.fstat(self.fd).st_size - self._offset, 0
        data = os.pread(self.fd, size, self._offset) if size else b""
        while (body := start + _LENGTH) < len(data):
            end = body + int.from_bytes(data[start:body], "little")
            if end > len(data):
                return
            self._offset += end - start
            start = end
            yield marshal.loads(data[body:end])

    def _free_what_is_read(self) -> None:
        """On Linux it is in memory. Others go on appending, so its size has to stay."""
        import mmap

        start, end = (n - n % mmap.PAGESIZE for n in (self._start + mmap.PAGESIZE, self._offset))
        with suppress(OSError), mmap.mmap(self.fd, end - start, offset=start) as pages:
            pages.madvise(mmap.MADV_REMOVE)
        self._start = end - 1

    def close(self) -> None:
        os.close(self.fd)
        if sys.platform != "linux" and self._creator == os.getpid():
            os.unlink(self.path)


def _new_file() -> tuple[int, str]:
    """On Linux it has no name of its own, so a worker that is killed leaves nothing."""
    try:
        fd = os.memfd_create("barca-journal")
    except (AttributeError, OSError):  # Some builds of Python for Linux lack it too, as conda's do.
        from tempfile import mkstemp

        fd, path = mkstemp(prefix="barca-journal-")
        if sys.platform != "linux":
            return fd, path
        os.unlink(path)
    return fd, f"/proc/{os.getpid()}/fd/{fd}"


def _framed(value: Any) -> bytes:
    body = marshal.dumps(value, _FORMAT)
    return len(body).to_bytes(_LENGTH, "little") + body


def _identity(fd: int) -> tuple[int, int]:
    status = posix.fstat(fd)
    return status.st_dev, status.st_ino


def status_of(path: str) -> FlatStatus:
    """How a path is just before a call, for an entry. None says that nothing is there."""
    try:
        status = posix.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def moves(source: str, target: str) -> Iterator[tuple[str, str]]:
    """All that is about to be renamed: a path, and the files under it."""
    yield source, target
    for folder, _, names in () if os.path.islink(source) else os.walk(source):
        for path in [os.path.join(folder, name) for name in names]:
            yield path, os.path.join(target, os.path.relpath(path, source))
