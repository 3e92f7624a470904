"""Writes and reads Arrow and Parquet files through pyarrow."""

from __future__ import annotations

import io
from base64 import b64decode, b64encode
from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from barca.values import Unsuited
from barca_frames.arrow_types import is_text
from barca_frames.labels import Label
from barca_views.previews import ROWS, Head

if TYPE_CHECKING:
    from barca_frames.labels import LabelledFile, NewFile

_OPTIONS = pa.ipc.IpcWriteOptions()  # Without them, pyarrow asks the environment each time.


def write(schema: Any, parts: Iterable[Any], file: NewFile, format: str) -> Label:
    """`parts` are tables or batches, which are written as they come."""
    if format == "arrow":
        with pa.ipc.new_file(file, schema, options=_OPTIONS) as writer:
            for part in parts:
                writer.write(part)
            file.hold_back()
        return {}
    import pyarrow.parquet as pq

    for field in schema:
        if any(map(loses_dictionary, _inner_types(field.type))):
            raise Unsuited(
                f"Parquet has no dictionaries in the column '{field.name}', a {field.type}"
            )
    try:
        pq.write_table(schema.empty_table(), sample := io.BytesIO())
        _restored(pq.ParquetFile(sample).read(), schema)
    except pa.ArrowException as error:
        raise Unsuited(str(error)) from None
    # Trying a dictionary on numbers takes most of the time, and seldom saves much.
    text = [f.name for f in schema if not pa.types.is_primitive(f.type)]
    with pq.ParquetWriter(file.path(), schema, use_dictionary=text) as writer:
        for part in parts:
            writer.write(part)
    return {"schema": b64encode(schema.serialize()).decode()}


def loses_dictionary(kind: Any) -> bool:
    """Parquet keeps a dictionary of text or bytes, and only the values of any other."""
    if not pa.types.is_dictionary(kind):
        return False
    return not is_text(kind) and kind.value_type not in (pa.binary(), pa.large_binary())


def _inner_types(kind: Any) -> list[Any]:
    children = [kind.field(place).type for place in range(kind.num_fields)]
    return [inner for child in children for inner in (child, *_inner_types(child))]


def _restored(table: Any, schema: Any) -> Any:
    """Parquet has fewer types than Arrow: no seconds, and no dictionaries except of text."""
    columns = []
    for column, kind in zip(table.columns, schema.types, strict=True):
        if pa.types.is_dictionary(kind) and not pa.types.is_dictionary(column.type):
            column = column.cast(kind.value_type).dictionary_encode()
        columns.append(column if column.type == kind else column.cast(kind))
    return pa.Table.from_arrays(columns, schema=schema)


def parquet_schema(stored: LabelledFile) -> Any:
    import pyarrow.parquet as pq

    if "schema" in stored.label:
        return pa.ipc.read_schema(pa.py_buffer(b64decode(stored.label["schema"])))
    return pq.read_schema(stored.path)


def read(stored: LabelledFile, memory: Any = None) -> Any:
    """An Arrow file is mapped, and so takes no private memory, unless `memory` has its bytes."""
    if stored.format == "parquet":
        import pyarrow.parquet as pq

        with pq.ParquetFile(stored.path) as file:
            return _restored(file.read(), parquet_schema(stored))
    if memory is not None or stored.data:
        return pa.ipc.open_file(stored.data if memory is None else memory).read_all()
    from barca_frames.mapping import WORTH_MAPPING

    with (pa.OSFile if stored.size < WORTH_MAPPING else pa.memory_map)(stored.path) as file:
        return pa.ipc.open_file(file).read_all()


def head(stored: LabelledFile) -> Head:
    """The rows that a preview shows, as an Arrow table."""
    if stored.format == "arrow":
        table = read(stored)
        return Head(table.slice(0, ROWS), table.num_rows)
    import pyarrow.parquet as pq

    with pq.ParquetFile(stored.path, buffer_size=1 << 20, pre_buffer=False) as file:
        first = islice(file.iter_batches(ROWS, use_threads=False), 1)
        table = pa.Table.from_batches(first, file.schema_arrow)
        return Head(_restored(table, parquet_schema(stored)), file.metadata.num_rows)
