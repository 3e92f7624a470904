"""Digests of tables and arrays that depend on their values, and not on how memory is laid out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from barca.digests import digest, digest_bytes
from barca_frames import kind_of

Inner = Callable[[Any], str]  # Gives the digest of any value that another is made of.


def _array(array: Any, inner: Inner) -> str:
    import numpy as np

    if array.dtype.names:
        return inner((array.shape, [(name, array[name]) for name in array.dtype.names]))
    if array.dtype.kind not in "biufcmMSUV":
        return inner((str(array.dtype), array.shape, array.tolist()))
    if array.dtype.kind in "fc":  # There are many NaNs.
        array = np.where(np.isnan(array), np.nan, array).astype(array.dtype)
    return digest(array.dtype.str, repr(array.shape), digest_bytes(array.tobytes()))


def _arrow_column(column: Any, inner: Inner) -> str:
    import pyarrow as pa

    kind = column.type
    if pa.types.is_dictionary(kind):
        return inner((str(kind), _arrow_column(column.cast(kind.value_type), inner)))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_timestamp(kind):
        parts = column.is_null(), column.drop_null()
        return inner((str(kind), *[part.to_numpy(zero_copy_only=False) for part in parts]))
    if pa.types.is_duration(kind) or pa.types.is_time64(kind):  # Python's have no nanoseconds.
        return inner((str(kind), _arrow_column(column.cast(pa.int64()), inner)))
    return digest(str(kind), repr(column.to_pylist()))


def _arrow_table(table: Any, inner: Inner) -> str:
    from barca_frames.arrow_types import plain

    columns = [_arrow_column(column, inner) for column in plain(table).columns]
    return inner((table.column_names, table.num_rows, table.schema.metadata, columns))


def _pandas_values(values: Any) -> Any:
    """Of a Series or an Index."""
    import numpy as np

    dtype = values.dtype
    if hasattr(values, "levels"):
        return [_pandas_values(values.get_level_values(at)) for at in range(values.nlevels)]
    if isinstance(dtype, np.dtype):
        return values.to_numpy()
    if dtype.name == "category":
        return _pandas_values(dtype.categories), dtype.ordered, values.array.codes
    return repr(dtype), repr(values.tolist())


def _pandas_index(index: Any) -> Any:
    return list(index.names), _pandas_values(index)


def _pandas_frame(frame: Any, inner: Inner) -> str:
    columns = [_pandas_values(series) for _, series in frame.items()]
    return inner((_pandas_index(frame.columns), _pandas_index(frame.index), columns, frame.attrs))


def hash_value(value: Any, inner: Inner) -> str | None:
    """None for a type whose pickled parts are canonical already."""
    match kind := kind_of(type(value)):
        case "numpy.ndarray":
            return _array(value, inner)
        case "pandas.DataFrame":
            return _pandas_frame(value, inner)
        case "pandas.Series":
            return inner((kind, value.name, _pandas_frame(value.to_frame(0), inner)))
        case "polars.DataFrame" | "polars.Series":
            frame = value.to_frame() if kind == "polars.Series" else value
            return inner((kind, repr(frame.schema), _arrow_table(frame.to_arrow(), inner)))
        case "pyarrow.Table" | "pyarrow.RecordBatch":
            return _arrow_table(value, inner)
        case "polars.LazyFrame" | "duckdb.DuckDBPyRelation" | "pyarrow.RecordBatchReader":
            # Its plan says nothing of its rows, and it has been executed once already.
            raise TypeError(f"a {kind} is lazy")
    if kind.startswith("pyarrow.") and kind.endswith("Array"):
        return _arrow_column(value, inner)
    if kind.startswith("pandas.") and kind.endswith("Index"):
        return inner((_pandas_index(value),))
    return None
