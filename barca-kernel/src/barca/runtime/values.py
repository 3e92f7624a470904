"""Turns values into stored bytes and back, with every digest verified."""

from __future__ import annotations

import gc
import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any, BinaryIO

from barca.digests import Hasher, digest_bytes, digest_file, stamp
from barca.errors import BarcaError, StepFailed, StorageError
from barca.observe import untracked
from barca.plugins import Plugins
from barca.records import Blob, artifact_name

if TYPE_CHECKING:
    from barca.protocols import ArtifactStore, Serializer

INLINE_LIMIT = 2048  # A value of up to this many bytes is kept in the ledger.
_WORTH_TRUSTING = 1 << 24  # A file this large is not read again by the process that wrote it.


class Unsuited(Exception):
    """A serializer cannot give this value back. Unless its format was named, the next is tried."""


class Lost(Exception):
    """A stored value is missing, damaged or unloadable. The arguments: its digest, and why."""


class Writer:
    """Where a serializer puts its bytes. Either call `write`, or write the file at `path()`."""

    closed = False
    # For a format with no room to say what it holds: a word that is kept in front of its name.
    variant = ""

    def __init__(self, store: ArtifactStore) -> None:
        self._store = store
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
        if self._size <= INLINE_LIMIT:
            self._small += bytes(data)
            return size
        if self._file is None:
            self._file = open(self.path(), "wb")  # noqa: SIM115 (closed by `finish` or `abandon`)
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
            return format, self._hasher.hexdigest(), self._size, self._small
        if self._file:
            self._file.close()
        content = self._hasher.hexdigest() if self._file else digest_file(self.staged)
        blob = format, content, os.path.getsize(self.staged), None
        self._store.put(self.staged, artifact_name(blob))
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
        self._values = values

    def read(self) -> bytes:
        data = self._data
        if data is None:
            with open(self._values.fetch(self.blob), "rb") as file:
                data = file.read()
        if digest_bytes(data) != self.digest:
            raise self._values.damaged(self.blob)
        return data

    def path(self) -> str:
        """A local file with these bytes. Do not change it."""
        return self._values.path(self.blob)

    def load(self) -> Any:
        """The value, as it was returned."""
        return self._values.load(self.blob)


class Values:
    def __init__(self, store: ArtifactStore, plugins: Plugins) -> None:
        self.store = store
        self.plugins = plugins
        self.verified: dict[str, str] = {}  # The stamp at which each file was found whole.
        # JSON is asked first, which spares plain values the import of any other serializer.
        others = [n for n in plugins.names("barca_serializers") if n not in ("json", "pickle")]
        self._order = ["json", *others, "pickle"]

    def serializer(self, name: str) -> Serializer:
        return self.plugins.named("barca_serializers", name)  # type: ignore[no-any-return]

    def dump(self, value: Any, format: str | None = None) -> Blob:
        for name in [format] if format else self._order:
            try:
                if format or self.serializer(name).accepts(value):
                    return self._dump(value, name)
            except Exception as error:
                if isinstance(error, BarcaError):
                    raise
                if format or not isinstance(error, Unsuited):
                    raise _unstorable(value, name, error) from error
        raise AssertionError("pickle accepts every value")

    def _dump(self, value: Any, format: str) -> Blob:
        writer = Writer(self.store)
        try:
            self.serializer(format).dump(value, writer)
            blob = writer.finish(format)
        except BaseException:
            writer.abandon()
            raise
        if blob[2] > _WORTH_TRUSTING:
            with untracked():
                path = self.fetch(blob)
                self.verified[path] = stamp(os.stat(path))
        elif format == "pickle" and blob[2] < 1 << 20:  # Not all that pickles also unpickles.
            self.serializer(format).load(Artifact(blob, self))
        return blob

    def load(self, blob: Blob) -> Any:
        # The cyclic collector would walk a large new value again and again as it grows.
        collecting = blob[3] is None and gc.isenabled()
        if collecting:
            gc.disable()
        try:
            artifact = Artifact(blob, self)
            return self.serializer(artifact.format).load(artifact)
        except (Lost, MemoryError, BarcaError):
            raise
        except Exception as error:
            raise Lost(blob[1], f"cannot be loaded ({type(error).__name__}: {error})") from error
        finally:
            if collecting:
                gc.enable()

    def fetch(self, blob: Blob) -> str:
        try:
            return self.store.fetch(artifact_name(blob))
        except FileNotFoundError:
            raise Lost(blob[1], "is missing") from None

    def damaged(self, blob: Blob) -> Lost:
        if blob[3] is None:
            self.store.discard(artifact_name(blob))
        return Lost(blob[1], "is damaged")

    def path(self, blob: Blob) -> str:
        with untracked():
            if blob[3] is not None:  # Kept in the ledger, so the file is only a copy.
                data = Artifact(blob, self).read()
                with suppress(Lost):
                    return self.path((*blob[:3], None))
                with open(staged := self.store.stage(), "wb") as file:
                    file.write(data)
                self.store.put(staged, artifact_name(blob))
            path = self.fetch(blob)
            if self.verified.get(path) != (now := stamp(os.stat(path))):
                if digest_file(path) != blob[1]:
                    raise self.damaged(blob)
                self.verified[path] = now
            return path


def type_name(value: Any) -> str:
    """As a user would write it: `dict`, `pandas.DataFrame`."""
    package = str(type(value).__module__).partition(".")[0].lstrip("_")
    return f"{package}.{type(value).__qualname__}".removeprefix("builtins.")


def _unstorable(value: Any, format: str, error: Exception) -> BarcaError:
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
