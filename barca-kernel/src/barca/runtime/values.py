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


class Lost(Exception):
    """A stored value is missing, damaged or unloadable. The arguments: its digest, and why."""


class Writer:
    """Where a serializer puts its bytes. Either call `write`, or write the file at `path()`."""

    closed = False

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

    def flush(self) -> None:
        """For libraries that expect a file."""

    def tell(self) -> int:
        return self._size

    def path(self) -> str:
        self.staged = self.staged or self._store.stage()
        return self.staged

    def finish(self, format: str) -> Blob:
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
        self.format, self.digest, self.size, self._data = blob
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
        writer = Writer(self.store)
        try:
            if format is None:
                for format in self._order:
                    if self.serializer(format).accepts(value):
                        break
            assert format
            self.serializer(format).dump(value, writer)
            blob = writer.finish(format)
            if format == "pickle" and blob[2] < 1 << 20:  # Not all that pickles also unpickles.
                self.serializer(format).load(Artifact(blob, self))
        except BaseException as error:
            writer.abandon()
            raise _unstorable(value, format, error) from error
        return blob

    def load(self, blob: Blob) -> Any:
        # The cyclic collector would walk a large new value again and again as it grows.
        collecting = blob[3] is None and gc.isenabled()
        if collecting:
            gc.disable()
        try:
            return self.serializer(blob[0]).load(Artifact(blob, self))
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


def _unstorable(value: Any, format: str | None, error: BaseException) -> BaseException:
    if isinstance(error, BarcaError) or not isinstance(error, Exception):
        return error
    if isinstance(error, OSError) and error.errno and not isinstance(error, FileNotFoundError):
        return StorageError(
            f"cannot write the result: {error.strerror}",
            "Free some space (`barca gc` can), or make the artifact folder writable.",
        )
    kind = f"{type(value).__module__}.{type(value).__qualname__}".removeprefix("builtins.")
    return StepFailed(
        f"the returned {kind} cannot be stored as {format}: {type(error).__name__}: {error}",
        "Return plain data, a table or an object that pickles, or choose another serializer=.",
    )
