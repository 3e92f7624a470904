"""Stands given values in for nodes, for tests."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from barca import keys
from barca.engine.decide import Decision
from barca.engine.progress import Node, Step
from barca.errors import UsageError
from barca.records import Result, StepStatus

if TYPE_CHECKING:
    from barca.values import Values


def give(node: Node, value: Any, values: Values) -> None:
    spec = node.spec
    given: dict[tuple[Any, ...], Any] = {(): value}
    if spec.dimensions:
        if not isinstance(value, Mapping):
            remedy = "Override it with a dict of key to value."
            raise UsageError(f"{spec.label} is partitioned", remedy)
        names = [dimension.name for dimension in spec.dimensions]
        given = {key if isinstance(key, tuple) else (key,): item for key, item in value.items()}
        node.axes = [keys.checked([key[place] for key in given]) for place in range(len(names))]
        combined = keys.combine(names, node.axes)
        if len(combined) != len(given):
            problem = f"the override of {spec.label} lacks some keys"
            raise UsageError(problem, "Give every combination.")
        node.steps = {key: Step(node, key, values) for key, values in combined.items()}
        node.step_count = len(combined)
    for step in node.steps.values():
        blob = values.dump(given[step.values], spec.options.serializer)
        step.result = Result(
            spec.id, step.key, "", 0, "", "", blob.digest, blob.digest, blob, 0, ""
        )
        step.decision = Decision(StepStatus.CACHED, result=step.result)
