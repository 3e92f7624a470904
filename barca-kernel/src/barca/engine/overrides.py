"""Stands given values in for nodes, for tests."""

from __future__ import annotations

from collections.abc import Mapping

from barca import keys
from barca.engine.state import CACHED, NodeRun, Step
from barca.engine.walk import Walk
from barca.errors import UsageError
from barca.records import Result


def give(walk: Walk, node: NodeRun) -> None:
    spec, run = node.spec, walk.run
    value = run.plan.overrides[spec.id]
    given = {(): value}
    if spec.dimensions:
        if not isinstance(value, Mapping):
            raise UsageError(
                f"{spec.label} is partitioned", "Override it with a dict of key to value."
            )
        names = [name for name, _, _ in spec.dimensions]
        given = {key if isinstance(key, tuple) else (key,): item for key, item in value.items()}
        node.axes = [keys.checked([key[place] for key in given]) for place in range(len(names))]
        combined = keys.combine(names, node.axes)
        if len(combined) != len(given):
            raise UsageError(
                f"the override of {spec.label} lacks some keys", "Give every combination."
            )
        node.steps = {key: Step(node, key, values) for key, values in combined.items()}
        node.count = len(combined)
    for step in node.steps.values():
        blob = run.kernel.values.dump(given[step.values], spec.serializer)
        step.status = CACHED
        step.result = Result(spec.id, step.key, "", 0, "", "", blob[1], blob[1], *blob, "", 0.0, "")
    node.unsettled = len(node.steps)
    if spec.dimensions:
        walk.opened(node)
    for step in node.steps.values():
        walk.settle(step, CACHED)
