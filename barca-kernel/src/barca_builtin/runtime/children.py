"""Lets `barca.observe`, and so the libraries' adapters, work in a step's Python child."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from barca.plugins import Plugins
    from barca.records import Read, Write
    from barca_builtin.watch.child import Child


class ChildObserver:
    """A `barca.observe.Observer`."""

    owns_process = is_importing = is_branch = False

    def __init__(self, child: Child) -> None:
        self._child = child
        self.fan_out: Callable[[Sequence[Callable[[], Any]]], list[Any] | None] = lambda _: None
        self.pause, self.resume = child.pause, child.resume
        self.read_path, self.wrote = child.read_path, child.wrote

    def read(self, kind: str, name: str, seen: Read | None = None) -> None:
        if not seen:
            self._child.read(kind, name)
        elif self._child.counts():
            self._child.note("read", *seen)

    def write(self, write: Write) -> None:
        self._child.note("reported", *write)

    def match(self, pattern: str) -> list[str]:
        from barca import reads
        from barca_builtin.tracking.searches import Search, pattern_name

        root = self._child.scope.root
        self._child.read(reads.GLOB, name := pattern_name(root, pattern))
        with self._child.quiet():
            return [os.path.join(root, found) for found in Search.named(name).matches(root)]

    def database(self, path: Any, writes: bool) -> None:
        self._child.opened(path, os.O_RDWR if writes else os.O_RDONLY)

    def sql(self, text: str, files: Mapping[str, str], searches_all: bool) -> None:
        if self._child.is_program:
            for path in files.values():
                self.database(path, writes=True)
        else:
            paths = {alias: os.path.abspath(path) for alias, path in files.items()}
            self._child.note("sql", text, paths, searches_all)

    def track_objects(self, url: str, options: Mapping[str, Any]) -> None:
        from barca_builtin.objects.seeing import track

        track(url, options)

    def is_called_by_an_import(self) -> bool:
        return False

    def is_lasting(self) -> bool:
        return False

    def watch_everything(self) -> None:
        """It does."""

    def retire_worker(self) -> None:
        """What a child does to itself is no matter to the worker."""


@cache
def _plugins(table: bytes) -> Plugins:
    from pickle import loads

    from barca.plugins import Plugins

    return Plugins(loads(table))


def adapt(module: ModuleType, table: bytes) -> None:
    _plugins(table).named("barca_library_adapters", module.__name__)(module)
