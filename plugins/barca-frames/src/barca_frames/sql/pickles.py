"""In a worker: reads pickled results, since that may run the project's code."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

from barca.values import type_name
from barca_views.jsonable import jsonable

if TYPE_CHECKING:
    from barca.model import NodeSpec
    from barca.protocols import StepRuntime
    from barca.records import Blob


def _refuse(value: Any) -> NoReturn:
    raise TypeError(f"it holds a {type_name(value)}")


def as_rows(runtime: StepRuntime, node: NodeSpec, blobs: list[Blob]) -> list[Any] | str:
    """Each value as JSON, or why one has no such form."""
    values = [runtime.load(node, blob) for blob in blobs]
    try:
        return [
            _refuse(v) if isinstance(v, set | frozenset) else jsonable(v, _refuse) for v in values
        ]
    except TypeError as error:
        return str(error)
