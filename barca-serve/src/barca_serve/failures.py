"""A schedule's count of failed ticks, and what resets it.

The note names the nodes that failed and describes what they failed with. The count goes on only
while that stays the same. The kernel drops the note when someone asks for one of those nodes.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from barca.digests import digest
from barca.engine.report import Report
from barca.kernel import Kernel
from barca.model import Graph

Json = dict[str, Any]


def after_failure(
    kernel: Kernel, graph: Graph, job: str, before: Json, report: Report | None
) -> Json:
    """The note after one more failed tick."""
    failed = [job]  # When the run as a whole broke off or timed out.
    sensors = {}
    if report:
        unfinished = [id for id, node in report.nodes.items() if not node.status]
        failed = sorted({step.node.spec.id for step in report.failures}) or unfinished or failed
        sensors = readings(report)
    same = before and not has_changed(kernel, graph, job, before) and not is_new(before, sensors)
    return {
        "count": before["count"] + 1 if same else 1,
        "nodes": failed,
        "sensors": sensors,
        "basis": _basis(kernel, graph, job, failed),
    }


def readings(report: Report) -> dict[str, str]:
    """The version of each sensor that the run polled with success."""
    return {
        id: node.version
        for id, node in report.nodes.items()
        if node.kind.polled and report.target_status(id) == "success"
    }


def is_new(note: Json, sensors: dict[str, str]) -> bool:
    return any(note["sensors"].get(id, version) != version for id, version in sensors.items())


def has_changed(kernel: Kernel, graph: Graph, job: str, note: Json) -> bool:
    """Whether code at or above a failed node was edited, or an asset it reads has a new result."""
    known = all(id in graph.nodes for id in [*note["nodes"], *note["sensors"]])
    return not known or _basis(kernel, graph, job, note["nodes"]) != note["basis"]


def _basis(kernel: Kernel, graph: Graph, job: str, failed: Iterable[str]) -> str:
    code = [graph.nodes[id].definition for id in sorted(graph.above([job, *failed]))]
    inputs = {upstream for id in failed for _, upstream, _ in graph.nodes[id].inputs}
    assets = [id for id in inputs if kernel.kind(graph.nodes[id].kind).cached]
    return digest(*code, *sorted(head.version for head in kernel.ledger.heads(assets)))
