"""Between periods of two sizes: the finer ones within a step's own, or the coarser one around it."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date

from barca.errors import StepFailed, UsageError
from barca.keys import KeyValue, text_of
from barca.model import NodeSpec
from barca.rules import Keyed, KeyMapping, Lookup, Settings, Span
from barca_builtin.keys import along
from barca_builtin.keys.calendars import UNITS, Calendar
from barca_builtin.keys.periods import PeriodAxis, calendar_of


def _calendars(node: NodeSpec) -> dict[int, Calendar]:
    found = enumerate(map(calendar_of, node.dimensions))
    return {position: calendar for position, calendar in found if calendar}


class _Nesting(KeyMapping):
    """One of the input's dimensions is periods of another size than one of the node's."""

    def numbers(self, number: int, ours: Calendar, theirs: Calendar) -> range:
        """Those of the input's periods that the node's period with this number takes."""
        raise NotImplementedError

    def pairing(self, node: NodeSpec, upstream: NodeSpec) -> along.Pairing:
        ours, theirs = _calendars(node), _calendars(upstream)
        if not (ours and theirs):
            lacking = upstream if ours else node
            raise UsageError(
                f"{node.name}: within() needs periods, and {lacking.name} has none",
                f"Partition {lacking.name} by periods(...), or use select().",
            )
        units = {node.dimensions[position].name: own.unit for position, own in ours.items()}
        # A dimension that both have, with the same periods, matches key for key.
        moving = min(theirs, key=lambda p: units.get(upstream.dimensions[p].name) == theirs[p].unit)
        shared = set(along.names_of(upstream)) - {upstream.dimensions[moving].name}
        own = min(ours, key=lambda position: node.dimensions[position].name in shared)
        return along.paired(own, moving, node, upstream)

    def calendars(self, node: NodeSpec, upstream: NodeSpec) -> tuple[Calendar, Calendar]:
        pairing = self.pairing(node, upstream)
        return _calendars(node)[pairing.ours], _calendars(upstream)[pairing.theirs]

    def dimensions(self, settings: Settings, node: Keyed, upstream: Keyed) -> Sequence[int]:
        return [self.pairing(node.spec, upstream.spec).theirs]

    def lookup(self, settings: Settings, node: Keyed, upstream: Keyed) -> Lookup:
        pairing = self.pairing(node.spec, upstream.spec)
        ours, theirs = self.calendars(node.spec, upstream.spec)
        axis = upstream.axes[pairing.theirs]

        def places(key: KeyValue) -> Sequence[int]:
            assert isinstance(key, date)
            numbers = self.numbers(ours.around(key), ours, theirs)
            if not (found := along.places_of(numbers, theirs, axis)) and self.gives_one:
                raise _no_period(
                    upstream.spec, theirs, numbers[0], axis.is_to_come(theirs.key(numbers[0]))
                )
            return found

        return along.lookup_along(pairing, upstream, places)

    def span(self, settings: Settings, node: Keyed, upstream: Keyed) -> Span | None:
        pairing = self.pairing(node.spec, upstream.spec)
        ours, theirs = node.axes[pairing.ours], upstream.axes[pairing.theirs]
        if not (isinstance(ours, PeriodAxis) and isinstance(theirs, PeriodAxis)):
            return None

        def span(place: int) -> range:
            numbers = self.numbers(ours.first + place, ours.calendar, theirs.calendar)
            return range(numbers.start - theirs.first, numbers.stop - theirs.first)

        return span if pairing.is_along_leads(node, upstream) else None


def _no_period(upstream: NodeSpec, calendar: Calendar, number: int, is_to_come: bool) -> StepFailed:
    period = f"the {calendar.unit} {text_of(calendar.key(number))}"
    if is_to_come:
        return StepFailed(
            f"it needs {upstream.label} for {period}, which has not ended",
            f"Give the periods of {upstream.name} partial=True, or get this key later.",
        )
    return StepFailed(
        f"it needs {upstream.label} for {period}, which is not one of its keys",
        f"Make the periods of {upstream.name} cover those of this node.",
    )


def _refuse_overlaps(node: NodeSpec, outer: Calendar, inner: Calendar) -> None:
    if outer.holds(inner):
        return
    if inner.unit == "hour":
        raise UsageError(
            f"{node.name}: an hour in {inner.zone} may lie in two {outer.unit}s in {outer.zone}",
            "Give both the same timezone.",
        )
    raise UsageError(
        f"{node.name}: a {inner.unit} may lie in two {outer.unit}s",
        f"Make the {outer.unit}s from days, or choose the {inner.unit}s with select().",
    )


class Within(_Nesting):
    def check(self, settings: Settings, node: NodeSpec, upstream: NodeSpec) -> None:
        along.require_keys("within", node, upstream)
        ours, theirs = self.calendars(node, upstream)
        if UNITS.index(theirs.unit) >= UNITS.index(ours.unit):
            raise UsageError(
                f"{node.name}: the {theirs.unit}s of {upstream.name} are not finer than its {ours.unit}s",
                f"Take {upstream.name} as a plain input, without within().",
            )
        _refuse_overlaps(node, ours, theirs)

    def numbers(self, number: int, ours: Calendar, theirs: Calendar) -> range:
        return ours.inside(number, theirs)


class Around(_Nesting):
    """The mapping of a plain input whose periods are not the node's own."""

    gives_one = True

    def check(self, settings: Settings, node: NodeSpec, upstream: NodeSpec) -> None:
        ours, theirs = self.calendars(node, upstream)
        if UNITS.index(theirs.unit) < UNITS.index(ours.unit):
            raise UsageError(
                f"{node.name}: the {theirs.unit}s of {upstream.name} are finer than its {ours.unit}s",
                f"Use within({upstream.name}) for those inside its own, or collect({upstream.name}).",
            )
        if (ours.unit, ours.phase) != (theirs.unit, theirs.phase):
            _refuse_overlaps(node, theirs, ours)

    def numbers(self, number: int, ours: Calendar, theirs: Calendar) -> range:
        around = theirs.around(ours.key(number))
        return range(around, around + 1)
