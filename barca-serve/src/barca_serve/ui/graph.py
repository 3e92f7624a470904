"""The data of the graph page and of the list of nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from barca.engine.plan import reach
from barca.engine.request import Request
from barca.errors import UsageError
from barca.model import Graph, NodeSpec
from barca.views.lineage import inactive
from barca.views.nodes import node_status
from barca_serve.ui.layout import MAX_NODES, arrange

if TYPE_CHECKING:
    from barca.kernel import Kernel

Json = dict[str, Any]


def _schedules_of(kernel: Kernel, graph: Graph) -> dict[str, list[str]]:
    """For each node, the scheduled nodes whose ticks bring it up to date."""
    now, found = datetime.fromtimestamp(kernel.clock(), UTC), defaultdict(list)
    for id, node in graph.nodes.items():
        if kernel.policy(node.freshness).next_fire(node.freshness_settings, now):
            for follower in reach(kernel, graph, id):
                found[follower].append(id)
    return found


def _card(kernel: Kernel, node: NodeSpec, status: Json, schedules: Sequence[str]) -> Json:
    """What every page says of a node. Kinds and policies speak for themselves."""
    kind, failure = kernel.kind(node.kind), status.get("last_failure")
    return {
        "id": node.id,
        "name": node.label,
        "kind": node.kind,
        "description": node.description,
        "command": kind.command,
        "cached": kind.cached,
        "freshness": node.freshness,
        "pinned": kind.cached and kernel.policy(node.freshness).pinned,
        "cron": node.freshness_settings.get("cron"),
        "schedules": schedules,
        "state": "failed" if failure else status["cache"]["state"],
        "why": status["cache"]["detail"],
        "failure": failure,
        "partitioned": bool(node.dimensions),
        "partitions": status.get("partitions"),
        "updated": (status.get("last_materialization") or {}).get("created_at"),
    }


def overview(kernel: Kernel, graph: Graph, ids: Sequence[str]) -> Json:
    """The cards of these nodes, and what is wrong with the project."""
    errors = list(graph.errors)
    try:
        targets = ids if len(ids) < len(graph.nodes) else ()
        report = kernel.execute(Request(command="status", targets=targets, graph=graph))
        statuses = [node_status(report, report.nodes[id]) for id in ids]
    except UsageError as error:  # Keys that do not match their input's, say. Draw what is known.
        errors.append(error.envelope)
        unknown = {"cache": {"state": "unknown", "detail": error.error}}
        statuses = [{"id": id, **unknown} for id in ids]
    schedules = _schedules_of(kernel, graph)
    return {
        "total": len(graph.nodes),
        "errors": errors,
        "nodes": [
            _card(kernel, graph.nodes[s["id"]], s, schedules.get(s["id"], ())) for s in statuses
        ],
    }


def catalog(kernel: Kernel, graph: Graph, is_whole: bool) -> Json:
    """Only the graph of the whole project can tell that no file defines a node any more."""
    gone = inactive(kernel.reader, graph) if is_whole else []
    return {**overview(kernel, graph, list(graph.nodes)), "inactive": gone}


def _cone(graph: Graph, start: str, depth: int) -> set[str]:
    """What the node needs and what needs it, up to `depth` steps away if that is not 0.

    Of more than can be drawn, the nearest are kept.
    """
    found, pending = {start}, [(start, True, 1), (start, False, 1)]
    for id, upward, distance in pending:
        for other in [up for _, up, _ in graph.nodes[id].inputs] if upward else graph.consumers[id]:
            if other not in found and len(found) < MAX_NODES:
                found.add(other)
                if distance != depth:
                    pending.append((other, upward, distance + 1))
    return found


def drawing(kernel: Kernel, graph: Graph, focus: str, depth: int) -> Json:
    """Each node has its `place`. An edge is [from, to, bends], by position in `nodes`."""
    focus = focus and graph.find(focus).id
    cone = _cone(graph, focus, depth) if focus else graph.nodes
    ids = [id for id in graph.nodes if id in cone][:MAX_NODES]
    numbers = {id: number for number, id in enumerate(ids)}
    edges = tuple(
        dict.fromkeys(
            (numbers[upstream], numbers[id])
            for id in ids
            for _, upstream, _ in graph.nodes[id].inputs
            if upstream in numbers
        )
    )
    places, bends = arrange(len(ids), edges)
    document = overview(kernel, graph, ids)
    for number, node in enumerate(document["nodes"]):
        node["place"] = places[number]
    return {
        **document,
        "focus": focus or None,
        "truncated": len(ids) == MAX_NODES < len(graph.nodes),
        "edges": [(*edge, bends.get(edge, ())) for edge in edges],
    }
