"""Imports libraries ahead of the code that will ask for them, so that its forks find them there."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from barca.observe import untracked
from barca_builtin.isolation.libraries import can_be_held

_NOT_QUIET = ("antigravity", "readline", "this")  # To import one is to use it.


class ImportsAhead:
    def __init__(self) -> None:
        self._tried: set[str] = set()
        self.has_brought_matplotlib = False

    def lacks_a_package_of(self, names: Iterable[str]) -> bool:
        return any(n not in self._tried and n.partition(".")[0] not in sys.modules for n in names)

    def make(self, names: Iterable[str]) -> None:
        """Each is a module, or a member of one. The project's own import will report any error."""
        if not (new := [n for n in names if n not in self._tried and n not in sys.modules]):
            return
        self._tried.update(new)
        had_matplotlib = "matplotlib" in sys.modules
        was_collecting = gc.isenabled()
        gc.disable()  # Importing makes many objects, and hardly any garbage.
        with untracked():
            for name in new:
                module, _, member = name.rpartition(".")
                with suppress(Exception):
                    __import__(module or member, fromlist=[member] * bool(module))
        self.has_brought_matplotlib |= not had_matplotlib and "matplotlib" in sys.modules
        if was_collecting:
            gc.enable()


def imported_since(count: int) -> list[str]:
    """The modules after the first `count`. To touch those would make a fork copy their pages."""
    return list(islice(reversed(sys.modules), max(0, len(sys.modules) - count)))[::-1]


def suits_any_step(module: str) -> bool:
    package = module.partition(".")[0]
    is_standard = package in sys.stdlib_module_names and package not in _NOT_QUIET
    return is_standard or package.startswith("barca") or can_be_held(module)
