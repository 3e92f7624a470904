"""Joins node specs into a graph: resolves references, checks the wiring, orders and hashes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from barca.digests import digest
from barca.errors import NotFound, Unresolved, UsageError, did_you_mean
from barca.model import (
    SAME_KEY,
    Choice,
    Dimension,
    Edge,
    Names,
    NodeSpec,
    Role,
    Take,
    key_positions,
)
from barca.nodes import check_count
from barca.plugins import Plugins
from barca.rules import NodeKind, Rules

Nodes = dict[str, NodeSpec]
Report = Callable[[UsageError], None]
_ALL_AT_ONCE = Take.COLLECT, Take.LAST  # These have no need to match keys.


def link(found: Sequence[NodeSpec], plugins: Plugins, report: Report) -> Nodes:
    """The nodes by id, each after its inputs. One whose error `report` lets pass is left out."""
    check_count(len(found))
    nodes: Nodes = {}

    def replace_each(among: Iterable[NodeSpec], work: Callable[[NodeSpec], NodeSpec]) -> None:
        for node in list(among):
            try:
                nodes[node.id] = work(node)
            except UsageError as error:
                if nodes.get(node.id) is node:
                    del nodes[node.id]
                placed = error.at(node.file or "<cell>", node.line)
                kind = Unresolved if isinstance(error, NotFound) else UsageError
                report(kind(placed.error, placed.remediation, **placed.details))

    replace_each(found, partial(_check_id, nodes))
    if by_name := [node for node in nodes.values() if not _follows(nodes, node)]:
        replace_each(by_name, partial(_resolve, nodes, Names(nodes)))
    if plugins.implemented("barca_link"):
        plugins.hook("barca_link")(nodes=nodes)
    nodes = _in_order(nodes, report)
    replace_each(nodes.values(), partial(_wire, nodes, plugins))
    return _hashed(nodes, plugins)


def _hashed(nodes: Nodes, plugins: Plugins) -> Nodes:
    hash_definition = plugins.hook("barca_hash_definition")
    kinds = {name: _version_of_kind(name, plugins) for name in {n.kind for n in nodes.values()}}
    for id, node in nodes.items():
        definition = hash_definition(node=node)
        if kinds[node.kind]:
            definition = digest(definition, kinds[node.kind])
        nodes[id] = node.with_code(node.code, definition)
    return nodes


def _version_of_kind(name: str, plugins: Plugins) -> str:
    """A kind decides how its nodes are called and what is kept, so its code is part of theirs."""
    kind = plugins.kind(name)
    if kind.version is not None:
        return kind.version
    from barca.kind_code import code_digest

    return code_digest(kind, plugins.require("barca_node_kinds", name))


def _check_id(nodes: Nodes, node: NodeSpec) -> NodeSpec:
    if not node.file.isprintable():
        raise UsageError("its file's name is not UTF-8 text", "Rename the file or its folder.")
    if other := nodes.get(node.id):
        raise UsageError(
            f"the id '{node.id}' is already used at {other.file}:{other.line}",
            "Give each node a name= of its own.",
        )
    return node


def _resolve(nodes: Nodes, names: Names, node: NodeSpec) -> NodeSpec:
    """Turn the names by which a node refers to others into ids."""

    def id_of(reference: str) -> str:
        return reference if reference in nodes else names.find(reference).id

    return node._replace(
        inputs=tuple([edge._replace(upstream=id_of(edge.upstream)) for edge in node.inputs]),
        dimensions=tuple(d._replace(source=d.source and id_of(d.source)) for d in node.dimensions),
    )


def _follows(nodes: Nodes, node: NodeSpec) -> bool:
    """Whether all that it needs is among these."""
    for edge in node.inputs:
        if edge.upstream not in nodes and not _looks_back(node, edge):
            return False
    return not node.dimensions or all(d.source in nodes for d in node.dimensions if d.source)


def _looks_back(node: NodeSpec, edge: Edge) -> bool:
    """A node may take its own earlier keys or its own last result, and that is no cycle."""
    return edge.upstream == node.id and bool(edge.mapping or edge.take is Take.LAST)


def _needs(node: NodeSpec) -> list[str]:
    needs = [edge.upstream for edge in node.inputs if not _looks_back(node, edge)]
    return needs + [dimension.source for dimension in node.dimensions if dimension.source]


def _in_order(nodes: Nodes, report: Report) -> Nodes:
    """Declared order, except that inputs come first."""
    ordered: Nodes = {}
    cyclic: set[str] = set()
    for start, node in nodes.items():
        if start in ordered or _follows(ordered, node):
            ordered[start] = node
            continue
        path = {start: iter(_needs(node))}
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
                report(error.at(nodes[upstream].file, nodes[upstream].line))
                cyclic.add(upstream)
            else:
                path[upstream] = iter(_needs(nodes[upstream]))
    return {id: node for id, node in ordered.items() if id not in cyclic}


def _wire(nodes: Nodes, rules: Rules, node: NodeSpec) -> NodeSpec:
    """Settle how much each input takes, and add the sources of derived dimensions as inputs."""
    if not _follows(nodes, node):
        id = next(id for id in _needs(node) if id not in nodes)
        raise UsageError(f"{node.name} needs {id}, which did not load", "Fix that first.")
    kind = rules.kind(node.kind)
    sources = [dimension.source for dimension in node.dimensions if dimension.source]
    edges = [*node.inputs, *_edges_to_key_sources(node, nodes)] if sources else list(node.inputs)
    if sources:
        node = node._replace(dimensions=tuple([_with_space(d, nodes) for d in node.dimensions]))
    for place, edge in enumerate(edges):
        upstream = node if edge.upstream == node.id else nodes[edge.upstream]
        may_be_implied = upstream.dimensions and edge.take is Take.WHOLE
        if may_be_implied and (mapping := _implied_mapping(node, upstream, rules)):
            edge = edges[place] = edge._replace(take=Take.MAPPED, mapping=mapping)
        if upstream.kind != node.kind and rules.kind(upstream.kind).acts and not kind.acts:
            raise UsageError(
                f"the {upstream.kind} {upstream.id} cannot be an input to the {node.kind} {node.id}",
                f"Make {upstream.name} an asset, or {node.name} a {upstream.kind}.",
            )
        if edge.mapping and edge.mapping != SAME_KEY:
            rules.key_mapping(edge.mapping.name).check(edge.mapping.settings, node, upstream)
        elif (upstream.dimensions or upstream.id in sources) and edge.take not in _ALL_AT_ONCE:
            edges[place] = _with_keys(node, upstream, edge)
    if len(edges) > 1:  # In an order that does not depend on how they were written; gates last.
        edges.sort(key=lambda edge: (edge.role == Role.GATES, edge.parameter))
    if tuple(edges) != node.inputs:
        node = node._replace(inputs=tuple(edges))
    _check_parameters(node, kind)
    return node


def _with_space(dimension: Dimension, nodes: Nodes) -> Dimension:
    """Keys that are taken from a partitioned node are still of its key space."""
    theirs = nodes[dimension.source].dimensions if dimension.source else ()
    found = [other.space for other in theirs if len(theirs) == 1 or other.name == dimension.name]
    return dimension._replace(space=found[0]) if found else dimension


def _implied_mapping(node: NodeSpec, upstream: NodeSpec, rules: Rules) -> Choice | None:
    for dimension in upstream.dimensions:
        if (space := dimension.space) and (
            found := rules.key_space(space.name).mapping(node, upstream)
        ):
            return found
    return None


def _edges_to_key_sources(node: NodeSpec, nodes: Nodes) -> list[Edge]:
    """A source is passed to a free parameter of its name, if there is one."""
    taken = {edge.parameter for edge in node.inputs} | {d.name for d in node.dimensions}
    joined = {e.upstream for e in node.inputs if e.take != Take.COLLECT and e.role != Role.GATES}
    edges = []
    for dimension in node.dimensions:
        if not (upstream := nodes.get(dimension.source or "")):
            continue
        theirs = [other.name for other in upstream.dimensions]
        if len(theirs) > 1 and dimension.name not in theirs:
            raise UsageError(
                f"{node.name}: {upstream.id} has no dimension '{dimension.name}'",
                f"Use one of: {', '.join(theirs)}.",
            )
        if upstream.id not in joined:
            joined.add(upstream.id)
            names = (upstream.label, upstream.name)
            fits = [
                name for name in names if name in node.signature.parameters and name not in taken
            ]
            edges.append(
                Edge.to(fits[0], upstream.id) if fits else Edge(Role.GIVES_KEYS, "", upstream.id)
            )
            taken.update(fits[:1])
    return edges


def _with_keys(node: NodeSpec, upstream: NodeSpec, edge: Edge) -> Edge:
    """An input that is partitioned, or that gives the node its keys."""
    if not upstream.dimensions:
        return edge if edge.role == Role.GATES else edge._replace(take=Take.ENTRY)
    if key_positions(node, upstream) is not None:
        return edge._replace(take=Take.MAPPED, mapping=SAME_KEY)
    if edge.role != Role.PASSED:
        return edge._replace(take=Take.COLLECT, mapping=None)
    raise UsageError(
        f"{node.name}: the input '{edge.parameter}' is partitioned by a dimension that it lacks",
        f"Use collect({upstream.name}) for a list of all keys' values, or "
        f"partitions_from({upstream.name}) to run once for each key.",
    )


def _check_parameters(node: NodeSpec, kind: NodeKind) -> None:
    parameters, required, takes_any = node.signature
    filled = [edge.parameter for edge in node.inputs if edge.parameter]
    for dimension in node.dimensions:
        if dimension.name in filled:
            problem = f"{node.name}: '{dimension.name}' is an input and a dimension"
            raise UsageError(problem, "Rename one.")
        if kind.takes_keys or dimension.name in parameters:
            filled.append(dimension.name)
    for name in () if takes_any else filled:
        if name not in parameters and not name.startswith("_"):
            free = [parameter for parameter in parameters if parameter not in filled]
            raise UsageError(
                f"{node.name}({', '.join(parameters)}) has no parameter '{name}'",
                did_you_mean(name, free) + "Make the names in the decorator match the parameters.",
            )
    for name in node.options.params:
        if name in filled or name in required or name not in parameters:
            free = [each for each in parameters if each not in filled and each not in required]
            raise UsageError(
                f"{node.name}: params= names '{name}', which is not a parameter with a default",
                f"{did_you_mean(name, free)}Give the function one that no input or key fills.",
            )
    for name in () if kind.free_parameters else required:
        if name not in filled:
            raise UsageError(
                f"{node.name}: nothing fills the parameter '{name}'",
                f'Add inputs={{"{name}": ...}}, or give the parameter a default.',
            )
