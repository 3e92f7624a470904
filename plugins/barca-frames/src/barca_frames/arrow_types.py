"""Arrow types as most of pyarrow, and most people, expect them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyarrow as pa


def is_text(kind: Any) -> bool:
    if pa.types.is_dictionary(kind):
        return is_text(kind.value_type)
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def retyped(kind: Any, change: Callable[[Any], Any]) -> Any:
    """A type with `change` applied to each of its leaves."""

    def inner(field: Any) -> Any:
        return field.with_type(retyped(field.type, change))

    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, retyped(kind.value_type, change), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct(map(inner, kind))
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field), kind.keys_sorted)
    if pa.types.is_large_list(kind):
        return pa.large_list(inner(kind.value_field))
    if pa.types.is_list(kind):
        return pa.list_(inner(kind.value_field))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(inner(kind.value_field), kind.list_size)
    return change(kind)


def leaves(schema: Any) -> list[tuple[str, Any]]:
    """(column name, type) for each type that has none inside it."""
    found = []
    for field in schema:
        kinds: list[Any] = []
        retyped(field.type, lambda kind: kinds.append(kind) or kind)  # type: ignore[func-returns-value]  # noqa: B023
        found += [(field.name, kind) for kind in kinds]
    return found


def cast(table: Any, change: Callable[[Any], Any]) -> Any:
    """A table or a batch with its leaf types changed. Raises if a value would change."""
    for place, field in enumerate(table.schema):
        if (wanted := retyped(field.type, change)) != field.type:
            table = table.set_column(place, field.with_type(wanted), table[place].cast(wanted))
    return table


def plain(table: Any) -> Any:
    """Without the view types that polars uses, which much of pyarrow cannot work on."""
    views = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}
    return cast(table, lambda kind: views.get(str(kind), kind))


def _duration(intervals: Any) -> Any:
    """Raises if there are months, which have no length."""
    import pyarrow.compute as pc

    raw = intervals.view(pa.binary(16))
    months, days, nanoseconds = [
        pc.binary_slice(raw, start, start + kind.byte_width).view(kind).cast(pa.int64())
        for start, kind in ((0, pa.int32()), (4, pa.int32()), (8, pa.int64()))
    ]
    if pc.any(pc.not_equal(months, 0)).as_py():
        raise pa.ArrowInvalid("an interval has months")
    whole_days = pc.multiply_checked(days, 86_400_000_000)
    return pc.add_checked(whole_days, pc.divide(nanoseconds, 1000)).cast(pa.duration("us"))


def ordinary(table: Any, columns: Any) -> Any:
    """DuckDB's sums as 64-bit integers, and its intervals as durations, where every value fits.

    `columns` has the name and SQL type of each, if DuckDB made the table.
    """
    for place, (name, kind) in enumerate(columns):
        with suppress(pa.ArrowInvalid):
            if kind == "HUGEINT":
                table = table.set_column(place, name, table[place].cast(pa.int64()))
            elif kind == "INTERVAL":
                chunks = [_duration(chunk) for chunk in table[place].chunks]
                table = table.set_column(place, name, pa.chunked_array(chunks, pa.duration("us")))
    return table
