"""Keeps the process's environment as a new worker would have it for each step."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

Changes = dict[str, str | None]
_NO_CHANGES: Changes = {}
# It is 1 in a step, 2 in a step of a command that a step has started, and so on.
DEPTH = "BARCA_DEPTH"


def raw() -> dict[bytes, bytes]:
    """The dict behind `os.environ`. Comparing it takes a microsecond; the mapping takes a hundred."""
    return os.environ._data  # type: ignore[attr-defined, no-any-return]


def _difference(old: Mapping[bytes, bytes], new: Mapping[bytes, bytes]) -> Changes:
    if old == new:
        return _NO_CHANGES
    names = [name for name in {*old, *new} if old.get(name) != new.get(name)]
    return {os.fsdecode(n): os.fsdecode(new[n]) if n in new else None for n in names}


def apply(changes: Changes) -> None:
    for name, value in changes.items():
        if value is not None:
            os.environ[name] = value
        elif os.fsencode(name) in raw():
            del os.environ[name]
    if "TZ" in changes:  # The C library keeps the zone that it last found there.
        time.tzset()


def replace(environ: Mapping[str, str]) -> None:
    encoded = {os.fsencode(name): os.fsencode(value) for name, value in environ.items()}
    apply(_difference(raw(), encoded))


class Environment:
    """The caller's variables, plus what libraries and the step's own modules set at import."""

    def __init__(self) -> None:
        self.base = dict(raw())
        self.current = self.base  # With the changes of the modules that are in use.
        self.by_module: dict[str, Changes] = {}

    @contextmanager
    def importing(self, file: str | None) -> Iterator[None]:
        """Credit what changes to a project file, or to the libraries."""
        before = dict(raw())
        try:
            yield
        finally:
            changes = _difference(before, raw())
            if changes and file:
                self.by_module[file] = changes
            elif changes:
                for known in (self.base, self.current):
                    known.update({os.fsencode(n): os.fsencode(v) for n, v in changes.items() if v})

    def use(self, files: list[str]) -> None:
        """Make it as if only these modules had been imported."""
        apply(_difference(raw(), self.base))
        self.add(files)

    def add(self, files: list[str]) -> None:
        for file, changes in self.by_module.items():
            if file in files:
                apply(changes)

    def keep(self) -> None:
        self.current = dict(raw())

    def restore(self) -> bool:
        """Whether there was anything to put back."""
        apply(changes := _difference(raw(), self.current))
        return bool(changes)
