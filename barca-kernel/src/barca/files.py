"""Care for files that are not Barca's own. Above all, reading one releases no lock on it.

POSIX record locks, which SQLite, DuckDB and `fcntl.lockf` take, belong to the process: closing
*any* descriptor of a file releases them all. So a descriptor that might do that stays open.
"""

from __future__ import annotations

import fcntl
import os
import sys
from _thread import RLock
from collections.abc import Iterable, Iterator
from contextlib import suppress

from barca.digests import Hasher

_FileId = tuple[int, int]  # The device and the inode.

_BLOCK = 120_000  # Small enough for malloc not to map it.
_MOST_KEPT = 64
_WHOLE_FILE = fcntl.F_WRLCK.to_bytes(2, sys.byteorder) + bytes(30)  # A `struct flock`.
# An absolute path makes no use of a folder's descriptor. This one tells the filter on a worker's
# system calls that the open is Barca's own, so that it need not wait for the supervisor.
_OWN_READ = -0xBA2CA
_lock = RLock()
_kept: dict[_FileId, list[int]] = {}


def content_of(path: str) -> bytes:
    return b"".join(blocks_of(path))


def digest_of(path: str) -> str:
    hasher = Hasher()
    for block in blocks_of(path):
        hasher.update(block)
    return hasher.hexdigest()


def blocks_of(path: str) -> Iterator[bytes]:
    fd = _reuse(path) if _kept else None
    if fd is None:
        fd = os.open(path, os.O_RDONLY, dir_fd=_OWN_READ if path.startswith(os.sep) else None)
    is_database = False
    try:
        offset = 0
        while block := os.pread(fd, _BLOCK, offset):
            is_database = is_database or (not offset and _starts_a_database(block))
            offset += len(block)
            yield block
    finally:
        # Another thread may lock a database at any moment, so asking about one proves nothing.
        if is_database or _is_locked(fd):
            _keep(fd)
        else:
            os.close(fd)


def is_database(path: str) -> bool:
    """Whether it is a SQLite or a DuckDB file."""
    try:
        return _starts_a_database(next(blocks_of(path), b""))
    except OSError:
        return False


def is_open(paths: Iterable[str]) -> bool:
    """Whether this process is using one of these files. A descriptor that is only kept is no use."""
    files = {_identity(os.stat(path)) for path in paths if os.path.exists(path)}
    with _lock:
        return bool(files and files & _files_in_use())


def _starts_a_database(block: bytes) -> bool:
    return block.startswith(b"SQLite format 3\0") or block[8:12] == b"DUCK"


def _identity(status: os.stat_result) -> _FileId:
    return status.st_dev, status.st_ino


def _is_locked(fd: int) -> bool:
    if sys.platform != "linux":
        return _identity(os.fstat(fd)) in _open_files(but={fd})
    # Unlike F_GETLK, this also reports the locks of the process that asks.
    try:
        answer = fcntl.fcntl(fd, fcntl.F_OFD_GETLK, _WHOLE_FILE)
    except OSError:  # This file system has no locks.
        return False
    return int.from_bytes(answer[:2], sys.byteorder) != fcntl.F_UNLCK


def _open_files(but: set[int]) -> set[_FileId]:
    found = set()
    for fd in set(map(int, os.listdir("/dev/fd"))) - but:
        with suppress(OSError):
            found.add(_identity(os.fstat(fd)))
    return found


def _files_in_use() -> set[_FileId]:
    return _open_files(but={fd for spare in _kept.values() for fd in spare})


def _reuse(path: str) -> int | None:
    with _lock:
        spare = _kept.get(_identity(os.stat(path)))
        return spare.pop() if spare else None


def _keep(fd: int) -> None:
    with _lock:
        if len(_kept) >= _MOST_KEPT:
            for file in _kept.keys() - _files_in_use():
                for unneeded in _kept.pop(file):
                    os.close(unneeded)
        _kept.setdefault(_identity(os.fstat(fd)), []).append(fd)


def _after_fork() -> None:
    """A child has none of its parent's locks, and may close every descriptor that it inherits."""
    global _lock
    _lock = RLock()
    while _kept:
        for fd in _kept.popitem()[1]:
            os.close(fd)


os.register_at_fork(after_in_child=_after_fork)


def is_alive(pid: str) -> bool:
    """Whether the process that left a file, and put its id in the name, is still running."""
    try:
        os.kill(int(pid), 0)
    except (ProcessLookupError, ValueError):
        return False
    except PermissionError:  # Another user's.
        pass
    # In a container, nothing may ever collect an orphan's exit status.
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as status:
        return status.read().rpartition(b") ")[2][:1] != b"Z"
    return True
