"""What the Python indexers tell the step runtime about a node, in `Code.facts`."""

from __future__ import annotations

from typing import Any

from barca.model import NodeSpec
from barca.tuples import NamedTuple


class Site(NamedTuple):
    """A top-level statement whose reads may serve more than one step."""

    file: str
    first_line: int
    last_line: int
    memoises: bool  # It may keep what it reads for later calls.
    objects: tuple[str, ...]  # The names of the objects that it makes.

    def covers(self, file: str, line: int) -> bool:
        return file == self.file and self.first_line <= line <= self.last_line


class Facts(NamedTuple):
    sites: tuple[Site, ...] = ()  # The node inherits the reads that were made at these.
    seeds: tuple[str, ...] = ()  # The modules whose random generator its imports seed.
    conflicts: tuple[str, ...] = ()  # Files that it does not import, but that would change it.
    # The rest is for a generated node: one that is not a function at a module's top level.
    closure: str = ""  # Its digest as a function object.
    roots: tuple[tuple[str, str], ...] = ()  # The file and name of each global that it uses.
    places: tuple[tuple[str, int], ...] = ()  # The file and line of each function in it.
    is_generated: bool = False

    @classmethod
    def of(cls, node: NodeSpec) -> Facts:
        flat: tuple[Any, ...] = node.code.facts
        if not flat or flat[0] != _OURS:
            return _NONE
        _, sites, *others = flat
        return cls(tuple([Site(*site) for site in sites]), *others)

    def flatten(self) -> tuple[object, ...]:
        sites, *others = self
        return (_OURS, tuple(map(tuple, self.sites)), *others) if sites or any(others) else ()


_NONE = Facts()
_OURS = "barca.python"  # Another plugin's indexer may leave facts of its own.
