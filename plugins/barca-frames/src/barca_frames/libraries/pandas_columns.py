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

from barca.runtime.values import Unsuited
from barca_frames.rows import column_of, is_simple

# How a column of objects gets its cells back.
VALUES, NAN_FOR_NULL, ARRAYS = "values", "nan", "arrays"
_EXTENSIONS = (pd.StringDtype, pd.DatetimeTZDtype, pd.ArrowDtype, pd.PeriodDtype, pd.IntervalDtype)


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


def encode(name: str, values: Any, exact: bool) -> tuple[Any, str]:
    """A Series or an Index as an Arrow array, and how to decode it. NaN becomes null."""
    dtype = values.dtype
    try:
        if isinstance(dtype, pd.CategoricalDtype):
            labels, style = encode(name, dtype.categories, exact)
            labels = labels.combine_chunks() if isinstance(labels, pa.ChunkedArray) else labels
            codes = values.array.codes
            return pa.DictionaryArray.from_arrays(
                codes, labels, mask=codes < 0, ordered=dtype.ordered
            ), style
        if not isinstance(dtype, np.dtype):
            masked = type(dtype).__module__.startswith("pandas") and dtype.kind in "biuf"
            if exact and not (
                isinstance(dtype, _EXTENSIONS) or (masked and hasattr(dtype, "numpy_dtype"))
            ):
                raise TypeError(f"its dtype is {dtype}")
            column = pa.array(values.array)
            # Chunks would cut the other columns up too, and those could then not be mapped.
            return column.combine_chunks() if isinstance(
                column, pa.ChunkedArray
            ) else column, VALUES
        array = values.to_numpy()
        if dtype.kind == "O":
            return _objects(name, array.tolist(), exact)
        if dtype.kind not in "biufmM":
            raise TypeError(f"its dtype is {dtype}")
        # Looking for NaN first is several times faster than having Arrow mark none.
        has_gaps = dtype.kind in "mM" or (
            dtype.kind == "f" and len(array) and np.isnan(array.min())
        )
        return pa.array(array, from_pandas=bool(has_gaps)), VALUES
    except (pa.ArrowException, TypeError, ValueError, RecursionError) as error:
        raise Unsuited(f"the column '{name}' has no exact Arrow form: {error}") from None


def codes_of(column: Any, labels: Any, style: str) -> Any:
    """Each value's place in the index `labels`, or -1 for a null."""
    array = column.combine_chunks()
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    present = decode(pa.chunked_array([array.dictionary]), labels.dtype, style)
    found = pd.Index(present, dtype=labels.dtype, tupleize_cols=False)
    places = np.arange(len(labels)) if found.equals(labels) else labels.get_indexer(found)
    return np.append(places, -1)[array.indices.cast(pa.int64()).fill_null(-1).to_numpy()]


def decode(column: Any, dtype: Any, style: str, memory: Any = None) -> Any:
    """A writable array. Numbers are used where they lie, if that is in the byte array `memory`."""
    if isinstance(dtype, pd.CategoricalDtype):
        return pd.Categorical.from_codes(codes_of(column, dtype.categories, style), dtype=dtype)
    if not isinstance(dtype, np.dtype):
        return dtype.__from_arrow__(column).copy()
    if dtype.kind == "O":
        return _cells(column, style)
    array = (
        column.chunk(0).to_numpy(zero_copy_only=False)
        if column.num_chunks == 1
        else column.to_numpy()
    )
    start = -1 if memory is None else array.ctypes.data - memory.ctypes.data
    if 0 <= start < len(memory if memory is not None else ()):
        return memory[start : start + array.nbytes].view(dtype)
    return np.require(array, dtype, "W")
