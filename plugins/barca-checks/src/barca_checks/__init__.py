"""`@check(asset)`: a test of a value, which has to pass before the asset's consumers get it."""

from __future__ import annotations

import sys
from types import FrameType, FunctionType
from typing import Any

from barca import hookimpl
from barca.errors import StepFailed, UsageError
from barca.model import NodeSpec
from barca.nodes import DECLARED, Declaration, Decorator
from barca.rules import NodeKind

BARCA_SETTINGS: dict[str, type] = {}
__all__ = ["check"]

KIND = "check"
SUBJECT = "_checked"  # The checked node's name as an input, until linking finds its parameter.


class Check(NodeKind):
    decorator = "barca_checks.check"
    version = ""
    # With a freshness of its own, an old pass could vouch for a new value.
    options = NodeKind.options - {
        "freshness",
        "partitions",
        "serializer",
        "cutoff",
        "deterministic",
        "batch",
    } | {"severity"}
    takes_keys = False
    gates = True

    def result(self, returned: Any) -> bool:
        if getattr(returned, "shape", None) == ():  # NumPy's own True and False.
            returned = returned.item()
        if returned is None or returned is True:
            return True
        if returned is False:
            raise StepFailed(
                "the check returned False",
                "Correct the data or the check. Until it passes, the asset's consumers are skipped.",
            )
        raise StepFailed(
            f"the check returned a {type(returned).__name__}, which is not a verdict",
            "Return True or False, or use assert.",
        )


class _CheckDecorator(Decorator):
    def __call__(self, asset: Any = None, /, **options: Any) -> Declaration:  # type: ignore[override]
        if asset is None or _is_being_decorated(asset, sys._getframe(1)):
            raise UsageError("@check does not say what it checks", "Write it as @check(an_asset).")
        if (severity := options.get("severity")) not in (None, "error", "warn"):
            raise UsageError(f"severity={severity!r} is not valid", 'Make it "error" or "warn".')
        inputs = options.get("inputs") or {}
        if hasattr(inputs, "items"):  # Indexing refuses anything else, and says where it is.
            inputs = {**inputs, SUBJECT: asset}
        return Declaration(self.kind, {**options, "inputs": inputs})


def _is_being_decorated(given: Any, caller: FrameType) -> bool:
    """Whether `@check` was written bare, and so was given a new function in place of a node."""
    if type(given) is not FunctionType or given.__globals__.get(given.__name__) is given:
        return False
    nodes = (made.function for file in list(DECLARED.values()) for made in reversed(file))
    return given not in nodes and given.__code__ in caller.f_code.co_consts


check = _CheckDecorator(KIND, "A function that passes or fails the value of the node given.")


@hookimpl
def barca_node_kinds() -> dict[str, NodeKind]:
    return {KIND: Check()}


@hookimpl
def barca_link(nodes: dict[str, NodeSpec]) -> None:
    if checks := [node for node in nodes.values() if node.kind == KIND]:
        from barca_checks.gates import link

        link(checks, nodes, SUBJECT)
