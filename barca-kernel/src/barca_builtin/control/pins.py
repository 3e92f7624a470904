"""`pin` and `unpin`: holding an asset at the results of a run, and letting it go."""

from __future__ import annotations

from typing import TYPE_CHECKING

from barca.errors import UsageError
from barca.maintenance import turn
from barca.records import StepId
from barca.runs import Request
from barca_builtin.control.actions import Act, Options
from barca_builtin.control.past import is_stored, results_at, run_named, selected
from barca_builtin.control.restorable import require_restorable
from barca_views import Document
from barca_views.control import PINS
from barca_views.lineage import node_named
from barca_views.outcome import warnings

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import Graph, NodeSpec
    from barca.records import Result


def pin(kernel: Kernel, graph: Graph, name: str, at: str | None, options: Options) -> Document:
    """With no run, the results that it has now."""
    node = graph.find(name)
    if not (kind := kernel.plugins.kind(node.kind)).cached or kind.gates:
        raise UsageError(f"the {node.kind} {node.label} cannot be pinned", "Pin an asset.")
    with turn(kernel.reader):  # Or `gc` could take the files of what is about to be pinned.
        if at is None:
            results = _present(kernel, graph, node, options)
        else:
            results = results_at(kernel, node.id, run_named(kernel.reader, at), options.partition)
        if not results or ("" in results) == bool(node.dimensions):
            raise UsageError(
                f"{node.label} {'had other dimensions then' if results else 'has no result to pin'}",
                f"`barca compare {graph.short_name(node)}` lists its results.",
            )
        require_restorable(kernel, graph, node, results)
        act = Act(kernel, "pin", node, results, options, at=at)
        kernel.prepare(serving := _serving(graph, node, act))  # It may refuse a sink.
        if options.dry_run:
            return act.document()
        act.changes.pins = {StepId(node.id, key): result for key, result in results.items()}
        act.changes.put(PINS, node.id, act.action._replace(source=at or ""))
        kernel.ledger.commit(act.changes)
    return _serve(kernel, serving, act)


def _present(kernel: Kernel, graph: Graph, node: NodeSpec, options: Options) -> dict[str, Result]:
    """What `get` would serve, and for a stale step, its last result."""
    steps = kernel.execute(Request("status", [node.id], graph=graph)).nodes[node.id].steps
    found = {key: result for key, step in steps.items() if (result := step.result or step.current)}
    stored = [key for key, result in found.items() if is_stored(kernel, result)]
    return {key: found[key] for key in selected(stored, stored and options.partition)}


def unpin(kernel: Kernel, graph: Graph, name: str, options: Options) -> Document:
    node = node_named(kernel, graph, name)
    with turn(kernel.reader):
        pinned = [result.key for result in kernel.reader.pinned() if result.node == node.id]
        if not pinned:
            raise UsageError(f"{node.label} is not pinned", "`barca status` shows what is.")
        lifted = selected(
            in_declared_order(kernel, graph, node, pinned, options), options.partition
        )
        act = Act(kernel, "unpin", node, lifted, options)
        if can_be_served := node.id in graph.nodes and kernel.reader.has_results(node.id):
            kernel.prepare(_serving(graph, node, act))
        if options.dry_run:
            return act.document()
        act.changes.pins = {StepId(node.id, key): None for key in lifted}
        if len(lifted) == len(pinned):
            act.changes.put(PINS, node.id, None)
        kernel.ledger.commit(act.changes)
    return _serve(kernel, _serving(graph, node, act), act) if can_be_served else act.document()


def in_declared_order(
    kernel: Kernel, graph: Graph, node: NodeSpec, known: list[str], options: Options
) -> list[str]:
    """These key ids in the order that a range follows. Keys that it no longer has come last."""
    if not (options.partition and node.id in graph.nodes):
        return sorted(known)
    steps = kernel.execute(Request("status", [node.id], graph=graph)).nodes[node.id].steps
    places = {key: place for place, key in enumerate(steps)}
    return sorted(known, key=lambda key: (places.get(key, len(places)), key))


def _serving(graph: Graph, node: NodeSpec, act: Act) -> Request:
    """Its run takes the place of the act's record."""
    [record] = act.changes.runs
    return Request(
        record.command,
        [graph.short_name(node)],
        serve_only=True,
        run_id=record.run_id,
        triggered_by=record.triggered_by,
        detail=record.detail,
        graph=graph,
    )


def _serve(kernel: Kernel, request: Request, act: Act) -> Document:
    """Bring its outputs and sinks in line at once. After a crash here, the next `get` does."""
    report = kernel.execute(request)
    if error := report.error:
        error.remediation = f"The {request.command} stands. {error.remediation}"
        raise error
    return {**act.document(), "warnings": warnings(report)}
