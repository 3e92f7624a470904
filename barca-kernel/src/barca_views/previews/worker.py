"""Opens a stored value for its preview."""

from __future__ import annotations

from typing import TYPE_CHECKING

from barca.errors import BarcaError
from barca.values import Artifact, Lost, type_name
from barca_views import Document
from barca_views.previews import Head
from barca_views.previews.tables import as_table, row_count
from barca_views.previews.texts import Printer

if TYPE_CHECKING:
    from barca.jobs import StepRuntime
    from barca.model import NodeSpec
    from barca.records import Blob


class _Unopened(Artifact):
    """A plugin that does not know `Head` may answer with the whole value, which is not wanted."""

    def load(self) -> None:
        return None


def describe(
    runtime: StepRuntime, node: NodeSpec | None, blob: Blob, limit: int, is_outdated: bool
) -> Document:
    printer = Printer(runtime.context.libraries if is_outdated else None)
    read_as = runtime.plugins.hook("barca_read_as")
    try:
        head = read_as(artifact=_Unopened(blob, runtime.values), annotation=Head, parameter="")
        if not isinstance(head, Head):
            if blob.size > limit:
                return {"shape": "too_large"}
            value = runtime.load(node, blob)
            head = Head(value, row_count(value))
        shown = as_table(head, printer) or printer.as_text(head.table)
    except (Lost, BarcaError):
        raise
    except Exception as error:
        raise BarcaError(
            f"the value cannot be shown: {type(error).__name__}: {error}",
            "The result itself is not affected. Read it with `barca.get` in Python.",
        ) from error
    return {"type": type_name(head.table), **shown}
