"""What has changed since a node's last result: its code, its inputs and what it read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from barca.model import Graph
from barca.records import Result
from barca.runs import NodeReport, Reason
from barca_views import Document
from barca_views.lineage import snapshots, source_changes
from barca_views.nodes import concerning, materialization, node_status
from barca_views.states import survey

if TYPE_CHECKING:
    from barca import Kernel


def changes(kernel: Kernel, name: str, paths: Sequence[str] = ()) -> Document:
    """Keys may have results of different ages. The code is compared with the newest stale one's."""
    graph = kernel.graph(paths)
    spec = graph.find(name)
    report = survey(kernel, graph, [spec.id])
    node, current = report.nodes[spec.id], kernel.reader.current([spec.id])
    outdated = [result for result in current if result.key in node.causes]
    if not (outdated or spec.dimensions) and (served := node.steps[""].result):
        current = [served]  # An earlier result may be the one that fits.
    recoded = [result for result in outdated if result.definition != spec.definition]
    since = max(recoded or outdated or current, key=lambda result: result.created, default=None)
    found = {
        "code": _code(kernel, graph, since) if since and recoded else [],
        "inputs": _grouped(node, Reason.CHANGED, Reason.UPSTREAM_STALE),
        "reads": _grouped(node, Reason.READ_CHANGED),
    }
    return {
        "id": spec.id,
        "cache": node_status(kernel, report, spec.id)["cache"],
        "since": materialization(since) if since else None,
        "changed": bool(recoded) or any(found.values()),
        **found,
    }


def _grouped(node: NodeReport, *reasons: Reason) -> list[Document]:
    """Each of the node's causes of these sorts once, with the first keys that it concerns."""
    concerned: dict[str, list[str]] = {}
    for key, causes in node.causes.items():
        for detail in dict.fromkeys(cause.detail for cause in causes if cause.reason in reasons):
            concerned.setdefault(detail, []).append(key)
    return [concerning(detail, some) for detail, some in concerned.items()]


def _code(kernel: Kernel, graph: Graph, since: Result) -> list[Document]:
    known = snapshots(kernel, graph, since.node)
    old = next((snapshot for snapshot in known if snapshot.definition == since.definition), None)
    return source_changes(kernel, graph, old, known[0]) if old else []
