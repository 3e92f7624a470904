"""polars frames, lazy frames and series. Its own values need no other library."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Any

import polars as pl

from barca.values import Unsuited
from barca_frames.labels import Label
from barca_frames.stored import Stored
from barca_views.previews import ROWS, Head

_LARGE = 1 << 25
_BATCH_ROWS = 1 << 17


def _scan(source: Any, format: str) -> pl.LazyFrame:
    scan: Any = pl.scan_ipc if format == "arrow" else pl.scan_parquet
    return scan(source, glob=False, hive_partitioning=False)  # type: ignore[no-any-return]


def _sink(frame: pl.LazyFrame, target: Any, format: str) -> None:
    if format == "arrow":
        frame.sink_ipc(target, compression="uncompressed")
    else:
        frame.sink_parquet(target)


def _lazy(value: Any) -> pl.LazyFrame:
    return (value.to_frame() if isinstance(value, pl.Series) else value).lazy()


def write(value: Any, path: str, format: str) -> Label:
    frame = _lazy(value)
    schema = frame.collect_schema()
    if not schema or pl.Object in schema.values():
        raise Unsuited("it has a column of Python objects" if schema else "it has no columns")
    # The types are tried on no rows, so that a lazy frame is never executed in vain.
    _sink(pl.LazyFrame(schema=schema), sample := io.BytesIO(), format)
    back = _scan(sample.getvalue(), format).collect_schema()
    for name in schema:
        if back[name] != schema[name]:
            raise Unsuited(f"the column '{name}' would change from {schema[name]} to {back[name]}")
    _sink(frame, path, format)
    return {}


def _as_kind(frame: Any, kind: str) -> Any:
    if kind == "polars.LazyFrame":
        return frame.lazy()
    frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
    return frame.to_series() if kind == "polars.Series" else frame


def load(stored: Stored, kind: str = "") -> Any:
    return _as_kind(_scan(stored.path, stored.format), kind or stored.kind)


def head(stored: Stored) -> Head:
    frame = _scan(stored.path, stored.format)
    first = _as_kind(frame.head(ROWS).collect(), stored.kind.replace("Lazy", "Data"))
    return Head(first, frame.select(pl.len()).collect().item())


def to_arrow(value: Any) -> Any:
    return _lazy(value).collect().to_arrow()


def _converted(table: Any) -> pl.DataFrame:
    if len(set(table.column_names)) < table.num_columns:
        raise ValueError("two of its columns have one name")
    frame = pl.DataFrame(pl.from_arrow(table, rechunk=False))
    if "" in table.column_names:  # polars makes up a name for it.
        frame.columns = table.column_names
    return frame


def from_arrow(table: Any, kind: str) -> Any:
    from barca_frames.arrow_types import leaves

    for name, leaf in leaves(table.schema):
        if str(leaf).startswith(("month_day_nano", "decimal256", "dense_union", "sparse_union")):
            raise ValueError(f"polars has no type for the column '{name}', which is {leaf}")
    if kind != "polars.LazyFrame" or table.get_total_buffer_size() < _LARGE:
        return _as_kind(_converted(table), kind)
    from polars.io.plugins import register_io_source

    def slices(
        columns: list[str] | None, predicate: pl.Expr | None, most: int | None, _size: int | None
    ) -> Iterator[pl.DataFrame]:
        """`scan_ipc` copies a whole batch into memory, and a pandas frame is stored as one."""
        wanted = table.select(columns or table.column_names).slice(0, most)
        for start in range(0, wanted.num_rows, _BATCH_ROWS):
            frame = _converted(wanted.slice(start, _BATCH_ROWS))
            yield frame if predicate is None else frame.filter(predicate)

    return register_io_source(slices, schema=_converted(table.slice(0, 0)).schema)


def scan_parquet(stored: Stored, names: list[str]) -> pl.LazyFrame:
    return _scan(stored.path, "parquet").select(pl.nth(range(len(names))))
