"""Imports libraries ahead of the code that will ask for them, so that its forks find them there."""

from __future__ import annotations

import gc
import sys
import warnings
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice, takewhile
from typing import Any

from barca.observe import untracked
from barca_builtin.isolation.libraries import can_be_held, load_time_variables

_NOT_QUIET = ("antigravity", "readline", "this")  # To import one is to use it.
_WarningFilter = tuple[Any, ...]


class ImportsAhead:
    def __init__(self) -> None:
        self._tried: set[str] = set()
        self.has_brought_matplotlib = False
        # The libraries that the project has yet to import, with the filters that each has added.
        self._unclaimed: dict[str, list[_WarningFilter]] = {}
        self._variables: dict[bytes, bytes] = {}  # As those libraries found them.

    def lacks_a_package_of(self, names: Iterable[str]) -> bool:
        return any(n not in self._tried and n.partition(".")[0] not in sys.modules for n in names)

    def make(self, names: Iterable[str], is_before_the_project: bool = False) -> None:
        """Each is a module, or a member of one. The project's own import will report any error."""
        if not (new := [n for n in names if n not in self._tried and n not in sys.modules]):
            return
        self._tried.update(new)
        had_matplotlib = "matplotlib" in sys.modules
        was_collecting = gc.isenabled()
        gc.disable()  # Importing makes many objects, and hardly any garbage.
        with untracked():
            for name in new:
                filters = _import(name)
                if is_before_the_project and can_be_held(name):
                    self._unclaimed.setdefault(name.partition(".")[0], [])[:0] = filters
        if is_before_the_project:
            self._variables = load_time_variables()
        self.has_brought_matplotlib |= not had_matplotlib and "matplotlib" in sys.modules
        if was_collecting:
            gc.enable()

    def claim(self, package: str) -> None:
        """The project imports it now. So its warning filters go in front of the project's so far."""
        if package in self._unclaimed and not self.came_too_early:
            if filters := self._unclaimed.pop(package):
                others = [each for each in warnings.filters if each not in filters]
                warnings.filters[:] = [*filters, *others]  # type: ignore[index]

    @property
    def came_too_early(self) -> bool:
        """Whether a library has missed a setting, by some way that the indexer could not foresee."""
        return bool(self._unclaimed) and self._variables != load_time_variables()


def _import(name: str) -> list[_WarningFilter]:
    """Returns the warning filters that it has put in front."""
    before = list(warnings.filters)
    with suppress(Exception):
        if "." in name:
            module, _, member = name.rpartition(".")
            __import__(module, fromlist=[member])
        else:
            __import__(name)
    return list(takewhile(lambda each: each not in before, warnings.filters))


def imported_since(count: int) -> list[str]:
    """The modules after the first `count`. To touch those would make a fork copy their pages."""
    return list(islice(reversed(sys.modules), max(0, len(sys.modules) - count)))[::-1]


def suits_any_step(module: str) -> bool:
    package = module.partition(".")[0]
    is_standard = package in sys.stdlib_module_names and package not in _NOT_QUIET
    return is_standard or package.startswith("barca") or can_be_held(module)
