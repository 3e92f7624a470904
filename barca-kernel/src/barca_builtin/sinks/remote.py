"""Sinks on an fsspec file system."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

from barca.digests import Hasher
from barca.errors import StepFailed
from barca.protocols import RemoteStore
from barca_builtin.sinks.disk import files_in, private_folder
from barca_builtin.sinks.places import folders_above, temporary_beside

if TYPE_CHECKING:
    from barca.protocols import ArtifactStore


class Remote:
    """A `barca_builtin.sinks.places.Place`. It avoids `rm` and `put`, which take a path for a pattern."""

    def __init__(self, url: str, store: ArtifactStore) -> None:
        try:
            from fsspec import url_to_fs
        except ImportError:
            raise StepFailed("a URL needs fsspec", "Install barca-artifacts-fsspec.") from None
        self.store = store
        options = store.options_for(url) if isinstance(store, RemoteStore) else {}
        self.system: Any = url_to_fs(url, **{**options, "use_listings_cache": False})[0]
        # An object store has no folders, and replaces an object whole.
        self.is_object_store = bool(self.system.async_impl)

    def stamp(self, path: str) -> str:
        with suppress(FileNotFoundError):
            return str(self.system.ukey(path))
        return ""

    def size(self, path: str) -> int | None:
        with suppress(FileNotFoundError):
            if (info := self.system.info(path))["type"] == "file":
                return int(info["size"])
        return None

    def digest(self, path: str) -> str:
        hasher = Hasher()
        with self.system.open(path, "rb") as file:
            while block := file.read(1 << 23):
                hasher.update(block)
        return hasher.hexdigest()

    def is_linked(self, folder: str, name: str) -> bool:
        return False

    def names(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError):
            return self._relative(folder, self.system.ls(folder, detail=False))
        return []

    def files(self, folder: str) -> list[str]:
        found = self.system.find(folder)
        return self._relative(folder, [path for path in found if not path.endswith("/")])

    def _relative(self, folder: str, paths: list[str]) -> list[str]:
        """Without the empty object that some tools make to stand for the folder itself."""
        start = self.system._strip_protocol(folder).rstrip("/") + "/"
        names = (path.removeprefix(start).rstrip("/") for path in paths if path.startswith(start))
        return [name for name in names if name]

    def locked(self) -> AbstractContextManager[object]:
        return nullcontext()

    def touch(self, path: str) -> None:
        if self.size(path) is None:
            with self.staged_file(path) as staged:
                open(staged, "wb").close()
                self.put(staged, path)

    def remove(self, folder: str, names: Collection[str]) -> None:
        for name in names:
            with suppress(FileNotFoundError):
                self.system.rm_file(folder + name)
        if not self.is_object_store:
            for inner in sorted({f for name in names for f in folders_above(name)}, reverse=True):
                with suppress(OSError):
                    if not self.names(folder + inner):
                        self.system.rmdir(folder + inner.rstrip("/"))

    @contextmanager
    def staged_file(self, target: str) -> Iterator[str]:
        with private_folder(self.store.stage()) as workspace:
            yield os.path.join(workspace, "new")

    def put(self, staged: str, target: str) -> None:
        if self.is_object_store:
            self.system.put_file(staged, target)
            return
        if self.system.isdir(target):
            raise IsADirectoryError(target)
        self.system.makedirs(os.path.dirname(target), exist_ok=True)
        self.system.put_file(staged, temporary := temporary_beside(target))
        self.system.mv(temporary, target)

    def staged_folder(self, dataset: str, folder: str) -> AbstractContextManager[str]:
        return private_folder(self.store.stage())

    def put_all(
        self, staged: str, folder: str, obsolete: Collection[str], carried: Collection[str]
    ) -> None:
        """There is no rename of a folder: the new files go up, and then the old ones go."""
        for name in files_in(staged):
            self.put(os.path.join(staged, name), folder + name)
        self.remove(folder, obsolete)
