"""What the tracker keeps in the ledger. A file's name is written as `ascii()` gives it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from barca.records import OnRestore, StateTable, Subject
from barca.tuples import NamedTuple


class FirstWriter(NamedTuple):
    node: str
    at: float


class DatabaseState(NamedTuple):
    left: str | None = None  # Its fingerprint, as Barca's steps left it.
    epoch: str = ""  # It changes when anyone else writes to the file.
    count: int = 0  # type: ignore[assignment]  # How often a task has written to it.
    tasks: Mapping[str, int] = {}  # That count at each task's last write.


READERS = StateTable("readers", int, Subject.NODE)  # A part for each file, with a 1 for each node.
WRITERS = StateTable("writers", FirstWriter)  # By file.
# By step and checkout: the uid of the attempt that last wrote the step's files.
LATEST = StateTable("latest", int, on_restore=OnRestore.KEEP)
DATABASES = StateTable("databases", DatabaseState)
TABLES: Sequence[StateTable[Any]] = (READERS, WRITERS, LATEST, DATABASES)
