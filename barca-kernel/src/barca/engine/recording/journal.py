"""One run's reads from and writes to the ledger, in batches, and the leases that wait on them."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from barca.errors import StorageError
from barca.records import Changes

if TYPE_CHECKING:
    from barca.protocols import Ledger
    from barca.records import Json, Result, StateTable

T = TypeVar("T")


class Journal:
    """It is also the run's `barca.protocols.State`."""

    def __init__(self, ledger: Ledger, writable: bool) -> None:
        self.ledger = ledger
        self.writable = writable
        self.changes = Changes()
        self.epoch = 0  # Grows whenever someone else is seen to have changed a current result.
        self.before_commit: Callable[[], None] = lambda: None
        self.add_summaries: Callable[[Changes], None] = lambda _: None
        self._revision = ledger.revision()
        self._flushed_at, self._flushes = time.monotonic(), 0
        self._held: set[str] = set()
        self._to_release: list[str] = []  # Once their results are committed.
        self._tables: dict[str, dict[str, Json]] = {}  # Those that have been read whole.

    def current(self, nodes: Sequence[str], keys: Sequence[str] | None = None) -> list[Result]:
        return self.ledger.current(nodes, keys) if self._revision or self.epoch else []

    def state(self, table: str, keys: Sequence[str] | None = None) -> dict[str, Json]:
        own = self.changes.state.get(table, {})
        if keys is None and table not in self._tables:
            self._tables[table] = {**self.ledger.state(table), **own}
        if (found := self._tables.get(table)) is None:
            unknown = [key for key in keys or () if key not in own]
            found = self.ledger.state(table, unknown) if unknown else {}
            found.update({key: own[key] for key in keys or () if key in own})
        return {
            key: found[key]
            for key in (found if keys is None else keys)
            if found.get(key) is not None
        }

    def put(self, table: StateTable[T], key: str, entry: T | None) -> None:
        self.changes.put(table, key, entry)
        if table.name in self._tables:
            self._tables[table.name][key] = table.encode(entry)

    def acquire(self, leases: list[str]) -> list[bool]:
        """After this, `epoch` tells whether another run may have done the work meanwhile."""
        wanted = [lease for lease in dict.fromkeys(leases) if lease not in self._held]
        if len(wanted) < len(leases):  # One that is held already has to stay so past the commit.
            again = set(leases)
            self._to_release = [lease for lease in self._to_release if lease not in again]
        granted = self.ledger.acquire(wanted)
        self._held.update([lease for lease, got in zip(wanted, granted, strict=True) if got])
        self.catch_up()
        return [lease in self._held for lease in leases]

    def catch_up(self) -> None:
        self._notice(self.ledger.revision())

    def _notice(self, revision: int) -> None:
        if revision != self._revision:
            self._revision = revision
            self.epoch += 1
            self._tables.clear()

    def release_after_commit(self, lease: str) -> None:
        if lease in self._held:
            self._to_release.append(lease)

    def release_now(self, lease: str) -> None:
        """For a step that did not run here."""
        if lease in self._held:
            self._held.remove(lease)
            self.ledger.release([lease])

    def check_leases(self) -> None:
        """Leases go with the store or the connection to it, and another run may then take them."""
        if self._held and not self.ledger.is_attached():
            self.ledger.revision()  # A lost connection raises its own cause here.
            if not self.ledger.is_attached():
                problem = "the store was deleted or replaced during the run"
                raise StorageError(problem, "Run it again.")

    @property
    def has_uncommitted(self) -> bool:
        return self.writable and bool(self._to_release or self.changes)

    @property
    def patience(self) -> float:
        """How many seconds to wait for news before a commit. A run of many brief steps waits longer."""
        return 0.003 if self._flushes < 20 else 0.02

    @property
    def is_overdue(self) -> bool:
        return len(self._to_release) > 500 or time.monotonic() - self._flushed_at > 0.1

    def announce(self) -> None:
        """Commit the run's own record before any step starts.

        That shows `gc` that the run is going, and a store that cannot be written fails the run
        while it has still done nothing.
        """
        if self.writable and self.changes.runs:
            opening = Changes()
            opening.runs, self.changes.runs = self.changes.runs, []
            self.ledger.commit(opening)

    def flush(self) -> None:
        self.before_commit()
        if self.writable:
            self.add_summaries(self.changes)
        if self.writable and (changes := self.changes):
            changes.summaries_revision = self._revision
            self._notice(self.ledger.commit(changes))
            self._revision += changes.raises_revision
            self.changes = Changes()
        self.ledger.release(self._to_release)
        self._held.difference_update(self._to_release)
        self._to_release = []
        self._flushes += 1
        self._flushed_at = time.monotonic()

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self.ledger.release(self._held)
            self._held = set()
