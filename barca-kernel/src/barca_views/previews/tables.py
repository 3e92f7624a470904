"""The first rows of a table of a well-known library, each value as that library shows it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import islice
from typing import Any

from barca.tuples import NamedTuple
from barca_views import Document
from barca_views.previews import ROWS, Head
from barca_views.previews.texts import Printer, cut

COLUMNS = 100
# How DuckDB and PostgreSQL keep the dates and the times that have no end.
_INFINITE = {2**31 - 1: "infinity", 2**63 - 1: "infinity"}
_INFINITE |= {-number: "-infinity" for number in _INFINITE}


class _Column(NamedTuple):
    name: Any
    type: Any
    cells: Iterable[Any]  # Only those of the columns that are shown are ever taken.
    is_index: bool = False


def _of_pandas(value: Any) -> Iterator[_Column]:
    frame = value.head(ROWS)
    if frame.ndim == 1:
        frame = frame.to_frame("" if frame.name is None else frame.name)
    index = frame.index
    counts_rows = index.dtype.kind in "iu" and index.tolist() == list(range(len(index)))
    if index.names != [None] or not counts_rows:
        for place, name in enumerate(index.names):
            level = index.get_level_values(place)
            yield _Column("" if name is None else name, level.dtype, level.array, is_index=True)
    for name, series in frame.items():
        yield _Column(name, series.dtype, series.array)


def _polars_cells(series: Any) -> Iterator[Any]:
    for row in range(len(series)):
        one = series.slice(row, 1)
        if series.dtype.is_temporal() and one.to_physical()[0] in _INFINITE:
            yield _INFINITE[one.to_physical()[0]]
            continue
        try:
            yield one.to_list()[0]
        except (OverflowError, ValueError):  # Python's dates end with the year 9999.
            yield one.cast(str)[0]


def _of_polars(value: Any) -> Iterator[_Column]:
    first = value.head(ROWS)
    frame = first.to_frame() if type(first).__name__ == "Series" else first.lazy().collect()
    for series in frame.get_columns():
        yield _Column(series.name, series.dtype, _polars_cells(series))


def _arrow_cell(scalar: Any) -> Any:
    try:
        value = scalar.as_py()
    except (OverflowError, ValueError):
        if scalar.type.num_fields:
            items = scalar.values if hasattr(scalar.type, "value_type") else scalar.values()
            return list(map(_arrow_cell, items))
        return _INFINITE.get(scalar.value) or scalar.cast("string").as_py()
    if type(value).__name__ == "MonthDayNano":
        return f"{value.months} months {value.days} days {value.nanoseconds / 1e9:.15g} seconds"
    if type(value).__name__ == "Timestamp" and scalar.value in _INFINITE:
        return _INFINITE[scalar.value]
    return value


def _of_arrow(value: Any) -> Iterator[_Column]:
    first = value.slice(0, ROWS)
    for field, column in zip(first.schema, first.columns, strict=True):
        yield _Column(field.name, field.type, map(_arrow_cell, column))


def _of_duckdb(relation: Any) -> Iterator[_Column]:
    """DuckDB writes them itself: Python has no infinite date, and no interval of months."""
    as_text = ", ".join(f"#{place + 1}::VARCHAR" for place in range(len(relation.columns)))
    rows = relation.limit(ROWS).project(as_text).fetchall()
    for place, (name, kind) in enumerate(zip(relation.columns, relation.types, strict=True)):
        yield _Column(name, kind, [row[place] for row in rows])


def _of_records(rows: Any) -> Iterator[_Column]:
    """A list of dicts reads best as a table."""
    if all(type(row) is dict for row in rows):
        for name in dict.fromkeys(name for row in rows[:ROWS] for name in row):
            cells = [row.get(name) for row in rows[:ROWS]]
            types = dict.fromkeys(type(cell).__name__ for cell in cells if cell is not None)
            yield _Column(name, " | ".join(types) or "None", cells)


_READERS: dict[str, Callable[[Any], Iterator[_Column]]] = {
    **dict.fromkeys(("pandas.DataFrame", "pandas.Series"), _of_pandas),
    **dict.fromkeys(("polars.DataFrame", "polars.LazyFrame", "polars.Series"), _of_polars),
    **dict.fromkeys(("pyarrow.Table", "pyarrow.RecordBatch"), _of_arrow),
    **dict.fromkeys(("builtins.list", "builtins.tuple"), _of_records),
    "duckdb.DuckDBPyRelation": _of_duckdb,
}


def _reader(value: Any) -> Callable[[Any], Iterator[_Column]] | None:
    for kind in type(value).__mro__:
        package = str(kind.__module__).partition(".")[0].lstrip("_")
        if read := _READERS.get(f"{package}.{kind.__name__}"):
            return read
    return None


def row_count(value: Any) -> int | None:
    """If it is a table that knows."""
    return len(value) if _reader(value) and isinstance(value, Sized) else None


def as_table(head: Head, printer: Printer) -> Document | None:
    """None if it is no table. `total_columns` does not count those of an index."""
    value, total = head
    read = _reader(value)
    if not (columns := list(read(value)) if read else []):
        return None
    shown = columns[:COLUMNS]
    rows = islice(zip(*(column.cells for column in shown), strict=True), ROWS)
    return {
        "shape": "table",
        "columns": [
            {"name": cut(str(column.name)), "type": cut(str(column.type)), "index": column.is_index}
            for column in shown
        ],
        "rows": [list(map(printer.cell, row)) for row in rows],
        "total_rows": total,
        "total_columns": sum(not column.is_index for column in columns),
    }
