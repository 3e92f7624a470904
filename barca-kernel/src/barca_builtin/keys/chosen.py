"""`select`: the keys that a function of the project's chooses."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

from barca.axes import Axis
from barca.errors import StepFailed, UsageError
from barca.keys import KeyValue, key_id, label, text_of
from barca.model import NodeSpec, key_positions
from barca.rules import ANSWERS, Keyed, KeyMapping, Lookup, Settings
from barca.tuples import NamedTuple
from barca_builtin.keys import along


class _Roles(NamedTuple):
    """Dimensions, by their position in each node."""

    given: Sequence[int]  # The node's, whose keys the function gets.
    chosen: Sequence[int]  # The input's, whose keys it returns.
    matching: Sequence[int]  # For each of the input's others, the node's that gives its key.


def _roles(settings: Settings, node: Keyed, upstream: Keyed) -> _Roles:
    ours, theirs = along.names_of(node.spec), along.names_of(upstream.spec)
    if (matching := key_positions(node.spec, upstream.spec)) is not None:
        own = along.moving_one("select", settings["dimension"], node, matching)
        return _Roles([own], [matching.index(own)], matching)
    given = [position for position, name in enumerate(ours) if name not in theirs]
    chosen = [position for position, name in enumerate(theirs) if name not in ours]
    matching = [ours.index(name) if name in ours else 0 for name in theirs]
    return _Roles(given or range(len(ours)), chosen, matching)


def _place(axis: Axis, key: KeyValue) -> int | None:
    """A date may be written as text, or as its midnight."""
    if (place := axis.place(key)) is not None or not axis.is_time:
        return place
    named = list(axis.named(text_of(key)))
    return named[0] if len(named) == 1 else None


class Select(KeyMapping):
    def check(self, settings: Settings, node: NodeSpec, upstream: NodeSpec) -> None:
        along.require_keys("select", node, upstream)
        along.check_named(
            "select", settings["dimension"], node, key_positions(node, upstream) or ()
        )

    def dimensions(self, settings: Settings, node: Keyed, upstream: Keyed) -> Sequence[int]:
        return _roles(settings, node, upstream).chosen

    def questions(self, settings: Settings, node: Keyed, upstream: Keyed) -> Sequence[object]:
        given = _roles(settings, node, upstream).given
        if len(given) == 1:
            return list(node.axes[given[0]])
        names = [node.spec.dimensions[position].name for position in given]
        combinations = product(*[node.axes[position] for position in given])
        return [dict(zip(names, values, strict=True)) for values in combinations]

    def lookup(self, settings: Settings, node: Keyed, upstream: Keyed) -> Lookup:
        given, chosen, matching = _roles(settings, node, upstream)
        names, answers = along.names_of(upstream.spec), settings[ANSWERS]
        if upstream.spec.id == node.spec.id:
            _check_earlier(node, given[0], answers)

        def find(named: Sequence[KeyValue], values: Sequence[KeyValue]) -> str:
            key = [values[position] for position in matching]
            if len(named) != len(chosen):
                listed = ", ".join([names[position] for position in chosen])
                problem = (
                    f"the function of select() gave {named!r} as a key of {upstream.spec.label}"
                )
                raise StepFailed(problem, f"Return a list, with a key in {listed} for each item.")
            for position, value in zip(chosen, named, strict=True):
                if (place := _place(upstream.axes[position], value)) is None:
                    raise StepFailed(
                        f"select() names {label(key_id([names[position]], [value]))}, "
                        f"and {upstream.spec.label} has no such key",
                        "Have the function return only keys that exist, of the type that they have.",
                    )
                key[position] = upstream.axes[position].key_at(place)
            return key_id(names, key)

        def lookup(_: str, values: tuple[KeyValue, ...]) -> list[str]:
            question = 0
            for position in given:
                axis = node.axes[position]
                question = question * len(axis) + (axis.place(values[position]) or 0)
            if isinstance(answer := answers[question], str):
                problem = f"the function of select() failed: {answer}"
                raise StepFailed(problem, "Have it return a list of keys for every key.")
            return list(dict.fromkeys([find(named, values) for named in answer]))

        return lookup


def _check_earlier(
    node: Keyed, position: int, answers: Sequence[str | Sequence[Sequence[KeyValue]]]
) -> None:
    """For all keys now, so that no step runs first."""
    axis = node.axes[position]
    for own, answer in enumerate(answers):
        for named in () if isinstance(answer, str) else answer:
            if len(named) == 1 and (place := _place(axis, named[0])) is not None and place >= own:
                raise UsageError(
                    f"{node.spec.name} takes its own key {text_of(named[0])} for {text_of(axis[own])}",
                    "A node can take only keys of its own that come earlier.",
                )
