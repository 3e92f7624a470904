"""How the graph orders a writer and a reader, and what is done where it does not."""

from __future__ import annotations

import os
from enum import Enum, auto
from functools import cache
from typing import TYPE_CHECKING

from barca.model import SAME_KEY
from barca.records import FOUND_DEPENDENCIES

if TYPE_CHECKING:
    from barca.protocols import RunContext


class Relation(Enum):
    """Where another node stands, as seen from one node."""

    SAME = auto()
    ABOVE = auto()
    BELOW = auto()
    UNORDERED = auto()
    GONE = auto()  # It is no longer in the project, as after a rename or a switch of branch.


class Ordering:
    def __init__(self, run: RunContext) -> None:
        self._run, self._graph = run, run.plan.graph
        self._found: set[tuple[str, str]] = set()
        self.relation = cache(self._relation)
        self.leads_to_a_task = cache(self._leads_to_a_task)
        self._above = cache(lambda node: self._graph.above([node]))

    def _relation(self, node: str, other: str) -> Relation:
        nodes = self._graph.nodes
        if other == node:
            return Relation.SAME
        if other not in nodes:
            return Relation.GONE if self._is_gone(other) else Relation.UNORDERED
        if other in nodes[node].upstreams or other in self._above(node):
            return Relation.ABOVE
        return Relation.BELOW if node in self._above(other) else Relation.UNORDERED

    def _is_gone(self, node: str) -> bool:
        """A graph that was read from some of the project's files may only have left it out."""
        origin, file = self._graph.origin, node.rpartition(":")[0]
        if not (origin.paths or origin.errors):
            return True
        is_deleted = not os.path.exists(self._run.world.files.path(file))
        return bool(file) and ((file in origin.files and not origin.errors) or is_deleted)

    def is_asset(self, node: str) -> bool:
        spec = self._graph.nodes.get(node)
        return bool(spec and self._run.world.plugins.kind(spec.kind).cached)

    def _leads_to_a_task(self, node: str) -> bool:
        kind, nodes = self._run.world.plugins.kind, self._graph.nodes
        return any(kind(nodes[id].kind).acts for id in self._graph.below([node]))

    def takes_its_own_keys(self, node: str) -> bool:
        """As with `previous()`."""
        edges = self._graph.nodes[node].inputs
        return any(edge.upstream == node and edge.mapping for edge in edges)

    def go_key_by_key(self, node: str, above: str) -> bool:
        nodes = self._graph.nodes[node], self._graph.nodes[above]
        own, theirs = ([dimension.name for dimension in each.dimensions] for each in nodes)
        is_plain = all(edge.mapping in (None, SAME_KEY) for edge in nodes[0].inputs)
        return bool(own) and own == theirs and is_plain

    def found_dependency(self, reader: str, writer: str, what: str) -> None:
        """From now on the reader waits for all of the writer, in runs that have both."""
        if (reader, writer) in self._found or writer not in self._graph.nodes:
            return
        self._found.add((reader, writer))
        run, nodes = self._run, self._graph.nodes
        run.state.put(FOUND_DEPENDENCIES, f"{reader}\n{writer}", True)
        is_missing = self.relation(reader, writer) is Relation.UNORDERED
        # Only a task may have a task as its input.
        if is_missing and self.is_asset(writer) and self.is_asset(reader):
            source = nodes[writer].name
            source = f"collect({source})" if nodes[writer].dimensions else source
            run.warn(
                "missing_edge",
                reader,
                f"{nodes[reader].label} reads {what}, which {nodes[writer].label} writes, but has "
                f'no edge from it; add inputs={{"_{nodes[writer].name}": {source}}}',
            )

    def run_alone(self, node: str) -> None:
        """From now on nothing runs beside one of its steps."""
        self._run.state.put(FOUND_DEPENDENCIES, f"{node}\n{node}", True)
