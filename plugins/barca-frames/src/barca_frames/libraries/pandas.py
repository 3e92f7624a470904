"""pandas frames and series: the values as Arrow columns, and all else in the file's label.

A file has the index levels that mean something, then the columns, then any mere row numbers.
"""

from __future__ import annotations

import pickle
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from barca.values import Unsuited
from barca_frames import arrow_files
from barca_frames.arrow_types import plain
from barca_frames.labels import Label, NewFile
from barca_frames.libraries.pandas_columns import codes_of, decode, encode, pickled
from barca_frames.mapping import private_copy
from barca_frames.splitting import Parts, require_columns
from barca_frames.stored import Stored
from barca_views.jsonable import distinct
from barca_views.previews import Head

_WIDE = 50  # Past 100 separate arrays pandas warns, so a wide frame's are copied together.


def _only_numbers_rows(index: Any) -> bool:
    return index.names == [None] and index.dtype.kind in "iu"


def _encoded(value: Any, exact: bool) -> tuple[Any, list[Any], int]:
    """The Arrow table, each column's (dtype, style), and how many at the end are row numbers."""
    frame = value.to_frame() if isinstance(value, pd.Series) else value
    index = frame.index
    data = [(str(label), series) for label, series in frame.items()]
    if not _only_numbers_rows(index):
        names = ["index" if name is None else str(name) for name in index.names]
        levels, hidden = [(n, index.get_level_values(at)) for at, n in enumerate(names)], []
    else:
        levels = []
        hidden = (
            [("__index_level_0__", index)] if exact and type(index) is not pd.RangeIndex else []
        )
    # The columns come first here, so that it is an index level that is renamed in a clash.
    names = distinct([name for name, _ in data + levels + hidden], "_")
    names = (
        names[len(data) : len(data) + len(levels)]
        + names[: len(data)]
        + names[len(data) + len(levels) :]
    )
    parts = [values for _, values in levels + data + hidden]
    encoded = [encode(name, values, exact) for name, values in zip(names, parts, strict=True)]
    forms = [(values.dtype, style) for values, (_, style) in zip(parts, encoded, strict=True)]
    return pa.table([column for column, _ in encoded], names=names), forms, len(hidden)


def write(value: Any, file: NewFile, format: str) -> Label:
    table, forms, hidden = _encoded(value, exact=True)
    index = value.index
    try:
        rest = pickled({
            "forms": forms,
            "labels": value.name if isinstance(value, pd.Series) else value.columns,
            "range": index if type(index) is pd.RangeIndex else None,
            "levels": list(index.levels) if isinstance(index, pd.MultiIndex) else None,
            "names": list(index.names),
            "freq": index.freq if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) else None,
            "attrs": value.attrs,
            "duplicates": value.flags.allows_duplicate_labels,
        })  # fmt: skip
    except (pickle.PicklingError, AttributeError, TypeError, ValueError, RecursionError) as error:
        raise Unsuited(f"its labels or attrs cannot be stored: {error}") from None
    label = arrow_files.write(table.schema, [table], file, format)
    return {**label, "hidden": hidden, "pandas": b64encode(rest).decode()}


def _index(parts: list[Any], rest: dict[str, Any], memory: Any) -> Any:
    if rest["range"] is not None:
        return rest["range"]
    if rest["levels"] is not None:
        pairs = zip(parts, rest["levels"], strict=True)
        codes = [codes_of(column, level, style) for (column, _, style), level in pairs]
        return pd.MultiIndex(rest["levels"], codes, names=rest["names"])
    column, dtype, style = parts[0]
    values = decode(column, dtype, style, memory)
    index = pd.Index(values, dtype, copy=False, name=rest["names"][0], tupleize_cols=False)
    return index if rest["freq"] is None else type(index)(index, freq=rest["freq"])


def _frame(arrays: list[Any], rows: int) -> Any:
    index = pd.RangeIndex(rows)
    columns = {at: pd.Series(a, index, a.dtype, copy=False) for at, a in enumerate(arrays)}
    return pd.DataFrame(columns, index, copy=len(arrays) > _WIDE)


