"""Decides which reads count, and charges each to the steps that depend on it."""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType, ModuleType
from typing import Any

from barca import reads
from barca.layout import Layout
from barca.model import Site
from barca.observe import paused, untracked
from barca.reads import Probe
from barca.records import Read
from barca.runtime.recording import Key, Place, Recording

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/usr/lib/", "/usr/share/zoneinfo/", "/etc/ssl/")
_SYSTEM_FILES = ("/etc/localtime", "/etc/mime.types", "/etc/os-release", "/etc/timezone")


class Observer:
    def __init__(self, layout: Layout, probe: Probe) -> None:
        self.layout = layout
        self.probe = probe
        self.recording: Recording | None = None
        self.spoiled = False  # See `barca.observe.spoiled`.
        self.importing = False
        self.importing_thread = 0
        self.sites: Sequence[Site] = ()  # Those of the running step that may memoise.
        self.modules: dict[str, ModuleType] = {}  # The project's, by file.
        self.unhashed: set[str] = set()  # Project modules that no slice covers.
        self.database_writers: set[str] = set()
        # Reads made at import or behind a memoised helper: by file, then by place.
        self.shared: dict[str, dict[Place, dict[Key, Read]]] = {}
        home = os.path.expanduser("~")
        prefixes = {sys.prefix, sys.base_prefix} - {"/usr", "/usr/local"}
        self._foreign = (home + "/.", *_SYSTEM, *_SYSTEM_FILES, *[p + os.sep for p in prefixes])
        self._home = os.path.join(layout.root, ".barca")

    def _name(self, path: Any) -> str | None:
        """How a path is recorded, or None if it is Barca's, Python's or a library's."""
        try:
            text = os.fsdecode(path)
            # `..` after a symbolic link does not undo it, so only the system can shorten that.
            absolute = os.path.realpath(text) if ".." in text else os.path.abspath(text)
        except (TypeError, ValueError, OSError):  # A file descriptor, or not a path at all.
            return None
        name = self.probe.name(absolute)
        foreign = name == absolute and absolute.startswith(self._foreign)
        if foreign or not self.layout.is_project(absolute + os.sep * os.path.isdir(absolute)):
            return None
        ours = absolute == self._home or absolute.startswith(self._home + os.sep)
        return None if ours or "__pycache__" in name else name

    def note(self, kind: str, name: str) -> None:
        if (recording := self.recording) is None or paused.get():
            return
        places = self.places()
        if recording.everything or places or kind == reads.DATABASE:
            with untracked():
                recording.add(kind, name)
            for place in places:
                recording.places.setdefault(place, set()).add((kind, name))

    def places(self) -> list[Place]:
        """The code and the objects on the stack that may hold on to what is being read."""
        places: list[Place] = []
        if not (self.importing or self.sites or self.unhashed):
            return places
        frame: FrameType | None = sys._getframe(2)
        if self.importing and get_ident() != self.importing_thread:
            frame = sys._current_frames().get(self.importing_thread)  # A thread that it started.
        callee = None
        while frame:
            path = frame.f_code.co_filename
            if path.startswith(os.sep) and self.layout.is_project(path):
                file, top = self.layout.relative(path), frame.f_code.co_name == "<module>"
                line = frame.f_lineno
                kept = any(s[3] and s[0] == file and s[1] <= line <= s[2] for s in self.sites)
                if self.importing or kept or file in self.unhashed:
                    places.append((file, line, top))
                if callee:
                    places += self._holders(callee)
                if top:
                    break
                callee = None
            else:
                callee = frame
            frame = frame.f_back
        return places

    def _holders(self, callee: FrameType) -> Iterator[Place]:
        """A library's object at a module's top level may memoise, as a template loader does."""
        code, package = callee.f_code, str(callee.f_globals.get("__name__")).partition(".")[0]
        if code.co_varnames[:1] == ("self",) and package not in sys.stdlib_module_names:
            owner = callee.f_locals.get("self")
            for file, first, _, _, names in self.sites:
                if any(getattr(self.modules.get(file), name, None) is owner for name in names):
                    yield file, first, True

    def path(self, kind: str, path: Any) -> None:
        if (recording := self.recording) is None or paused.get():
            return
        with untracked():
            name = self._name(path)
        if name is not None and not recording.is_own(name):
            self.note(kind, name)

    def glob(self, pattern: str) -> list[str]:
        """Note what a pattern matches, and return that."""
        from glob import escape

        if (recording := self.recording) is None or paused.get():
            return []
        absolute = os.path.normpath(os.path.join(escape(os.getcwd()), pattern))
        name = absolute.removeprefix(escape(os.path.join(self.layout.root, "")))
        with untracked():
            if self._name(absolute) is None or recording.is_own(name):
                return []
        self.note(reads.GLOB, name)
        with untracked():
            return self.probe.names(reads.GLOB, name) or []

    def wrote(self, path: Any, replaces: bool = True, appends: bool = False) -> None:
        """`replaces` means that nothing of what was there before is left."""
        if recording := self.recording:
            with untracked():
                if (name := self._name(path)) is None:
                    return
                if replaces and not os.path.isdir(path):
                    recording.own.add(name)
            recording.written[name] = appends and recording.written.get(name, True)

    def moved(self, source: Any, target: Any) -> None:
        if recording := self.recording:
            with untracked():
                name = self._name(source)
            ours = name is None or recording.is_own(name)
            self.path(reads.FILE, source)
            self.wrote(source, replaces=False)
            self.wrote(target, replaces=ours)

    def database(self, path: Any, writes: bool) -> None:
        with untracked():
            name = self._name(path)
        if name is not None:
            if writes:  # Kept for good: a connection may outlive the step, and prepare only once.
                self.database_writers.add(name)
            self.path(reads.DATABASE, path)

    def finish(self, recording: Recording) -> list[Read]:
        if not (recording.first or recording.written):
            return recording.adopted
        with untracked():
            final = recording.finish(self.database_writers)
        for place, keys in recording.places.items():
            kept = self.shared.setdefault(place[0], {}).setdefault(place, {})
            for key in keys.intersection(final).difference(kept):
                kept[key] = final[key]
        return [*final.values(), *recording.adopted]

    @contextmanager
    def module_import(self) -> Iterator[None]:
        """An import has a recording of its own, so its reads go only to those who use them."""
        outer, nested = self.recording, self.importing
        recording = outer if nested and outer else Recording(self.probe, everything=True)
        self.recording, self.importing, self.importing_thread = recording, True, get_ident()
        token = paused.set(False)
        try:
            yield
        finally:
            paused.reset(token)
            self.recording, self.importing = outer, nested
            if not nested:
                self.finish(recording)

    def at_sites(self, sites: Iterable[Site]) -> Iterator[Read]:
        for file, first, last, keeps, _ in sites:
            for (_, line, top), kept in self.shared.get(file, {}).items():
                if first <= line <= last and (top or keeps):
                    yield from kept.values()

    def in_file(self, file: str) -> Iterator[Read]:
        for kept in self.shared.get(file, {}).values():
            yield from kept.values()
