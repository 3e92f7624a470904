"""Tables as plain CSV, which is accepted only if reading it back gives the same table."""

from __future__ import annotations

import io
from typing import Any

import pyarrow as pa

from barca.values import Artifact, Unsuited, Writer
from barca_frames import library
from barca_frames.arrow_types import cast, is_text, plain
from barca_frames.csv_text import read_csv, write_csv
from barca_frames.hashing import hash_value
from barca_frames.stored import exact_kind

_USUAL = "pandas.DataFrame"
_TEXT_IN_ARROW = ("UUID", "JSON", "UHUGEINT", "BIGNUM", "BIT", "TIME WITH TIME ZONE")


def _as_read(leaf: Any, kind: str) -> Any:
    """The type that a column may come back with, and still be the same to its library."""
    if leaf == pa.large_string() and not kind.startswith("pyarrow."):
        return pa.string()
    # A relation gives Python the same rows, whatever the width of its integers.
    return pa.int64() if kind.startswith("duckdb.") and pa.types.is_integer(leaf) else leaf


def _likeness(value: Any) -> str:
    """Text that is equal for equal tables. Each type of cell that CSV gives has an exact `repr`."""
    if type(value) in (list, tuple):
        return f"({','.join(map(_likeness, value))})"
    if value is None or type(value) is str:
        return repr(value)
    return hash_value(value, _likeness) or f"{type(value)}{value!r}"


def dump(value: Any, out: Writer) -> None:
    kind = exact_kind(value)
    for column_type in map(str, value.types) if kind.startswith("duckdb.") else ():
        if column_type in _TEXT_IN_ARROW:
            raise Unsuited(
                f"CSV would change {column_type} to text (a CSV @sink exports any table)"
            )
    table = plain(library(kind).to_arrow(value))
    write_csv(table, text := io.BytesIO())
    back = read_csv(text.getvalue())
    if kind.startswith("pandas."):
        same = _likeness(library(kind).from_arrow(back, kind)) == _likeness(value)
    else:
        table = cast(table, lambda leaf: _as_read(leaf, kind))
        same = _likeness(back) == _likeness(table)
    if not same:
        pairs = zip(table.schema, back.schema.types, strict=False)
        changed = [
            f"'{a.name}' from {a.type} to {b}" for a, b in pairs if a.type != b and not is_text(b)
        ]
        what = ", ".join(changed) or "its index, labels or types"
        raise Unsuited(f"CSV would change {what} (a CSV @sink exports any table)")
    out.variant = "" if kind == _USUAL else kind
    out.write(text.getbuffer())


def load(artifact: Artifact) -> Any:
    kind = artifact.variant or _USUAL
    return library(kind).from_arrow(read_csv(artifact.read()), kind)
