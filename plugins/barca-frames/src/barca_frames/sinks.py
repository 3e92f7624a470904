"""Exports tables, and lists of rows, to files and to Hive-partitioned datasets."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from barca.errors import StepFailed
from barca.protocols import Export
from barca.values import Unsuited, type_name
from barca_frames import TABLE_FORMATS
from barca_frames.stored import Stored, columns_of, columns_of_value, table_kind
from barca_views.jsonable import write_json

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_OTHER_FORMATS = r"(?i)\.(xlsx?|ods|tsv|(csv|tsv|jsonl?|ndjson)\.(gz|bz2|xz|zst|zip))$"
_ROWS = 1 << 17  # Converted and written at a time.


def _write(table: Any, path: str, format: str, export: Export) -> None:
    import pyarrow as pa

    from barca_frames.arrow_types import plain

    schema, batches = plain(table.slice(0, 0)).schema, map(plain, table.to_batches(_ROWS))
    with open(path, "wb") as file:
        if format == "csv":
            from barca_frames.csv_text import write_csv

            write_csv(table, file, export.options.get("escape_formulas", False))
        elif format == "json":
            for batch in batches:
                write_json(batch, file, lines=True)
        else:
            import pyarrow.parquet as pq

            is_arrow, compression = format == "arrow", "zstd" if export.dataset else "snappy"
            with (
                pa.ipc.new_file(file, schema)
                if is_arrow
                else pq.ParquetWriter(file, schema, compression=compression) as writer
            ):
                for batch in batches:
                    writer.write(batch)


def _partitions(table: Any, names: list[str]) -> Iterator[tuple[str, Any]]:
    """Each folder, and its rows in their order, without the columns that its path holds."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from barca_frames.arrow_types import plain
    from barca_frames.csv_text import as_text

    if not names:
        yield "", table
        return
    if missing := [name for name in names if name not in table.column_names]:
        raise Unsuited(
            f"partition_by names '{missing[0]}', and the columns are {table.column_names}"
        )
    if not table.num_rows:
        return
    table, levels = plain(table), []
    for name in names:
        texts = as_text(table[name])
        values = pc.unique(texts := texts.fill_null(""))
        folders = [
            f"{quote(name, safe='')}={quote(v, safe='') or _HIVE_NULL}" for v in values.to_pylist()
        ]
        levels.append(pa.array(folders).take(pc.index_in(texts, values)))
    paths = pc.binary_join_element_wise(*levels, "/")
    counts = pc.value_counts(paths)
    order = pc.sort_indices(pc.index_in(paths, counts.field("values")))
    rest, start = table.drop_columns(names).combine_chunks(), 0
    for entry in counts.to_pylist():
        yield entry["values"], rest.take(order.slice(start, entry["counts"]))
        start += entry["counts"]


def _write_dataset(export: Export, table: Any, format: str) -> None:
    by = [name for name in export.options.get("partition_by", ()) if name not in export.dimensions]
    table = table.drop_columns([name for name in export.dimensions if name in table.column_names])
    if table.num_rows and not set(table.column_names) - set(by):
        raise Unsuited("every column would be in the path, and none in the files")
    with export.folder() as root:
        for folder, rows in _partitions(table, by) if table.num_columns else ():
            os.makedirs(os.path.join(root, folder), exist_ok=True)
            most = export.options.get("rows_per_file") or rows.num_rows or 1
            for number, start in enumerate(range(0, rows.num_rows or 1, most)):
                name = f"part-{number}.{'jsonl' if format == 'json' else format}"
                _write(rows.slice(start, most), os.path.join(root, folder, name), format, export)


def _table(export: Export, format: str) -> Any:
    """The result's columns. None for a value that a dataset is to hold as one JSON document."""
    artifact = export.artifact
    if artifact.format in TABLE_FORMATS:
        is_pandas = artifact.format != "csv" and Stored(artifact).kind == "pandas.DataFrame"
        if not is_pandas or export.dataset or format not in ("parquet", "arrow"):
            return columns_of(artifact)
        import pyarrow as pa

        frame = artifact.load()  # With pyarrow's note, from which pandas restores index and dtypes.
        return pa.Table.from_pandas(frame) if frame.columns.is_unique else columns_of(artifact)
    value = artifact.load()
    is_cut_up = {"partition_by", "rows_per_file"} & {*export.options}
    if export.dataset and export.format in ("", "json") and not (table_kind(value) or is_cut_up):
        return None
    try:
        return columns_of_value(value)
    except (TypeError, ValueError, Unsuited) as error:
        raise Unsuited(f"a {type_name(value)} cannot be written as {format}: {error}") from None


def _refuse_other_formats(target: str) -> None:
    """Parquet is the default, but not under a name that promises something else."""
    if found := re.search(_OTHER_FORMATS, target):
        raise StepFailed(
            f"Barca does not write {found[0]} files",
            "End the path in .csv, .parquet, .arrow or .json, or name one of those in serializer=.",
        )


def write(export: Export) -> list[str] | None:
    format = export.format or "parquet"
    if format not in (*TABLE_FORMATS, "json" if export.dataset else None):
        return None
    if (table := _table(export, format)) is None:
        return None
    if export.dataset:
        _write_dataset(export, table, format)
    else:
        if not export.format:
            _refuse_other_formats(export.target)
        with export.file(export.target) as path:
            _write(table, path, format, export)
    return export.written