def load(stored: Stored) -> Any:
    if stored.format != "arrow":
        return _decoded(stored, arrow_files.read(stored), None)
    own = bytearray(stored.data) if stored.data else private_copy(stored.path)
    memory = np.frombuffer(own, np.uint8)
    return _decoded(stored, arrow_files.read(stored, pa.py_buffer(memory)), memory)


def head(stored: Stored) -> Head:
    first, total = arrow_files.head(stored)
    return Head(_decoded(stored, first, None, first.num_rows), total)


def _decoded(stored: Stored, table: Any, memory: Any, rows: int | None = None) -> Any:
    """`table` has the file's columns: whole, or their first `rows`."""
    rest = pickle.loads(b64decode(stored.label["pandas"]))
    if rows and rest["range"] is not None:
        rest["range"] = rest["range"][:rows]
    parts = [(column, *form) for column, form in zip(table.columns, rest["forms"], strict=True)]
    width = 1 if stored.kind == "pandas.Series" else len(rest["labels"])
    first = len(parts) - width - stored.label["hidden"]
    index = _index(parts[:first] + parts[first + width :], rest, memory)
    arrays = [decode(c, dtype, style, memory) for c, dtype, style in parts[first : first + width]]
    if stored.kind == "pandas.Series":
        value = pd.Series(arrays[0], index, arrays[0].dtype, rest["labels"], copy=False)
    else:
        value = _frame(arrays, len(index))
        value.index, value.columns = index, rest["labels"]
    value.attrs, value.flags.allows_duplicate_labels = rest["attrs"], rest["duplicates"]
    return value


def to_arrow(value: Any) -> Any:
    return _encoded(value, exact=False)[0]


def _converted(column: Any) -> Any:
    """What pyarrow gives, except where that turns integers into floats or a NaN into a null."""
    kind = column.type
    if pa.types.is_nested(kind):
        return np.fromiter(column.to_pylist(), object, len(column))
    if column.null_count and pa.types.is_integer(kind):
        return pd.api.types.pandas_dtype(str(kind).title().replace("Ui", "UI")).__from_arrow__(
            column
        )
    if column.null_count and pa.types.is_floating(kind):
        if np.isnan(column.drop_null().to_numpy()).any():
            return pd.arrays.ArrowExtensionArray(column)
    if pa.types.is_dictionary(kind):  # polars' codes are unsigned, and pandas' are not.
        column = column.cast(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))
    series = column.to_pandas()
    return series.to_numpy(copy=True) if isinstance(series.dtype, np.dtype) else series.array.copy()


def from_arrow(table: Any, kind: str) -> Any:
    frame = _frame([_converted(column) for column in plain(table).columns], table.num_rows)
    frame.columns = table.column_names
    return frame.iloc[:, 0] if kind == "pandas.Series" else frame


def split(frame: Any, columns: list[str]) -> Parts:
    levels = [name for name in frame.index.names if name is not None]
    require_columns(columns, [*frame.columns, *levels])
    # Row numbers would tell which other keys were in the call.
    is_numbered = _only_numbers_rows(frame.index)
    by = [frame[n] if n in frame.columns else frame.index.get_level_values(n) for n in columns]
    yield (), frame.iloc[:0].reset_index(drop=True) if is_numbered else frame.iloc[:0]
    for key, part in frame.groupby(by, sort=False, observed=True, dropna=False):
        yield key, part.reset_index(drop=True) if is_numbered else part


def stack(frames: Sequence[Any], columns: Mapping[str, Sequence[Any]]) -> Any:
    """`columns` has each frame's key. One that a frame has already is left as it is."""
    parts = []
    for place, frame in enumerate(frames):
        present = {*frame.columns, *frame.index.names}
        parts.append(
            frame.assign(**{n: keys[place] for n, keys in columns.items() if n not in present})
        )
    filled = [part for part in parts if len(part)] or parts[
        :1
    ]  # An empty one's types mean nothing.
    return pd.concat(filled, ignore_index=all(_only_numbers_rows(part.index) for part in filled))
