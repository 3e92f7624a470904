"""What one step, or one import, has read and written so far."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence

from barca import reads
from barca.reads import World
from barca.records import Read, Write
from barca_builtin.runtime.written import Written
from barca_builtin.tracking.listings import Seen, listed
from barca_builtin.tracking.searches import Search

Key = tuple[str, str]  # (kind, name).
Place = tuple[str, int, bool]  # (file, line, is at the module's top level).
MODULE = "module"  # A project module that was imported dynamically. It stands for its own reads.


class Matches:
    """What a step has taken from one search so far."""

    def __init__(self, search: Search) -> None:
        self.search = search
        self.names: list[str] = []
        self.is_complete = False

    def add(self, name: str | None) -> None:
        """None says that there are no more."""
        if name is None:
            self.is_complete = True
        else:
            self.names.append(name)

    def as_read(self) -> Read:
        search = self.search._replace(most=None if self.is_complete else len(self.names))
        return Read(reads.GLOB, search.name, "", listed(search.paths(self.names)))


class Recording:
    def __init__(self, world: World, everything: bool) -> None:
        self.world = world
        self.everything = everything  # Otherwise only what other steps may come to depend on.
        self.first: dict[Key, Read] = {}  # Each read, as it was when first made.
        self.places: dict[
            Place, set[Key]
        ] = {}  # For an import: the reads by the line that made them.
        self.written = Written(world.files)
        self.searches: list[tuple[Matches, list[Place]]] = []
        self.opened: set[str] = set()  # Files that it read, if those reads are not recorded.
        self.adopted: list[Read] = []
        self.glances: set[Key] = set()  # Questions that only programs have asked.
        self.programs: set[str] = set()  # The files that it has run.
        self.last_sql: tuple[str, Mapping[str, str]] | None = None  # With its databases' files.

    def counts(self, kind: str, name: str) -> bool:
        """Not a file that the step has just written, unless it did so for want of one: that file
        is the next run's input. A folder that it made counts, since others may add to it."""
        if name in self.written.own and kind not in (reads.LISTING, reads.GLOB, reads.DATABASE):
            return (reads.EXISTS, name) in self.first
        return not self.written.is_temporary(name)

    def source_of(self, kind: str, name: str) -> str | None:
        """The path that is read in a name's place, if the step has linked the one to the other."""
        is_about_the_link = kind in (reads.LINK, reads.EXISTS) and name in self.written.links
        return None if is_about_the_link else self.written.behind_links(name)

    def add(self, kind: str, name: str, seen: Read | None = None) -> None:
        self.glances.discard((kind, name))
        if (kind, name) in self.first:
            return
        if seen or kind == MODULE:
            self.first[kind, name] = seen or Read(kind, name)
        elif kind in (reads.LISTING, reads.GLOB):
            self.first[kind, name] = Read(kind, name, "", self._entries(kind, name))
        else:
            self.first[kind, name] = self.world.look(kind, name)

    def has_searched(self, folder: str) -> bool:
        """Whether an adapter has reported a pattern that takes its library into this folder."""
        patterns = (name for kind, name in self.first if kind == reads.GLOB)
        return any(Search.named(pattern).enters(folder) for pattern in patterns)

    def _entries(self, kind: str, name: str) -> Sequence[str] | None:
        return self.world.kind(kind).entries(self.world, name)

    def _is_file(self, kind: str) -> bool:
        return kind != MODULE and self.world.kind(kind).is_file

    def adopt(self, found: Iterable[Read], writes: Iterable[Write]) -> None:
        """Take on what a `parallel()` branch read and wrote."""
        self.written.adopt(writes)
        for read in found:
            is_file = read.kind != reads.DATABASE and self._is_file(read.kind)
            if not (is_file and self.written.is_own(read.name)):
                self.adopted.append(read)

    def writes(self) -> list[Write]:
        """What it has left behind. Call `finish` first."""
        return self.written.writes()

    def finish(self) -> dict[Key, Read]:
        """The reads as they are to be kept."""
        final: dict[Key, Read] = {}
        for matches, places in self.searches:
            read = matches.as_read()
            self.first.setdefault(read[:2], read)
            for place in places:
                self.places.setdefault(place, set()).add(read[:2])
        self._drop_what_is_covered()
        written, contents = self.written, [r for r in self.first.values() if r.kind == reads.FILE]
        written.note_reads(contents)
        written.find_databases({read.name for read in contents} | self.opened)
        final |= {(reads.FILE, name): Read(reads.FILE, name) for name in self.opened}
        final |= {(read.kind, read.name): read for read in written.table_reads(self.first)}
        for key, read in self.first.items():
            kind, name = key
            changed = False
            if kind == reads.DATABASE or (self._is_file(kind) and written.was_scratch(name)):
                continue
            if kind == reads.LISTING and written.was_scratch_folder(name):
                continue
            if kind in (reads.LISTING, reads.GLOB):
                read = self._listing(read)
            elif self._is_file(kind):
                if written.belongs_to_a_database(name) or written.is_no_input(read):
                    continue
                now = self.world.look(kind, name)
                ours = name in self.written or self.written.is_own(name)
                changed = not ours and (
                    now.fingerprint != read.fingerprint
                    or (bool(read.detail) and now.detail != read.detail)
                )
                read = now if ours or not changed else read
            final[key] = read
            if changed:
                why = f"{name} changed while the step ran"
                final[reads.ONCE, why] = Read(reads.ONCE, why)
        return final

    def _drop_what_is_covered(self) -> None:
        """A program asks about a file before it opens it, and a script is opened in order to be run."""
        for kind, name in self.glances:
            if (reads.FILE, name) in self.first or name in self.programs or name in self.written:
                if kind != reads.LINK and not (kind == reads.EXISTS and name in self.written):
                    self.first.pop((kind, name), None)
        for name in self.programs:
            self.first.pop((reads.FILE, name), None)

    def _listing(self, read: Read) -> Read:
        """Without what the step itself wrote or removed there. The tracker judges any difference."""
        written, before = self.written, read.detail
        assert before is None or isinstance(before, list)
        read = read._replace(detail=None)  # In a kept read, a list names the step's own files.
        after = self._entries(read.kind, read.name) if written.touches else None
        own = [name for name in after or () if written.has_made(os.path.normpath(name))]
        if before is None:  # It was not there, or the step made it.
            return Seen(None if after is None else [], own).into(read)
        if after is None and written.has_made(read.name):  # The step has removed it.
            return Seen(None).into(read)
        others = [name for name in map(str, before) if not written.has_made(os.path.normpath(name))]
        return Seen(others, own).into(read)
