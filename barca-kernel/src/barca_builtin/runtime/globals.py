"""Gives each step the interpreter's global state as the imports left it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import Any, TypeVar

T = TypeVar("T")
# For each module with a global random generator: how to get and set its state.
_GENERATORS = {"random": ("getstate", "setstate"), "numpy.random": ("get_state", "set_state")}


class Globals:
    def __init__(self) -> None:
        self._seeded: dict[tuple[str, str], Any] = {}

    def isolated(self, file: str, seeds: Sequence[str], work: Callable[[], T]) -> T:
        """Context variables, and the decimal context that is one, are the step's own."""
        # Only a generator that was seeded at import is put back. Any other must not repeat itself.
        for name in seeds:
            if (module := sys.modules.get(name)) and name in _GENERATORS:
                get, restore = (getattr(module, function) for function in _GENERATORS[name])
                restore(self._seeded.setdefault((file, name), get()))
        context = copy_context()
        if decimal := sys.modules.get("decimal"):
            context.run(decimal.setcontext, decimal.getcontext().copy())
        return context.run(work)
