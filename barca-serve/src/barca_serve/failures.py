"""A schedule's count of failed ticks, and what resets it.

The note names the nodes that failed and describes what they failed with. The count goes on only
while that stays the same. The kernel drops the note when someone asks for one of those nodes.
"""

from __future__ import annotations

from typing import Any

from barca.digests import digest
from barca.engine.report import Report
from barca.kernel import Kernel
from barca.model import Graph, NodeSpec

Json = dict[str, Any]


def after_failure(
    kernel: Kernel, graph: Graph, job: str, before: Json, report: Report | None
) -> Json:
    """The note after one more failed tick."""
    failed = [job]  # When the run as a whole broke off or timed out.
    sensors, at_import = {}, False
    if report:
        unfinished = [id for id, node in report.nodes.items() if not node.status]
        failed = sorted({step.node.spec.id for step in report.failures}) or unfinished or failed
        sensors = readings(report)
        at_import = any(s.outcome and "in <module>" in s.outcome.traceback for s in report.failures)
    same = before and not has_changed(kernel, graph, job, before) and not is_new(before, sensors)
    return {
        "count": before["count"] + 1 if same else 1,
        "nodes": failed,
        "sensors": sensors,
        "basis": _basis(kernel, graph, job, failed),
        # The line that broke an import need not be in any node's definition, so any edit counts.
        "sources": _sources(graph) if at_import else None,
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
    """Whether a failed node or code above it was edited, or an asset it reads has a new result."""
    if note.get("sources") not in (None, _sources(graph)):
        return True
    known = all(id in graph.nodes for id in [*note["nodes"], *note["sensors"]])
    return not known or _basis(kernel, graph, job, note["nodes"]) != note["basis"]


def _sources(graph: Graph) -> str:
    return digest(*sorted(source[0] for source in graph.sources.values()))


def _options(node: NodeSpec) -> str:
    """What the definition hash leaves out, though an edit to it can mend a failure."""
    limits = node.timeout_seconds, node.freshness_settings.get("timeout_seconds"), node.retries
    return repr((*limits, node.retry_backoff, node.env, node.sinks, node.dimensions))


def _basis(kernel: Kernel, graph: Graph, job: str, failed: list[str]) -> str:
    code = [graph.nodes[id].definition for id in sorted(graph.above([job, *failed]))]
    code += [_options(graph.nodes[id]) for id in [job, *failed]]
    inputs = {upstream for id in failed for _, upstream, _ in graph.nodes[id].inputs}
    assets = [id for id in inputs if kernel.kind(graph.nodes[id].kind).cached]
    return digest(*code, *sorted(head.version for head in kernel.ledger.heads(assets)))
