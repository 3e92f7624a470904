"""Writes one result to one sink. Plugins for tables come first; this handles all other values."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NoReturn

from barca.errors import StepFailed
from barca.model import NodeSpec, Record
from barca.records import Blob
from barca.runtime.jsonable import jsonable
from barca.runtime.values import Artifact, Lost

if TYPE_CHECKING:
    from barca.runtime.step import Runtime

_EXTENSIONS = {
    "pkl": "pickle",
    "feather": "arrow",
    "ipc": "arrow",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
}


class Export(Record):
    target: str  # This key's file, or with a trailing "/" its folder in a dataset. May be a URL.
    format: str  # A serializer's name or "jsonl". For a dataset, "" unless the sink names one.
    options: dict[str, Any]  # `partition_by` and `rows_per_file`.
    dimensions: Sequence[str]  # These are in a dataset's path, and so not in its files.
    artifact: Artifact
    runtime: Runtime

    @contextmanager
    def file(self, target: str) -> Iterator[str]:
        """Yield a local path to write, which then takes the place of `target` in one step."""
        remote = "://" in target
        final = "" if remote else os.path.realpath(target)
        if remote:
            staged = self.runtime.values.store.stage()
        else:
            os.makedirs(os.path.dirname(final), exist_ok=True)
            staged = os.path.join(os.path.dirname(final), f".barca-{os.urandom(6).hex()}.tmp")
        try:
            yield staged
            if remote:
                files, name = _filesystem(target)
                files.makedirs(name.rpartition("/")[0], exist_ok=True)
                files.put_file(staged, name)
            else:
                with suppress(FileNotFoundError):
                    shutil.copymode(final, staged)
                os.replace(staged, final)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(staged)


def _filesystem(url: str) -> tuple[Any, str]:
    try:
        from fsspec import url_to_fs
    except ImportError:
        raise StepFailed(
            "a sink with a URL needs fsspec", "Install barca-artifacts-fsspec."
        ) from None
    return url_to_fs(url)  # type: ignore[no-any-return]


def export(
    runtime: Runtime,
    node: NodeSpec,
    blob: Blob,
    target: str,
    options: dict[str, Any],
    old: list[str],
) -> list[str]:
    """Write the sink, remove the `old` files that are no longer part of it, and list the new."""
    runtime.importer.look_from(node.file)
    extension = os.path.splitext(target)[1][1:].lower()
    known = runtime.plugins.names("barca_serializers")
    by_name = _EXTENSIONS.get(
        extension, extension if extension in (*known, "csv", "parquet") else blob[0]
    )
    request = Export(
        target=target,
        format=options.get("serializer") or ("" if target.endswith("/") else by_name),
        options=options,
        dimensions=[name for name, _, _ in node.dimensions],
        artifact=Artifact(blob, runtime.values),
        runtime=runtime,
    )
    try:
        written: list[str] = runtime.plugins.hook("barca_write_sink")(export=request)
    except Lost:
        raise
    except Exception as error:
        remedy = getattr(error, "remediation", "Check the sink's path, and that its format fits.")
        cause = getattr(error, "error", f"{type(error).__name__}: {error}")
        raise StepFailed(f"the sink {target} cannot be written: {cause}", remedy) from None
    remove(runtime, node, [name for name in old if name not in written])
    return written


def remove(_runtime: Runtime, _node: NodeSpec, names: list[str]) -> None:
    for name in names:
        with suppress(FileNotFoundError):
            if "://" in name:
                files, path = _filesystem(name)
                files.rm_file(path)
                continue
            os.unlink(name)
        with suppress(OSError):  # A dataset's folder for a key, once it is empty.
            while "=" in os.path.basename(name := os.path.dirname(name)):
                os.rmdir(name)


def _refuse(value: Any) -> NoReturn:
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")


def write_value(export: Export) -> list[str]:
    artifact, target, format = export.artifact, export.target, export.format
    if target.endswith("/"):
        if format not in ("", "json") or set(export.options) - {"serializer"}:
            raise TypeError("a dataset with these options takes a table")
        target, format = target + "part-0.jsonl", "document"
    with export.file(target) as path:
        if format == artifact.format:
            with open(path, "wb") as file:
                if artifact.blob[3] is None:
                    with open(artifact.path(), "rb") as source:
                        shutil.copyfileobj(source, file)
                else:
                    file.write(artifact.read())
        elif format in ("json", "jsonl", "document"):
            value = jsonable(artifact.load(), _refuse)
            rows = value if format == "jsonl" and isinstance(value, list) else [value]
            with open(path, "w", encoding="utf-8") as text:
                text.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            values = export.runtime.values
            shutil.copyfile(values.path(values.dump(artifact.load(), format)), path)
    return [target]
