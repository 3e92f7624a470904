"""Artifacts as files in a local folder.

A file is not synced before it is recorded. After a power cut its digest gives it away, and it is
computed again.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress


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
        os.replace(staged, self._path(name))

    def has(self, name: str, size: int) -> bool:
        try:
            return os.stat(self._path(name)).st_size == size
        except OSError:
            return False

    def fetch(self, name: str) -> str:
        if not os.path.isfile(path := self._path(name)):
            raise FileNotFoundError(path)
        return path

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._path(name))

    discard = delete

    def entries(self) -> Iterator[tuple[str, int, float]]:
        for folder, _, names in os.walk(self.folder):
            for name in names if os.path.basename(folder) != "staging" else ():
                with suppress(FileNotFoundError):
                    status = os.stat(os.path.join(folder, name))
                    yield name, status.st_size, status.st_mtime
