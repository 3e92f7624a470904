"""A table in the store, and its columns for readers other than the library that made it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from barca_frames import KINDS, TABLE_FORMATS, kind_of, library
from barca_frames.labels import LabelledFile, NewFile

if TYPE_CHECKING:
    from barca.values import Artifact, Writer


class Stored(LabelledFile):
    """An Arrow or Parquet artifact. Nothing here unpickles."""

    def load(self) -> Any:
        return library(self.kind).load(self)

    def columns(self) -> Any:
        """An Arrow table, without the row numbers that pandas keeps."""
        from barca_frames.arrow_files import read

        table = read(self)
        return table.select(range(table.num_columns - self.label.get("hidden", 0)))


def table_kind(value: Any) -> str:
    """The kind of table that a value is, perhaps by inheritance, or ""."""
    return next((kind for kind in map(kind_of, type(value).__mro__) if kind in KINDS), "")


def exact_kind(value: Any) -> str:
    from barca.values import Unsuited

    if (kind := kind_of(type(value))) not in KINDS:
        raise Unsuited("that format holds only a pandas, polars, pyarrow or DuckDB table")
    return kind


def store(value: Any, out: Writer, format: str) -> None:
    kind, file = exact_kind(value), NewFile(out)
    file.finish(format, {"kind": kind, **library(kind).write(value, file, format)})


def columns_of_value(value: Any) -> Any:
    """An Arrow table of a table of any kind, or of rows. Raises if it is neither, or on any loss."""
    if kind := table_kind(value):
        return library(kind).to_arrow(value)
    from barca_frames.rows import table_of_rows

    return table_of_rows(value)


def columns_of(artifact: Artifact) -> Any:
    """The same for a stored value."""
    if artifact.format == "csv":
        from barca_frames.csv_text import read_csv

        return read_csv(artifact.read())
    if artifact.format in TABLE_FORMATS:
        from barca_frames.arrow_types import ordinary

        stored = Stored(artifact)
        return ordinary(stored.columns(), stored.label.get("columns", ()))
    return columns_of_value(artifact.load())
