"""One pandas column, or index level, to Arrow and back."""

from __future__ import annotations

import io
import pickle
import sys
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from barca.values import Unsuited
from barca_frames.rows import column_of, is_simple

# How a column of objects gets its cells back.
VALUES, NAN_FOR_NULL, ARRAYS = "values", "nan", "arrays"
_EXTENSIONS = (pd.StringDtype, pd.DatetimeTZDtype, pd.ArrowDtype)
_MASKED_DTYPES = frozenset({
    pd.BooleanDtype, pd.Float32Dtype, pd.Float64Dtype, pd.Int8Dtype, pd.Int16Dtype, pd.Int32Dtype,
    pd.Int64Dtype, pd.UInt8Dtype, pd.UInt16Dtype, pd.UInt32Dtype, pd.UInt64Dtype,
})  # fmt: skip


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        package = str(getattr(value, "__module__", "")).partition(".")[0]
        if isinstance(value, type) and package not in _PACKAGES:
            raise Unsuited(f"it holds a {value.__name__}")
        return NotImplemented


_PACKAGES = {"pandas", "numpy", "pyarrow", "dateutil", "pytz", *sys.stdlib_module_names} - {
    "__main__"
}


def pickled(value: Any) -> bytes:
    """The same bytes for equal values of the same types. It refuses the project's own classes."""
    pickler = _Pickler(out := io.BytesIO(), protocol=4)
    pickler.fast = True  # No memo, which would tell one string in two places from two strings.
    pickler.dump(value)
    return out.getvalue()


def _objects(name: str, cells: list[Any], exact: bool) -> tuple[Any, str]:
    if is_simple(cells):
        return column_of(name, cells), VALUES
    present = [None if (type(cell) is float and cell != cell) else cell for cell in cells]
    if not exact:
        return column_of(name, [None if c is pd.NA or c is pd.NaT else c for c in present]), VALUES
    column, wanted = pa.chunked_array([column_of(name, present)]), pickled(cells)
    for style in (VALUES, NAN_FOR_NULL, ARRAYS):
        if pickled(_cells(column, style).tolist()) == wanted:
            return column, style
    raise ValueError(f"its objects would change as {column.type}")


def _cells(column: Any, style: str) -> Any:
    if style == ARRAYS:
        return deepcopy(column.to_numpy()).astype(object)
    if column.type in (pa.string(), pa.binary()):
        cells = column.to_numpy()
    else:
        cells = np.fromiter(column.to_pylist(), object, len(column))
    if style == NAN_FOR_NULL:
        cells[column.is_null().to_numpy()] = np.nan
    return cells


def _whole(column: Any) -> Any:
    """Chunks would cut the other columns up too, and those could then not be mapped."""
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _shown(categories: Any) -> Any:
    """The bins of `pd.cut` as text, since other libraries have categories of plain values only."""
    is_binned = isinstance(categories, pd.IntervalIndex)
    return pd.Index(list(map(str, categories)), object) if is_binned else categories


def _extension(name: str, values: Any, exact: bool) -> tuple[Any, str]:
    """pandas' own Arrow types for periods and intervals mean nothing to another library."""
    dtype, array = values.dtype, getattr(values, "array", values)
    if isinstance(dtype, pd.CategoricalDtype):
        labels, style = encode(name, _shown(dtype.categories), exact)
        options = {"mask": array.codes < 0, "ordered": dtype.ordered}
        return pa.DictionaryArray.from_arrays(array.codes, _whole(labels), **options), style
    if isinstance(dtype, pd.IntervalDtype):
        ends = [encode(name, end, exact)[0] for end in (array.left, array.right)]
        return pa.StructArray.from_arrays(
            ends, ["left", "right"], mask=pa.array(array.isna())
        ), VALUES
    if isinstance(dtype, pd.PeriodDtype):
        column = pa.array(list(map(str, array)), pa.string(), mask=array.isna())
        if exact and not decode(pa.chunked_array([column]), dtype, VALUES).equals(array):
            raise ValueError("its periods cannot be read back from text")
        return column, VALUES
    if exact and not (isinstance(dtype, _EXTENSIONS) or type(dtype) in _MASKED_DTYPES):
        raise TypeError(f"its dtype is {dtype}")
    return _whole(pa.array(array)), VALUES


