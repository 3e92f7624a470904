"""What importing the project's files brings into a process, as far as the indexer could tell."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cached_property

from barca.model import NodeSpec, SourceFile
from barca.observe import untracked
from barca_builtin.facts import FileFacts
from barca_builtin.isolation.libraries import PLOT_SETTINGS, PLOTTERS, can_be_held


class Imports:
    def __init__(self, sources: Mapping[str, SourceFile], root: str) -> None:
        self._plot_settings = os.path.join(root, PLOT_SETTINGS)
        self._facts = {file: FileFacts.of(source) for file, source in sources.items()}
        self._closures: dict[str, dict[str, FileFacts]] = {}

    @cached_property
    def are_steered_by_steps(self) -> bool:
        """Whether a step may change the environment, `sys.path` or the like."""
        return any(facts.steers_imports for facts in self._facts.values())

    @cached_property
    def are_left_to_steps(self) -> bool:
        """Whether a step may do so and then import a library, which has to be new to it."""
        has_late_ones = any(facts.late_libraries for facts in self._facts.values())
        return has_late_ones and self.are_steered_by_steps

    @cached_property
    def _allowed_ahead(self) -> set[str] | None:
        """None if the project does nothing that could make a module load otherwise."""
        facts = self._facts.values()
        if not any(each.changes_the_process or each.steers_imports for each in facts):
            return None
        named = {name for each in facts for name in (*each.libraries, *each.late_libraries)}
        firsts = [each.imported_first for each in facts if each.imported_first is not None]
        return named.intersection(*firsts)

    def may_come_ahead(self, module: str) -> bool:
        """Whether it would be just the same if it were imported before the project."""
        if self.has_settings_for(module):
            return False
        return self._allowed_ahead is None or module in self._allowed_ahead

    def has_settings_for(self, module: str) -> bool:
        """Whether it would read a file of the project's, which may come or change at any time."""
        if not any(name in module for name in PLOTTERS):  # `pandas.plotting._matplotlib` too.
            return False
        with untracked():
            return os.path.exists(self._plot_settings)

    @cached_property
    def are_trivial(self) -> bool:
        """Whether importing all of the project would bring in no library, and change nothing."""
        return all(
            facts.is_inert and not (facts.libraries or facts.late_libraries)
            for facts in self._facts.values()
        )

    @cached_property
    def top_level_names(self) -> set[str]:
        """Those by which the project's modules might be imported."""
        return {part for file in self._facts for part in file.removesuffix(".py").split("/")}

    @cached_property
    def held_packages(self) -> set[str]:
        """All that `held_libraries` could name, for any node."""
        facts = self._facts.values()
        names = {name for each in facts for name in (*each.libraries, *each.late_libraries)}
        return {name.partition(".")[0] for name in names if self._can_hold(name)}

    @cached_property
    def _intrusive(self) -> dict[str, FileFacts]:
        """The files whose import could make a difference to another's steps."""
        return {
            file: facts
            for file, facts in self._facts.items()
            if not (facts.is_inert and all(map(can_be_held, facts.libraries)))
        }

    def _closure(self, file: str) -> dict[str, FileFacts]:
        if file not in self._closures:
            found, pending = dict[str, FileFacts](), [file]
            for each in pending:
                if each not in found and each in self._facts:
                    found[each] = self._facts[each]
                    pending += found[each].files
            self._closures = {file: found}  # Only the last is kept, since each may be large.
        return self._closures[file]

    def held_libraries(self, node: NodeSpec | None) -> list[str]:
        """The modules and members that it is going to import, or without a node, that any file is."""
        files = (self._closure(node.file) if node else self._facts).values()
        names = [name for facts in files for name in facts.libraries]
        if node and node.code.packages:
            late = [name for facts in files for name in facts.late_libraries]
            names += [name for name in late if name.partition(".")[0] in node.code.packages]
        return list(filter(self._can_hold, dict.fromkeys(names)))

    def _can_hold(self, module: str) -> bool:
        return can_be_held(module) and self.may_come_ahead(module)

    def get_in_the_way(self, imported: Iterable[str], file: str) -> bool:
        """Whether a process that has imported these files is other than this file would make it."""
        if not (suspects := self._intrusive.keys() & imported):
            return False
        own = self._closure(file)
        libraries = {name for facts in own.values() for name in facts.libraries}
        return any(
            not facts.is_inert or not all(can_be_held(n) or n in libraries for n in facts.libraries)
            for facts in map(self._intrusive.__getitem__, suspects - own.keys())
        )
