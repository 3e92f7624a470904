"""Arrow tables, and streams of batches."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from barca.values import Unsuited
from barca_frames import arrow_files
from barca_frames.arrow_types import leaves, plain
from barca_frames.labels import Label, NewFile
from barca_frames.splitting import Parts, require_columns
from barca_frames.stored import Stored
from barca_views.previews import Head


def write(value: Any, file: NewFile, format: str) -> Label:
    for name, kind in leaves(value.schema):
        if isinstance(kind, pa.ExtensionType):  # Its reader may not have registered it.
            raise Unsuited(f"the column '{name}' has the Python type {kind}")
    for field in value.schema if format == "parquet" else ():
        if arrow_files.loses_dictionary(field.type) and field.type.ordered:
            raise Unsuited(f"the dictionary of the column '{field.name}' would lose its order")
    if not isinstance(value, pa.Table):
        return arrow_files.write(value.schema, value, file, format)
    if not value.num_columns:
        raise Unsuited("it has no columns")
    try:
        return arrow_files.write(value.schema, [value], file, format)
    except (
        pa.ArrowInvalid
    ) as error:  # A file has one dictionary for a column; its chunks may differ.
        raise Unsuited(str(error)) from None


def load(stored: Stored) -> Any:
    table = arrow_files.read(stored)
    return table if stored.kind == "pyarrow.Table" else table.to_reader()


def head(stored: Stored) -> Head:
    return arrow_files.head(stored)


def to_arrow(value: Any) -> Any:
    return value if isinstance(value, pa.Table) else value.read_all()


def from_arrow(table: Any, kind: str) -> Any:
    return plain(table) if kind == "pyarrow.Table" else plain(table).to_reader()


def split(value: Any, columns: list[str]) -> Parts:
    table = plain(value if isinstance(value, pa.Table) else value.read_all()).unify_dictionaries()
    require_columns(columns, table.column_names)
    numbered = table.select(columns).append_column(
        "\0", pa.array(range(table.num_rows), pa.int64())
    )
    rows = numbered.group_by(columns, use_threads=False).aggregate([("\0", "list")])
    table = table.combine_chunks()
    yield (), table.schema.empty_table()
    for *key, numbers in zip(*[rows[n].to_pylist() for n in columns], rows["\0_list"], strict=True):
        yield tuple(key), table.take(numbers.values)
