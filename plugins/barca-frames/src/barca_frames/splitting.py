"""Splits the table that a batched function returns into one for each key, of the same kind."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from barca.errors import StepFailed
from barca_frames import library
from barca_frames.stored import table_kind

Parts = Iterator[tuple[tuple[Any, ...], Any]]  # First one with no key and no rows, then each key's.


def split_table(value: Any, columns: Sequence[str]) -> Parts | None:
    kind = table_kind(value)
    if not kind or kind.endswith("Series"):
        return None
    parts: Parts = library(kind).split(value, list(columns))
    return parts


def require_columns(columns: Sequence[str], present: Sequence[object]) -> None:
    for name in columns:
        if name not in present:
            raise StepFailed(
                f"the batched function's table has no column '{name}' to split it into keys by",
                f"Add that column. It has: {', '.join(map(str, present)) or '(none)'}.",
            )
