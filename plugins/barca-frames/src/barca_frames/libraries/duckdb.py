"""DuckDB relations: executed once into Arrow batches, and read back with the same SQL types."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import duckdb
import pyarrow as pa

from barca.runtime.jsonable import distinct
from barca_frames import arrow_files
from barca_frames.arrow_types import cast, leaves
from barca_frames.labels import Label
from barca_frames.sql_text import identifier
from barca_frames.stored import Stored

Columns = Sequence[Sequence[str]]  # Each one's name and SQL type.
# Arrow has no type for these, so they are stored as text. Quoted names and labels are passed over.
_AS_TEXT = re.compile(r"""("[^"]*"|'[^']*')|\b(UHUGEINT|BIGNUM|BIT|TIME WITH TIME ZONE)\b""")


def _with_types(relation: Any, columns: Columns) -> Any:
    now = list(zip(relation.columns, map(str, relation.types), strict=True))
    if now == [tuple(column) for column in columns]:
        return relation
    parts = [
        f"#{place + 1}{'' if kind == now[place][1] else f'::{kind}'} as {identifier(name)}"
        for place, (name, kind) in enumerate(columns)
    ]
    return relation.project(", ".join(parts))


def batches_of(relation: Any) -> tuple[Any, Columns]:
    columns = list(zip(relation.columns, map(str, relation.types), strict=True))
    storable = [(name, _AS_TEXT.sub(lambda m: m[1] or "VARCHAR", kind)) for name, kind in columns]
    return _with_types(relation, storable).to_arrow_reader(1 << 17), columns


def write(value: Any, path: str, format: str) -> Label:
    reader, columns = batches_of(value)
    with reader:
        return {**arrow_files.write(reader.schema, reader, path, format), "columns": columns}


def relation_of(table: Any, columns: Columns = (), connection: Any = duckdb) -> Any:
    """`columns` may be the first few only."""
    relation = connection.from_arrow(table.rename_columns(distinct(table.column_names, "_1")))
    rest = list(zip(relation.columns, map(str, relation.types), strict=True))[len(columns) :]
    return _with_types(relation, [*columns, *rest])


def reduce(relation: Any) -> Any:
    reader, columns = batches_of(relation)
    return relation_of, (reader.read_all(), columns)


def load(stored: Stored) -> Any:
    if stored.format == "parquet":
        return scan_parquet(stored, [name for name, _ in stored.label["columns"]])
    return relation_of(stored.columns(), stored.label["columns"])


def scan_parquet(stored: Stored, names: list[str]) -> Any:
    from glob import escape

    relation = duckdb.read_parquet(escape(stored.path), hive_partitioning=False)
    found = list(zip(names, map(str, relation.types), strict=False))
    return _with_types(relation, stored.label.get("columns", found))


def to_arrow(value: Any) -> Any:
    return batches_of(value)[0].read_all()


def _in_microseconds(kind: Any) -> Any:
    if pa.types.is_timestamp(kind) and kind.unit == "ns" and kind.tz:
        return pa.timestamp("us", kind.tz)
    return pa.duration("us") if kind == pa.duration("ns") else kind


def from_arrow(table: Any, kind: str) -> Any:
    if len({name.lower() for name in table.column_names}) < table.num_columns:
        raise ValueError("two of its columns have names that differ at most in case")
    if any(_in_microseconds(leaf) != leaf for _, leaf in leaves(table.schema)):
        for batch in table.to_batches(1 << 17):  # DuckDB would drop nanoseconds without a word.
            cast(batch, _in_microseconds)
    return relation_of(table)
