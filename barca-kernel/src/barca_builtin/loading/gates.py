"""A gate, such as a check, goes on guarding its consumers while its file does not load.

Each run records its graph's gates. Under `barca serve`, where a broken file takes out only its own
nodes, a stand-in takes the place of each gate that is missing. It has the gate's definition hash
and inputs, so a pass that is still valid is served, and wherever the gate would have to run it fails.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from barca.model import Dimension, Edge, Graph, NodeSpec, Options, Role, Signature, Take
from barca.records import StateTable, Subject
from barca.tuples import NamedTuple

if TYPE_CHECKING:
    from barca import Kernel
    from barca.protocols import State


class KnownGate(NamedTuple):
    name: str
    file: str
    line: int
    definition: str
    inputs: Sequence[Sequence[str]]  # The parameter, the upstream and the take of each.
    dimensions: Sequence[Sequence[Any]]  # The name and the source of each.
    env: Sequence[str]
    max_age: float | None
    guards: dict[str, str]  # By consumer: how much of the gate it waits for.


GATES = StateTable("gates", KnownGate, Subject.NODE)


def remember_gates(graph: Graph, state: State) -> None:
    guards: dict[str, dict[str, str]] = {}
    for id, node in graph.nodes.items():
        for edge in node.inputs:
            if edge.role is Role.GATES:
                guards.setdefault(edge.upstream, {})[id] = str(edge.take)
    known, is_whole = GATES.read(state), not (graph.origin.paths or graph.origin.errors)
    for id in guards.keys() | known.keys():
        before, gate = known.get(id), None
        if spec := graph.nodes.get(id):
            earlier = before.guards.items() if before and not is_whole else ()
            unseen = {consumer: take for consumer, take in earlier if consumer not in graph.nodes}
            gate = _describe(spec, {**unseen, **guards.get(id, {})})
        if gate != before and (spec or is_whole):
            state.put(GATES, id, gate)


def _describe(spec: NodeSpec, guards: dict[str, str]) -> KnownGate:
    inputs = [[edge.parameter, edge.upstream, str(edge.take)] for edge in spec.inputs]
    dimensions = [[dimension.name, dimension.source] for dimension in spec.dimensions]
    place, options = (spec.name, spec.file, spec.line), spec.options
    return KnownGate(
        *place, spec.definition, inputs, dimensions, list(options.env), options.max_age, guards
    )


def with_stand_ins(kernel: Kernel, graph: Graph) -> Graph:
    """The graph, with a stand-in for each gate that its load errors have taken out."""
    from barca_views.unloaded import LoadErrors

    errors, nodes = LoadErrors(kernel.config.root, graph), dict(graph.nodes)
    missing = {}
    for id, gate in GATES.read(kernel.reader).items():
        guarded = gate.guards.keys() & graph.nodes.keys()
        if id not in nodes and guarded and (error := errors.of(gate.file, gate.name)):
            why = f"{gate.name} did not load: {error['error']}"
            nodes[id], missing[id] = _stand_in(id, gate, graph, why), gate
            for consumer in guarded:
                take = Take(gate.guards[consumer]) if nodes[id].dimensions else Take.WHOLE
                inputs = (*nodes[consumer].inputs, Edge(Role.GATES, "", id, take))
                nodes[consumer] = nodes[consumer]._replace(inputs=inputs)
    if not missing:
        return graph
    # A consumer whose keys no longer fit its gate's is left out, which holds it up as well.
    linked = kernel.link(list(nodes.values()), lambda _: None)
    for id in missing.keys() & linked.keys():
        linked[id] = linked[id]._replace(definition=missing[id].definition)
    return Graph(linked, graph.origin)


def _stand_in(id: str, gate: KnownGate, graph: Graph, why: str) -> NodeSpec:
    options = Options(description=why, env=tuple(gate.env), max_age=gate.max_age, cutoff=True)
    spec = NodeSpec(id, gate.name, "unloaded", gate.file, gate.line, options=options)
    edges = [Edge(Role.ORDERS, name, upstream, Take(take)) for name, upstream, take in gate.inputs]
    if any(edge.upstream not in graph.nodes for edge in edges):  # Then no pass is its own.
        return spec
    dimensions = tuple(Dimension(name, source=source) for name, source in gate.dimensions)
    return spec._replace(
        inputs=tuple(edges), dimensions=dimensions, signature=Signature(takes_any=True)
    )
