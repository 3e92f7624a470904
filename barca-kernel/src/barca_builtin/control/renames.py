"""Follows a node back through the moves and renames that `accept --from` has recorded."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from barca.records import RunFilter

if TYPE_CHECKING:
    from barca.protocols import Ledger


def former_ids(ledger: Ledger, id: str) -> list[str]:
    """The latest first."""
    found = [id]
    for each in found:
        for run in ledger.runs(RunFilter(command=["accept"], job=[each])):
            action: Any = run.detail["action"]
            if action["from_id"] and action["from_id"] not in found:
                found.append(action["from_id"])
    return found[1:]
