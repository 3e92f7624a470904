"""Puts each check between its asset and that asset's consumers."""

from __future__ import annotations

from barca.model import COLLECT, WHOLE, Input, NodeSpec, key_positions
from barca_checks import KIND, SUBJECT


def link(checks: list[NodeSpec], nodes: dict[str, NodeSpec]) -> None:
    by_asset: dict[str, list[NodeSpec]] = {}
    for check in checks:
        if not check.extra:  # A graph is linked again when a notebook adds nodes to it.
            _attach(check, nodes)
        asset = next(up for name, up, _ in check.inputs if name == check.extra["parameter"])
        by_asset.setdefault(asset, []).append(check)
    for node in nodes.values():
        if node.kind == KIND:  # One failure must not hide another.
            continue
        inputs = [given for given in node.inputs if given[0] is not None]
        used = [up for _, up, _ in inputs] + [source for _, _, source in node.dimensions if source]
        gated = {up for name, up, _ in node.inputs if name is None}
        for asset in dict.fromkeys(used):
            for check in by_asset.get(asset, ()) if asset in nodes else ():
                if check.id not in gated:
                    node.inputs += (_gate(node, nodes[asset], check),)


def _attach(check: NodeSpec, nodes: dict[str, NodeSpec]) -> None:
    """Give a check its asset's keys, and pass the value to the first parameter that is free."""
    others = [given for given in check.inputs if given[0] != SUBJECT]
    asset, mode = next(given[1:] for given in check.inputs if given[0] == SUBJECT)
    if mode != COLLECT and asset in nodes:
        check.dimensions = tuple((name, None, asset) for name, _, _ in nodes[asset].dimensions)
    taken = {name for name, _, _ in [*others, *check.dimensions]}
    parameter = next((name for name in check.parameters if name not in taken), SUBJECT)
    check.inputs = (*others, (parameter, asset, mode))
    check.extra = {"parameter": parameter}
    check.cutoff = True  # A check that is due then makes its consumers unknown, not stale.


def _gate(consumer: NodeSpec, asset: NodeSpec, check: NodeSpec) -> Input:
    """A consumer waits for the check of each key that it reads. Linking aligns a `WHOLE` gate."""
    reads_all = any(up == asset.id and mode == COLLECT for _, up, mode in consumer.inputs)
    unlike = key_positions(consumer, asset) != key_positions(consumer, check)
    return None, check.id, COLLECT if check.dimensions and (reads_all or unlike) else WHOLE