def encode(name: str, values: Any, exact: bool) -> tuple[Any, str]:
    """An array, a Series or an Index as an Arrow array, and how to decode it. NaN becomes null."""
    dtype = values.dtype
    try:
        name.encode()  # Arrow's names are UTF-8.
        if not isinstance(dtype, np.dtype):
            return _extension(name, values, exact)
        array = np.asarray(values)
        if dtype.kind == "O":
            return _objects(name, array.tolist(), exact)
        if dtype.kind not in "biufmM":
            raise TypeError(f"its dtype is {dtype}")
        # Looking for NaN first is several times faster than having Arrow mark none.
        has_nan = dtype.kind == "f" and len(array) and np.isnan(array.min())
        return pa.array(array, from_pandas=bool(has_nan or dtype.kind in "mM")), VALUES
    except (pa.ArrowException, TypeError, ValueError, RecursionError) as error:
        raise Unsuited(f"the column '{name}' has no exact Arrow form: {error}") from None


def codes_of(column: Any, labels: Any, style: str) -> Any:
    """Each value's place in the index `labels`, or -1 for a null."""
    if not len(column):
        return np.empty(0, int)
    array = column.combine_chunks()
    if not pa.types.is_dictionary(array.type):
        try:
            array = array.dictionary_encode()
        except pa.ArrowNotImplementedError:  # Intervals, for one, which may also overlap.
            cells = pd.Index(list(decode(column, labels.dtype, style)), object, tupleize_cols=False)
            return labels.astype(object).get_indexer(cells)
    present = decode(pa.chunked_array([array.dictionary]), labels.dtype, style)
    found = pd.Index(present, dtype=labels.dtype, tupleize_cols=False)
    places = np.arange(len(labels)) if found.equals(labels) else labels.get_indexer(found)
    return np.append(places, -1)[array.indices.cast(pa.int64()).fill_null(-1).to_numpy()]


def decode(column: Any, dtype: Any, style: str, memory: Any = None) -> Any:
    """A writable array. Numbers are used where they lie, if that is in the Arrow buffer `memory`."""
    if not isinstance(dtype, np.dtype):
        return _decode_extension(column, dtype, style)
    if dtype.kind == "O":
        return _cells(column, style)
    if column.num_chunks != 1:
        return np.require(column.to_numpy(), dtype, "W")
    chunk = column.chunk(0)
    if memory is not None and dtype.kind != "b" and len(chunk) and not chunk.null_count:
        start = chunk.buffers()[1].address - memory.address
        if 0 <= start < memory.size:
            return np.frombuffer(memory, dtype, len(chunk), start)
    return np.require(chunk.to_numpy(zero_copy_only=False), dtype, "W")


def _decode_extension(column: Any, dtype: Any, style: str) -> Any:
    if isinstance(dtype, pd.StringDtype):  # Its array is a new one, and needs no copy.
        return dtype.__from_arrow__(column)
    if isinstance(dtype, pd.CategoricalDtype):
        return pd.Categorical.from_codes(
            codes_of(column, _shown(dtype.categories), style), dtype=dtype
        )
    if isinstance(dtype, pd.IntervalDtype):
        left, right = [decode(end, dtype.subtype, VALUES) for end in column.flatten()]
        return pd.arrays.IntervalArray.from_arrays(left, right, dtype.closed, dtype=dtype)
    if isinstance(dtype, pd.PeriodDtype):
        return pd.array(column.to_pylist(), dtype)
    if isinstance(dtype, pd.Float32Dtype | pd.Float64Dtype):  # pandas would take a NaN for NA.
        numbers = np.require(column.to_numpy(), dtype.numpy_dtype, "W")
        return pd.arrays.FloatingArray(numbers, np.require(column.is_null().to_numpy(), bool, "W"))
    return dtype.__from_arrow__(column).copy()
