"""pandas frames and series: the values as Arrow columns, and all else in the file's label.

A file has the index levels that mean something, then the columns, then any mere row numbers.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from barca.tuples import NamedTuple
from barca_frames import arrow_files
from barca_frames.arrow_types import plain
from barca_frames.labels import Label, NewFile
from barca_frames.libraries.pandas_columns import codes_of, decode, encode
from barca_frames.libraries.pandas_layout import Form, Layout, from_label, layout_of, to_label
from barca_frames.mapping import private_copy
from barca_frames.splitting import Parts, require_columns
from barca_frames.stored import Stored
from barca_views.jsonable import distinct
from barca_views.previews import Head

try:
    from pandas.api.internals import create_dataframe_from_blocks
except ImportError:  # It came with pandas 3.
    create_dataframe_from_blocks = None

_WIDE = 50  # Past 100 separate arrays pandas warns, so a wide frame's are copied together.


class _Encoded(NamedTuple):
    table: Any
    forms: list[Form]
    hidden: int  # How many of the table's columns, at its end, are row numbers.


def _only_numbers_rows(index: Any) -> bool:
    return index.dtype.kind in "iu" and index.name is None


def _columns_of(frame: Any) -> list[Any]:
    """To make a Series of a short column takes longer than to encode it."""
    if hasattr(frame, "_iter_column_arrays"):
        return list(frame._iter_column_arrays())
    return [series for _, series in frame.items()]


def _encoded(value: Any, exact: bool) -> _Encoded:
    frame = value.to_frame() if isinstance(value, pd.Series) else value
    index = frame.index
    data = list(zip(map(str, frame.columns.tolist()), _columns_of(frame), strict=True))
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
    forms = [Form(values.dtype, style) for values, (_, style) in zip(parts, encoded, strict=True)]
    table = pa.Table.from_arrays([column for column, _ in encoded], names)
    return _Encoded(table, forms, len(hidden))


def write(value: Any, file: NewFile, format: str) -> Label:
    table, forms, hidden = _encoded(value, exact=True)
    layout = to_label(layout_of(value, forms))
    label = arrow_files.write(table.schema, [table], file, format)
    return {**label, "hidden": hidden, "pandas": layout}


def _index(parts: list[Any], layout: Layout, memory: Any) -> Any:
    if layout.range is not None:
        return layout.range
    if layout.levels is not None:
        pairs = zip(parts, layout.levels, strict=True)
        codes = [codes_of(column, level, style) for (column, _, style), level in pairs]
        return pd.MultiIndex(layout.levels, codes, names=layout.names)
    column, dtype, style = parts[0]
    values = decode(column, dtype, style, memory)
    index = pd.Index(values, dtype, copy=False, name=layout.names[0], tupleize_cols=False)
    return index if layout.freq is None else type(index)(index, freq=layout.freq)


def _frame(arrays: list[Any], index: Any, labels: Any) -> Any:
    """The arrays are taken as they are, with no guess at their types."""
    if create_dataframe_from_blocks:
        blocks = [
            (array[np.newaxis] if isinstance(array, np.ndarray) else array, np.array([place]))
            for place, array in enumerate(arrays)
        ]
        frame = create_dataframe_from_blocks(blocks, index, labels)
    else:
        rows = pd.RangeIndex(len(index))
        columns = {at: pd.Series(a, rows, a.dtype, copy=False) for at, a in enumerate(arrays)}
        frame = pd.DataFrame(columns, rows, copy=False)
        frame.index, frame.columns = index, labels
    return frame.copy() if len(arrays) > _WIDE else frame


def load(stored: Stored) -> Any:
    if stored.format != "arrow":
        return _decoded(stored, arrow_files.read(stored), None)
    memory = pa.py_buffer(bytearray(stored.data) if stored.data else private_copy(stored.path))
    return _decoded(stored, arrow_files.read(stored, memory), memory)


def head(stored: Stored) -> Head:
    first, total = arrow_files.head(stored)
    return Head(_decoded(stored, first, None, first.num_rows), total)


def _decoded(stored: Stored, table: Any, memory: Any, rows: int | None = None) -> Any:
    """`table` has the file's columns: whole, or their first `rows`."""
    layout = from_label(stored.label["pandas"])
    if rows and layout.range is not None:
        layout = layout._replace(range=layout.range[:rows])
    parts = [(column, *form) for column, form in zip(table.columns, layout.forms, strict=True)]
    width = 1 if stored.kind == "pandas.Series" else len(layout.labels)
    first = len(parts) - width - stored.label["hidden"]
    index = _index(parts[:first] + parts[first + width :], layout, memory)
    arrays = [decode(c, dtype, style, memory) for c, dtype, style in parts[first : first + width]]
    if stored.kind == "pandas.Series":
        value = pd.Series(arrays[0], index, arrays[0].dtype, layout.labels, copy=False)
    else:
        value = _frame(arrays, index, layout.labels)
    value.attrs, value.flags.allows_duplicate_labels = layout.attrs, layout.duplicates
    return value


def to_arrow(value: Any) -> Any:
    return _encoded(value, exact=False).table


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
    arrays = [_converted(column) for column in plain(table).columns]
    frame = _frame(arrays, pd.RangeIndex(table.num_rows), pd.Index(table.column_names))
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
