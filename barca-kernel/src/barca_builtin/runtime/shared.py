"""Reads that outlive their step: those made at import, or behind something that memoises."""

from __future__ import annotations

import gc
import os
import sys
import weakref
from _thread import get_ident
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from types import FrameType, ModuleType

from barca.records import Read
from barca_builtin.facts import Site
from barca_builtin.layout import Layout
from barca_builtin.runtime.recording import Key, Place, Recording


class Shared:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.importing = False
        self.thread = 0  # The one that runs the step or the import.
        self.sites: Sequence[Site] = ()  # Those of the running step that may memoise.
        self.modules: dict[str, ModuleType] = {}  # The project's, by file.
        self.unhashed: set[str] = set()  # Project modules that no slice covers.
        self.reads: dict[str, dict[Place, dict[Key, Read]]] = {}  # By file, then by place.
        # What memoised helpers set in the environment. They will not do it a second time.
        self.variables: dict[Place, dict[str, str | None]] = {}

    def places(self, recording: Recording | None = None, key: Key = ("", "")) -> list[Place]:
        """The code and the objects on the stack that may hold on to what is being read."""
        places: list[Place] = []
        if not (self.importing or self.sites or self.unhashed):
            return places
        frame: FrameType | None = sys._getframe()
        if get_ident() != self.thread:  # Any memoised helper may have handed the work over.
            places += [(file, first, True) for file, first, _, keeps, _ in self.sites if keeps]
            frame = sys._current_frames().get(self.thread) if self.importing else frame
        callee = None
        while frame:
            path = frame.f_code.co_filename
            if path.startswith(os.sep) and self.layout.is_project(path):
                file, top = self.layout.relative(path), frame.f_code.co_name == "<module>"
                line = frame.f_lineno
                kept = any(s.memoises and s.covers(file, line) for s in self.sites)
                if self.importing or kept or file in self.unhashed:
                    places.append((file, line, top))
                if callee and recording:
                    places += self._holders(callee, recording, key)
                if top:
                    break
                callee = None
            else:
                callee = frame
            frame = frame.f_back
        return places

    def _holders(self, callee: FrameType, recording: Recording, key: Key) -> list[Place]:
        """A library's object may memoise, as a template loader does, if something keeps it."""
        package = str(callee.f_globals.get("__name__")).partition(".")[0]
        is_method = callee.f_code.co_varnames[:1] == ("self",)
        if not is_method or (package in sys.stdlib_module_names and package != "configparser"):
            return []
        owner = callee.f_locals.get("self")
        places = [
            (file, first, True)
            for file, first, _, _, names in self.sites
            if any(getattr(self.modules.get(file), name, None) is owner for name in names)
        ]
        if not places:
            with suppress(TypeError):
                recording.owners.append((weakref.ref(owner), key))
        return places

    def keep(self, recording: Recording, final: dict[Key, Read]) -> None:
        """Take what a step or an import has read on behalf of others."""
        if any(owner() is not None for owner, _ in recording.owners):
            gc.collect()
            # An object that outlives the step is held by one of the step's sites.
            lasting = {key for owner, key in recording.owners if owner() is not None}
            for file, first, _, _, _ in self.sites if lasting else ():
                recording.places.setdefault((file, first, True), set()).update(lasting)
        for place, keys in recording.places.items():
            kept = self.reads.setdefault(place[0], {}).setdefault(place, {})
            for key in keys.intersection(final).difference(kept):
                kept[key] = final[key]

    def at_sites(self, sites: Iterable[Site]) -> Iterator[Read]:
        for file, first, last, keeps, _ in sites:
            for (_, line, top), kept in self.reads.get(file, {}).items():
                if first <= line <= last and (top or keeps):
                    yield from kept.values()

    def in_file(self, file: str) -> Iterator[Read]:
        for kept in self.reads.get(file, {}).values():
            yield from kept.values()

    def set_variable(self, name: str, value: str | None) -> None:
        for place in () if self.importing else self.places():
            self.variables.setdefault(place, {})[name] = value

    def variables_at_sites(self) -> dict[str, str | None]:
        return {
            name: value
            for (file, line, _), changes in self.variables.items()
            if any(site.covers(file, line) for site in self.sites)
            for name, value in changes.items()
        }
