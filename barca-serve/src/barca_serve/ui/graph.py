"""The data of the graph page and of the list of nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from barca.errors import UsageError
from barca_serve.ui.cards import cards_of, every_node
from barca_serve.ui.folding import Folding
from barca_serve.ui.layout import MAX_NODES, arrange
from barca_views import Document
from barca_views.groups import groups_of
from barca_views.lineage import inactive

if TYPE_CHECKING:
    from barca.model import Graph, NodeSpec
    from barca_serve.service import Service

EVERY_GROUP = "*"


def catalog(service: Service, graph: Graph) -> Document:
    nodes = every_node(service, graph)
    cards, errors, _ = cards_of(service, graph, list(nodes.values()))
    # Only the graph of the whole project can tell that no file defines a node any more.
    gone = [] if service.source.paths else inactive(service.kernel.reader, graph)
    return {
        "total": len(nodes),
        "errors": errors,
        "nodes": list(cards.values()),
        "inactive": [lineage for lineage in gone if lineage["id"] not in nodes],
    }


def drawing(
    service: Service, graph: Graph, focus: str, depth: int, unfolded: Collection[str]
) -> Document:
    """Each box has its `place`. An edge is [from, to, bends], by position in `nodes`.

    A focus that is gone leaves the whole graph, and an error that says so.
    """
    nodes, groups, lost = every_node(service, graph), groups_of(graph), []
    try:
        focus = focus if not focus or focus in nodes else graph.find(focus).id
    except UsageError as error:
        focus, lost = "", [error.envelope]
    cone = _cone(nodes, focus, depth) if focus else nodes
    shown = [node for id, node in nodes.items() if id in cone][:MAX_NODES]
    cards, errors, _ = cards_of(service, graph, shown)
    folding = Folding(groups)
    unfolded = {*(groups if EVERY_GROUP in unfolded else unfolded), *folding.around(focus)}
    return {
        "total": len(nodes),
        "shown": len(cards),
        "truncated": len(shown) == MAX_NODES < len(nodes),
        "errors": [*errors, *lost],
        "focus": focus or None,
        "groups": {id: {"name": g.name, "unfolded": id in unfolded} for id, g in groups.items()},
        **_laid_out(folding.boxes(cards, unfolded)),
    }


def _cone(nodes: Mapping[str, NodeSpec], start: str, depth: int) -> set[str]:
    """What the node needs and what needs it, up to `depth` steps away if that is not 0.

    Of more than can be drawn, the nearest are kept.
    """
    above, below = defaultdict(list), defaultdict(list)
    for id, node in nodes.items():
        for upstream in filter(nodes.__contains__, node.upstreams):
            above[id].append(upstream)
            below[upstream].append(id)
    found, pending = {start}, [(start, above, 1), (start, below, 1)]
    for id, neighbours, distance in pending:
        for other in neighbours[id]:
            if other not in found and len(found) < MAX_NODES:
                found.add(other)
                if distance != depth:
                    pending.append((other, neighbours, distance + 1))
    return found


def _laid_out(boxes: Mapping[str, Document]) -> Document:
    inputs = {id: [up for up in box["inputs"] if up in boxes] for id, box in boxes.items()}
    numbers = {id: number for number, id in enumerate(_inputs_first(inputs))}
    edges = [(numbers[upstream], numbers[id]) for id in numbers for upstream in inputs[id]]
    places, bends = arrange(len(numbers), tuple(edge for edge in edges if edge[0] < edge[1]))
    return {
        "nodes": [{**boxes[id], "place": places[number]} for id, number in numbers.items()],
        "edges": [(*edge, bends.get(edge, ())) for edge in edges],
    }


def _inputs_first(inputs: Mapping[str, Sequence[str]]) -> list[str]:
    """As far as can be: a path that leaves a folded group and comes back to it makes a cycle."""
    kept = {id: list(upstreams) for id, upstreams in inputs.items()}
    while True:
        try:
            return list(TopologicalSorter(kept).static_order())
        except CycleError as error:
            *_, upstream, id = error.args[1]
            kept[id].remove(upstream)
