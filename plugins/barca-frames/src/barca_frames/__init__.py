"""Tables and arrays: pandas, polars, pyarrow, DuckDB and numpy.

Every worker imports this module, so it imports no library and none of its own submodules.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from barca import hookimpl
from barca.plugins import LazyCommand, lazy, resolve

BARCA_SETTINGS: dict[str, type] = {}
TABLE_FORMATS = ("arrow", "parquet", "csv")
# The values that are tables, as `library.Class`, with the module that stores each.
KINDS = {
    "pandas.DataFrame": "pandas",
    "pandas.Series": "pandas",
    "polars.DataFrame": "polars",
    "polars.LazyFrame": "polars",
    "polars.Series": "polars",
    "pyarrow.Table": "pyarrow",
    "pyarrow.RecordBatchReader": "pyarrow",
    "duckdb.DuckDBPyRelation": "duckdb",
}
_ADAPTED = {
    "duckdb": "duckdb",
    "numpy": "numpy",
    "pandas": "pandas",
    "polars": "polars",
    **{
        f"pyarrow{part}": "pyarrow"
        for part in ("", ".csv", ".dataset", ".feather", ".fs", ".json", ".orc", ".parquet")
    },
}
_CONNECTION = "barca_frames.adapters.connection"


def kind_of(cls: type) -> str:
    """A class as `library.Class`, which takes no import to compare."""
    return f"{str(cls.__module__).partition('.')[0].lstrip('_')}.{cls.__name__}"


def library(kind: str) -> Any:
    """The module that stores, loads and converts one kind of table."""
    return resolve(f"barca_frames.libraries.{KINDS[kind]}")


class _Format:
    def __init__(self, module: str, default_for: Any = ()) -> None:
        self.default_for = default_for
        self.dump = lazy(f"barca_frames.formats.{module}:dump")
        self.load = lazy(f"barca_frames.formats.{module}:load")

    def accepts(self, value: Any) -> bool:
        return kind_of(type(value)) in self.default_for


class _Step:
    """The step itself may be the first to import DuckDB, so both ends look for it."""

    depth = 0  # Above one in a `parallel()` branch that runs inside its caller.

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
        if not self.depth and _CONNECTION in sys.modules:
            sys.modules[_CONNECTION].clean_up()


step = _Step()


@hookimpl
def barca_serializers() -> dict[str, Any]:
    return {
        "arrow": _Format("arrow", KINDS),
        "parquet": _Format("parquet"),
        "csv": _Format("csv"),
        "npy": _Format("npy", ["numpy.ndarray"]),
    }


@hookimpl
def barca_library_adapters() -> dict[str, Any]:
    return {
        name: lazy(f"barca_frames.adapters.{module}:adapt") for name, module in _ADAPTED.items()
    }


@hookimpl
def barca_commands() -> dict[str, LazyCommand]:
    return {"sql": LazyCommand("barca_frames.sql.command", "Query the current results with DuckDB")}


@hookimpl
def barca_wrap_step() -> AbstractContextManager[None]:
    return step


@hookimpl
def barca_read_as(artifact: Any, annotation: Any, parameter: str) -> Any:
    return resolve("barca_frames.readers:read_as")(artifact, annotation, parameter)


@hookimpl
def barca_read_table(artifacts: Any, columns: Any, annotation: Any, parameter: str) -> Any:
    return resolve("barca_frames.stacking:read_as_table")(artifacts, columns, annotation, parameter)


@hookimpl
def barca_split_table(value: Any, columns: Any) -> Any:
    return resolve("barca_frames.splitting:split_table")(value, columns)


@hookimpl
def barca_hash_value(value: Any, digest: Callable[[Any], str]) -> Any:
    if kind_of(type(value)).startswith(("numpy.", "pandas.", "polars.", "pyarrow.", "duckdb.")):
        return resolve("barca_frames.hashing:hash_value")(value, digest)
    return None


@hookimpl
def barca_write_sink(export: Any) -> Any:
    if export.target.endswith("/") or {export.format, export.artifact.format} & {*TABLE_FORMATS}:
        return resolve("barca_frames.sinks:write")(export)
    return None
