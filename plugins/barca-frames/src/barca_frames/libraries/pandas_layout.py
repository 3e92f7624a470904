"""What a pandas value has besides its cells, and how a file's label holds that."""

from __future__ import annotations

import pickle
from base64 import b64decode, b64encode
from typing import Any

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
    levels: list[Any] | None
    names: list[Any]  # Of the index's levels.
    freq: Any
    attrs: dict[Any, Any]
    duplicates: bool  # Whether labels may repeat.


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


def to_text(layout: Layout) -> str:
    """Any change to these bytes changes each frame's digest, and so reruns what is below it."""
    try:
        packed = pickled({**layout._asdict(), "forms": list(map(tuple, layout.forms))})
    except (pickle.PicklingError, AttributeError, TypeError, ValueError, RecursionError) as error:
        raise Unsuited(f"its labels or attrs cannot be stored: {error}") from None
    return b64encode(packed).decode()


def from_text(text: str) -> Layout:
    fields = pickle.loads(b64decode(text))
    return Layout(**{**fields, "forms": [Form(*form) for form in fields["forms"]]})
