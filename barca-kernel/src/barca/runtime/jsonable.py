"""The nearest thing to a value that strict JSON can hold, for showing and exporting."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from enum import Enum
from math import isfinite
from typing import Any

# How tables, arrays and models of well-known libraries give up their contents.
_EXPORTS: dict[str, Callable[[Any], Any]] = {
    "to_dicts": lambda table: table.to_dicts(),
    "to_pylist": lambda table: table.to_pylist(),
    "itertuples": lambda table: (table.reset_index() if any(table.index.names) else table).to_dict(
        "records"
    ),
    "tolist": lambda array: array.tolist(),
    "to_list": lambda series: series.to_list(),
    "model_dump": lambda model: model.model_dump(),
    "isoformat": lambda moment: moment.isoformat(),
}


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
    if depth > 100 or isinstance(value, type):
        return other(value)
    if isinstance(value, Enum):
        return inner(value.value)
    if isinstance(value, Mapping):
        return {key if type(key) is str else str(inner(key)): inner(v) for key, v in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(inner, value), key=lambda item: (type(item).__name__, _sortable(item)))
    if isinstance(value, list | tuple | range) or kind.__name__ == "deque":
        return [inner(item) for item in value]
    if dataclasses.is_dataclass(value):
        return {
            field.name: inner(getattr(value, field.name)) for field in dataclasses.fields(value)
        }
    for method, export in _EXPORTS.items():
        if hasattr(kind, method):
            return inner(export(value))
    if isinstance(value, str) or kind.__module__.partition(".")[0] in (
        "decimal",
        "uuid",
        "pathlib",
    ):
        return str(value)
    return other(value)


def _sortable(item: Any) -> Any:
    return item if isinstance(item, str | int | float) else repr(item)
