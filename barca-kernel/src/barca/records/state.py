"""State tables: small typed entries by key, which belong to whoever declares them."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, Generic, Protocol, TypeVar

from barca.records.results import Json

T = TypeVar("T")


class Subject(StrEnum):
    """What a state table's keys name, and so when `barca gc` may drop an entry."""

    NODE = "node"  # A node's id, up to the first line break. It goes when the node is forgotten.
    RUN = "run"  # A run's id. It goes with the run.
    FILE = "file"  # `ascii()` of a path from the root. It goes when the file has.
    OTHER = "other"  # Only its owner removes it.


class OnRestore(StrEnum):
    """What `barca restore` does to a state table."""

    REPLACE = "replace"  # It describes the results, so the backup's takes its place.
    KEEP = "keep"  # It describes the world outside the store, which a restore does not undo.
    MERGE = "merge"  # An entry comes from the backup only where there is none.


class StateStore(Protocol):
    def state(self, table: str, keys: Sequence[str] | None = None) -> dict[str, Json]:
        """The entries of a state table: those with these keys, or all."""


class StateTable(Generic[T]):
    """Small state of one type, by key. The type is a `NamedTuple` of JSON, or JSON itself."""

    def __init__(
        self,
        name: str,
        entry: type[T],
        subject: Subject = Subject.OTHER,
        on_restore: OnRestore = OnRestore.REPLACE,
    ) -> None:
        self.name = name
        self.entry = entry
        self.subject = subject
        self.on_restore = on_restore

    def part(self, name: str) -> StateTable[T]:
        """A table of the same sort that can be read by itself. A space separates the two names."""
        return StateTable(f"{self.name} {name}", self.entry, self.subject, self.on_restore)

    def read(self, store: StateStore, keys: Sequence[str] | None = None) -> dict[str, T]:
        return {key: self.decode(stored) for key, stored in store.state(self.name, keys).items()}

    def get(self, store: StateStore, key: str) -> T | None:
        return self.read(store, [key]).get(key)

    def encode(self, entry: Any) -> Json:
        return entry._asdict() if isinstance(entry, tuple) else entry  # type: ignore[attr-defined, no-any-return]

    def decode(self, stored: Any) -> T:
        if not issubclass(self.entry, tuple):
            return stored  # type: ignore[no-any-return]
        return self.entry(**stored) if isinstance(stored, dict) else self.entry(*stored)
