"""What a pandas value has besides its cells, and how a file's label holds that."""

from __future__ import annotations

import pickle
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from barca.tuples import NamedTuple
from barca.values import Unsuited
from barca_frames.libraries.pandas_columns import pickled


class Form(NamedTuple):
    """How one of the file's columns is decoded."""

    dtype: Any
    style: str


class Layout(NamedTuple):
    forms: list[Form]
    labels: Any  # A frame's `columns`, or a series' `name`.
    range: Any  # The index, if it is a `RangeIndex`.
    levels: list[Any] | None = None
    names: Sequence[Any] = (None,)  # Of the index's levels.
    freq: Any = None
    attrs: Mapping[Any, Any] = {}
    duplicates: bool = True  # Whether labels may repeat.


def layout_of(value: Any, forms: list[Form]) -> Layout:
    index = value.index
    return Layout(
        forms,
        labels=value.name if isinstance(value, pd.Series) else value.columns,
        range=index if type(index) is pd.RangeIndex else None,
        levels=list(index.levels) if isinstance(index, pd.MultiIndex) else None,
        names=list(index.names),
        freq=index.freq if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) else None,
        attrs=value.attrs,
        duplicates=value.flags.allows_duplicate_labels,
    )


def to_label(layout: Layout) -> Any:
    """Any change to this changes each frame's digest, and so reruns what is below it."""
    with suppress(_Unusual):
        return _spelled_out(layout)
    try:
        packed = pickled({**layout._asdict(), "forms": list(map(tuple, layout.forms))})
    except (pickle.PicklingError, AttributeError, TypeError, ValueError, RecursionError) as error:
        raise Unsuited(f"its labels or attrs cannot be stored: {error}") from None
    return b64encode(packed).decode()


def from_label(label: Any) -> Layout:
    if isinstance(label, str):
        fields = pickle.loads(b64decode(label))
        return Layout(**{**fields, "forms": [Form(*form) for form in fields["forms"]]})
    forms, labels, kind, rows = label
    return Layout(
        [Form(_dtype(name), style) for name, style in forms],
        _labels(tuple(labels), kind).copy(deep=True),
        pd.RangeIndex(*rows) if rows else None,
    )


# The usual frame's layout is JSON, since to pickle it takes longer than all of a small one's cells.


class _Unusual(Exception):
    pass


def _spelled_out(layout: Layout) -> list[Any]:
    labels, rows = layout.labels, layout.range
    has_no_more = layout.levels is layout.freq is None and layout.duplicates and not layout.attrs
    has_names = len(layout.names) != 1 or layout.names[0] is not None
    if type(labels) is not pd.Index or labels.name is not None or has_names or not has_no_more:
        raise _Unusual
    texts = labels.tolist()
    if not all(type(text) is str for text in texts):
        raise _Unusual
    forms = [(_name_of(dtype), style) for dtype, style in layout.forms]
    span = None if rows is None else (rows.start, rows.stop, rows.step)
    return [forms, texts, _name_of(labels.dtype), span]


def _name_of(dtype: Any) -> str:
    """Not pandas' own name, whose meaning depends on its version and its options."""
    if isinstance(dtype, np.dtype) and dtype.metadata is None:
        return dtype.str
    if type(dtype) is pd.StringDtype and dtype.storage in ("python", "pyarrow"):
        return f"{dtype.storage} {'NA' if dtype.na_value is pd.NA else 'nan'}"
    raise _Unusual


@cache
def _dtype(name: str) -> Any:
    storage, _, missing = name.partition(" ")
    if not missing:
        return np.dtype(name)
    return pd.StringDtype(storage) if missing == "NA" else pd.StringDtype(storage, np.nan)


@lru_cache(64)
def _labels(texts: tuple[str, ...], kind: str) -> Any:
    return pd.Index(list(texts), _dtype(kind))
