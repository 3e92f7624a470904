"""The data of the graph page and of the list of nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from barca.errors import UsageError
from barca.model import Graph, NodeSpec
from barca.runs import Request, reach
from barca_serve.schedules import cron_of
from barca_serve.ui.layout import MAX_NODES, arrange
from barca_views import Document
from barca_views.lineage import inactive
from barca_views.nodes import node_statuses

if TYPE_CHECKING:
    from barca import Kernel


def _schedules_of(kernel: Kernel, graph: Graph) -> dict[str, list[str]]:
    """For each node, the scheduled nodes whose ticks bring it up to date."""
    now, found = datetime.fromtimestamp(kernel.clock(), UTC), defaultdict(list)
    for id, node in graph.nodes.items():
        policy, settings = node.options.freshness
        if kernel.plugins.policy(policy).next_fire(settings, now):
            for follower in reach(graph, kernel.plugins, id):
                found[follower].append(id)
    return found


def _card(kernel: Kernel, node: NodeSpec, status: Document, schedules: Sequence[str]) -> Document:
    """What every page says of a node. Kinds and policies speak for themselves."""
    kind, failure = kernel.plugins.kind(node.kind), status.get("last_failure")
    policy = node.options.freshness.name
    return {
        "id": node.id,
        "name": node.label,
        "kind": node.kind,
        "description": node.options.description,
        "command": kind.command,
        "cached": kind.cached,
        "freshness": policy,
        "pinned": kind.cached and kernel.plugins.policy(policy).pinned,
        "cron": cron_of(node),
        "schedules": schedules,
        "state": "failed" if failure else status["cache"]["state"],
        "why": status["cache"]["detail"],
        "failure": failure,
        "partitioned": bool(node.dimensions),
        "partitions": status.get("partitions"),
        "updated": (status.get("last_materialization") or {}).get("created_at"),
    }


def overview(kernel: Kernel, graph: Graph, ids: Sequence[str]) -> Document:
    """The cards of these nodes, and what is wrong with the project."""
    errors = list(graph.origin.errors)
    try:
        targets = ids if len(ids) < len(graph.nodes) else ()
        report = kernel.execute(Request("status", targets, graph=graph, every_key=False))
        statuses = node_statuses(kernel, report, ids)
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


def catalog(kernel: Kernel, graph: Graph, is_whole: bool) -> Document:
    """Only the graph of the whole project can tell that no file defines a node any more."""
    gone = inactive(kernel.reader, graph) if is_whole else []
    return {**overview(kernel, graph, list(graph.nodes)), "inactive": gone}


def _cone(graph: Graph, start: str, depth: int) -> set[str]:
    """What the node needs and what needs it, up to `depth` steps away if that is not 0.

    Of more than can be drawn, the nearest are kept.
    """
    found, pending = {start}, [(start, True, 1), (start, False, 1)]
    for id, upward, distance in pending:
        for other in graph.nodes[id].upstreams if upward else graph.consumers[id]:
            if other not in found and len(found) < MAX_NODES:
                found.add(other)
                if distance != depth:
                    pending.append((other, upward, distance + 1))
    return found


def drawing(kernel: Kernel, graph: Graph, focus: str, depth: int) -> Document:
    """Each node has its `place`. An edge is [from, to, bends], by position in `nodes`."""
    focus = focus and graph.find(focus).id
    cone = _cone(graph, focus, depth) if focus else graph.nodes
    ids = [id for id in graph.nodes if id in cone][:MAX_NODES]
    numbers = {id: number for number, id in enumerate(ids)}
    edges = tuple(
        (numbers[upstream], numbers[id])
        for id in ids
        for upstream in graph.nodes[id].upstreams
        if upstream in numbers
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
