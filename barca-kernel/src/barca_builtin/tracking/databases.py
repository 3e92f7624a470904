"""Tells a database file's changes that the graph orders from those that it does not.

The ledger keeps, for each file, its fingerprint as Barca's steps left it, an epoch that changes
when anyone else writes to it, and when each task last did. A read records the epoch and that count.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from barca import reads
from barca.digests import digest
from barca.model import NodeSpec
from barca.records import Read
from barca_builtin.tracking.state import DATABASES, DatabaseState

if TYPE_CHECKING:
    from barca.protocols import RunContext


def note_name(file: str) -> str:
    """A ledger holds only proper text, and a file's name may be any bytes."""
    return file if file.isprintable() else f"\x01{os.fsencode(file).hex()}"


def _file_name(note: str) -> str:
    return os.fsdecode(bytes.fromhex(note[1:])) if note.startswith("\x01") else note


class Databases:
    def __init__(self, run: RunContext) -> None:
        self._run = run
        self._checked: set[str] = set()

    def _known(self, name: str) -> DatabaseState | None:
        return DATABASES.get(self._run.state, note_name(name))

    def _fingerprint(self, name: str) -> str:
        return self._run.world.look(reads.DATABASE, name).fingerprint

    def _state(self, name: str, fingerprint: str) -> DatabaseState:
        """Its state, in a new epoch if it is not as Barca left it."""
        state = self._known(name) or DatabaseState()
        if state.left != fingerprint:
            state = state._replace(left=fingerprint, epoch=digest(state.epoch, fingerprint))
            self._run.state.put(DATABASES, note_name(name), state)
        return state

    def check_all(self) -> None:
        """Before any step runs, every difference is someone else's doing."""
        for name in set(map(_file_name, self._run.state.state(DATABASES.name))) - self._checked:
            self._look(name)

    def _look(self, name: str) -> DatabaseState:
        self._checked.add(name)
        return self._state(name, self._fingerprint(name))

    def holds(self, node: NodeSpec, read: Read) -> bool:
        # While steps run, one of them may be half way through a write.
        is_busy = self._run.is_busy and read.name in self._checked
        state = (is_busy and self._known(read.name)) or self._look(read.name)
        later = [task for task, count in state.tasks.items() if count > read.detail]  # type: ignore[operator]
        is_ordered = not later or self._run.plan.graph.below([node.id]).issuperset(later)
        return state.epoch == read.fingerprint and is_ordered

    def record(self, node: NodeSpec, read: Read, overlapped: bool) -> Read:
        """Take in a step's use of a database, and return the read as it is to be kept."""
        detail: Any = read.detail
        name, (after, wrote) = read.name, detail
        state = (overlapped and self._known(name)) or self._state(name, read.fingerprint)
        if wrote:
            # Another step may have written since.
            state = state._replace(left=self._fingerprint(name) if overlapped else after)
            if not self._run.world.plugins.kind(node.kind).cached:
                count = state.count + 1
                state = state._replace(count=count, tasks={**state.tasks, node.id: count})
            self._run.state.put(DATABASES, note_name(name), state)
        self._checked.add(name)
        return Read(reads.DATABASE, name, state.epoch, state.count)
