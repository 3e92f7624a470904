"""Who pinned or accepted a node's results, and why, as `status` says it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from barca import keys
from barca.records import StateTable, Subject
from barca.tuples import NamedTuple
from barca_views import Document
from barca_views.steps import PREVIEW
from barca_views.times import timestamp

if TYPE_CHECKING:
    from barca.protocols import Ledger


class Action(NamedTuple):
    run_id: str  # Of its record in history.
    at: float
    reason: str
    source: str = ""  # The run that a pin is of, or the id whose results were accepted.
    uids: Sequence[int] = ()  # Of the results that it stored, and that earlier ones left current.


# By node: the latest of each. They outlast the records in history, which `gc` removes.
PINS = StateTable("pin", Action, Subject.NODE)
ACCEPTED = StateTable("accepted", Action, Subject.NODE)


def marks(ledger: Ledger, ids: Collection[str]) -> dict[str, Document]:
    """By id: `pinned` and `accepted`, for the nodes that have such results."""
    found: dict[str, Document] = {}
    pinned: dict[str, list[str]] = {}
    for result in ledger.pinned():
        pinned.setdefault(result.node, []).append(result.key)
    pins = PINS.read(ledger) if pinned else {}
    for id in pinned.keys() & set(ids):
        action = pins.get(id)
        at = action.source if action else None
        found[id] = {"pinned": {**_entry(action, pinned[id]), "at": at or None}}
    for id, action in ACCEPTED.read(ledger).items():
        current = ledger.current([id]) if id in ids else []
        if accepted := [result.key for result in current if result.uid in action.uids]:
            entry = _entry(action, accepted)
            entry["from_id"] = action.source if action.source != id else None
            found.setdefault(id, {})["accepted"] = entry
    return found


def _entry(action: Action | None, concerned: list[str]) -> Document:
    return {
        "run_id": action and action.run_id,
        "created_at": action and timestamp(action.at),
        "reason": (action and action.reason) or None,
        "steps": len(concerned),
        "keys": keys.labels([key for key in concerned if key][:PREVIEW]),
    }


def remarks(node: Document) -> list[str]:
    """A phrase for each of the marks in a node's entry."""
    phrases = []
    for verb in ("pinned", "accepted"):
        if mark := node.get(verb):
            count = f"{mark['steps']} key{'s' * (mark['steps'] > 1)} " if mark["keys"] else ""
            at = f" at run {mark['at']}" if mark.get("at") else ""
            phrases.append(
                f"{count}{verb}{at}" + (f" ({mark['reason']})" if mark["reason"] else "")
            )
    return phrases
