"""A search for files by pattern, kept so that it can be made again in just the same way.

`glob` and `pathlib` differ on hidden files and on links, and a caller may stop at the first
match. Any broader search could cost far more than the step's did, or never end.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from barca.tuples import NamedTuple

_SEPARATOR = "\0"


class Search(NamedTuple):
    folder: str  # From the project's root where it is under that.
    pattern: str
    by_pathlib: bool
    # The keywords of `glob.iglob` or of `Path.glob`; None for a search that Python did not make.
    options: dict[str, bool | None] | None
    most: int | None = None  # How many matches were taken, if not all.

    @property
    def name(self) -> str:
        """As a read's name: a pattern for people, and then all that it takes to repeat it."""
        return os.path.join(self.folder, self.pattern) + _SEPARATOR + json.dumps(self)

    @classmethod
    def named(cls, name: str) -> Search:
        """A bare pattern matches all that it can, as libraries that read natively do."""
        pattern, _, exact = name.partition(_SEPARATOR)
        if exact:
            return cls(*json.loads(exact))
        return cls("", pattern, False, None)

    def matches(self, root: str) -> list[str]:
        """Their paths, in the same terms as `folder`."""
        found = self._find(os.path.join(root, self.folder))
        return self.paths(islice(found, self.most))

    def paths(self, names: Iterable[str]) -> list[str]:
        """The same for matches that are named from `folder`."""
        prefix = os.path.join(self.folder, "")
        return [name if name.startswith(os.sep) else prefix + name for name in names]

    def enters(self, folder: str) -> bool:
        """Whether making the search may list a folder."""
        from fnmatch import fnmatchcase

        *parts, _ = os.path.join(self.folder, self.pattern).split(os.sep)
        inside = [] if folder == "." else folder.split(os.sep)
        if "**" in self.pattern:
            start = os.path.join(self.folder, self.pattern).partition("**")[0].split(os.sep)[:-1]
            return len(inside) >= len(start) and all(map(fnmatchcase, inside, start))
        return len(inside) <= len(parts) and all(map(fnmatchcase, inside, parts))

    def _find(self, start: str) -> Iterator[str]:
        if self.options is None:
            return _all_matches(start, self.pattern)
        if not self.by_pathlib:
            from glob import iglob

            return iglob(self.pattern, root_dir=start, **self.options)  # type: ignore[call-overload, no-any-return, arg-type, unused-ignore]
        from pathlib import Path

        folder = Path(start)
        return map(naming_from(folder), folder.glob(self.pattern, **self.options))


def naming_from(folder: os.PathLike[str]) -> Callable[[os.PathLike[str]], str]:
    """`os.path.relpath` for the matches of `folder.glob`, at a fraction of its cost."""
    prefix = "" if os.fspath(folder) == os.curdir else os.path.join(folder, "")

    def name_of(match: os.PathLike[str]) -> str:
        path = os.fspath(match)
        if path.startswith(prefix) and os.pardir not in (name := path.removeprefix(prefix)):
            return os.path.normpath(name)
        return os.path.relpath(path, folder)

    return name_of


def pattern_name(root: str, pattern: str) -> str:
    """As a read's name: from the project's root, where it is under that."""
    from glob import escape

    here = "" if os.path.isabs(pattern) else os.getcwd()
    absolute = os.path.normpath(os.path.join(escape(here), pattern))
    return absolute.removeprefix(escape(os.path.join(root, "")))


def _all_matches(start: str, pattern: str) -> Iterator[str]:
    """As `glob` with hidden files, except that `**` enters each folder once, so links cannot loop."""
    from glob import iglob

    parts = pattern.split(os.sep)
    if "**" not in parts:
        yield from iglob(pattern, root_dir=start, include_hidden=True)
        return
    place = parts.index("**")
    above, below = os.sep.join([*parts[:place], ""]), os.sep.join(parts[place + 1 :])
    for top in iglob(above, root_dir=start, include_hidden=True) if place else [""]:
        if top and not below:
            yield top
        entered, whole_top = set(), os.path.join(start, top)
        for folder, folders, _ in os.walk(whole_top, followlinks=True):
            if (real := os.path.realpath(folder)) in entered:
                folders.clear()
                continue
            entered.add(real)
            folders.sort()
            inside = top + folder.removeprefix(whole_top)
            yield from (os.path.join(inside, name) for name in _all_matches(folder, below or "*"))


def shown(name: str) -> str:
    """A read's name, without what only serves to repeat a search."""
    return name.partition(_SEPARATOR)[0]
