"""What `barca.get` and its kin take and give. Only type checkers import this."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict

from barca.keys import SelectionText
from barca.runs import BatchText

Path = str | PathLike[str]
Target = str | Callable[..., object]  # A node's name or id, or its function.
Targets = Target | Sequence[Target]
Document = dict[str, Any]  # JSON, which callers index without narrowing.


class RunOptions(TypedDict, total=False):
    refresh: Targets
    refresh_all: bool
    cascade: bool
    partition: SelectionText
    failed: bool
    batch: BatchText | None
    params: Mapping[str, object] | Sequence[str]
    defer: str
    at: str | None


class CompareOptions(TypedDict, total=False):
    partition: SelectionText
    limit: int


class ChangeOptions(TypedDict, total=False):
    """Those of each operation that changes which results a node has."""

    partition: SelectionText
    reason: str
    dry_run: bool
    triggered_by: str


class PinOptions(ChangeOptions, total=False):
    at: str | None


class AcceptOptions(ChangeOptions, total=False):
    from_id: str | None
