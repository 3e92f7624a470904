"""polars frames, lazy frames and series. Its own values need no other library."""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from barca.values import Artifact, Unsuited
from barca_frames.labels import Label, NewFile, read_label
from barca_frames.libraries.polars_streams import SMALL, small_file
from barca_frames.splitting import Parts, require_columns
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


def write(value: Any, file: NewFile, format: str) -> Label:
    if format == "arrow" and type(value) is pl.DataFrame and (small := small_file(value)):
        file.write_small(small[0])
        return small[1]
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
    _sink(frame, file.path(), format)
    return {}


def _as_kind(frame: Any, kind: str) -> Any:
    if kind == "polars.LazyFrame":
        return frame.lazy()
    frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
    return frame.to_series() if kind == "polars.Series" else frame


def load(stored: Stored, kind: str = "") -> Any:
    return _as_kind(_scan(stored.data or stored.path, stored.format), kind or stored.kind)


def head(stored: Stored) -> Head:
    frame = _scan(stored.data or stored.path, stored.format)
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


def split(frame: Any, columns: list[str]) -> Parts:
    is_lazy = isinstance(frame, pl.LazyFrame)
    table = frame.collect() if is_lazy else frame
    require_columns(columns, table.columns)
    # `as_dict` would start a query for each part. Both of these keep the order of first appearance.
    keys = [(), *table.select(columns).unique(maintain_order=True).rows()]
    parts = [table.clear(), *table.partition_by(columns, maintain_order=True)]
    return zip(keys, [part.lazy() for part in parts] if is_lazy else parts, strict=True)


def stack(artifacts: Sequence[Artifact], columns: Mapping[str, Sequence[Any]], kind: str) -> Any:
    """`columns` has each table's key. None unless polars has made all of the tables."""
    if all(each.format == "arrow" and each.size <= SMALL for each in artifacts):
        if (frame := _stack_small([each.read() for each in artifacts], columns)) is not None:
            return _as_kind(frame, kind)
    parts = []
    for place, stored in enumerate(map(Stored, artifacts)):
        if not stored.kind.startswith("polars"):
            return None
        present = (scan := _scan(stored.data or stored.path, stored.format)).collect_schema()
        own = {name: pl.lit(keys[place]) for name, keys in columns.items() if name not in present}
        wide = [pl.col(name).cast(pl.Int64) for name in own if type(columns[name][0]) is int]
        parts.append(scan.with_columns(**own).with_columns(wide))
    return _as_kind(pl.concat(parts, how="diagonal_relaxed"), kind)


def _stack_small(files: list[bytes], columns: Mapping[str, Sequence[Any]]) -> pl.DataFrame | None:
    """In one scan, if their labels say that they have one schema."""
    labels = [read_label(io.BytesIO(file), "arrow") for file in files]
    if len({label.get("schema") for label in labels}) > 1 or "schema" not in labels[0]:
        return None
    frame = _scan(files, "arrow").collect()
    if not (lacking := [name for name in columns if name not in frame.columns]):
        return frame
    counts = pl.Series([label["rows"] for label in labels])
    places = pl.int_range(len(files), eager=True).repeat_by(counts).explode()
    return frame.with_columns([pl.Series(name, columns[name]).gather(places) for name in lacking])
