"""One run's reads from and writes to the ledger, in batches, and the claims that wait on them."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from barca.errors import StorageError
from barca.records import Changes, Result

if TYPE_CHECKING:
    from barca.protocols import Ledger


class Journal:
    def __init__(self, ledger: Ledger, writable: bool) -> None:
        self.ledger = ledger
        self.writable = writable
        self.changes = Changes()
        self.flushed_at = time.monotonic()
        self.revision = ledger.revision()
        self.epoch = 0  # Grows whenever someone else is seen to have recorded a result.
        self.held: set[str] = set()
        self._spent: list[str] = []  # Claims to release once their results are committed.
        self._notes: dict[str, dict[str, Any]] = {}

    def heads(self, nodes: Sequence[str], keys: Sequence[str] | None = None) -> list[Result]:
        return self.ledger.heads(nodes, keys) if self.revision or self.epoch else []

    def notes(self, space: str) -> dict[str, Any]:
        """A whole space, read once, with this run's own writes."""
        if space not in self._notes:
            written = {name: v for (s, name), v in self.changes.notes.items() if s == space}
            self._notes[space] = {**self.ledger.notes(space), **written}
        return self._notes[space]

    def note(self, space: str, name: str) -> Any:
        if (space, name) in self.changes.notes:
            return self.changes.notes[space, name]
        return self.ledger.notes(space, [name]).get(name)

    def put(self, space: str, name: str, value: Any) -> None:
        self.changes.notes[space, name] = value
        if space in self._notes:
            self._notes[space][name] = value

    def claim(self, names: list[str]) -> list[bool]:
        """After this, `epoch` tells whether another run may have done the work meanwhile."""
        wanted = [name for name in names if name not in self.held]
        granted = self.ledger.claim(wanted)
        self.held.update([name for name, got in zip(wanted, granted, strict=True) if got])
        self._saw(self.ledger.revision())
        return [name in self.held for name in names]

    def check_claims(self) -> None:
        """Claims go with the store or the connection to it, and another run may then take them."""
        if self.held and not self.ledger.is_attached():
            self.ledger.revision()  # A lost connection raises its own cause here.
            if not self.ledger.is_attached():
                raise StorageError(
                    "the store was deleted or replaced during the run", "Run it again."
                )

    def _saw(self, revision: int) -> None:
        if revision != self.revision:
            self.revision = revision
            self.epoch += 1
            self._notes.clear()

    def finished_with(self, claim: str) -> None:
        if claim in self.held:
            self._spent.append(claim)

    def let_go(self, claim: str) -> None:
        """At once, for a step that did not run here. It may be claimed again."""
        if claim in self.held:
            self.held.remove(claim)
            self.ledger.release([claim])

    @property
    def dirty(self) -> bool:
        return bool(self._spent or self.changes)

    @property
    def overdue(self) -> bool:
        return len(self._spent) > 500 or time.monotonic() - self.flushed_at > 0.1

    def announce(self) -> None:
        """Commit the run's own row before any step starts. That shows `gc` that the run is going,
        and a store that cannot be written fails the run while it has still done nothing."""
        if self.writable and self.changes.runs:
            opening = Changes()
            opening.runs, self.changes.runs = self.changes.runs, []
            self.ledger.commit(opening)

    def flush(self) -> None:
        if self.writable and self.changes:
            self.changes.revision = -1 if self.epoch else self.revision
            if (before := self.ledger.commit(self.changes)) is not None:
                self._saw(before)
                self.revision += 1
            self.changes = Changes()
        self.ledger.release(self._spent)
        self.held.difference_update(self._spent)
        self._spent = []
        self.flushed_at = time.monotonic()

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self.ledger.release(self.held)
            self.held = set()
