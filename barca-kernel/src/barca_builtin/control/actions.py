"""What `pin`, `unpin`, `accept` and `forget` share: one commit, with its record in history."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from barca import keys
from barca.errors import UsageError
from barca.records import Changes, Json, RunRecord, RunStatus, storable
from barca.runs import new_run_id
from barca.tuples import NamedTuple
from barca_views import Document
from barca_views.control import Action
from barca_views.steps import PREVIEW

if TYPE_CHECKING:
    from barca import Kernel
    from barca.keys import SelectionText
    from barca.model import NodeSpec

_LONGEST_REASON = 2000


class Options(NamedTuple):
    partition: SelectionText = None
    reason: str = ""
    dry_run: bool = False
    triggered_by: str = "manual"


class Act:
    """One command on some keys of one node. `detail` goes into its record and its document."""

    def __init__(
        self,
        kernel: Kernel,
        command: str,
        node: NodeSpec,
        concerned: Collection[str],
        options: Options,
        **detail: Json,
    ) -> None:
        if not isinstance(options.reason, str) or len(options.reason) > _LONGEST_REASON:
            raise UsageError("the reason is not a short text", "Keep it to a few sentences.")
        self.action = Action(new_run_id(), kernel.clock(), storable(options.reason))
        self.detail: dict[str, Json] = {
            "reason": self.action.reason or None,
            "steps": len(concerned),
            "keys": keys.labels([key for key in concerned if key][:PREVIEW]),
            **detail,
        }
        self.changes = Changes()
        self.changes.runs.append(
            RunRecord(
                self.action.run_id, command, node.label, node.id, RunStatus.SUCCESS,
                options.triggered_by, self.action.at, 0.0, detail={"action": self.detail},
            )
        )  # fmt: skip
        self._about = {"command": command, "id": node.id, "dry_run": options.dry_run}

    def document(self) -> Document:
        run_id = None if self._about["dry_run"] else self.action.run_id
        return {**self._about, "run_id": run_id, **self.detail, "warnings": []}
