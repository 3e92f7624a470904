"""Tells a database file's changes that the graph orders from those that it does not.

The ledger keeps, for each file, its fingerprint as Barca's steps left it, an epoch that changes
when anyone else writes to it, and when each task last did. A read records the epoch and that count.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from barca import reads
from barca.digests import digest
from barca.model import NodeSpec
from barca.records import Read

if TYPE_CHECKING:
    from barca.engine.run import Run

SPACE = "databases"


def note_name(file: str) -> str:
    """A ledger holds only proper text, and a file's name may be any bytes."""
    return file if file.isprintable() else f"\x01{os.fsencode(file).hex()}"


def _file_name(note: str) -> str:
    return os.fsdecode(bytes.fromhex(note[1:])) if note.startswith("\x01") else note


class Databases:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.journal = run.journal
        self._checked: set[str] = set()

    def _state(self, name: str, fingerprint: str) -> dict[str, Any]:
        """Its state, in a new epoch if it is not as Barca left it."""
        state = self.journal.note(SPACE, note_name(name)) or {
            "left": None,
            "epoch": "",
            "count": 0,
            "tasks": {},
        }
        if state["left"] != fingerprint:
            state = {**state, "left": fingerprint, "epoch": digest(state["epoch"], fingerprint)}
            self.journal.put(SPACE, note_name(name), state)
        return state

    def check_all(self) -> None:
        """Before any step runs, every difference is someone else's doing."""
        for name in map(_file_name, list(self.journal.notes(SPACE))):
            if name not in self._checked:
                self._look(name)

    def _look(self, name: str) -> dict[str, Any]:
        self._checked.add(name)
        return self._state(name, self.run.probe.fingerprint(reads.DATABASE, name))

    def holds(self, spec: NodeSpec, read: Read) -> bool:
        _, name, epoch, count = read
        # While steps run, one of them may be half way through a write.
        busy = self.run.is_busy and name in self._checked
        state = self.journal.note(SPACE, note_name(name)) if busy else self._look(name)
        later = [task for task, when in state["tasks"].items() if when > count]
        return state["epoch"] == epoch and (
            not later or self.run.graph.below([spec.id]).issuperset(later)
        )

    def record(self, spec: NodeSpec, found: Sequence[Read], overlapped: bool) -> list[Read]:
        """Take in a step's use of databases, and return its reads as they are to be kept."""
        kept = []
        for read in found:
            if read[0] == reads.DATABASE:
                _, name, before, (after, wrote) = read
                known = self.journal.note(SPACE, note_name(name))
                state = known if known and overlapped else self._state(name, before)
                if wrote:
                    if overlapped:  # Another step may have written since.
                        after = self.run.probe.fingerprint(reads.DATABASE, name)
                    state = {**state, "left": after}
                    if not self.run.kernel.kind(spec.kind).cached:
                        state["count"] += 1
                        state["tasks"] = {**state["tasks"], spec.id: state["count"]}
                    self.journal.put(SPACE, note_name(name), state)
                self._checked.add(name)
                read = reads.DATABASE, name, state["epoch"], state["count"]
            kept.append(read)
        return kept
