"""Watches `glob` and `Path.glob`: what each search was, and what the step took from it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import wraps
from types import ModuleType
from typing import Any, TypeVar

from barca.observe import paused, stand_in, untracked
from barca_builtin.runtime.observer import watching
from barca_builtin.tracking.searches import Search, naming_from

Match = TypeVar("Match")


def _is_watching() -> bool:
    return bool((observer := watching()) and observer.recording and not paused.get())


def _reported(
    matches: Iterator[Match], folder: Any, search: Search, name_of: Callable[[Match], str]
) -> Iterator[Match]:
    """The folders that it lists on the way do not count: only the matches do."""
    taken = observer.search(folder, search) if (observer := watching()) else None
    while True:
        token = paused.set(True)
        try:
            match = next(matches, None)
        finally:
            paused.reset(token)
        if taken:
            taken.add(None if match is None else name_of(match))
        if match is None:
            return
        yield match


def adapt_glob(glob: ModuleType) -> None:
    original = glob.iglob

    def iglob(pathname: Any, **options: Any) -> Any:
        if not _is_watching() or options.get("dir_fd") is not None:
            return original(pathname, **options)
        with untracked():
            matches = original(pathname, **options)
        kept = {name: bool(options.get(name)) for name in ("recursive", "include_hidden")}
        folder, pattern = options.get("root_dir") or "", os.fsdecode(pathname)
        start = _literal_start(pattern, glob.has_magic) if os.path.isabs(pattern) else ""
        search = Search("", pattern.removeprefix(start), False, {**kept})
        return _reported(
            matches, start or folder, search, lambda name: os.fsdecode(name).removeprefix(start)
        )

    glob.iglob = stand_in(glob, "iglob", iglob)  # type: ignore[attr-defined]


def _literal_start(pattern: str, has_magic: Callable[[str], bool]) -> str:
    """The folders before the first wildcard, with their last slash."""
    folder = os.path.dirname(pattern)
    while has_magic(folder):
        folder = os.path.dirname(folder)
    return os.path.join(folder, "")


def adapt_pathlib(pathlib: ModuleType) -> None:
    def watched(original: Any, below: str) -> Any:
        @wraps(original)
        def glob(self: Any, pattern: Any, **options: Any) -> Any:
            if not _is_watching():
                return original(self, pattern, **options)
            with untracked():  # Some versions implement `rglob` with `glob`.
                matches = original(self, pattern, **options)
            search = Search("", below + os.fspath(pattern), True, options)
            return _reported(matches, self, search, naming_from(self))

        return glob

    pathlib.Path.glob = watched(pathlib.Path.glob, "")
    pathlib.Path.rglob = watched(pathlib.Path.rglob, "**/")
