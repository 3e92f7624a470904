"""Turns values into stored bytes and back, with every digest verified."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, BinaryIO, Protocol

from barca.digests import Hasher, digest_bytes, digest_file, stamp
from barca.errors import BarcaError, StepFailed, StorageError
from barca.observe import untracked
from barca.plugins import Plugins
from barca.records import Blob

INLINE_LIMIT = 2048  # A value of up to this many bytes is kept in the ledger.
_WORTH_TRUSTING = 1 << 24  # A file this large is not read again by the process that wrote it.


# How to pickle the types that pickle itself would not store as values, such as a lazy table.
# Library adapters add to it. Each function returns what `__reduce__` would.
reducers: dict[type, Callable[[Any], Any]] = {}


class ArtifactStore(Protocol):
    """Immutable files, named by content. It is pickled and sent to workers."""

    def stage(self) -> str:
        """A new local path to write to."""

    def put(self, staged: str, name: str) -> None:
        """Move a staged file into the store atomically, replacing any of that name."""

    def has(self, name: str, size: int) -> bool:
        """A cheap test. Whoever reads the file verifies its digest."""

    def fetch(self, name: str) -> str:
        """A local path with the file's bytes. Raises `FileNotFoundError`."""

    def discard(self, name: str) -> None:
        """The bytes at `fetch(name)` are damaged: do not hand them out again."""

    def delete(self, name: str, written: float | None = None) -> None:
        """Given the time that `entries` told, keep the file if it has been put again since."""

    def entries(self) -> Iterator[tuple[str, int, float]]:
        """(name, size, time written) of every file."""

    def abandoned(self) -> Iterator[tuple[str, int, float]]:
        """(local path, size, time written) of the staged files whose writer has died."""


class Serializer(Protocol):
    def accepts(self, value: Any) -> bool:
        """Whether to use this format for a value when the node names none."""

    def dump(self, value: Any, out: Writer) -> None:
        """Write the value, or raise if it would not come back equal and of the same type."""

    def load(self, artifact: Artifact) -> Any:
        """A new copy of the value."""


class Unsuited(Exception):
    """A serializer cannot give this value back. Unless its format was named, the next is tried."""


class Lost(Exception):
    """A stored value is missing, damaged or cannot be loaded."""

    def __init__(self, digest: str, problem: str) -> None:
        super().__init__(digest, problem)
        self.digest = digest
        self.problem = problem  # As in "is missing".


class Writer:
    """Where a serializer puts its bytes. Either call `write`, or write the file at `path()`."""

    closed = False
    # For a format with no room to say what it holds: a word that is kept in front of its name.
    variant = ""
    inline_limit = INLINE_LIMIT  # A format may set another, before it writes.

    def __init__(self, store: ArtifactStore, is_one_of_many: bool = False) -> None:
        self._store = store
        self.is_one_of_many = is_one_of_many  # It is the value of a key, or of a branch.
        self._small = b""
        self._file: BinaryIO | None = None
        self._hasher = Hasher()
        self._size = 0
        self.staged = ""

    def write(self, data: Any) -> int:
        """Hashing happens on the way, so this is faster than `path()` for a large value."""
        size = memoryview(data).nbytes
        self._size += size
        self._hasher.update(data)
        if self._size <= self.inline_limit:
            self._small += bytes(data)
            return size
        if self._file is None:
            with untracked():
                self._file = open(self.path(), "wb")  # noqa: SIM115 (`finish` closes it)
            self._file.write(self._small)
        self._file.write(data)
        return size

    def start_over(self) -> None:
        """Forget what has been written."""
        self.abandon()
        self._small, self._file, self._hasher, self._size, self.staged = b"", None, Hasher(), 0, ""

    def flush(self) -> None:
        """For libraries that expect a file."""

    def tell(self) -> int:
        return self._size

    def path(self) -> str:
        with untracked():  # The store's files are not among a step's reads.
            self.staged = self.staged or self._store.stage()
        return self.staged

    def copy_to(self, path: str) -> None:
        """Put what was written at a path outside the store, in place of `finish`."""
        if not self.staged:
            with open(path, "wb") as file:
                file.write(self._small)
            return
        from shutil import move

        if self._file:
            self._file.close()
        move(self.staged, path)

    def finish(self, format: str) -> Blob:
        format = f"{self.variant}.{format}" if self.variant else format
        if not self.staged:
            return Blob(format, self._hasher.hexdigest(), self._size, self._small)
        if self._file:
            self._file.close()
        with untracked():
            if self._file:
                blob = Blob(format, self._hasher.hexdigest(), self._size)
            else:
                blob = Blob(format, digest_file(self.staged), os.path.getsize(self.staged))
            self._store.put(self.staged, blob.artifact)
        return blob

    def abandon(self) -> None:
        with suppress(OSError):
            if self._file:
                self._file.close()
        with suppress(OSError):
            os.unlink(self.staged)


