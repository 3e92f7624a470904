"""The reads that were made as the project's modules were imported, by the line that made them."""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, ModuleType

from barca.observe import untracked
from barca.reads import Files
from barca.records import Read
from barca_builtin.facts import Site
from barca_builtin.layout import Layout
from barca_builtin.runtime.recording import Key, Place, Recording


class ImportReads:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.importing = False
        self.thread = 0  # The one that runs the import.
        self.modules: dict[str, ModuleType] = {}  # The project's, by file.
        self.unhashed: set[str] = set()  # Project modules that no slice covers.
        self.reads: dict[str, dict[Place, dict[Key, Read]]] = {}  # By file, then by place.
        self.ensured: set[str] = set()  # The folders that imports made, or would have made.
        self.changed_databases: set[str] = set()
        self._footing: dict[str, int] = {}  # The inodes of those, and of the databases they opened.

    def places(self) -> list[Place]:
        """The project's code on the stack, up to the top-level statement that is running."""
        places: list[Place] = []
        if not self.importing:
            return places
        is_own_thread = get_ident() == self.thread
        frame: FrameType | None = (
            sys._getframe() if is_own_thread else sys._current_frames().get(self.thread)
        )
        while frame:
            path = frame.f_code.co_filename
            if path.startswith(os.sep) and self.layout.is_project(path):
                top = frame.f_code.co_name == "<module>"
                places.append((self.layout.relative(path), frame.f_lineno, top))
                if top:
                    break
            frame = frame.f_back
        return places

    def keep(self, recording: Recording, final: dict[Key, Read]) -> None:
        for place, keys in recording.places.items():
            kept = self.reads.setdefault(place[0], {}).setdefault(place, {})
            for key in keys.intersection(final).difference(kept):
                kept[key] = final[key]

    def note_footing(self, recording: Recording) -> None:
        """An import has ended."""
        for name, tables in recording.written.databases.items():
            if tables.as_write(name).written:
                self.changed_databases.add(name)
        for name in {*self.ensured, *recording.written.databases} - self._footing.keys():
            with untracked():
                if status := recording.world.files.status(name):
                    self._footing[name] = status.st_ino

    def has_lost_its_footing(self, files: Files) -> bool:
        """Whether a folder or a database that the imports set up has been removed or replaced."""
        for name, inode in self._footing.items():
            with untracked():
                if not (status := files.status(name)) or status.st_ino != inode:
                    return True
        return False

    def at_sites(self, sites: Iterable[Site]) -> Iterator[Read]:
        for file, first, last in sites:
            for (_, line, top), kept in self.reads.get(file, {}).items():
                if top and first <= line <= last:
                    yield from kept.values()

    def beneath(self, code: CodeType) -> Iterator[Read]:
        """Those that were made in a call of this code."""
        lines = {line for _, _, line in code.co_lines()}
        for (_, line, top), kept in self.reads.get(
            self.layout.relative(code.co_filename), {}
        ).items():
            if line in lines and not top:
                yield from kept.values()

    def in_file(self, file: str) -> Iterator[Read]:
        for kept in self.reads.get(file, {}).values():
            yield from kept.values()
