"""Where sinks go: a local disk or an fsspec file system. Either takes a file in one step."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from barca.digests import digest, stamp
from barca.errors import StepFailed
from barca.storage.folder import is_alive

if TYPE_CHECKING:
    from barca.protocols import ArtifactStore

_HIDDEN = f".barca-{digest(os.uname().nodename)[:8]}-"


def _hidden_beside(path: str) -> str:
    name = f"{_HIDDEN}{os.getpid()}-{os.urandom(6).hex()}.tmp"
    return os.path.join(os.path.dirname(path), name)


@cache  # A folder may have a file for each of a million keys, so a process lists it once.
def _clear_abandoned(folder: str) -> None:
    """Remove what a process of this machine was writing when it was killed."""
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.startswith(_HIDDEN) and not is_alive(name.split("-")[2]):
                Disk().remove(os.path.join(folder, name))


def files_in(folder: str) -> list[str]:
    """At any depth, by their paths from the folder."""
    paths = [os.path.join(inside, n) for inside, _, names in os.walk(folder) for n in names]
    return sorted(os.path.relpath(path, folder) for path in paths)


@contextmanager
def _removed_after(path: str) -> Iterator[str]:
    try:
        yield path
    finally:
        Disk().remove(path)


class Disk:
    def stamp(self, path: str) -> str:
        """Text that changes with a file, or with what a folder holds. Empty if it is missing."""
        with suppress(OSError):
            return stamp(os.stat(path))
        return ""

    def names(self, folder: str) -> list[str]:
        return os.listdir(folder) if os.path.exists(folder) else []

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            is_folder = os.path.isdir(path) and not os.path.islink(path.rstrip("/"))
            shutil.rmtree(path) if is_folder else os.unlink(path.rstrip("/"))

    def touch(self, path: str) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        open(path, "ab").close()

    @contextmanager
    def file(self, target: str) -> Iterator[str]:
        final = os.path.realpath(target)  # A link stays, and what it leads to is replaced.
        os.makedirs(os.path.dirname(final), exist_ok=True)
        _clear_abandoned(os.path.dirname(final))
        with _removed_after(_hidden_beside(final)) as staged:
            yield staged
            with suppress(FileNotFoundError):
                shutil.copymode(final, staged)
            os.replace(staged, final)

    @contextmanager
    def folder(self, target: str, dataset: str) -> Iterator[str]:
        """It is staged outside the dataset, where no reader's pattern matches it."""
        final = os.path.realpath(target)
        _clear_abandoned(os.path.dirname(os.path.realpath(dataset)))
        with _removed_after(_hidden_beside(os.path.realpath(dataset))) as work:
            os.makedirs(staged := os.path.join(work, "new"))
            yield staged
            names = files_in(staged)
            parts = [name for name in names if not name.startswith("_")]
            if len(parts) == 1 and names == files_in(final):
                os.replace(os.path.join(staged, parts[0]), os.path.join(final, parts[0]))
                return
            # Between these two renames the folder is missing. It never holds a mixture.
            os.makedirs(final, exist_ok=True)
            os.rename(final, os.path.join(work, "old"))
            os.rename(staged, final)


class Remote:
    def __init__(self, url: str, store: ArtifactStore) -> None:
        try:
            from fsspec import url_to_fs
        except ImportError:
            raise StepFailed("a URL needs fsspec", "Install barca-artifacts-fsspec.") from None
        self.store = store
        options = store.options_for(url) if hasattr(store, "options_for") else {}
        self.files: Any = url_to_fs(url, **options)[0]
        self.files.invalidate_cache()

    def stamp(self, path: str) -> str:
        with suppress(FileNotFoundError):
            if path.endswith("/"):
                return " ".join(sorted(self.names(path))) or "empty"
            return str(self.files.ukey(path))
        return ""

    def names(self, folder: str) -> list[str]:
        self.files.invalidate_cache()
        with suppress(FileNotFoundError):
            return [p.rstrip("/").rpartition("/")[2] for p in self.files.ls(folder, detail=False)]
        return []

    def remove(self, path: str) -> None:
        for file in self.files.find(path):  # `rm` would take the path for a pattern.
            self.files.rm_file(file)

    def touch(self, path: str) -> None:
        with self.file(path) as staged:
            open(staged, "wb").close()

    def _upload(self, staged: str, target: str) -> None:
        if self.files.async_impl:  # An object store, which replaces an object whole.
            self.files.put_file(staged, target)
            return
        self.files.makedirs(os.path.dirname(target), exist_ok=True)
        self.files.put_file(staged, hidden := _hidden_beside(target))
        self.files.mv(hidden, target)

    @contextmanager
    def file(self, target: str) -> Iterator[str]:
        with _removed_after(self.store.stage()) as staged:
            yield staged
            self._upload(staged, target)

    @contextmanager
    def folder(self, target: str, dataset: str) -> Iterator[str]:
        """There is no rename of a folder: the new files go up, and then the others go."""
        with _removed_after(self.store.stage()) as staged:
            os.mkdir(staged)
            yield staged
            self.files.invalidate_cache()
            old = set(self.files.find(target))
            for name in files_in(staged):
                self._upload(os.path.join(staged, name), target + name)
                old.discard(self.files._strip_protocol(target + name))
            for file in old:
                self.files.rm_file(file)


def destination(path: str, store: ArtifactStore) -> Disk | Remote:
    return Remote(path, store) if "://" in path else Disk()
