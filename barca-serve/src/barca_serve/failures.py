"""A schedule's count of failed ticks, and what resets it.

The record names the nodes that failed and describes what they failed with. The count goes on only
while that stays the same, and until someone asks for one of those nodes.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, cast

from barca.digests import digest
from barca.jobs import SECRET
from barca_serve.state import BY_SCHEDULE, FAILURES, FailedTicks

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import Graph, NodeSpec
    from barca.protocols import State
    from barca.runs import Plan, RunReport


def reset_if_asked_for(plan: Plan, state: State) -> None:
    """Asking for a scheduled node, or for one that failed under it, resets its count."""
    if plan.request.triggered_by == BY_SCHEDULE:
        return
    named = {node.id for node in plan.named.values()}
    for scheduled, failed in FAILURES.read(state).items():
        needed = (id in plan.treatments and id not in plan.forecast for id in failed.nodes)
        if scheduled in named or any(needed):
            state.put(FAILURES, scheduled, None)


def after_failure(
    kernel: Kernel,
    graph: Graph,
    scheduled: str,
    before: FailedTicks | None,
    report: RunReport | None,
    error: str | None,
) -> FailedTicks:
    """The record after one more failed tick."""
    failed = [scheduled]  # When the run as a whole broke off or timed out.
    sensors, down, at_import = {}, [], False
    if report:
        unfinished = [id for id, node in report.nodes.items() if not node.status]
        failed = sorted({step.id.node for step in report.failures}) or unfinished or failed
        sensors, down = readings(report), failed_sensors(report)
        at_import = any(s.failure and "in <module>" in s.failure.traceback for s in report.failures)
    count = 1
    if before and not has_changed(kernel, graph, scheduled, before) and not is_new(before, sensors):
        count += before.count
    # The line that broke an import need not be in any node's definition, so any edit counts.
    sources = _sources(graph) if at_import else None
    basis = _basis(kernel, graph, scheduled, failed)
    return FailedTicks(count, failed, sensors, basis, sources, down, error and error[:1000])


def readings(report: RunReport) -> dict[str, str]:
    """The version of each sensor that the run polled with success."""
    return {
        id: node.version
        for id, node in report.nodes.items()
        if node.kind.polled and report.target_status(id) == "success"
    }


def failed_sensors(report: RunReport) -> list[str]:
    """Those that the run polled in vain, or that it gave up on."""
    polled = (id for id, node in report.nodes.items() if node.kind.polled and not node.is_forecast)
    return [id for id in polled if report.target_status(id) != "success"]


def is_new(failed: FailedTicks, sensors: Mapping[str, str]) -> bool:
    """Whether one of these readings is a new value, or is of a sensor that had failed."""
    has_recovered = not sensors.keys().isdisjoint([*failed.down, *failed.nodes])
    return has_recovered or any(failed.sensors.get(id, v) != v for id, v in sensors.items())


def has_changed(kernel: Kernel, graph: Graph, scheduled: str, failed: FailedTicks) -> bool:
    """Whether a failed node or code above it was edited, or an asset it reads has a new result."""
    if failed.sources not in (None, _sources(graph)):
        return True
    known = all(id in graph.nodes for id in [*failed.nodes, *failed.sensors])
    return not known or _basis(kernel, graph, scheduled, failed.nodes) != failed.basis


def _sources(graph: Graph) -> str:
    return digest(*sorted(source.digest for source in graph.origin.sources.values()))


def _options(node: NodeSpec) -> str:
    """What the definition hash leaves out, though an edit to it can mend a failure.

    Its digest is stored, so it is made of plain tuples, whose text no change of a class alters.
    """
    options = node.options
    timeouts = options.timeout_seconds, options.freshness.settings.get("timeout_seconds")
    sinks = tuple((sink.path, sink.options) for sink in options.sinks)
    dimensions = tuple(
        (dimension.name, dimension.keys, dimension.source, *(dimension.space or ()))
        for dimension in node.dimensions
    )
    return repr((*timeouts, options.retries, options.retry_backoff, options.env, sinks, dimensions))


def _basis(kernel: Kernel, graph: Graph, scheduled: str, failed: Sequence[str]) -> str:
    above = graph.above([scheduled, *failed])
    code = [graph.nodes[id].definition for id in sorted(above)]
    code += [_options(graph.nodes[id]) for id in [scheduled, *failed]]
    inputs = {upstream for id in failed for upstream in graph.nodes[id].upstreams}
    assets = [id for id in inputs if kernel.plugins.kind(graph.nodes[id].kind).cached]
    versions = sorted(result.version for result in kernel.ledger.current(assets))
    # Each of these is empty for most projects, whose stored digests so stay as they are.
    pins = sorted(pin.version for pin in kernel.ledger.pinned() if pin.node in above)
    advisory = [id for id in failed if graph.nodes[id].options.is_advisory]
    secrets = cast(Sequence[str], graph.origin.facts.get(SECRET, ()))
    unset = [name for name in secrets if not os.environ.get(name)]
    return digest(*code, *versions, *pins, *advisory, *unset)
