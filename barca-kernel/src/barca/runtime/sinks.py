"""Writes one result to one sink. Plugins for tables come first; this handles all other values."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

from barca.errors import BarcaError, StepFailed
from barca.model import NodeSpec, Record
from barca.records import Blob
from barca.runtime.destinations import Disk, Remote, destination, files_in
from barca.runtime.jsonable import jsonable
from barca.runtime.values import Artifact, Lost, Unsuited, Writer, type_name

if TYPE_CHECKING:
    from barca.runtime.step import Runtime

Stamps = dict[str, str]  # Of files and folders, by absolute path or URL.
# It says that a folder is a dataset's, to replace. It is empty, so that readers pass over it.
MARKER = "_barca_sink.json"
_EXTENSIONS = {
    **{name: name for name in ("csv", "parquet", "arrow", "jsonl")},
    "pkl": "pickle",
    "feather": "arrow",
    "ipc": "arrow",
    "ndjson": "jsonl",
}


class Export(Record):
    target: str  # This key's file, or with a trailing "/" its folder in a dataset. May be a URL.
    dataset: str  # The folder of the whole dataset, or "".
    format: str  # A serializer's name or "jsonl"; "" if neither the sink nor its extension says.
    options: dict[str, Any]  # `partition_by`, `rows_per_file` and `escape_formulas`.
    dimensions: Sequence[str]  # These are in a dataset's path, and so not in its files.
    artifact: Artifact
    runtime: Runtime
    place: Disk | Remote
    written: list[str]  # What `file` and `folder` have put in place.

    @contextmanager
    def file(self, target: str) -> Iterator[str]:
        """Yield a local path to write, which then takes the place of `target` in one step."""
        with self.place.file(target) as staged:
            yield staged
        self.written.append(target)

    @contextmanager
    def folder(self) -> Iterator[str]:
        """Yield a local folder to fill, which then takes the place of this key's in the dataset."""
        with self.place.folder(self.target, self.dataset) as staged:
            yield staged
            self.written += [self.target + name for name in files_in(staged)]
            if self.target == self.dataset:
                Disk().touch(os.path.join(staged, MARKER))


@contextmanager
def _explained(runtime: Runtime, target: str) -> Iterator[None]:
    try:
        yield
    except Lost:
        raise
    except Exception as error:
        remedy = "Check the sink's path, and that its format can hold the result."
        cause = str(error) if isinstance(error, Unsuited) else f"{type(error).__name__}: {error}"
        if isinstance(error, BarcaError):
            cause, remedy = error.error, error.remediation
        redact = getattr(runtime.values.store, "redact", str)
        raise StepFailed(redact(f"the sink {target} cannot be written: {cause}"), remedy) from None


def _claim(place: Disk | Remote, dataset: str) -> None:
    names = [name for name in place.names(dataset) if not name.startswith(".")]
    if MARKER not in names:
        # Another key's writer may have just begun, but it makes the marker before anything else.
        if names and not place.stamp(dataset + MARKER):
            raise StepFailed(
                "its folder holds files that Barca did not write",
                "Point the sink at a new folder, or empty this one.",
            )
        place.touch(dataset + MARKER)


def export(
    runtime: Runtime,
    node: NodeSpec,
    blob: Blob,
    target: str,
    dataset: str,
    options: dict[str, Any],
    current: Stamps,
) -> Stamps:
    """Write the sink, unless it is still as `current` says. Returns the stamps of what it holds."""
    with _explained(runtime, target):
        place = destination(target, runtime.values.store)
        if current and all(place.stamp(path) == then for path, then in current.items()):
            return current
        runtime.importer.look_from(node.file)
        extension = os.path.splitext(target)[1][1:].lower()
        is_known = extension in runtime.plugins.names("barca_serializers")
        request = Export(
            target=target,
            dataset=dataset,
            format=options.get("serializer") or _EXTENSIONS.get(extension, extension * is_known),
            options=options,
            dimensions=[name for name, _, _ in node.dimensions],
            artifact=Artifact(blob, runtime.values),
            runtime=runtime,
            place=place,
            written=[],
        )
        if dataset and not place.stamp(dataset + MARKER):
            _claim(place, dataset)
        paths = set(runtime.plugins.hook("barca_write_sink")(export=request))
        if dataset:  # A file that someone adds changes the stamp of its folder.
            inside = [path.removeprefix(target) for path in paths]
            ends = [(n, at + 1) for n in inside for at, letter in enumerate(n) if letter == "/"]
            paths |= {target, *[target + name[:end] for name, end in ends]}
        return {path: place.stamp(path) for path in paths}


def remove(runtime: Runtime, _node: NodeSpec, path: str, then: str) -> None:
    """Remove the file of a key that is gone, unless someone has changed it."""
    with _explained(runtime, path):
        place = destination(path, runtime.values.store)
        if place.stamp(path) == then:
            place.remove(path)


def prune(runtime: Runtime, _node: NodeSpec, dataset: str, keep: Collection[str]) -> None:
    """Remove all data from a dataset but the keys' folders in `keep`, which are relative to it."""
    above = {path[: at + 1] for path in keep for at, letter in enumerate(path) if letter == "/"}
    with _explained(runtime, dataset):
        place = destination(dataset, runtime.values.store)
        pending = [""] if place.stamp(dataset + MARKER) else []
        for folder in pending:
            for name in place.names(dataset + folder):
                if (path := f"{folder}{name}/") in above:
                    pending += [] if path in keep else [path]
                elif "=" in name or name.startswith("part-"):
                    place.remove(dataset + folder + name)


def _refuse(value: Any) -> NoReturn:
    raise Unsuited(f"JSON cannot hold a {type_name(value)}")


def write_json(value: Any, file: Any, lines: bool) -> None:
    """With `lines`, a line for each item of a list."""
    plain = jsonable(value, _refuse)
    for row in plain if lines and isinstance(plain, list) else [plain]:
        file.write(json.dumps(row).encode() + b"\n")


def write_value(export: Export) -> list[str]:
    artifact, format = export.artifact, export.format or export.artifact.format
    if export.dataset:
        if export.format not in ("", "json") or {"partition_by", "rows_per_file"} & {
            *export.options
        }:
            raise Unsuited("a dataset with these options takes a table, and barca-frames")
        with export.folder() as folder, open(os.path.join(folder, "part-0.jsonl"), "wb") as file:
            write_json(artifact.load(), file, lines=False)
        return export.written
    values = export.runtime.values
    with export.file(export.target) as path:
        if format == artifact.format and artifact.blob[3] is None:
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
