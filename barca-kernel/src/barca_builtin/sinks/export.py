"""A worker's side of sinks: what `barca_builtin.sinks.update` calls, and the `Export` that plugins are given.

Plugins for tables come first; `write_value` handles all other values.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from barca import protocols
from barca.digests import digest_file
from barca.errors import BarcaError, StepFailed, UsageError
from barca.model import NodeSpec
from barca.protocols import RemoteStore
from barca.values import Artifact, Lost, Unsuited, Writer
from barca_builtin.sinks.dataset import Dataset, Earlier, OtherEnvironment
from barca_builtin.sinks.disk import Disk, files_in
from barca_builtin.sinks.notes import Note
from barca_builtin.sinks.opening import open_place
from barca_builtin.sinks.places import Place
from barca_builtin.sinks.update import Changed, Order
from barca_views.jsonable import write_json

if TYPE_CHECKING:
    from barca_builtin.runtime.runtime import Runtime

_EXTENSIONS = {
    **{name: name for name in ("csv", "parquet", "arrow", "jsonl")},
    "pkl": "pickle",
    "feather": "arrow",
    "ipc": "arrow",
    "ndjson": "jsonl",
}


class Export:
    """One key's result, and where it is to go."""

    def __init__(
        self, runtime: Runtime, node: NodeSpec, place: Place, target: str, order: Order
    ) -> None:
        self.runtime = runtime
        self.artifact = Artifact(order.blob, runtime.values)
        self.target = target  # Its file, or with a trailing "/" its folder. It may be a URL.
        self.dataset = order.dataset  # The folder of the whole dataset, or "".
        self.options = order.options  # `partition_by`, `rows_per_file` and `escape_formulas`.
        # These are in a dataset's path, and so not in its files.
        self.dimensions: Sequence[str] = [dimension.name for dimension in node.dimensions]
        is_known = order.extension in runtime.plugins.names("barca_serializers")
        by_extension = _EXTENSIONS.get(order.extension, order.extension if is_known else "")
        # A serializer's name or "jsonl"; "" if neither the sink nor its extension says.
        self.format: str = order.options.get("serializer") or by_extension
        self.written: list[str] = []  # What `file` and `folder` have put in place.
        self._place = place
        self._before = order.before
        self._dataset = Dataset(place, order.dataset)
        self._key_folder = target.removeprefix(order.dataset)
        self._receipted: set[str] = set()
        self._content = ""
        self._set_aside: list[str] = []

    @contextmanager
    def file(self, target: str) -> Iterator[str]:
        """Yield a local path to write, which then takes the place of `target` in one step."""
        with self._place.staged_file(target) as staged:
            yield staged
            if target == self.target:
                self._content = digest_file(staged)
                self._keep_what_is_not_ours()
            self._place.put(staged, target)
        self.written.append(target)

    def _keep_what_is_not_ours(self) -> None:
        place, target = self._place, self.target
        if isinstance(place, Disk) and os.path.exists(target):
            is_ours = self._before and _is_as_written(place, target, self._before)
            if not is_ours and place.digest(target) != self._content:
                self._set_aside.append(place.set_aside(os.path.realpath(target)))

    @contextmanager
    def folder(self) -> Iterator[str]:
        """Yield a local folder to fill. Its files take the place of this key's in the dataset."""
        with self._place.staged_folder(self.dataset, self.target) as staged:
            yield staged
            paths = [self.target + name for name in files_in(staged)]
            self._dataset.write(self._key_folder, staged)
        self.written += paths
        self._receipted.update(paths)

    def _carry_out(self) -> Changed:
        paths = set(self.runtime.plugins.hook("barca_write_sink")(export=self))
        others = [path for path in paths - self._receipted if path.startswith(self.target)]
        if self.dataset and others:
            self._dataset.adopt({p.removeprefix(self.dataset) for p in others}, self._key_folder)
        stamps = {path.removeprefix(self.target): self._place.stamp(path) for path in paths}
        set_aside = self._set_aside + self._dataset.set_aside
        return Changed(stamps, self._content, set_aside, self._dataset.left)


