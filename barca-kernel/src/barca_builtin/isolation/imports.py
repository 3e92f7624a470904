"""What importing the project's files brings into a process, as far as the indexer could tell."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property

from barca.model import NodeSpec, SourceFile
from barca_builtin.facts import FileFacts
from barca_builtin.isolation.libraries import can_be_held


class Imports:
    def __init__(self, sources: Mapping[str, SourceFile]) -> None:
        self._facts = {file: FileFacts.of(source) for file, source in sources.items()}
        self._closures: dict[str, dict[str, FileFacts]] = {}

    @cached_property
    def tunes_libraries(self) -> bool:
        return any(facts.tunes_libraries for facts in self._facts.values())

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
        return {name.partition(".")[0] for name in names if can_be_held(name)}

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
        return list(filter(can_be_held, dict.fromkeys(names)))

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
