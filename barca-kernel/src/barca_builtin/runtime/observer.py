"""Decides which reads and writes count, and passes them to the running recording."""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from barca import observe, reads
from barca.observe import paused, untracked
from barca.reads import World
from barca.records import Read, Write
from barca_builtin.layout import Layout
from barca_builtin.runtime.recording import Matches, Recording
from barca_builtin.runtime.shared import Shared
from barca_builtin.tracking.searches import Search

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/usr/lib/", "/usr/share/zoneinfo/", "/etc/ssl/")
_SYSTEM_FILES = ("/etc/localtime", "/etc/mime.types", "/etc/os-release", "/etc/timezone")


class Observer:
    def __init__(self, layout: Layout, world: World, owns_process: bool) -> None:
        self.layout = layout
        self.world = world
        self.fan_out: Callable[[Sequence[Callable[[], Any]]], list[Any] | None] = lambda _: None
        self.recording: Recording | None = None
        self.owns_process = owns_process
        self.must_retire = self.is_branch = False
        self.shared = Shared(layout)
        self._database_names: dict[str, str | None] = {}  # By absolute path.
        home = os.path.expanduser("~")
        prefixes = {sys.prefix, sys.base_prefix} - {"/usr", "/usr/local"}
        self._foreign = (home + "/.", *_SYSTEM, *_SYSTEM_FILES, *[p + os.sep for p in prefixes])
        self._home = os.path.join(layout.root, ".barca")

    @property
    def is_importing(self) -> bool:
        return self.shared.importing

    def is_lasting(self) -> bool:
        return self.is_importing or bool(self.shared.places())

    def retire_worker(self) -> None:
        self.must_retire = True

    def watch_everything(self) -> None:
        if self.recording:
            self.recording.everything = True

    def write(self, write: Write) -> None:
        if self.recording:
            self.recording.written.reported.append(write)

    def _name(self, path: Any) -> str | None:
        """How a path is recorded, or None if it is Barca's, Python's or a library's."""
        try:
            text = os.fsdecode(path)
            # `..` after a symbolic link does not undo it, so only the system can shorten that.
            head, up, tail = text.rpartition("..")
            is_up = up and head[-1:] in ("", os.sep) and tail[:1] in ("", os.sep)
            absolute = os.path.abspath(os.path.realpath(head + up) + tail if is_up else text)
        except (TypeError, ValueError, OSError):  # A file descriptor, or not a path at all.
            return None
        name = self.world.files.name(absolute)
        foreign = name == absolute and absolute.startswith(self._foreign)
        if foreign or not self.layout.is_project(absolute + os.sep):
            return None
        ours = absolute == self._home or absolute.startswith(self._home + os.sep)
        return None if ours or "__pycache__" in name else name

    def read(self, kind: str, name: str) -> None:
        if (recording := self.recording) is None or paused.get():
            return
        places = self.shared.places(recording, (kind, name))
        if recording.everything or places or kind == reads.DATABASE:
            with untracked():
                recording.add(kind, name)
            for place in places:
                recording.places.setdefault(place, set()).add((kind, name))
        elif kind == reads.FILE:
            recording.opened.add(name)

    def read_path(self, kind: str, path: Any) -> None:
        if (recording := self.recording) is None or paused.get():
            return
        with untracked():
            name = self._name(path)
        if name is not None and recording.counts(kind, name):
            self.read(kind, name)

    def match(self, pattern: str) -> list[str]:
        """Note what a pattern matches, and return that."""
        from glob import escape

        if (recording := self.recording) is None or paused.get():
            return []
        here = "" if os.path.isabs(pattern) else os.getcwd()
        absolute = os.path.normpath(os.path.join(escape(here), pattern))
        name = absolute.removeprefix(escape(os.path.join(self.layout.root, "")))
        with untracked():
            if self._name(absolute) is None or not recording.counts(reads.GLOB, name):
                return []
        self.read(reads.GLOB, name)
        with untracked():
            found = self.world.kind(reads.GLOB).entries(self.world, name) or []
        return list(map(self.world.files.path, found))

    def search(self, folder: Any, search: Search) -> Matches | None:
        """Note a search that starts in this folder. The caller reports each match that it takes."""
        with untracked():
            name = self._name(folder or ".")
        if name is None or not self.recording or not self.recording.counts(reads.GLOB, name):
            return None
        matches = Matches(search._replace(folder="" if name == "." else name))
        places = self.shared.places()
        if self.recording.everything or places:
            self.recording.searched(matches, places)
        return matches

    def wrote(
        self, path: Any, replaces: bool = True, appends: bool = False, before: str | None = None
    ) -> None:
        """The step is about to write to a path. With `replaces`, nothing that was there is left.

        A source that tells of it afterwards gives the stamp that the path had `before`, or "".
        """
        if recording := self.recording:
            with untracked():
                if (name := self._name(path)) is not None:
                    before = recording.written.stamp(name) if before is None else before
                    recording.wrote(name, replaces and not os.path.isdir(path), appends, before)

    def made_temporary(self, path: Any) -> None:
        with untracked():
            if self.recording and (name := self._name(path)):
                self.recording.written.temporary.add(name)

    def moved(self, source: Any, target: Any) -> None:
        if not (recording := self.recording):
            return
        with untracked():
            name = self._name(source)
            is_folder = os.path.isdir(source) and not os.path.islink(source)
            inside = os.listdir(source) if is_folder else []
        ours = name is None or recording.written.is_own(name)
        self.read_path(reads.EXISTS, source)
        self.wrote(source, replaces=False)
        self.wrote(target, replaces=ours)
        for entry in inside:
            self.moved(os.path.join(source, entry), os.path.join(target, entry))

    def forking(self) -> None:
        if self.recording and not self.recording.spool:
            recording, self.recording = self.recording, None
            from barca_builtin.runtime.forks import Spool

            recording.spool, self.recording = Spool(), recording

    def _database(self, path: Any) -> str | None:
        if (absolute := os.path.abspath(path)) not in self._database_names:
            with untracked():
                self._database_names[absolute] = self._name(absolute)
        if (name := self._database_names[absolute]) is not None:
            self.read(reads.DATABASE, name)
        return name

    def database(self, path: Any, writes: bool) -> None:
        if self.recording and (name := self._database(path)):
            with untracked():
                self.recording.used_database(name, writes)

    def sql(self, text: str, files: Mapping[str, str], searches_all: bool) -> None:
        if recording := self.recording:
            names = {alias: name for alias, path in files.items() if (name := self._database(path))}
            token = paused.set(True)
            try:
                recording.ran_sql(text, names, searches_all)
            finally:
                paused.reset(token)

    def finish(self, recording: Recording) -> list[Read]:
        if not (
            recording.first
            or recording.written
            or recording.opened
            or recording.searches
            or recording.spool
        ):
            return recording.adopted
        with untracked():
            final = recording.finish()
        self.shared.keep(recording, final)
        return [*final.values(), *recording.adopted]

    @contextmanager
    def module_import(self) -> Iterator[None]:
        """An import has a recording of its own, so its reads go only to those who use them."""
        shared = self.shared
        outer, nested, thread = self.recording, shared.importing, shared.thread
        recording = outer if nested and outer else Recording(self.world, everything=True)
        self.recording, shared.importing, shared.thread = recording, True, get_ident()
        token = paused.set(False)
        try:
            yield
        finally:
            paused.reset(token)
            self.recording, shared.importing, shared.thread = outer, nested, thread
            if not nested:
                self.finish(recording)


def watching() -> Observer | None:
    """The observer of this process, if it is this runtime's."""
    return observe.observer if type(observe.observer) is Observer else None
