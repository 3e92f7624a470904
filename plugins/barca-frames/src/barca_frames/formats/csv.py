"""Tables as plain CSV, which is accepted only if reading it back gives the same table."""

from __future__ import annotations

import io
from typing import Any

import pyarrow as pa

from barca.runtime.values import Artifact, Unsuited, Writer
from barca_frames import library
from barca_frames.arrow_types import plain
from barca_frames.csv_text import read_csv, write_csv
from barca_frames.hashing import hash_value
from barca_frames.stored import exact_kind

_USUAL = "pandas.DataFrame"


def dump(value: Any, out: Writer) -> None:
    kind = exact_kind(value)
    table = plain(library(kind).to_arrow(value))
    write_csv(table, text := io.BytesIO())
    back = read_csv(text.getvalue())
    if kind.startswith("duckdb."):  # A relation gives Python the same rows, whatever the width.
        wide = [f.with_type(pa.int64()) if pa.types.is_integer(f.type) else f for f in table.schema]
        table = table.cast(pa.schema(wide))
    if kind.startswith("pandas."):
        same = hash_value(library(kind).from_arrow(back, kind)) == hash_value(value)
    else:
        same = hash_value(plain(back)) == hash_value(table.replace_schema_metadata())
    if not same:
        pairs = zip(table.schema, plain(back).schema, strict=False)
        changed = [f"'{a.name}' from {a.type} to {b.type}" for a, b in pairs if a.type != b.type]
        what = ", ".join(changed) or "its index, labels or dtypes"
        raise Unsuited(f"CSV would change {what}; a CSV @sink exports any table")
    out.variant = "" if kind == _USUAL else kind
    out.write(text.getbuffer())


def load(artifact: Artifact) -> Any:
    kind = artifact.variant or _USUAL
    return library(kind).from_arrow(read_csv(artifact.read()), kind)
