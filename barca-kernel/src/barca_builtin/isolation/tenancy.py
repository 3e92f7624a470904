"""Says whose a process is, once steps have run in it.

It is still anyone's if they have provably left nothing. If they have only loaded something that is
memoised, it is for the other keys of that node. Otherwise it has to end.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from types import FunctionType
from typing import Any

from barca.jobs import Host
from barca.model import NodeSpec
from barca.records import Read
from barca_builtin.isolation import connections, generators
from barca_builtin.isolation.chains import chains_of
from barca_builtin.isolation.libraries import Effect
from barca_builtin.isolation.memos import Memos
from barca_builtin.isolation.reach import Reach
from barca_builtin.runtime.shared import ImportReads


class Tenancy:
    def __init__(self, imports: ImportReads, host: Host) -> None:
        self.memos = Memos(not host.owns_process, imports.beneath)
        self.tenant = ""  # The id of the only node that may run here.
        self.must_end = False
        self.has_undone_changes = False  # To the environment or to `sys.path`.
        self._had_no_log_handler = False  # As the step began.
        self.classes: list[tuple[str, str]] = []  # Those that the step has unpickled, by module.
        self._layout, self._modules, self._host = imports.layout, imports.modules, host
        self._known: dict[object, Reach] = {}
        self._have_generators_moved: Callable[[], bool] = bool
        self._known_with = 0  # That many of the project's modules.
        self._last: tuple[object, Reach] | None = None  # The function that was last asked about.
        self._reaches: list[Reach] = []  # Of the step that is running.

    def _is_project(self, namespace: Mapping[str, Any]) -> bool:
        if isinstance(path := namespace.get("__file__"), str):
            return self._layout.is_project(path)
        if folders := list(namespace.get("__path__", ())):  # A namespace package.
            return self._layout.is_project(f"{folders[0]}/")
        name = namespace.get("__name__")
        return name == "__main__" or name not in sys.modules  # A cell, or code made by `exec`.

    def _reach(self, key: object, explore: Callable[[Reach], Reach]) -> Reach:
        """It stays true for as long as the process can be reused, unless more is imported."""
        if self._known_with != len(self._modules):
            self._known, self._known_with, self._last = {}, len(self._modules), None
        if (reach := self._known.get(key)) is None:
            reach = self._known[key] = explore(Reach(self._is_project))
        return reach

    def reach_of(self, function: Callable[..., Any]) -> Reach:
        if self._last and self._last[0] is function and self._known_with == len(self._modules):
            return self._last[1]
        key: object = function
        if type(function) is not FunctionType:
            key = id(function)  # Its reach keeps it alive.
        elif not (function.__closure__ or function.__defaults__ or function.__kwdefaults__):
            if not vars(function):  # Then all that use the same names have the same reach.
                key = id(function.__globals__), chains_of(function.__code__)
        reach = self._reach(key, lambda reach: reach.add(function))
        self._last = function, reach
        return reach

    def watch_generators(self, but: Collection[str]) -> None:
        """An import has used them, and perhaps seeded them. So a step that draws has changed them."""
        before = generators.states(but)
        self._have_generators_moved = lambda: generators.states(but) != before

    def begin(self, function: Callable[..., Any]) -> None:
        self._reaches, self.classes = [reach := self.reach_of(function)], []
        self.memos.begin(self._is_compared)
        if self._host.owns_process and not reach.is_plain:
            self._had_no_log_handler = not _log_handlers()
        if reach.memos:
            self.memos.watch(reach.memos)

    def _is_compared(self, value: object) -> bool:
        return any(reach.covers(value) for reach in self._reaches)

    def found_class(self, module: str, name: str) -> None:
        """The running step is loading a pickle, and so can get at what that names."""
        if self._reaches:
            count, self._known_with = self._known_with, len(self._modules)
            reach = self._reach((module, name), lambda reach: reach.add_member(module, name))
            self._known_with = count  # So that `end` sees a module that the step has imported.
            if (module, name) not in self.classes:
                self.classes.append((module, name))
            if reach not in self._reaches:
                self._reaches.append(reach)
                self.memos.watch(reach.memos)

    def end(self, node: NodeSpec, own: Sequence[Read], had_changes_undone: bool) -> list[Read]:
        """Returns the reads behind what the step has used of earlier steps' work.

        `had_changes_undone` is about the environment and `sys.path`.
        """
        reaches, self._reaches, memos = self._reaches, [], self.memos
        inherited_reads = memos.finish(own) if memos.are_watched else []
        self.has_undone_changes |= had_changes_undone
        if self._had_no_log_handler and all(r.effect is not Effect.CHANGES for r in reaches):
            _log_handlers().clear()  # `logging.info` and its like add one where there is none.
        self._had_no_log_handler = False
        if connections.opened:
            connections.close_dropped()
        if self._host.runs_live_nodes:  # Their modules are the caller's, and cannot be renewed.
            return inherited_reads
        must_end = (
            self._known_with != len(self._modules)
            # A memoised function would not make those changes a second time.
            or (had_changes_undone and memos.have_grown)
            # And a library may have kept what it found meanwhile, as `tempfile` does.
            or (had_changes_undone and self._host.owns_process and not memos.were_used)
            or self._have_generators_moved()
        )
        is_taken = memos.were_used
        for reach in reaches:
            must_end = must_end or not reach.is_complete or reach.has_changed()
            if not reach.is_plain:
                must_end = must_end or (self._host.owns_process and self._may_have_left_more(reach))
                is_taken = is_taken or bool(reach.opaque)
        if must_end:
            self.must_end = True
        elif is_taken:
            self.tenant = node.id
        return inherited_reads

    def _may_have_left_more(self, reach: Reach) -> bool:
        """Keys that share a model are trusted with a library that is merely not known."""
        figures = sys.modules.get("matplotlib._pylab_helpers")
        if reach.opaque or reach.effect is Effect.CHANGES or (figures and figures.Gcf.figs):
            return True
        # Table libraries use fsspec, which remembers listings.
        is_unknown = reach.effect is Effect.UNKNOWN or "fsspec" in sys.modules
        return is_unknown and not self.memos.were_used


def _log_handlers() -> list[object]:
    logging = sys.modules.get("logging")
    return logging.root.handlers if logging else []