@contextmanager
def _opened(runtime: Runtime, location: str, home: str) -> Iterator[Place]:
    """The file system of a location. Any error is explained as that sink's."""
    try:
        yield open_place(location, home, runtime.values.store)
    except Lost:
        raise
    except Exception as error:
        remedy = "Check the sink's path, and that its format can hold the result."
        cause = str(error) if isinstance(error, Unsuited) else f"{type(error).__name__}: {error}"
        if isinstance(error, BarcaError):
            cause, remedy = error.error, error.remediation
        store = runtime.values.store
        redact = store.redact if isinstance(store, RemoteStore) else str
        problem = redact(f"the sink {location} cannot be written: {cause}")
        kind = UsageError if isinstance(error, OtherEnvironment) else StepFailed
        raise kind(problem, redact(remedy)) from None


def _is_as_written(place: Place, path: str, note: Note) -> bool:
    """A copy, or a change of permissions, gives a file another stamp and the same bytes."""
    if place.stamp(path) == note.files.get(""):
        return True
    return place.size(path) is not None and place.digest(path) == note.content


def claim(
    runtime: Runtime, _node: NodeSpec, dataset: str, home: str, env: str, earlier: Earlier
) -> Changed:
    with _opened(runtime, dataset, home) as place:
        Dataset(place, dataset).claim(env, earlier)
    return Changed()


def export(runtime: Runtime, node: NodeSpec, target: str, home: str, order: Order) -> Changed:
    """Write one key, unless its files are current and as they were written."""
    with _opened(runtime, target, home) as place:
        if order.is_current and (note := order.before):
            if all(place.stamp(target + name) == then for name, then in note.files.items()):
                return Changed(note.files, note.content)
        runtime.importer.look_from(node.file)
        return Export(runtime, node, place, target, order)._carry_out()


def remove(runtime: Runtime, _node: NodeSpec, path: str, home: str, note: Note) -> Changed:
    """Remove the file of a key that is gone, unless someone has changed it."""
    with _opened(runtime, path, home) as place:
        if not place.stamp(path):
            return Changed()
        # A link is the user's, and it may lead to a copy or to another key's file.
        folder, slash, name = path.rpartition("/")
        if place.is_linked(folder + slash, name) or not _is_as_written(place, path, note):
            return Changed(left=[path])
        place.remove(folder + slash, [name])
    return Changed()


def prune(
    runtime: Runtime, _node: NodeSpec, root: str, home: str, key_folders: Collection[str]
) -> Changed:
    """Remove what a dataset has written outside these folders, which are relative to it."""
    with _opened(runtime, root, home) as place:
        (dataset := Dataset(place, root)).prune(key_folders)
    return Changed(left=dataset.left)


def write_value(export: protocols.Export) -> list[str]:
    artifact, format = export.artifact, export.format or export.artifact.format
    if export.dataset:
        if export.format not in ("", "json") or {"partition_by", "rows_per_file"} & {
            *export.options
        }:
            raise Unsuited("a dataset with these options takes a table, and barca-frames")
        with export.folder() as folder, open(os.path.join(folder, "part-0.jsonl"), "wb") as file:
            write_json(artifact.load(), file, lines=False)
        return export.written
    values = export.artifact.values
    with export.file(export.target) as path:
        if format == artifact.format and artifact.blob.data is None:
            shutil.copyfile(artifact.path(), path)
        elif format in (artifact.format, "json", "jsonl"):
            with open(path, "wb") as file:
                if format == artifact.format:
                    file.write(artifact.read())
                else:
                    write_json(artifact.load(), file, lines=format == "jsonl")
        else:
            writer = Writer(values.store)
            try:
                values.serializer(format).dump(artifact.load(), writer)
                writer.copy_to(path)
            finally:
                writer.abandon()
    return export.written