class Artifact:
    """A stored value, as a serializer sees it."""

    def __init__(self, blob: Blob, values: Values) -> None:
        self.blob = blob
        name, self.digest, self.size, self._data = blob
        self.variant, _, self.format = name.rpartition(".")
        self.values = values

    def read(self) -> bytes:
        data = self._data
        if data is None:
            with open(self.values.fetch(self.blob), "rb") as file:
                data = file.read()
        if digest_bytes(data) != self.digest:
            raise self.values.damaged(self.blob)
        return data

    def path(self) -> str:
        """A local file with these bytes. Do not change it."""
        return self.values.path(self.blob)

    def load(self) -> Any:
        """The value, as it was returned."""
        return self.values.load(self.blob)


class Values:
    """Stores and loads values. `formats` are the serializers that are offered one, in order."""

    def __init__(self, store: ArtifactStore, plugins: Plugins, formats: Sequence[str]) -> None:
        self.store = store
        self.plugins = plugins
        self.verified: dict[str, str] = {}  # The stamp at which each file was found whole.
        self.formats = formats
        self.serializer: Callable[[str], Serializer] = cache(
            partial(plugins.named, "barca_serializers")
        )

    def dump(self, value: object, format: str | None = None, is_one_of_many: bool = False) -> Blob:
        for name in [format] if format else self.formats:
            try:
                serializer = self.serializer(name)
                if format or serializer.accepts(value):
                    return self._dump(value, serializer, name, Writer(self.store, is_one_of_many))
            except Exception as error:
                if isinstance(error, BarcaError):
                    raise
                if format or not isinstance(error, Unsuited):
                    raise _unstorable(value, name, error) from error
        raise _unstorable(value, "any format", Unsuited("no serializer accepts it"))

    def _dump(self, value: object, serializer: Serializer, format: str, writer: Writer) -> Blob:
        try:
            serializer.dump(value, writer)
            blob = writer.finish(format)
        except BaseException:
            writer.abandon()
            raise
        if blob.size > _WORTH_TRUSTING:
            with untracked():
                path = self.fetch(blob)
                self.verified[path] = stamp(os.stat(path))
        return blob

    def load(self, blob: Blob) -> Any:
        # The cyclic collector would walk a large new value again and again as it grows.
        collecting = blob.data is None and gc.isenabled()
        if collecting:
            gc.disable()
        try:
            artifact = Artifact(blob, self)
            return self.serializer(artifact.format).load(artifact)
        except (Lost, MemoryError, BarcaError):
            raise
        except Exception as error:
            raise Lost(
                blob.digest, f"cannot be loaded ({type(error).__name__}: {error})"
            ) from error
        finally:
            if collecting:
                gc.enable()

    def fetch(self, blob: Blob) -> str:
        try:
            return self.store.fetch(blob.artifact)
        except FileNotFoundError:
            raise Lost(blob.digest, "is missing") from None

    def damaged(self, blob: Blob) -> Lost:
        if blob.data is None:
            self.store.discard(blob.artifact)
        return Lost(blob.digest, "is damaged")

    def path(self, blob: Blob) -> str:
        with untracked():
            if blob.data is not None:  # Kept in the ledger, so the file is only a copy.
                data = Artifact(blob, self).read()
                with suppress(Lost):
                    return self.path(blob._replace(data=None))
                with open(staged := self.store.stage(), "wb") as file:
                    file.write(data)
                self.store.put(staged, blob.artifact)
            path = self.fetch(blob)
            if self.verified.get(path) != (now := stamp(os.stat(path))):
                if digest_file(path) != blob.digest:
                    raise self.damaged(blob)
                self.verified[path] = now
            return path


def type_name(value: object) -> str:
    """As a user would write it: `dict`, `pandas.DataFrame`."""
    package = str(type(value).__module__).partition(".")[0].lstrip("_")
    return f"{package}.{type(value).__qualname__}".removeprefix("builtins.")


def _unstorable(value: object, format: str, error: Exception) -> BarcaError:
    if isinstance(error, OSError) and error.errno and not isinstance(error, FileNotFoundError):
        return StorageError(
            f"cannot write the result: {error.strerror}",
            "Free some space (`barca gc` can), or make the artifact folder writable.",
        )
    cause = str(error) if isinstance(error, Unsuited) else f"{type(error).__name__}: {error}"
    return StepFailed(
        f"the returned {type_name(value)} cannot be stored as {format}: {cause}",
        "Return plain data, a table or an object that pickles, or change or remove serializer=.",
    )
