"""What importing the project's files brings into a process, as far as the indexer could tell."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from barca.model import NodeSpec, SourceFile
from barca.observe import untracked
from barca_builtin.facts import FileFacts
from barca_builtin.isolation.libraries import can_be_held
from barca_builtin.isolation.plot_settings import PLOTTERS, settings_files


class Imports:
    def __init__(self, sources: Mapping[str, SourceFile], root: str) -> None:
        self._root = root
        self._facts = {file: FileFacts.of(source) for file, source in sources.items()}
        self._closures: dict[str, dict[str, FileFacts]] = {}

    @cached_property
    def are_steered_by_steps(self) -> bool:
        """Whether a step may change the environment, `sys.path` or the like."""
        return any(facts.steers_imports for facts in self._facts.values())

    @cached_property
    def _allowed_ahead(self) -> set[str] | None:
        """None if the project does nothing that could make a module load otherwise."""
        facts = self._facts.values()
        if not any(each.changes_the_process or each.steers_imports for each in facts):
            return None
        named = {name for each in facts for name in (*each.libraries, *each.late_libraries)}
        firsts = [each.imported_first for each in facts if each.imports_after_a_change]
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
            return any(map(os.path.exists, settings_files(self._root)))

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

    def _has_to_come_first(self, file: str, imported: Collection[str]) -> bool:
        """Whether it sets libraries up, and those files or their steps may have imported them."""
        own = self._facts.get(file)
        if not (own and own.imports_after_a_change):
            return False
        closure = self._closure(file)
        if any(
            facts.changes_the_process for name, facts in closure.items() if name not in imported
        ):
            return True
        named = _packages(
            n for facts in closure.values() for n in facts.libraries + facts.late_libraries
        )
        others = [self._facts[name] for name in imported if name in self._facts]
        early = _packages(name for facts in others for name in facts.imported_first)
        return not early.isdisjoint(named - _packages(own.imported_first))

    def get_in_the_way(self, imported: Collection[str], file: str) -> bool:
        """Whether a process that has imported these files is other than this file would make it."""
        if imported and file not in imported and self._has_to_come_first(file, imported):
            return True
        if not (suspects := self._intrusive.keys() & imported):
            return False
        own = self._closure(file)
        libraries = {name for facts in own.values() for name in facts.libraries}
        return any(
            not facts.is_inert or not all(can_be_held(n) or n in libraries for n in facts.libraries)
            for facts in map(self._intrusive.__getitem__, suspects - own.keys())
        )


def _packages(modules: Iterable[str]) -> set[str]:
    return {module.partition(".")[0] for module in modules}
