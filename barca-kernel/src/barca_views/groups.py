"""The groups that a project declares with `group()`. They only say how nodes are shown."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from barca.tuples import NamedTuple

if TYPE_CHECKING:
    from barca.model import Graph

FACT = "groups"  # Their name in `Origin.facts`.


class Group(NamedTuple):
    id: str
    name: str
    description: str
    members: Sequence[str]  # The ids of nodes and of groups.
    output: str


def groups_of(graph: Graph) -> dict[str, Group]:
    """By id, each after the groups in it. A member that the graph lacks is left out."""
    declared: Any = graph.origin.facts.get(FACT, ())
    found: dict[str, Group] = {}
    for group in map(Group._make, declared):
        if members := [id for id in group.members if id in graph.nodes or id in found]:
            found[group.id] = group._replace(members=members)
    return found
