"""A partitioned node's keys: every combination of its axes, made only where someone asks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import product, repeat
from math import prod
from typing import TYPE_CHECKING

from barca import keys
from barca.axes import Axis, Listed, Places
from barca.engine import make
from barca.tuples import NamedTuple

if TYPE_CHECKING:
    from barca.keys import KeyValue


class Key(NamedTuple):
    place: int  # On the lead axis.
    values: tuple[KeyValue, ...]  # In each dimension.


Keys = dict[str, Key]  # By id.


class Grid:
    """One axis is the *lead*: the one that time makes grow, if there is such.

    A key's place is that of its value on the lead, so `width` keys share each place.
    """

    def __init__(self, names: Sequence[str], axes: Sequence[Axis]) -> None:
        self.names, self.axes = names, axes
        self.lead = max(
            range(len(axes)), key=lambda n: (not isinstance(axes[n], Listed), axes[n].is_time)
        )
        self.axis = axes[self.lead]
        self.length = len(self.axis)
        self.width = prod([len(axis) for n, axis in enumerate(axes) if n != self.lead])
        self.everything = Places(range(self.length if self.width else 0))
        self._unfinished = [(n, a[-a.unfinished :]) for n, a in enumerate(axes) if a.unfinished]
        self.is_unfinished = bool(self._unfinished)
        keys.check_count(self.length * self.width)

    def identity(self, length: int) -> list[str]:
        """Equal for two grids that have the same keys at each of the first `length` places."""
        counts = [length if n == self.lead else len(axis) for n, axis in enumerate(self.axes)]
        identities = [
            f"{a.identity(count)} {count}" for a, count in zip(self.axes, counts, strict=True)
        ]
        unfinished = [str(n != self.lead and axis.unfinished) for n, axis in enumerate(self.axes)]
        return [str(self.lead), *self.names, *identities, *unfinished]

    def unfinished_in(self, values: Sequence[KeyValue]) -> str:
        """Text that sets a key's results apart for as long as its period goes on."""
        return "".join([f"\n{n} unfinished" for n, last in self._unfinished if values[n] in last])

    def at(self, places: Places) -> Keys:
        """The keys at these places, in declared order."""
        everything = [range(len(axis)) for axis in self.axes]
        return self.combined(
            [places if n == self.lead else each for n, each in enumerate(everything)]
        )

    def combined(self, chosen: Sequence[Iterable[int]]) -> Keys:
        """Every combination of these places on each axis."""
        places = list(map(list, chosen))
        values = [list(map(a.key_at, its)) for a, its in zip(self.axes, places, strict=True)]
        combined = keys.combine(self.names, values)
        leads = places[0] if len(places) == 1 else [each[self.lead] for each in product(*places)]
        found = map(make, repeat(Key), zip(leads, combined.values(), strict=True))
        return dict(zip(combined, found, strict=True))

    def places_of(self, key: str) -> list[int] | None:
        """On each axis. None if there is no such key."""
        values = keys.values_of(key)
        if values.keys() != set(self.names):
            return None
        found = [axis.place(values[name]) for name, axis in zip(self.names, self.axes, strict=True)]
        return None if None in found else [place or 0 for place in found]

    def find(self, ids: Iterable[str]) -> Keys:
        """Those of these keys that it has."""
        found: Keys = {}
        for id in ids:
            if places := self.places_of(id):
                values = tuple([a.key_at(p) for a, p in zip(self.axes, places, strict=True)])
                if keys.key_id(self.names, values) == id:  # Not one moment in another zone.
                    found[id] = Key(places[self.lead], values)
        return found

    def in_order(self, found: Keys) -> Keys:
        return {id: found[id] for id in sorted(found, key=lambda id: self.places_of(id) or [])}
