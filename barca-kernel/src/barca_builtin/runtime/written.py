"""What one step, or one import, has written so far."""

from __future__ import annotations

import os
from collections.abc import Iterable

from barca import reads
from barca.digests import stamp
from barca.reads import Files
from barca.records import Write
from barca.tuples import NamedTuple


class Touch(NamedTuple):
    """All that the step has done to one path."""

    before: str  # Its stamp just before the step first wrote to it; "" if it was not there.
    only_appended: bool


class Written:
    """A name is a path from the project's root."""

    def __init__(self, files: Files) -> None:
        self.touches: dict[str, Touch] = {}
        self.own: set[str] = set()  # Files and folders that hold nothing but what the step wrote.
        self.temporary: set[str] = set()  # Folders that `tempfile` made for it.
        self.reported: list[Write] = []  # By plugins, and by the step's `parallel()` branches.
        self._files = files

    def __bool__(self) -> bool:
        return bool(self.touches or self.reported)

    def __contains__(self, name: str) -> bool:
        return name in self.touches

    def stamp(self, name: str) -> str:
        return stamp(status) if (status := self._files.status(name)) else ""

    def add(self, name: str, replaces: bool, appends: bool, before: str) -> None:
        if replaces:
            self.own.add(name)
        first = self.touches.get(name) or Touch(before, appends)
        self.touches[name] = Touch(first.before, appends and first.only_appended)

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

    def adopt(self, writes: Iterable[Write]) -> None:
        """Take on what a `parallel()` branch wrote."""
        for write in writes:
            if write.kind == reads.WROTE:
                self.touches.setdefault(write.name, Touch("", bool(write.detail)))
            else:
                self.reported.append(write)

    def writes(self) -> list[Write]:
        """What the step has left behind."""
        left = [
            Write(reads.WROTE, name, "", touch.only_appended)
            for name, touch in self.touches.items()
            if os.path.isfile(self._files.path(name))
        ]
        return left + self.reported


def _is_under(name: str, names: set[str]) -> bool:
    while names and name not in ("", "/"):
        if name in names:
            return True
        name = os.path.dirname(name)
    return False
