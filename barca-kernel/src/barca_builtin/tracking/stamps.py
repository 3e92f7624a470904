"""Cheap looks at files and databases, and copies of files. Workers and the tracker share them."""

from __future__ import annotations

import os
import stat
from typing import TYPE_CHECKING

from barca.digests import Hasher, digest, stamp
from barca.files import blocks_of
from barca.reads import ABSENT, Files
from barca.writes import FOLDER

if TYPE_CHECKING:
    from barca.protocols import ArtifactStore

# What SQLite and DuckDB keep beside a database. The first two hold committed data.
LOG_ENDINGS = ("-wal", ".wal")
SIDE_ENDINGS = (*LOG_ENDINGS, "-shm", "-journal", ".tmp")


def copy_name(content: str) -> str:
    """In the artifact store, for a file with this digest."""
    return f"{content}.output"


def keep_copy(store: ArtifactStore, path: str) -> str:
    """Put a file's bytes in the store, and return their digest."""
    hasher, staged = Hasher(), store.stage()
    private = os.stat(path).st_mode & 0o666  # A copy is no more readable than its file.
    with open(os.open(staged, os.O_WRONLY | os.O_CREAT, private | 0o600), "wb") as copy:
        for block in blocks_of(path):
            hasher.update(block)
            copy.write(block)
    store.put(staged, copy_name(hasher.hexdigest()))
    return hasher.hexdigest()


def database_stamp(files: Files, name: str) -> str:
    """It changes with every commit, and costs the same for a file of any size."""
    if not (main := files.status(name)):
        return ABSENT
    logs = [files.status(name + ending) for ending in LOG_ENDINGS]
    # SQLite sets the owner of a log whenever root opens it, so that one's ctime says nothing.
    used = [f"{log.st_size}:{log.st_mtime_ns}" for log in logs if log and log.st_size]
    return digest(stamp(main), *used)


def path_stamp(files: Files, name: str) -> str:
    """Of the path itself. A folder's stays the same when its entries change."""
    try:
        status = os.lstat(files.path(name))
    except (OSError, ValueError):
        return ABSENT
    if stat.S_ISLNK(status.st_mode) and (target := files.status(name)):
        return f"{stamp(status)} {stamp(target)}"
    return FOLDER if stat.S_ISDIR(status.st_mode) else stamp(status)
