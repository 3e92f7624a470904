"""Gives each step the interpreter's global state as the imports left it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import Any, TypeVar

from barca_builtin.isolation import generators

T = TypeVar("T")


class Globals:
    def __init__(self) -> None:
        self._seeded: dict[str, dict[str, Any]] = {}  # By pipeline file.

    def remember(self, file: str, seeds: Sequence[str]) -> None:
        """Only a generator that was seeded at import is put back. Any other must not repeat itself."""
        if seeds and file not in self._seeded:
            self._seeded[file] = generators.states()

    def isolated(self, file: str, seeds: Sequence[str], work: Callable[[], T]) -> T:
        """Context variables, and the decimal context that is one, are the step's own."""
        if seeds:
            self.remember(file, seeds)
            generators.restore(self._seeded[file], seeds)
        context = copy_context()
        if decimal := sys.modules.get("decimal"):
            context.run(decimal.setcontext, decimal.getcontext().copy())
        return context.run(work)
