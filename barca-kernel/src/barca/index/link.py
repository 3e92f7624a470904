"""Joins node specs into a graph: resolves references, checks the wiring, and orders the nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from barca.errors import NotFound, UsageError, did_you_mean
from barca.model import (
    ALIGNED,
    COLLECT,
    ENTRY,
    WHOLE,
    Input,
    NodeSpec,
    key_positions,
    names_of,
    pick,
)
from barca.nodes import check_count
from barca.plugins import Plugins
from barca.rules import NodeKind

Report = Callable[[UsageError, str], None]


def link(found: list[NodeSpec], plugins: Plugins, report: Report) -> dict[str, NodeSpec]:
    """The nodes by id, each after its inputs. One that `report` lets pass is left out."""
    check_count(len(found))
    nodes: dict[str, NodeSpec] = {}
    kinds = {kind: plugins.named("barca_node_kinds", kind) for kind in {n.kind for n in found}}

    def each(work: Callable[[NodeSpec], None], among: Iterable[NodeSpec]) -> None:
        for node in list(among):
            try:
                work(node)
            except UsageError as error:
                if nodes.get(node.id) is node:
                    del nodes[node.id]
                placed = error.at(node.file or "<cell>", node.line)
                placed.details["unresolved"] = isinstance(error, NotFound)
                report(placed, node.file)

    def add(node: NodeSpec) -> None:
        if not node.file.isprintable():
            raise UsageError("its file's name is not UTF-8 text", "Rename the file or its folder.")
        if (other := nodes.setdefault(node.id, node)) is not node:
            raise UsageError(
                f"the id '{node.id}' is already used at {other.file}:{other.line}",
                "Give each node a name= of its own.",
            )

    def identify(reference: str) -> str:
        return reference if reference in nodes else pick(reference, names, nodes).id

    def resolve(node: NodeSpec) -> None:
        if any(upstream not in nodes for _, upstream, _ in node.inputs):
            node.inputs = tuple([(name, identify(up), mode) for name, up, mode in node.inputs])
        if node.dimensions:
            node.dimensions = tuple((n, keys, s and identify(s)) for n, keys, s in node.dimensions)

    def wire(node: NodeSpec) -> None:
        for upstream in _needs(node):
            if upstream not in nodes:
                raise UsageError(
                    f"{node.name} needs {upstream}, which did not load", "Fix that first."
                )
        _wire(node, nodes, kinds)
        _check_parameters(node, kinds[node.kind])

    each(add, found)
    names = names_of(nodes.values())
    each(resolve, nodes.values())
    if plugins.implemented("barca_link"):
        plugins.hook("barca_link")(nodes=nodes)
    nodes = _in_order(nodes, report)
    each(wire, nodes.values())
    return nodes


def _needs(node: NodeSpec) -> list[str]:
    needs = [upstream for _, upstream, _ in node.inputs]
    return needs + [s for _, _, s in node.dimensions if s] if node.dimensions else needs


def _in_order(nodes: dict[str, NodeSpec], report: Report) -> dict[str, NodeSpec]:
    """Declared order, except that inputs come first."""
    ordered: dict[str, NodeSpec] = {}
    cyclic: set[str] = set()
    for start in nodes:
        path = {start: iter(_needs(nodes[start]))} if start not in ordered else {}
        while path:
            id = next(reversed(path))
            upstream = next((up for up in path[id] if up not in ordered and up in nodes), None)
            if upstream is None:
                ordered[id] = nodes[id]
                path.popitem()
            elif upstream in path:
                ids = list(path)
                cycle = [nodes[step].label for step in [*ids[ids.index(upstream) :], upstream]]
                error = UsageError(
                    f"these nodes need each other: {' -> '.join(cycle)}",
                    "Remove one of the inputs.",
                )
                report(error.at(nodes[upstream].file, nodes[upstream].line), "")
                cyclic.add(upstream)
            else:
                path[upstream] = iter(_needs(nodes[upstream]))
    return {id: node for id, node in ordered.items() if id not in cyclic}


def _wire(node: NodeSpec, nodes: dict[str, NodeSpec], kinds: dict[str, NodeKind]) -> None:
    """Settle how each input is passed, and add the sources of derived dimensions as inputs."""
    sources = [source for _, _, source in node.dimensions if source]
    inputs = list(node.inputs)
    for source in dict.fromkeys(sources):
        upstream = nodes[source]
        if not any(up == source and mode != COLLECT and name for name, up, mode in inputs):
            taken = {name for name, _, _ in inputs} | {name for name, _, _ in node.dimensions}
            fits = [
                n
                for n in (upstream.label, upstream.name)
                if n in node.parameters and n not in taken
            ]
            inputs.append((fits[0] if fits else "", source, WHOLE))
    for name, _, from_node in node.dimensions:
        theirs = [other for other, _, _ in nodes[from_node].dimensions] if from_node else []
        if len(theirs) > 1 and name not in theirs:
            raise UsageError(
                f"{node.name}: {from_node} has no dimension '{name}'",
                f"Use one of: {', '.join(theirs)}.",
            )
    for place, (parameter, source, mode) in enumerate(inputs):
        upstream = nodes[source]
        if kinds[upstream.kind].acts and not kinds[node.kind].acts:
            raise UsageError(
                f"the {upstream.kind} {source} cannot be an input to the {node.kind} {node.id}",
                f"Make {upstream.name} an asset, or {node.name} a {upstream.kind}.",
            )
        if upstream.dimensions or source in sources or mode != WHOLE:
            inputs[place] = _with_mode(node, upstream, parameter, mode, source in sources)
    if inputs:  # In an order that does not depend on how they were written; gates last.
        node.inputs = tuple(sorted(inputs, key=lambda given: (given[0] is None, given[0] or "")))


def _with_mode(
    node: NodeSpec, upstream: NodeSpec, parameter: str | None, mode: str, gives_keys: bool
) -> Input:
    if mode == COLLECT:
        return parameter, upstream.id, COLLECT
    if not upstream.dimensions:
        return parameter, upstream.id, ENTRY if gives_keys and parameter is not None else WHOLE
    if key_positions(node, upstream) is not None:
        return parameter, upstream.id, ALIGNED
    if not parameter or parameter.startswith("_"):
        return parameter, upstream.id, COLLECT
    raise UsageError(
        f"{node.name}: the input '{parameter}' is partitioned by a dimension that it lacks",
        f"Use collect({upstream.name}) for a list of all keys' values, or "
        f"partitions_from({upstream.name}) to run once for each key.",
    )


def _check_parameters(node: NodeSpec, kind: NodeKind) -> None:
    filled = [name for name, _, _ in node.inputs if name]
    for name, _, _ in node.dimensions:
        if name in filled:
            raise UsageError(f"{node.name}: '{name}' is an input and a dimension", "Rename one.")
        if kind.takes_keys or name in node.parameters:
            filled.append(name)
    for name in () if node.takes_any else filled:
        if name not in node.parameters and not name.startswith("_"):
            free = [parameter for parameter in node.parameters if parameter not in filled]
            raise UsageError(
                f"{node.name}({', '.join(node.parameters)}) has no parameter '{name}'",
                did_you_mean(name, free) + "Make the names in the decorator match the parameters.",
            )
    missing = [name for name in node.required if name not in filled]
    if missing and not kind.free_parameters:
        raise UsageError(
            f"{node.name}: nothing fills the parameter '{missing[0]}'",
            f'Add inputs={{"{missing[0]}": ...}}, or give the parameter a default.',
        )
