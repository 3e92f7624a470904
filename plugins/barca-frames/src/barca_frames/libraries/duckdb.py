"""DuckDB relations: executed once into Arrow batches, and read back with the same SQL types."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import duckdb
import pyarrow as pa

from barca.observe import untracked
from barca.tuples import NamedTuple
from barca_frames import arrow_files
from barca_frames.arrow_types import cast, leaves
from barca_frames.labels import Label, NewFile
from barca_frames.splitting import Parts, require_columns
from barca_frames.sql_text import identifier
from barca_frames.stored import Stored
from barca_views.jsonable import distinct, exporters
from barca_views.previews import Head

Columns = Sequence[Sequence[str]]  # Each one's name and SQL type.
# Arrow has no type for these, so they are stored as text. Quoted names and labels are passed over.
_AS_TEXT = re.compile(
    r"""("[^"]*"|'[^']*'|(?<=[( ])INTERVAL(?= ))"""
    r"|\b(UHUGEINT|BIGNUM|BIT|TIME WITH TIME ZONE|INTERVAL)\b"
)
# Arrow counts the time of an interval in nanoseconds, and DuckDB lets that overflow unnoticed. So a
# column of intervals has a longer time in days, and what it was is kept beside it.
_MOST_HOURS = 2_562_046
_BATCH_ROWS = 1 << 17


class LongInterval(NamedTuple):
    column: int
    row: int
    text: str


def _with_types(relation: Any, columns: Columns) -> Any:
    now = list(zip(relation.columns, map(str, relation.types), strict=True))
    if now == [tuple(column) for column in columns]:
        return relation
    parts = [
        f"#{place + 1}{'' if kind == now[place][1] else f'::{kind}'} as {identifier(name)}"
        for place, (name, kind) in enumerate(columns)
    ]
    return relation.project(", ".join(parts))


def _storable(relation: Any) -> tuple[Any, Columns]:
    """The relation as Arrow can hold it, and the types that it had.

    After its own columns it has one for each of type INTERVAL, with the text of the long ones.
    """
    columns = list(zip(relation.columns, map(str, relation.types), strict=True))
    storable = [
        (name, kind if kind == "INTERVAL" else _AS_TEXT.sub(lambda m: m[1] or "VARCHAR", kind))
        for name, kind in columns
    ]
    relation = _with_types(relation, storable)
    parts, texts = [f"#{place + 1}" for place in range(len(columns))], []
    for place in _intervals(columns):
        value = parts[place]
        is_long, days = f"abs(hour({value})) > {_MOST_HOURS}", f"hour({value}) // 24"
        in_days = f"{value} - to_hours({days} * 24) + to_days(({days})::INTEGER)"
        parts[place] = f"case when {is_long} then {in_days} else {value} end"
        texts.append(f"case when {is_long} then {value}::VARCHAR end")
    if texts:
        named = [f"{p} as {identifier(name)}" for p, (name, _) in zip(parts, columns, strict=True)]
        relation = relation.project(", ".join(named + texts))
    return relation, columns


def _intervals(columns: Columns) -> list[int]:
    return [place for place, (_, kind) in enumerate(columns) if kind == "INTERVAL"]


def batches_of(relation: Any, long: list[LongInterval] | None = None) -> tuple[Any, Columns]:
    """A reader, and the SQL types. As it is read, it adds the long intervals to `long`."""
    storable, columns = _storable(relation)
    reader, own = storable.to_arrow_reader(_BATCH_ROWS), range(len(columns))
    if not (places := _intervals(columns)):
        return reader, columns

    def batches() -> Iterator[Any]:
        start = 0
        with reader:
            for batch in reader:
                for place, texts in zip(places, batch.columns[len(own) :], strict=True):
                    if long is not None and texts.null_count < len(texts):
                        rows = enumerate(texts.to_pylist(), start)
                        long.extend(LongInterval(place, row, text) for row, text in rows if text)
                start += batch.num_rows
                yield batch.select(own)

    schema = pa.schema([reader.schema.field(place) for place in own])
    return pa.RecordBatchReader.from_batches(schema, batches()), columns


