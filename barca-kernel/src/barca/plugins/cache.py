"""Files that only save time. One that is missing, damaged or cannot be written changes nothing."""

from __future__ import annotations

import marshal
import os
import sys
from contextlib import suppress
from typing import Any

from barca.digests import digest, digest_bytes


class Cache:
    """Plain data by name, in a folder. With no folder, it holds nothing."""

    def __init__(self, folder: str | None) -> None:
        self.folder = folder

    @classmethod
    def of_user(cls) -> Cache:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        return cls(os.path.join(home, "barca"))

    def _path(self, name: str) -> str:
        return f"{self.folder}/{digest(name, sys.version)}"

    def load(self, name: str) -> Any:
        data = self.read_checked(self._path(name)) if self.folder else None
        return None if data is None else marshal.loads(data)

    def save(self, name: str, value: Any) -> None:
        if not self.folder:
            return
        try:
            path, data = self._path(name), marshal.dumps(value)
        except ValueError:  # It is nested too deeply.
            return
        # Written in place: a reader that meets half a file sees a wrong digest and goes without.
        with suppress(OSError):
            os.makedirs(self.folder, exist_ok=True)
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
                file.write(digest_bytes(data).encode() + data)
                file.truncate()

    @staticmethod
    def read_checked(path: str) -> bytes | None:
        """What a cache file holds. None if it is missing, damaged, or some other program's file."""
        with suppress(OSError), open(path, "rb") as file:
            check, data = file.read(32), file.read()
            if check == digest_bytes(data).encode():
                return data
        return None
