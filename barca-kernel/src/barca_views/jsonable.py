"""The nearest thing to a value that strict JSON can hold, for showing and exporting."""

from __future__ import annotations

import dataclasses
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from math import isfinite
from typing import Any, BinaryIO, NoReturn


def _pandas_rows(frame: Any) -> Any:
    """The index is left out where it only numbers the rows."""
    if frame.index.names != [None] or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index(allow_duplicates=True)
    names = distinct([str(name) for name in frame.columns])
    return [dict(zip(names, row, strict=True)) for row in frame.itertuples(False, None)]


def _items(array: Any) -> Any:
    if hasattr(array, "iloc") and array.index.dtype.kind not in "iu":  # A Series with labels.
        return array.to_dict() if array.index.is_unique else array.to_frame()
    is_time = type(array).__module__ == "numpy" and array.dtype.kind == "M"
    return (array.astype(str) if is_time else array).tolist()  # Nanoseconds would be integers.


def distinct(names: list[str], mark: str = "'") -> list[str]:
    """With a mark on each repeat: `1` and `"1"` are both "1", and neither may hide the other."""
    found: dict[str, None] = {}
    for name in names:
        while name in found:
            name += mark
        found[name] = None
    return list(found)


# How tables, arrays and models of well-known libraries give up their contents.
_EXPORTS: dict[str, Callable[[Any], Any]] = {
    "to_arrow_table": lambda relation: relation.to_arrow_table(),
    "to_dicts": lambda table: table.to_dicts(),
    "sink_ipc": lambda lazy_frame: lazy_frame.collect(),
    "read_next_batch": lambda reader: reader.read_all(),
    "to_pylist": lambda table: table.to_pylist(),
    "itertuples": _pandas_rows,
    "tolist": _items,
    "to_list": lambda series: series.to_list(),
    "model_dump": lambda model: model.model_dump(),
    "isoformat": lambda moment: moment.isoformat(),
}
# The same for a type whose own method would change its values. Plugins add to it.
exporters: dict[type, Callable[[Any], Any]] = {}


def jsonable(value: Any, other: Callable[[Any], Any] = repr, depth: int = 0) -> Any:
    """NaN and infinities become null. `other` deals with what has no natural form."""

    def inner(item: Any) -> Any:
        return jsonable(item, other, depth + 1)

    kind = type(value)
    if value is None or kind in (str, int, bool):
        return value
    if isinstance(value, float):
        return float(value) if isfinite(value) else None
    if kind.__name__ in ("NAType", "NaTType"):
        return None
    if kind.__module__ == "decimal" and kind.__name__ == "Decimal":
        return _number(value)
    if kind.__name__ == "MonthDayNano":  # Arrow's interval, as ISO 8601 writes it.
        seconds = f"{value.nanoseconds / 1e9:.9f}".rstrip("0").rstrip(".")
        return f"P{value.months}M{value.days}DT{seconds}S"
    if depth > 100 or isinstance(value, type):
        return other(value)
    if isinstance(value, Enum):
        return inner(value.value)
    if isinstance(value, Mapping):
        names = distinct([key if type(key) is str else str(inner(key)) for key in value])
        return dict(zip(names, map(inner, value.values()), strict=True))
    if isinstance(value, set | frozenset):
        return sorted(map(inner, value), key=lambda item: (type(item).__name__, _sortable(item)))
    if isinstance(value, list | tuple | range) or kind.__name__ == "deque":
        return [inner(item) for item in value]
    if dataclasses.is_dataclass(value):
        return {
            field.name: inner(getattr(value, field.name)) for field in dataclasses.fields(value)
        }
    if kind in exporters:
        return inner(exporters[kind](value))
    for method, export in _EXPORTS.items():
        if hasattr(kind, method):
            return inner(export(value))
    if isinstance(value, str) or kind.__module__.partition(".")[0] in (
        "datetime",
        "uuid",
        "pathlib",
    ):
        return str(value)
    return other(value)


def _refuse(value: Any) -> NoReturn:
    from barca.values import Unsuited, type_name

    raise Unsuited(f"JSON cannot hold a {type_name(value)}")


@contextmanager
def long_integers() -> Iterator[None]:
    """Lift Python's limit on the digits that it prints. Steps run with that limit in place."""
    limit = sys.get_int_max_str_digits()
    sys.set_int_max_str_digits(0)
    try:
        yield
    finally:
        sys.set_int_max_str_digits(limit)


@long_integers()
def write_json(value: Any, file: BinaryIO, lines: bool) -> None:
    """With `lines`, a line for each item of a list."""
    plain = jsonable(value, _refuse)
    for row in plain if lines and isinstance(plain, list) else [plain]:
        file.write(json.dumps(row).encode() + b"\n")


def _number(decimal: Any) -> Any:
    """A decimal is a JSON number wherever that keeps its value, and otherwise text."""
    if not decimal.is_finite():
        return None
    if decimal.as_tuple().exponent == 0:
        return int(decimal)
    return float(decimal) if type(decimal)(str(float(decimal))) == decimal else str(decimal)


def _sortable(item: Any) -> Any:
    return item if isinstance(item, str | int | float) else repr(item)
