"""What one step, or one import, has written so far."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping

from barca import reads
from barca.digests import stamp
from barca.files import is_database
from barca.reads import ABSENT, Files
from barca.records import Read, Write
from barca.tuples import NamedTuple
from barca.writes import (
    ANY_TABLE,
    FOLDER,
    LINK_TO,
    Change,
    FileWrite,
    Role,
    TablesRead,
    TablesWrite,
)
from barca_builtin.runtime.tables import Tables, add_statements
from barca_builtin.tracking.stamps import LOG_ENDINGS, SIDE_ENDINGS

_SMALLEST_PAGE = 512  # The size of every database file is a multiple of this.


class Touch(NamedTuple):
    """All that the step has done to one path."""

    before: str  # Its stamp just before the step first wrote to it; "" if it was not there.
    only_appended: bool
    was_removed: bool = False  # At some point the step found it gone, and made it again.
    was_there: bool = False  # At some point.


class Written:
    """A name is a path from the project's root."""

    def __init__(self, files: Files) -> None:
        self.touches: dict[str, Touch] = {}
        self.own: set[str] = set()  # Files and folders that hold nothing but what the step wrote.
        self.temporary: set[str] = set()  # Folders that `tempfile` made for it.
        self.links: dict[
            str, str
        ] = {}  # Those that it has made, with the absolute path of each source.
        self.renamed_to: set[str] = set()
        self.opened_by_programs: set[str] = set()
        self.databases: dict[str, Tables] = {}
        self.reported: list[Write] = []  # By plugins.
        self._read_first: set[str] = set()
        self._used_unseen: set[str] = set()  # Databases whose SQL no adapter saw.
        self._files = files

    def __bool__(self) -> bool:
        return bool(self.touches or self.reported or self.databases)

    def __contains__(self, name: str) -> bool:
        return name in self.touches

    def stamp(self, name: str) -> str:
        return stamp(status) if (status := self._files.status(name)) else ""

    def add(self, name: str, replaces: bool, appends: bool, before: str) -> None:
        if replaces:
            self.own.add(name)
        self.links.pop(name, None)
        first = self.touches.get(name) or Touch(before, appends)
        was_removed = first.was_removed or bool(first.before and not before)
        history = was_removed, first.was_there or bool(before)
        self.touches[name] = Touch(first.before, appends and first.only_appended, *history)

    def behind_links(self, name: str) -> str | None:
        """The path that a name stands for, if it goes through links that the step has made.

        Such a link is often gone when the step ends, and only its source can then be checked.
        """
        path = None
        for _ in range(len(self.links)):  # They may form a loop.
            link = next((above for above in _lineage(name) if above in self.links), None)
            if link is None:
                break
            path = self.links[link] + name.removeprefix(link)
            name = self._files.name(path)
        return path

    def is_own(self, name: str) -> bool:
        return _is_under(name, self.own)

    def is_temporary(self, name: str) -> bool:
        return _is_under(name, self.temporary)

    def was_scratch(self, name: str) -> bool:
        """Whether a name is inside a folder that the step made and has removed again."""
        while self.own and (name := os.path.dirname(name)) not in ("", "/"):
            if name in self.own:
                return not self._files.status(name)
        return False

    def was_scratch_folder(self, name: str) -> bool:
        """Whether the step made this folder, and has removed it again."""
        return name in self.own and not self._files.status(name)

    def adopt(self, writes: Iterable[Write]) -> None:
        """Take on what a `parallel()` branch wrote."""
        for write in writes:
            if write.kind == reads.LEFT:
                left = FileWrite.of(write)
                before = "" if left.is_new else "unknown"
                self.add(left.name, False, left.role is Role.APPENDED, before)
                self._read_first.update([left.name] * (left.role is Role.REWRITTEN))
            elif write.kind == reads.TABLES:
                tables = self.database(write.name)
                tables.may_write = True
                for table, change in TablesWrite.of(write).changes.items():
                    tables.add(table, Change(change))
            else:
                self.reported.append(write)

    # Databases

    def database(self, name: str) -> Tables:
        """The step is about to use this file, if it has not already."""
        if name not in self.databases:
            files = self._files
            is_new = not files.status(name)
            self.databases[name] = Tables(may_write=is_new or self._has_log(name))
            if is_new and name in self.touches:
                self.touches[name] = self.touches[name]._replace(was_removed=True)
        return self.databases[name]

    def ran_sql(self, text: str, files: Mapping[str, str], searches_all: bool) -> None:
        """`files` are the names of databases, by alias."""
        databases = {alias: self.database(name) for alias, name in files.items()}
        if text:
            add_statements(text, databases, searches_all)

    def _has_log(self, name: str) -> bool:
        logs = (self._files.status(name + ending) for ending in LOG_ENDINGS)
        return any(log and log.st_size for log in logs)

    def belongs_to_a_database(self, name: str) -> bool:
        if not self.databases or name in self.databases:
            return bool(self.databases)
        name = folder if (folder := os.path.dirname(name)).endswith(".tmp") else name
        return any(name.removesuffix(ending) in self.databases for ending in SIDE_ENDINGS)

    def find_databases(self, opened: Collection[str]) -> None:
        """Take in the database files that were used other than through SQL that an adapter saw."""
        for name in {*opened, *self.touches}:
            touch, is_seen = self.touches.get(name), name in self.databases
            if not is_seen:
                status = self._files.status(name)
                is_paged = status and status.st_size and not status.st_size % _SMALLEST_PAGE
                if not (is_paged and stat.S_ISREG(status.st_mode)):  # type: ignore[union-attr]
                    continue
                if not is_database(self._files.path(name)):
                    continue
            tables = self.database(name)
            if touch and touch.before and (touch.was_removed or name in self.own):
                tables.add(ANY_TABLE, Change.REPLACED)
            if not is_seen or name in self.opened_by_programs:
                self._used_unseen.add(name)
                if name in opened:
                    tables.add_any(writes=False)
                if self._has_changed(name) or any(
                    self._has_changed(name + ending) and self._has_log(name)
                    for ending in LOG_ENDINGS
                ):
                    tables.add(ANY_TABLE, Change.CHANGED)

    def _has_changed(self, name: str) -> bool:
        """A program may open a file for writing, and then only read it."""
        return name in self.touches and self.touches[name].before != self.stamp(name)

    def table_reads(self, first: Mapping[tuple[str, str], Read]) -> Iterator[Read]:
        for name, tables in self.databases.items():
            if not self.is_temporary(name) and self._files.status(name):
                opened = first.get((reads.DATABASE, name))  # None if its SQL was untracked.
                read = tables.read if opened or name in self._used_unseen else ()
                yield TablesRead(name, opened.fingerprint if opened else "", read).as_read()

    # Files

    def note_reads(self, contents: Iterable[Read]) -> None:
        """Given the step's reads of files' contents, as they were when it made them."""
        self._read_first.update(read.name for read in contents if read.fingerprint != ABSENT)

    def has_made(self, name: str) -> bool:
        """Whether the step has written or removed a path, rather than only opened it for writing."""
        touch = self.touches.get(name)
        return bool(touch and (name in self.own or touch.before != self.stamp(name)))

    def is_no_input(self, read: Read) -> bool:
        """Asking about a file that the step then appends to, or writes anew, is not a read."""
        if not (touch := self.touches.get(read.name)) or read.name in self._read_first:
            return False
        is_made = (read.name in self.own or not touch.before) and self._files.status(read.name)
        return bool(is_made or (touch.only_appended and read.kind != reads.FILE))

    def writes(self) -> list[Write]:
        """What the step has left behind. No file is read: see `barca_builtin.runtime.outputs`."""
        found = [
            tables.as_write(name).as_write()
            for name, tables in self.databases.items()
            if tables.may_write and not self.is_temporary(name) and self._files.status(name)
        ]
        for name, touch in self.touches.items():
            if not (self.is_temporary(name) or self.belongs_to_a_database(name)):
                if left := self._left(name, touch):
                    found.append(left.as_write())
        return found + self.reported

    def _left(self, name: str, touch: Touch) -> FileWrite | None:
        path, is_new = self._files.path(name), not touch.before
        is_link, status = os.path.islink(path), self._files.status(name)
        role = Role.UNNAMED if is_in_plain_sight(name) else Role.ASIDE
        if is_link and (is_new or touch.was_removed or name in self.renamed_to or not status):
            return FileWrite(name, LINK_TO + os.readlink(path), role, is_new=is_new)
        if not status:
            # To remove what is not there says that it must not be. A file of its own is scratch.
            is_scratch = is_new and (touch.was_there or self.is_own(name) or role is Role.ASIDE)
            return None if is_scratch else FileWrite(name, ABSENT, Role.REMOVED, is_new=is_new)
        if stat.S_ISDIR(status.st_mode):
            folder = FileWrite(name, FOLDER, role, is_new=is_new, was_cleared=touch.was_removed)
            return folder if is_new or touch.was_removed else None
        now = stamp(status)
        if not stat.S_ISREG(status.st_mode) or (now == touch.before and name not in self.own):
            return None
        if touch.only_appended or name in self._read_first:
            role = Role.APPENDED if touch.only_appended else Role.REWRITTEN
        mode = stat.S_IMODE(status.st_mode)
        return FileWrite(name, now, role, "", status.st_size, mode, is_new, is_link)


def is_in_plain_sight(name: str) -> bool:
    """Whether a path is inside the project and not hidden."""
    return not (name.startswith((os.sep, ".")) or os.sep + "." in name)


def _is_under(name: str, names: set[str]) -> bool:
    return bool(names) and not names.isdisjoint(_lineage(name))


def _lineage(name: str) -> Iterator[str]:
    """A name, and the folders above it."""
    while name not in ("", "/"):
        yield name
        name = os.path.dirname(name)
