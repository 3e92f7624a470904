"""What one step, or one import, has read and written so far."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from barca import reads
from barca.reads import World
from barca.records import Read, Write
from barca_builtin.runtime.written import Written
from barca_builtin.tracking.kinds import listed, listing_digest, names_in
from barca_builtin.tracking.searches import Search

if TYPE_CHECKING:
    from barca_builtin.runtime.forks import Spool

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
            self.names.append(os.path.join(self.search.folder, name))

    def as_read(self) -> Read:
        search = self.search._replace(most=None if self.is_complete else len(self.names))
        return Read(reads.GLOB, search.name, "", listed(self.names))


class Recording:
    def __init__(self, world: World, everything: bool) -> None:
        self.world = world
        self.everything = everything  # Otherwise only what other steps may come to depend on.
        self.first: dict[Key, Read] = {}  # Each read, as it was when first made.
        self.places: dict[Place, set[Key]] = {}  # Reads made in code that outlives the step.
        self.written = Written(world.files)
        self.searches: list[tuple[Matches, list[Place]]] = []
        self.adopted: list[Read] = []
        self.owners: list[tuple[Callable[[], object], Key]] = []  # Library objects that read.
        self.spool: Spool | None = None

    def counts(self, kind: str, name: str) -> bool:
        """Not a file that the step has just written, unless it did so for want of one: that file
        is the next run's input. A folder that it made counts, since others may add to it."""
        if name in self.written.own and kind not in (reads.LISTING, reads.GLOB, reads.DATABASE):
            return (reads.EXISTS, name) in self.first
        return not self.written.is_temporary(name)

    def wrote(self, name: str, replaces: bool, appends: bool, before: str) -> None:
        if not (self.spool and self.spool.forward("wrote", name, replaces, appends, before)):
            self.written.add(name, replaces, appends, before)

    def add(self, kind: str, name: str) -> None:
        if (kind, name) in self.first:
            return
        if kind in (reads.LISTING, reads.GLOB):
            read = Read(kind, name, "", self._entries(kind, name))
        else:
            read = Read(kind, name) if kind == MODULE else self.world.look(kind, name)
        self.first[kind, name] = read
        if self.spool:
            self.spool.forward("read", read)

    def searched(self, matches: Matches, places: list[Place]) -> None:
        if self.spool and self.spool.is_in_child:  # It may end before anyone asks what it took.
            self.add(reads.GLOB, matches.search.name)
        else:
            self.searches.append((matches, places))

    def _entries(self, kind: str, name: str) -> Sequence[str] | None:
        return self.world.kind(kind).entries(self.world, name)

    def _is_file(self, kind: str) -> bool:
        return kind != MODULE and self.world.kind(kind).is_file

    def adopt(self, found: Iterable[Read], writes: Iterable[Write]) -> None:
        """Take on what a `parallel()` branch read and wrote."""
        self.written.adopt(writes)
        for read in found:
            if read.kind == reads.DATABASE:
                self.first.setdefault((read.kind, read.name), read)
            elif not self._is_file(read.kind) or not self.written.is_own(read.name):
                self.adopted.append(read)

    def writes(self) -> list[Write]:
        """What it has left behind. Call `finish` first."""
        return self.written.writes()

    def finish(self, database_writers: set[str]) -> dict[Key, Read]:
        """The reads as they are to be kept."""
        final: dict[Key, Read] = {}
        for matches, places in self.searches:
            read = matches.as_read()
            self.first.setdefault(read[:2], read)
            for place in places:
                self.places.setdefault(place, set()).add(read[:2])
        for what, *message in self.spool.drain() if self.spool else ():
            if what == "wrote":
                self.wrote(*message)
            else:
                self.first.setdefault(message[0][:2], message[0])
        for key, read in self.first.items():
            kind, name = key
            changed = False
            if self._is_file(kind) and self.written.was_scratch(name):
                continue
            if kind == reads.DATABASE:
                if os.path.exists(self.world.files.path(name + "-wal")):
                    gc.collect()  # A connection that was dropped changes the file when it closes.
                after = self.world.look(kind, name).fingerprint
                wrote = after != read.fingerprint and (
                    name in database_writers or name in self.written
                )
                read = read._replace(detail=(after, wrote))
                if wrote:
                    self.written.add(name, False, False, "")
            elif kind in (reads.LISTING, reads.GLOB):
                read, changed = self._listing(read)
            elif self._is_file(kind):
                if (reads.DATABASE, name) in self.first:
                    continue  # The rules for databases cover the file too.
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

    def _listing(self, read: Read) -> tuple[Read, bool]:
        kind, name, before = read.kind, read.name, names_in(read)
        after = self._entries(kind, name)
        touched = {*before, *(after or ())}
        ours = {n for n in touched if n in self.written or self.written.is_own(os.path.normpath(n))}
        changed = set(before) - ours != set(after or ()) - ours
        # Only what it left there is left out: a file that it took away counts if it comes back.
        left = sorted(
            n for n in ours.intersection(after or ()) if os.path.normpath(n) in self.written
        )
        return Read(kind, name, listing_digest(after, left), left), changed
