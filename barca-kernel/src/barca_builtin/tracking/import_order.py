"""To move an import past `load_dotenv()` changes the library, and yet no definition hash.

The hash cannot take it in without making stale what earlier releases have stored. So it is a read,
which is held against the graph. Its name is a package and a pipeline file.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from barca.reads import IMPORT_ORDER, ReadKind, World
from barca.records import Read

if TYPE_CHECKING:
    from barca.model import Graph, NodeSpec


class ImportOrderKind(ReadKind):
    def holds(self, world: World, read: Read) -> bool:
        """The world has no say in it: see `ImportOrders.holds`."""
        return True

    def describe(self, read: Read) -> str:
        return f"the import of {read.name} has moved"


class ImportOrders:
    """Those of one graph."""

    def __init__(self, graph: Graph) -> None:
        self._sources = graph.origin.sources

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        from barca_builtin.facts import FileFacts

        return {
            f"{package} in {file}": str(changes)
            for file, source in self._sources.items()
            for package, changes in FileFacts.of(source).changes_before
        }

    def reads_of(self, node: NodeSpec) -> list[Read]:
        names = [f"{package} in {node.file}" for package in node.code.packages]
        known = filter(self._fingerprints.__contains__, names) if names else ()
        return [Read(IMPORT_ORDER, name, self._fingerprints[name]) for name in known]

    def holds(self, read: Read) -> bool:
        return self._fingerprints.get(read.name) == read.fingerprint
