"""Python values as Arrow columns, with every value checked."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date
from itertools import chain
from types import NoneType
from typing import Any

import pyarrow as pa

# A column of one of these types, and None, comes back from Arrow as it was.
SIMPLE = (str, bytes, bool, int, float, date, NoneType)


def is_simple(values: Any) -> bool:
    kinds = set(map(type, values)) - {NoneType}
    return len(kinds) <= 1 and kinds.issubset(SIMPLE)


def _equal(given: Any, back: Any) -> bool:
    """A dict may come back with the keys that others in its column have, set to None."""
    if isinstance(back, dict):
        return isinstance(given, Mapping) and all(_equal(given.get(k), v) for k, v in back.items())
    if isinstance(back, list):
        return not isinstance(given, str | set) and all(map(_equal, given, back))
    if isinstance(given, bool) != isinstance(back, bool) and type(given) in SIMPLE:
        return False
    return bool(given == back or (given != given and (back is None or back != back)))


def column_of(name: str, values: list[Any]) -> Any:
    try:
        column = pa.array(values)
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"the values of the column '{name}' have no one type: {error}") from None
    if not is_simple(values) and not all(map(_equal, values, column.to_pylist())):
        raise ValueError(f"the values of the column '{name}' would change as {column.type}")
    return column


def table_of_rows(value: Any) -> Any:
    """From a list of dicts, or a dict of equally long lists."""
    if isinstance(value, pa.RecordBatch):
        return pa.Table.from_batches([value])
    if isinstance(value, list | tuple) and all(isinstance(row, Mapping) for row in value):
        names = dict.fromkeys(chain.from_iterable(value))
        columns = [[row.get(name) for row in value] for name in names]
    elif isinstance(value, Mapping) and all(isinstance(v, list | tuple) for v in value.values()):
        names, columns = dict.fromkeys(value), [list(column) for column in value.values()]
    else:
        raise TypeError("it is not a table, a list of dicts or a dict of lists")
    texts = [str(name) for name in names]
    return pa.table(list(map(column_of, texts, columns)), names=texts)
