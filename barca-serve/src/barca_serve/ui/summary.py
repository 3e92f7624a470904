"""Runs in a worker: a small description of a stored value, however large that is."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice
from pprint import pformat
from typing import TYPE_CHECKING, Any

from barca.values import Artifact
from barca_views import Document

if TYPE_CHECKING:
    from barca.model import NodeSpec
    from barca.protocols import StepRuntime
    from barca.records import Blob

ROWS, COLUMNS, CELL, TEXT = 50, 100, 200, 20_000
# A format that can only be loaded whole is not previewed past this many bytes.
LOAD_LIMIT = 32 << 20
_ROW_NUMBERS = "__index_level_0__"  # The column in which Arrow keeps an unnamed pandas index.


class _More:
    def __repr__(self) -> str:
        return "…"


_MORE = _More()


def summarize(runtime: StepRuntime, node: NodeSpec | None, blob: Blob) -> Document:
    artifact = Artifact(blob, runtime.values)
    format, size = artifact.format, artifact.size
    if format in ("parquet", "arrow") or (format == "csv" and size > LOAD_LIMIT):
        return _table_file(format, artifact.path())
    if size > LOAD_LIMIT:
        return {"shape": "too_large"}
    value = runtime.load(node, blob)
    kind = type(value)
    name = f"{kind.__module__.partition('.')[0]}.{kind.__name__}".removeprefix("builtins.")
    return {"type": name, **(_frame(value) or _records(value) or _text(value))}


def _table(
    schema: Sequence[tuple[Any, Any]], rows: Iterable[Iterable[Any]], count: int | None
) -> Document:
    return {
        "shape": "table",
        "columns": [{"name": _cut(str(n)), "type": _cut(str(t))} for n, t in schema[:COLUMNS]],
        "rows": [[_cell(item) for item in islice(row, COLUMNS)] for row in islice(rows, ROWS)],
        "total_rows": count,
        "total_columns": len(schema),
    }


def _cut(text: str, limit: int = CELL) -> str:
    return text if len(text) <= limit else text[:limit] + "…"


def _cell(item: Any) -> str | None:
    """As text, since a browser would round a large integer and has no NaN in JSON."""
    return None if item is None else _cut(str(item))


def _table_file(format: str, path: str) -> Document:
    """Reads the schema and the first rows only."""
    import pyarrow as pa

    if format == "parquet":
        from pyarrow import parquet

        file = parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
        schema, count = file.schema_arrow, file.metadata.num_rows
        batches = file.iter_batches(ROWS, use_threads=False)
    elif format == "arrow":
        from pyarrow import dataset

        file = pa.ipc.open_file(pa.memory_map(path))
        schema, count = file.schema, dataset.dataset(path, format="arrow").count_rows()
        batches = map(file.get_batch, range(file.num_record_batches))
    else:
        from pyarrow import csv

        batches = csv.open_csv(path)
        schema, count = batches.schema, None
    shown = [n for n, name in enumerate(schema.names) if name != _ROW_NUMBERS]
    rows = (row for batch in batches for row in _arrow_rows(batch.select(shown)))
    return _table([(schema[n].name, schema[n].type) for n in shown], rows, count)


def _arrow_rows(table: Any) -> Iterable[Sequence[Any]]:
    columns = table.slice(0, ROWS).columns[:COLUMNS]
    return zip(*[column.to_pylist() for column in columns], strict=True)


def _frame(value: Any) -> Document | None:
    """A table of pandas, polars or pyarrow that was stored in some other format."""
    kind = type(value)
    if hasattr(kind, "itertuples"):
        head = value.head(ROWS)
        head = head.reset_index(allow_duplicates=True) if any(head.index.names) else head
        return _table(
            list(head.dtypes.items()), head.itertuples(index=False, name=None), len(value)
        )
    if hasattr(kind, "iter_rows") and hasattr(kind, "schema"):
        return _table(list(value.schema.items()), value.head(ROWS).iter_rows(), len(value))
    if hasattr(kind, "to_batches"):
        return _table([(f.name, f.type) for f in value.schema], _arrow_rows(value), len(value))
    return None


def _records(value: Any) -> Document | None:
    """A list of dicts reads best as a table."""
    if not (isinstance(value, list | tuple) and value and all(type(row) is dict for row in value)):
        return None
    types: dict[Any, dict[str, None]] = {}
    for row in value[:ROWS]:
        for name, item in row.items():
            types.setdefault(name, {}).update({} if item is None else {type(item).__name__: None})
    schema = [(name, " | ".join(found) or "None") for name, found in types.items()]
    return _table(schema, (map(row.get, types) for row in value), len(value)) if types else None


def _text(value: Any) -> Document:
    """As Python prints it, so that a tuple looks like one."""
    text = value if isinstance(value, str) else pformat(_pruned(value), width=88, sort_dicts=False)
    length = len(value) if type(value) in (dict, list, tuple, set) else None
    return {"shape": "text", "text": _cut(text, TEXT), "length": length}


def _pruned(value: Any, room: int = 2000) -> Any:
    """With long collections cut short, since printing them whole would take long."""
    if type(value) not in (dict, list, tuple) or not value:
        return value
    count = min(len(value), ROWS, room)
    more, share = [_MORE] * (count < len(value)), room // (count + 1)
    if type(value) is dict:
        kept = {key: _pruned(item, share) for key, item in islice(value.items(), count)}
        return kept | dict.fromkeys(more, _MORE)
    return type(value)([*(_pruned(item, share) for item in value[:count]), *more])
