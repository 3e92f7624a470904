"""A folder on an fsspec file system. Its errors are Barca's, with the credentials taken out."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from barca.errors import StorageError
from barca.observe import untracked

_SECRET_NAME = re.compile(r"key|secret|token|passw|credential|connection_string|auth", re.I)
_SECRET_IN_URL = re.compile(r"(?<=://)[^/\s:]*:[^/\s]*(?=@)|(?<=\?)\w[\w-]*=[^\s'\"]+")
_CLOUD_PREFIXES = ("AWS_", "AZURE_", "GOOGLE_", "FSSPEC_")
_TIME_FIELDS = ("LastModified", "last_modified", "mtime", "created")  # Each library has its own.


def _secrets(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from _secrets(item, f"{name}.{inner}")
    elif isinstance(value, str) and len(value) > 3 and _SECRET_NAME.search(name):
        yield value


class Remote:
    def __init__(self, url: str, options: dict[str, Any]) -> None:
        self.url = url
        self.options = options
        self._opened: tuple[Any, str] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Remote, (self.url, self.options)

    def redact(self, text: str) -> str:
        cloud = {n: v for n, v in os.environ.copy().items() if n.startswith(_CLOUD_PREFIXES)}
        for secret in sorted(_secrets({**cloud, **self.options}), key=len, reverse=True):
            text = text.replace(secret, "***")
        return _SECRET_IN_URL.sub("***", text)

    @contextmanager
    def _files(self, absent_is_normal: bool = True) -> Iterator[tuple[Any, str]]:
        """The file system and the folder's path in it. fsspec is imported only now."""
        try:
            with untracked():
                if self._opened is None:
                    from fsspec import url_to_fs

                    options = {**self.options, "use_listings_cache": False}
                    self._opened = url_to_fs(self.url, **options)
                yield self._opened
        except Exception as error:
            if isinstance(error, FileNotFoundError) and absent_is_normal and self._opened:
                raise
            raise self._explain(error) from None  # The original may quote a signed request.

    def _explain(self, error: Exception) -> StorageError:
        remedy = (
            "Install the file system's package: Barca's extras s3, gcs and azure have them."
            if isinstance(error, ImportError)
            else "Check `url` under [plugins.fsspec], that its bucket exists and can be reached, "
            "and your credentials. Then run it again; results that were recorded are kept."
        )
        cause = f"cannot use the artifact store {self.url}: {type(error).__name__}: {error}"
        return StorageError(self.redact(cause), remedy)

    def upload(self, path: str, name: str) -> None:
        with self._files(absent_is_normal=False) as (files, folder):
            if files.async_impl:  # An object store: it has no folders, and shows no half upload.
                files.put_file(path, f"{folder}/{name}")
                return
            files.makedirs(folder, exist_ok=True)
            files.put_file(path, partial := f"{folder}/.{os.urandom(8).hex()}")
            files.mv(partial, f"{folder}/{name}")

    def touch(self, name: str) -> None:
        """Make an empty file, which may be in a folder of its own."""
        with self._files(absent_is_normal=False) as (files, folder):
            if not files.async_impl:
                files.makedirs(os.path.dirname(f"{folder}/{name}"), exist_ok=True)
            files.pipe_file(f"{folder}/{name}", b"")

    def below(self, name: str) -> list[str]:
        """The files at any depth in one of its folders, by their paths from there."""
        with suppress(FileNotFoundError), self._files() as (files, folder):
            start = f"{folder}/{name}/"
            return [path.removeprefix(start) for path in files.find(start)]
        return []

    def prune(self, name: str) -> None:
        """Remove a folder if it is empty."""
        with self._files() as (files, folder), suppress(OSError):
            if not files.async_impl:
                files.rmdir(f"{folder}/{name}")

    def download(self, name: str, path: str) -> None:
        with self._files() as (files, folder):
            files.get_file(f"{folder}/{name}", path)

    def size(self, name: str) -> int | None:
        with suppress(FileNotFoundError), self._files() as (files, folder):
            return int(files.size(f"{folder}/{name}"))
        return None

    def written(self, name: str) -> float:
        with suppress(FileNotFoundError), self._files() as (files, folder):
            return _written(files.info(f"{folder}/{name}"))
        return 0.0

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), self._files() as (files, folder):
            files.rm_file(f"{folder}/{name}")

    def entries(self) -> list[tuple[str, int, float]]:
        with suppress(FileNotFoundError), self._files() as (files, folder):
            return [
                (os.path.basename(info["name"]), info["size"], _written(info))
                for info in files.ls(folder, detail=True)
                if info["type"] == "file"
            ]
        return []


def _written(info: dict[str, Any]) -> float:
    """A file of unknown age counts as new, so that `barca gc` leaves it alone."""
    when = next(filter(None, map(info.get, _TIME_FIELDS)), datetime.now())
    return when.timestamp() if isinstance(when, datetime) else float(when)
