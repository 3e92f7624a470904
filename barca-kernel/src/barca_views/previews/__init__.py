"""A small description of a stored value, however large that is, for the UI and the terminal.

Its `shape` is `table`, `text`, `too_large` or `unavailable`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from barca.errors import BarcaError, Unloadable
from barca.jobs import Call
from barca.tuples import NamedTuple
from barca_views import Document

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import Graph, NodeSpec
    from barca.records import Result

ROWS = 50
LOAD_LIMIT = 32 << 20


class Head(NamedTuple):
    """The annotation that asks `barca_read_as` for a table's first `ROWS` rows, and its answer."""

    table: Any  # Of pandas, polars, pyarrow or DuckDB.
    total_rows: int | None


def preview(
    kernel: Kernel, graph: Graph, node: NodeSpec | None, result: Result, limit: int = LOAD_LIMIT
) -> Document:
    """Only a worker opens the value, since loading one may run any code.

    A format that can only be loaded whole is not opened past `limit` bytes.
    """
    is_outdated = node is None or node.definition != result.definition
    call = Call(f"{__name__}.worker:describe", [result.blob, limit, is_outdated])
    try:
        found: Document = kernel.call(graph, node, call)
    except BarcaError as error:
        problem: str = error.details.get("problem", "")
        if is_outdated and isinstance(error, Unloadable) and problem.startswith("cannot be loaded"):
            error = BarcaError(
                f"earlier code made this result, and the present code cannot load it: {problem}",
                "Get the node again, or bring back the class that the result holds.",
            )
        return {"shape": "unavailable", **error.envelope}
    return found
