"""pyarrow does its reading and writing natively. Each of its modules is adapted as it is imported."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from barca import observe
from barca import reads as kinds
from barca.values import reducers
from barca_frames.adapters.watch import (
    Watcher,
    argument,
    local_paths,
    read,
    watch,
    watched,
    writing,
)

_SOURCE = "source path input_file stream file where paths path_or_paths paths_or_selector"
_TARGET = "source path sink stream dest where output_file base_dir"


def _located(path: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> list[str]:
    """Paths on the file system that is among the arguments, if there is one."""
    paths = local_paths(getattr(path, "base_dir", path))
    for given in (*arguments, *options.values()):
        while (kind := getattr(given, "type_name", None)) == "subtree":
            paths, given = [os.path.join(given.base_path, p) for p in paths], given.base_fs
        if isinstance(kind, str) and kind != "local" and hasattr(given, "open_input_file"):
            return []
    if isinstance(uri := options.get("filesystem"), str):
        return [os.path.join(base, p.lstrip("/")) for base in local_paths(uri) for p in paths]
    return paths


def _reads(place: int) -> Watcher:
    def watcher(arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        source = argument(arguments, options, place, _SOURCE)
        read(_located(source, arguments, options))
        _read_remotely(source, [*arguments, *options.values()])

    return watcher


def _read_remotely(source: Any, others: list[Any]) -> None:
    """A URL, or a path on one of pyarrow's own cloud file systems. Those of fsspec report for themselves."""
    paths = [
        p for p in (source if isinstance(source, list | tuple) else [source]) if type(p) is str
    ]
    for given in others:
        while (kind := getattr(given, "type_name", None)) == "subtree":
            paths, given = [os.path.join(given.base_path, p) for p in paths], given.base_fs
        if isinstance(kind, str) and kind in ("s3", "gcs", "abfs"):
            settings = given.__reduce__()[1][0]  # The only way to its constructor's arguments.
            return read([f"{kind}://{path.rpartition('://')[2]}" for path in paths], settings)
    return read([path for path in paths if "://" in path])


def _writes(place: int) -> Watcher:
    return lambda args, options: writing(
        _located(argument(args, options, place, _TARGET), args, options)
    )


