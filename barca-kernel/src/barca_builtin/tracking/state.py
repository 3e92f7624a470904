"""What the tracker keeps between runs. A file's name is written as `ascii()` gives it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from barca.records import OnRestore, StateTable, Subject
from barca.tuples import NamedTuple

LOCAL_FILE = "writes.db"  # In `.barca`. The tables below are in the ledger.

# A part for each file or folder that one step writes and others read, with a 1 for each reader.
READERS = StateTable("readers", int, Subject.NODE)


class FirstWriter(NamedTuple):
    node: str
    at: float


class ReleasedDatabase(NamedTuple):
    left: str | None = None  # A digest of its content, as Barca's steps left it.
    epoch: str = ""  # It changed when anyone else wrote to the file.
    count: int = 0  # type: ignore[assignment]  # How often a task has written to it.
    tasks: Mapping[str, int] = {}  # That count at each task's last write.


# These are no longer written. The results of store format 1 are judged by them.
FIRST_WRITERS = StateTable("writers", FirstWriter)  # By file.
# By step and checkout: the uid of the attempt that last wrote the step's files.
LATEST = StateTable("latest", int, on_restore=OnRestore.MERGE)
RELEASED_DATABASES = StateTable("databases", ReleasedDatabase)
TABLES: Sequence[StateTable[Any]] = (READERS, FIRST_WRITERS, LATEST, RELEASED_DATABASES)
