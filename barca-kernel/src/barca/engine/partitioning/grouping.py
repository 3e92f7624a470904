"""`batch=`: which of the keys that have to run share a call of the node's function."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING

from barca import keys
from barca.errors import NotFound, UsageError
from barca.model import Graph, Grouping

if TYPE_CHECKING:
    from barca.engine.partitioning.grid import Grid
    from barca.engine.progress import Node, Step
    from barca.keys import KeyValue
    from barca.runs import BatchText

# Given the node, and what to call its function of `batches_by` with, it gives a label for each.
Labels = Callable[["Node", Callable[[], Sequence[object]]], Sequence[Hashable]]


def groupings_asked(graph: Graph, given: BatchText) -> dict[str, Grouping]:
    """By node, what `--batch` puts in place of `batch=`."""
    if isinstance(given, Mapping):
        settings = list(given.items())
    else:
        each = given if isinstance(given, list | tuple) else [given]
        settings = [str(text).rpartition("=")[::2] for text in each]
    asked = [(name, _grouping_of(str(value))) for name, value in settings]
    found = {}
    for grouping in [grouping for name, grouping in asked if not name]:
        found = {id: grouping for id, node in graph.nodes.items() if node.options.batch}
    for name, grouping in asked:  # A node's own wins.
        if not name:
            continue
        try:
            node = graph.find(name)
        except NotFound as error:
            raise UsageError(f"--batch: {error.error}", error.remediation) from None
        if not node.options.batch:
            raise UsageError(
                f"--batch: '{name}' has no batch=, so its function takes one key",
                "Give it batch=, and have its function take a list of keys.",
            )
        found[node.id] = grouping
    return found


def _grouping_of(text: str) -> Grouping:
    if text.lower() in ("none", "all"):
        return Grouping(most=None if text.lower() == "all" else 1)
    if not (text.isascii() and text.isdecimal() and int(text)):
        raise UsageError(
            f"--batch got '{text}'", "Give none, all, or a whole number of at least 1."
        )
    return Grouping(most=int(text))


def _by_name(grid: Grid) -> list[int]:
    """A batched function sees dimensions in the order of their names."""
    return sorted(range(len(grid.names)), key=grid.names.__getitem__)


def _group_numbers(grouping: Grouping, grid: Grid) -> Callable[[Sequence[KeyValue]], int | None]:
    numbers = {tuple(key): n for n, group in enumerate(grouping.groups or ()) for key in group}
    order = _by_name(grid)
    return lambda values: numbers.get(tuple([keys.text_of(values[n]) for n in order]))


def refuse_ungrouped(node: Node, grid: Grid, grouping: Grouping) -> None:
    number_of = _group_numbers(grouping, grid)
    for key, (_, values) in grid.at(grid.everything).items():
        if number_of(values) is None:
            raise UsageError(
                f"{node.spec.name}: the key {keys.label(key)} is in none of its batches",
                "Add it to a group, or leave out strict=True.",
            )


def calls_of(node: Node, steps: Sequence[Step], labels: Labels) -> list[list[Step]]:
    """The steps of each call, in key order. The call with the newest key comes first."""
    grid, grouping = node.grid, node.grouping
    assert grid
    assert grouping
    order = _by_name(grid)

    def places(step: Step) -> list[int]:
        return [grid.axes[n].place(step.values[n]) or 0 for n in order]

    def questions() -> list[object]:
        if len(order) == 1:
            return [step.values[0] for step in steps]
        return [dict(zip(grid.names, step.values, strict=True)) for step in steps]

    steps = sorted(steps, key=places if len(order) > 1 else lambda step: [step.place])
    found: Sequence[Hashable] = [None] * len(steps)
    if grouping.is_labelled:
        found = labels(node, questions)
    elif grouping.groups is not None:
        numbers = map(_group_numbers(grouping, grid), [step.values for step in steps])
        found = [step if n is None else n for step, n in zip(steps, numbers, strict=True)]
    groups: dict[Hashable, list[Step]] = {}
    for step, label in zip(steps, found, strict=True):
        groups.setdefault(label, []).append(step)
    most = grouping.most or len(steps)
    calls = [group[n : n + most] for group in groups.values() for n in range(0, len(group), most)]
    if grid.axis.is_time:
        calls.sort(key=lambda call: min([grid.axis.age(step.place) for step in call]))
    return calls