def write(value: Any, file: NewFile, format: str) -> Label:
    long: list[LongInterval] = []
    reader, columns = batches_of(value, long)
    with reader:
        label = {**arrow_files.write(reader.schema, reader, file, format), "columns": columns}
    return {**label, "long_intervals": long} if long else label


def relation_of(table: Any, columns: Columns = (), connection: Any = duckdb) -> Any:
    """`columns` may be the first few only."""
    relation = connection.from_arrow(table.rename_columns(distinct(table.column_names, "_1")))
    rest = list(zip(relation.columns, map(str, relation.types), strict=True))[len(columns) :]
    return _with_types(relation, [*columns, *rest])


def _as_it_was(table: Any, columns: Columns, long: Iterable[Sequence[Any]]) -> Any:
    texts: dict[int, dict[int, str]] = {}
    for column, row, text in long:
        texts.setdefault(column, {})[row] = text
    for place, by_row in texts.items():
        with duckdb.connect() as connection:
            intervals = connection.from_arrow(pa.table({"value": table[place]}))
            values = intervals.project("value::VARCHAR").to_arrow_table()[0].to_pylist()
        exact = pa.array([by_row.get(row, value) for row, value in enumerate(values)])
        table = table.set_column(place, table.column_names[place], exact)
    return relation_of(table, columns)


def reduce(relation: Any) -> Any:
    long: list[LongInterval] = []
    reader, columns = batches_of(relation, long)
    return _as_it_was, (reader.read_all(), columns, long)


def load(stored: Stored) -> Any:
    columns = stored.label["columns"]
    # DuckDB's own scan takes the VARIANT that pyarrow has written for a struct.
    if stored.format == "parquet" and not any("VARIANT" in kind for _, kind in columns):
        return scan_parquet(stored, [name for name, _ in columns])
    return _as_it_was(stored.columns(), columns, stored.label.get("long_intervals", ()))


def head(stored: Stored) -> Head:
    first, total = arrow_files.head(stored)
    long = stored.label.get("long_intervals", ())
    return Head(_as_it_was(first, stored.label["columns"], long), total)


def scan_parquet(stored: Stored, names: list[str]) -> Any:
    from glob import escape

    relation = duckdb.read_parquet(escape(stored.path), hive_partitioning=False)
    found = list(zip(names, map(str, relation.types), strict=False))
    return _with_types(relation, stored.label.get("columns", found))


def to_arrow(value: Any) -> Any:
    return batches_of(value)[0].read_all()


exporters[duckdb.DuckDBPyRelation] = to_arrow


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


def _runs(table: Any, columns: list[str]) -> Iterator[tuple[tuple[Any, ...], int, int]]:
    """In a table whose rows are in order of key: each key, its first row, and how many it has."""
    counted = (
        table.select(columns).group_by(columns, use_threads=False).aggregate([([], "count_all")])
    )
    rows = {name: counted[name].to_pylist() for name in counted.column_names}
    start = 0
    for *key, count in zip(*[rows[name] for name in columns], rows["count_all"], strict=True):
        yield tuple(key), start, count
        start += count


def split(relation: Any, columns: list[str]) -> Parts:
    """DuckDB sorts the rows into a file, so that they need not fit in memory."""
    import tempfile

    require_columns(columns, relation.columns)
    width = len(relation.columns)
    numbered = relation.project('*, row_number() over () as "\x01"')
    ordered = numbered.order(", ".join(map(identifier, [*columns, "\x01"])))
    long: list[LongInterval] = []
    reader, types = batches_of(
        ordered.project(", ".join([f"#{n + 1}" for n in range(width)])), long
    )
    with untracked():
        spool = tempfile.NamedTemporaryFile(prefix="barca-batch-")  # noqa: SIM115 (closed below)
    with spool:
        with reader, pa.ipc.new_file(spool, reader.schema) as writer:
            for batch in reader:
                writer.write(batch)
        spool.flush()
        with untracked():
            table = pa.ipc.open_file(pa.memory_map(spool.name)).read_all()
    yield (), _as_it_was(table.slice(0, 0), types, ())
    for key, start, count in _runs(table, columns):
        own = [(at, row - start, text) for at, row, text in long if 0 <= row - start < count]
        yield key, _as_it_was(table.slice(start, count), types, own)
