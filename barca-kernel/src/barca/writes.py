"""What the built-in kinds of write say. Workers make these records; trackers and views read them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Any

from barca import reads
from barca.reads import ABSENT
from barca.records import Read, Write
from barca.tuples import NamedTuple

ANY_TABLE = "*"  # Stands for tables that are not known by name.
FOLDER = "folder"  # The fingerprint of one.
LINK_TO = "link to "  # A symbolic link's fingerprint is this and its target.


class Role(StrEnum):
    """What a path is to the step that wrote it."""

    OUTPUT = "output"
    UNNAMED = "unnamed"  # It becomes an output once another step reads it.
    ASIDE = "aside"  # It is hidden, or outside the project.
    REWRITTEN = "rewritten"  # The step read it first.
    APPENDED = "appended"
    REMOVED = "removed"


class FileWrite(NamedTuple):
    """How a step left one path."""

    name: str
    fingerprint: str
    role: Role
    stamp: str = ""  # While `stat` gives the same, the fingerprint is the same.
    size: int = 0
    mode: int = 0
    is_new: bool = False  # It was not there before the step.
    is_through_link: bool = False  # The path is a link, and the step wrote to its target.
    is_whole: bool = False  # A named folder that held nothing but what the step wrote.
    is_elsewhere: bool = False  # It was written on another machine, and has to be put here.
    was_cleared: bool = False  # A folder that the step removed and made anew.
    # The tracker fills these two in.
    is_listed: bool = False  # The step listed the folder that this is in.
    attempt: int = 0
    artifact: str = ""  # The name that a copy has in the artifact store, if one is kept.

    @property
    def is_plain_file(self) -> bool:
        return self.fingerprint not in (ABSENT, FOLDER) and not self.fingerprint.startswith(LINK_TO)

    def as_write(self) -> Write:
        name, fingerprint, role, *facts, artifact = self
        detail: Any = [str(role), *facts]
        return Write(reads.LEFT, name, fingerprint, detail, artifact)

    @classmethod
    def of(cls, write: Write) -> FileWrite:
        detail: Any = write.detail
        role, *facts = detail
        return cls._make([write.name, write.fingerprint, Role(role), *facts, write.artifact])


def file_writes(writes: Iterable[Write]) -> list[FileWrite]:
    return [FileWrite.of(write) for write in writes if write.kind == reads.LEFT]


class Change(StrEnum):
    """What a step has done to a table, all in all."""

    ENSURED = "ensured"  # It made sure that the table is there, and changed no row.
    ADDED = "added"  # It began by inserting rows, so to run it again would double them.
    PRUNED = "pruned"  # It ended by deleting some rows.
    CHANGED = "changed"
    REPLACED = "replaced"  # None of the rows that were there is left.
    DROPPED = "dropped"


class TablesWrite(NamedTuple):
    """What a step has done to one database file."""

    name: str
    changes: Mapping[str, str]  # A `Change` by table. With none, only the file may have changed.
    redefines: bool = False  # It made or changed a view, a trigger or a foreign key.
    attempt: int = 0

    @property
    def written(self) -> set[str]:
        return {table for table, change in self.changes.items() if change != Change.ENSURED}

    @property
    def kept(self) -> set[str]:
        """Those that it has written and not dropped."""
        return {table for table in self.written if self.changes[table] != Change.DROPPED}

    def as_write(self) -> Write:
        changes = {table: str(change) for table, change in self.changes.items()}
        return Write(reads.TABLES, self.name, "", [changes, self.redefines, self.attempt])

    @classmethod
    def of(cls, write: Write) -> TablesWrite:
        detail: Any = write.detail
        return cls(write.name, *detail)


def tables_writes(writes: Iterable[Write]) -> list[TablesWrite]:
    return [TablesWrite.of(write) for write in writes if write.kind == reads.TABLES]


class TablesRead(NamedTuple):
    """What a step has read of one database file."""

    name: str
    # From a worker, the file's stamp when the step opened it. In a result, the file's epoch.
    fingerprint: str
    tables: Sequence[str]
    position: int = 0  # The latest attempt whose writes it can have seen; 0 if there was none.
    checkout: str = ""  # Where that attempt was made.

    def as_read(self) -> Read:
        name, fingerprint, tables, *place = self
        detail: Any = [sorted(tables), *place]
        return Read(reads.DATABASE, name, fingerprint, detail)

    @classmethod
    def of(cls, read: Read) -> TablesRead:
        detail: Any = read.detail
        return cls(read.name, read.fingerprint, *detail)