def _opens(place: int) -> Watcher:
    """For a path that is followed by a mode."""

    def watcher(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        mode = argument(arguments, options, place + 1, "mode") or "r"
        if "r" in mode:
            _reads(place)(arguments, options)
        return None if mode in ("r", "rb") else _writes(place)(arguments, options)

    return watcher


def _asks(arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
    """Like `os.stat`, `get_file_info` counts only when it is not a library that asks."""
    caller = sys._getframe(2).f_globals.get("__name__", "")
    if not observe.observer or caller.startswith(("pyarrow", "pandas")):
        return
    from glob import escape

    asked = argument(arguments, options, 1, _SOURCE)
    paths = _located(asked, arguments, options)
    if hasattr(asked, "recursive"):
        patterns = [os.path.join(escape(path), "**" if asked.recursive else "*") for path in paths]
        paths = [path for pattern in patterns for path in observe.match(pattern)]
    for path in paths:
        observe.read_path(kinds.SIZE, path)


class _StandIn(type):
    """For a subclass that takes the place of a native class, whose methods cannot be replaced."""

    def __instancecheck__(cls, value: Any) -> bool:
        return issubclass(type(value), cls)

    def __subclasscheck__(cls, other: type) -> bool:
        return type.__subclasscheck__(vars(cls).get("_native", cls), other)


def _watch_class(module: Any, names: str, **methods: Watcher) -> None:
    for name in names.split():
        native = getattr(module, name)
        members = {}
        for method, watcher in methods.items():
            original = getattr(native, method)
            bound = hasattr(original, "__self__") and method != "__new__"
            members[method] = watched(original.__func__ if bound else original, watcher)
            members[method] = classmethod(members[method]) if bound else members[method]
        members.update(_native=native, __module__=module.__name__)
        setattr(module, name, _StandIn(name, (native,), members))


def _core(pa: Any) -> None:
    reducers[pa.RecordBatchReader] = lambda reader: (_reader_of, (reader.read_all(),))
    watch(pa, _opens(0), "memory_map")
    watch(pa, _reads(0), "input_stream")
    watch(pa, _writes(0), "output_stream create_memory_map")
    _watch_class(pa, "OSFile", __new__=_opens(1))
    _watch_class(pa, "CompressedInputStream", __new__=_reads(1))
    _watch_class(pa, "CompressedOutputStream", __new__=_writes(1))
    for layout in ("File", "Stream"):
        watch(getattr(pa.ipc, f"RecordBatch{layout}Reader"), _reads(1), "__init__")
        watch(getattr(pa.ipc, f"RecordBatch{layout}Writer"), _writes(1), "__init__")


def _reader_of(table: Any) -> Any:
    return table.to_reader()


def _fs(fs: Any) -> None:
    def moves(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        read(_located(argument(arguments, options, 1, "src"), arguments, options))
        return _writes(2)(arguments, options)

    _watch_class(
        fs,
        "LocalFileSystem SubTreeFileSystem",
        **dict.fromkeys(("open_input_file", "open_input_stream"), _reads(1)),
        **dict.fromkeys(("open_output_stream", "open_append_stream"), _writes(1)),
        **dict.fromkeys(("copy_file", "move"), moves),
        get_file_info=_asks,
    )
    # A build of pyarrow may lack any of these.
    in_clouds = " ".join(vars(fs).keys() & {"S3FileSystem", "GcsFileSystem", "AzureFileSystem"})
    _watch_class(fs, in_clouds, open_input_file=_reads(1), open_input_stream=_reads(1))
    watch(fs, _reads(0), "copy_files")


def _dataset(dataset: Any) -> None:
    def beside(arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        paths = _located(argument(arguments, options, 0, "metadata_path"), arguments, options)
        read([os.path.dirname(os.path.abspath(path)) for path in paths])

    watch(dataset, _reads(0), "dataset")
    watch(dataset, beside, "parquet_dataset")
    watch(dataset, _writes(1), "write_dataset")
    _watch_class(dataset, "FileSystemDataset", from_paths=_reads(1))
    _watch_class(dataset, "FileSystemDatasetFactory", __new__=_reads(2))
    formats = "ParquetFileFormat CsvFileFormat IpcFileFormat JsonFileFormat"
    _watch_class(dataset, formats, make_fragment=_reads(1), inspect=_reads(1))


def _format(
    module: Any, readers: str, writers: str = "", classes: tuple[str, str] = ("", "")
) -> None:
    watch(module, _reads(0), readers)
    watch(module, _writes(1), writers)
    for names, watcher in zip(classes, (_reads(1), _writes(1)), strict=True):
        for name in names.split():
            watch(getattr(module, name), watcher, "__init__")


def _csv(csv: Any) -> None:
    _format(csv, "read_csv open_csv", "write_csv")
    _watch_class(csv, "CSVWriter", __new__=_writes(1))


_ADAPTERS: dict[str, Callable[[Any], None]] = {
    "pyarrow": _core,
    "pyarrow.fs": _fs,
    "pyarrow.dataset": _dataset,
    "pyarrow.csv": _csv,
    "pyarrow.json": partial(_format, readers="read_json open_json"),
    "pyarrow.feather": partial(
        _format,
        readers="read_table read_feather",
        writers="write_feather",
        classes=("FeatherDataset", ""),
    ),
    "pyarrow.orc": partial(_format, readers="read_table", classes=("ORCFile", "ORCWriter")),
    "pyarrow.parquet": partial(
        _format,
        readers="read_table read_metadata read_schema",
        writers="write_metadata",
        classes=("ParquetFile ParquetDataset", "ParquetWriter"),
    ),
}


def adapt(module: Any) -> None:
    _ADAPTERS[module.__name__](module)
