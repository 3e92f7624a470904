"""What one step, or one import, has read and written so far."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterable

from barca import reads
from barca.reads import Probe
from barca.records import Read

Key = tuple[str, str]  # (kind, name).
Place = tuple[str, int, bool]  # (file, line, is at the module's top level).
MODULE = "module"  # A project module that was imported dynamically. It stands for its own reads.


class Recording:
    def __init__(self, probe: Probe, everything: bool) -> None:
        self.probe = probe
        self.everything = everything  # Otherwise only what other steps may come to depend on.
        self.first: dict[Key, Read] = {}  # Each read, as it was when first made.
        self.places: dict[Place, set[Key]] = {}  # Reads made in code that outlives the step.
        self.written: dict[str, bool] = {}  # Whether each file was only appended to.
        self.own: set[str] = set()  # Files and folders that hold nothing but what the step wrote.
        self.adopted: list[Read] = []

    def is_own(self, name: str) -> bool:
        while self.own and name not in ("", "/"):
            if name in self.own:
                return True
            name = os.path.dirname(name)
        return False

    def add(self, kind: str, name: str) -> None:
        if (kind, name) in self.first:
            return
        if kind in (reads.LISTING, reads.GLOB):
            self.first[kind, name] = kind, name, "", self.probe.names(kind, name)
        elif kind in (MODULE, reads.ONCE):
            self.first[kind, name] = kind, name, "", None
        else:
            self.first[kind, name] = self.probe.read(kind, name)

    def adopt(self, found: Iterable[Read]) -> None:
        """Take on what a `parallel()` branch read and wrote."""
        for read in found:
            kind, name = read[:2]
            if kind == reads.WROTE:
                self.written.setdefault(name, read[3])
            elif kind == reads.DATABASE:
                self.first.setdefault((kind, name), read)
            elif kind not in reads.FILE_KINDS or not self.is_own(name):
                self.adopted.append(read)

    def finish(self, database_writers: set[str]) -> dict[Key, Read]:
        """The reads as they are to be kept, followed by the files left behind."""
        final: dict[Key, Read] = {}
        for key, read in self.first.items():
            kind, name = key
            changed = False
            if kind == reads.DATABASE:
                if os.path.exists(self.probe.path(name + "-wal")):
                    gc.collect()  # A connection that was dropped changes the file when it closes.
                after = self.probe.fingerprint(kind, name)
                wrote = after != read[2] and (name in database_writers or name in self.written)
                read = kind, name, read[2], (after, wrote)
                if wrote:
                    self.written[name] = False
            elif kind in (reads.LISTING, reads.GLOB):
                read, changed = self._listing(read)
            elif kind in reads.FILE_KINDS:
                if (reads.DATABASE, name) in self.first:
                    continue  # The rules for databases cover the file too.
                now = self.probe.read(kind, name)
                ours = name in self.written or self.is_own(name)
                changed = not ours and (now[2] != read[2] or (bool(read[3]) and now[3] != read[3]))
                read = now if ours or not changed else read
            final[key] = read
            if changed:
                why = f"{name} changed while the step ran"
                final[reads.ONCE, why] = reads.ONCE, why, "", None
        for name, appended in self.written.items():
            if self.probe.fingerprint(reads.EXISTS, name) == "file":
                final[reads.WROTE, name] = reads.WROTE, name, "", appended
        return final

    def _listing(self, read: Read) -> tuple[Read, bool]:
        kind, name, _, before = read
        after = self.probe.names(kind, name)
        touched = {*(before or ()), *(after or ())}
        ours = {n for n in touched if n in self.written or self.is_own(os.path.normpath(n))}
        changed = set(before or ()) - ours != set(after or ()) - ours
        # Only what it left there is left out: a file that it took away counts if it comes back.
        left = sorted(ours.intersection(after or ()))
        return (kind, name, self.probe.listing(after, left), left), changed
