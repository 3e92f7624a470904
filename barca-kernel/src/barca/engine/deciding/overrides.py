"""`Kernel(overrides=...)`: gives a node the caller's value as its result, for tests."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from barca import keys
from barca.axes import Axis, Listed
from barca.engine.deciding.decide import Decision
from barca.engine.partitioning.grid import Grid
from barca.engine.progress import Node, Step
from barca.errors import UsageError
from barca.records import Result, StepStatus

if TYPE_CHECKING:
    from barca.keys import KeyValue
    from barca.model import Dimension
    from barca.rules import Rules
    from barca.values import Values


def give(node: Node, value: object, values: Values, rules: Rules, now: float) -> None:
    spec, given = node.spec, {"": value}
    if spec.dimensions:
        if not isinstance(value, Mapping):
            remedy = "Override it with a dict of key to value."
            raise UsageError(f"{spec.label} is partitioned", remedy)
        names = [dimension.name for dimension in spec.dimensions]
        written = [key if isinstance(key, tuple) else (key,) for key in value]
        if any(len(key) != len(names) for key in written):
            remedy = f"Give each key as a tuple of: {', '.join(names)}."
            raise UsageError(f"the override of {spec.label} has keys of another shape", remedy)
        columns = [
            _as_declared([key[position] for key in written], dimension, rules, now)
            for position, dimension in enumerate(spec.dimensions)
        ]
        ids = [keys.key_id(names, key) for key in zip(*columns, strict=True)]
        given = dict(zip(ids, value.values(), strict=True))
        node.give_grid(grid := Grid(names, list(map(_axis, columns, spec.dimensions))))
        if node.step_count != len(given):
            problem = f"the override of {spec.label} lacks some keys"
            raise UsageError(problem, "Give every combination.")
        node.steps = {
            id: Step(node, id, key, at) for id, (at, key) in grid.at(grid.everything).items()
        }
    for step in node.steps.values():
        blob = values.dump(given[step.key], spec.options.serializer)
        step.result = Result(
            spec.id, step.key, cache_key="", uid=0, definition="", basis="", version=blob.digest,
            content=blob.digest, blob=blob, created=0, run_id="",
        )  # fmt: skip
        step.decision = Decision(StepStatus.CACHED, result=step.result)


def _as_declared(
    given: list[object], dimension: Dimension, rules: Rules, now: float
) -> list[KeyValue]:
    """A period may be written as text, as a date or as a time."""
    found = [keys.checked([key])[0] for key in given]
    axis = (space := dimension.space) and rules.key_space(space.name).keys(space.settings, now)
    if not isinstance(axis, Axis):
        return found
    named = [list(axis.named(keys.text_of(key))) for key in found]
    return [axis[at[0]] if len(at) == 1 else key for key, at in zip(found, named, strict=True)]


def _axis(column: list[KeyValue], dimension: Dimension) -> Listed:
    axis = Listed(keys.checked(column))
    if dimension.space and axis.is_time:
        return Listed([axis[at] for at in sorted(range(len(axis)), key=axis.age, reverse=True)])
    return axis
