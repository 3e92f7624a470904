"""What the mappings share in which one dimension moves, and the others match key for key."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from barca.axes import Axis
from barca.errors import UsageError
from barca.keys import KeyValue, key_id
from barca.model import NodeSpec
from barca.rules import Keyed, Lookup
from barca.tuples import NamedTuple
from barca_builtin.keys.calendars import Calendar
from barca_builtin.keys.periods import PeriodAxis


class Pairing(NamedTuple):
    """Dimensions, by their position in each node."""

    ours: int
    theirs: int  # The one that moves.
    matching: Sequence[int]  # For each of the input's, the node's that gives its key.

    def is_along_leads(self, node: Keyed, upstream: Keyed) -> bool:
        return (self.ours, self.theirs) == (node.lead, upstream.lead)


def names_of(node: NodeSpec) -> list[str]:
    return [dimension.name for dimension in node.dimensions]


def require_keys(helper: str, node: NodeSpec, upstream: NodeSpec) -> None:
    if not upstream.dimensions:
        remedy = f"Partition {upstream.name}, or take it as a plain input."
        if upstream.id == node.id:
            remedy = "Partition it, or use last_result() for its own last value."
        raise UsageError(
            f"{node.name}: {helper}() needs keys, and {upstream.name} has none", remedy
        )
    if not node.dimensions:
        raise UsageError(
            f"{node.name}: {helper}() starts from a key, and {node.name} has none",
            f"Partition {node.name}, or use collect({upstream.name}) for all keys' values.",
        )


def paired(ours: int, theirs: int, node: NodeSpec, upstream: NodeSpec) -> Pairing:
    """The input's other dimensions match the node's by name."""
    names, matching = names_of(node), []
    for position, name in enumerate(names_of(upstream)):
        if position != theirs and name not in names:
            raise UsageError(
                f"{node.name} lacks the dimension '{name}' of its input {upstream.name}",
                f"Partition {node.name} by '{name}' too, or use collect({upstream.name}).",
            )
        matching.append(ours if position == theirs else names.index(name))
    return Pairing(ours, theirs, matching)


def moving_one(helper: str, named: str | None, node: Keyed, among: Sequence[int]) -> int:
    """Which of these dimensions of the node moves: the one named, or else the most like time."""
    names = names_of(node.spec)
    if named is not None:
        return names.index(named)
    tests: list[Callable[[Axis], bool]] = [
        lambda axis: True,
        lambda axis: isinstance(axis, PeriodAxis),
        lambda axis: axis.is_time,
        lambda axis: all(type(key) is int for key in axis),
    ]
    for test in tests:
        if len(found := [position for position in among if test(node.axes[position])]) == 1:
            return found[0]
    if not all(node.axes):  # It has no keys, so the choice makes no difference.
        return among[0]
    listed = " or ".join([f'dimension="{names[position]}"' for position in among])
    raise UsageError(
        f"{node.spec.name}: {helper}() could follow several dimensions", f"Add {listed}."
    )


def check_named(helper: str, named: object, node: NodeSpec, among: Iterable[int]) -> None:
    names = [node.dimensions[position].name for position in among]
    if named is not None and named not in names:
        raise UsageError(
            f"{node.name}: {helper}() cannot follow the dimension {named!r}",
            f"Use one that both nodes have: {', '.join(names)}.",
        )


def places_of(numbers: range, calendar: Calendar, axis: Axis) -> Sequence[int]:
    """Of the periods with these numbers, those that an axis has. An override may have any."""
    if isinstance(axis, PeriodAxis):
        return axis.places_of(numbers)
    found = [axis.place(calendar.key(number)) for number in numbers]
    return [place for place in found if place is not None]


def lookup_along(
    pairing: Pairing, upstream: Keyed, places: Callable[[KeyValue], Sequence[int]]
) -> Lookup:
    """`places` gives, for a step's key in the moving dimension, places on the input's axis."""
    names, axis = names_of(upstream.spec), upstream.axes[pairing.theirs]
    ours, theirs, matching = pairing
    others = [position for position in range(len(names)) if position != theirs]
    other_names = [names[position] for position in others]
    # Windows overlap, so each id is made once: by its other dimensions, and then by its place.
    made: dict[str, dict[int, str]] = {}

    def lookup(_: str, values: tuple[KeyValue, ...]) -> list[str]:
        key = [values[position] for position in matching]
        ids = made.setdefault(key_id(other_names, [key[position] for position in others]), {})
        found = places(values[ours])
        for place in found:
            if place not in ids:
                key[theirs] = axis.key_at(place)
                ids[place] = key_id(names, key)
        return [ids[place] for place in found]

    return lookup
