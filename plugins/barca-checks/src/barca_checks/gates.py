"""Puts each check between its asset and that asset's consumers."""

from __future__ import annotations

from barca.model import Dimension, Edge, NodeSpec, Role, Take, key_positions


def link(checks: list[NodeSpec], nodes: dict[str, NodeSpec], subject: str) -> None:
    """Until a check is attached, `subject` is the parameter of its edge to the checked node."""
    by_asset: dict[str, list[NodeSpec]] = {}
    for check in checks:
        # A graph is linked again when a notebook adds nodes to it.
        if "parameter" not in check.options.extra:
            check = nodes[check.id] = _attached(check, nodes, subject)
        parameter = check.options.extra["parameter"]
        asset = next(edge.upstream for edge in check.inputs if edge.parameter == parameter)
        by_asset.setdefault(asset, []).append(check)
    for id in nodes.keys() - {check.id for check in checks}:  # One failure must not hide another.
        node = nodes[id]
        used = [edge.upstream for edge in node.inputs if edge.role != Role.GATES]
        used += [dimension.source for dimension in node.dimensions if dimension.source]
        gated = {edge.upstream for edge in node.inputs if edge.role == Role.GATES}
        if gates := [
            gate
            for asset in dict.fromkeys(used)
            if asset in nodes and asset != id
            for check in by_asset.get(asset, ())
            if check.id not in gated
            for gate in _gates(node, nodes[asset], check)
        ]:
            nodes[id] = node._replace(inputs=(*node.inputs, *gates))


def _attached(check: NodeSpec, nodes: dict[str, NodeSpec], subject: str) -> NodeSpec:
    """Give a check its asset's keys, and pass the value to the first parameter that is free."""
    others = [edge for edge in check.inputs if edge.parameter != subject]
    checked = next(edge for edge in check.inputs if edge.parameter == subject)
    asset, dimensions = checked.upstream, check.dimensions
    if checked.take != Take.COLLECT and asset in nodes:
        dimensions = tuple(
            Dimension(theirs.name, source=asset) for theirs in nodes[asset].dimensions
        )
    taken = {edge.parameter for edge in others} | {dimension.name for dimension in dimensions}
    parameter = next((name for name in check.signature.parameters if name not in taken), subject)
    # With `cutoff`, a check that is due makes its consumers unknown, not stale.
    options = check.options._replace(extra={"parameter": parameter}, cutoff=True)
    options = options._replace(is_advisory=check.options.extra.get("severity") == "warn")
    inputs = (*others, Edge.to(parameter, asset, checked.take))
    return check._replace(inputs=inputs, dimensions=dimensions, options=options)


def _gates(consumer: NodeSpec, asset: NodeSpec, check: NodeSpec) -> list[Edge]:
    """A consumer waits for the check of each key that it reads."""
    edges = [edge for edge in consumer.inputs if edge.upstream == asset.id]
    collects = any(edge.take == Take.COLLECT for edge in edges)
    unlike = key_positions(consumer, asset) != key_positions(consumer, check)
    plain = Edge(Role.GATES, "", check.id)
    if not check.dimensions:
        return [plain]
    if collects or unlike:
        return [plain._replace(take=Take.COLLECT)]
    # A check has its asset's keys, so the same mapping chooses the same ones.
    gates = [plain._replace(take=Take.MAPPED, mapping=e.mapping) for e in edges if e.mapping]
    return gates if edges and len(gates) == len(edges) else [*gates, plain]
