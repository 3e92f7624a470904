"""`window` and `previous`: keys at offsets from a step's own."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date

from barca.errors import UsageError
from barca.keys import KeyValue, text_of
from barca.model import NodeSpec, key_positions
from barca.rules import Keyed, KeyMapping, Lookup, Settings, Span
from barca_builtin.keys import along
from barca_builtin.keys.periods import PeriodAxis, calendar_of


class Window(KeyMapping):
    helper = "window"

    def check(self, settings: Settings, node: NodeSpec, upstream: NodeSpec) -> None:
        first, last = settings["first"], settings["last"]
        if type(first) is not int or type(last) is not int or first > last:
            raise UsageError(
                f"{node.name}: window() got the offsets {first!r} and {last!r}",
                f"Give two whole numbers, the earlier first, as in window({upstream.name}, -6, 0).",
            )
        along.require_keys(self.helper, node, upstream)
        if upstream.id == node.id and last >= 0:
            raise UsageError(
                f"{node.name}: its window holds its own key or a later one",
                "A node can take only keys of its own that come earlier. End the window at -1.",
            )
        if (matching := key_positions(node, upstream)) is None:
            raise UsageError(
                f"{node.name}: a window over {upstream.name} ({', '.join(along.names_of(upstream))}) "
                f"cannot start from a key of another dimension ({', '.join(along.names_of(node))})",
                f"Give {node.name} the dimensions of {upstream.name}, or use within() or select().",
            )
        for position, dimension in zip(matching, upstream.dimensions, strict=True):
            ours, theirs = calendar_of(node.dimensions[position]), calendar_of(dimension)
            if ours and theirs and ours.unit != theirs.unit:
                raise UsageError(
                    f"{node.name}: a window over {theirs.unit}s cannot start from a key of {ours.unit}s",
                    "Give both the same periods, or use within() or select().",
                )
        along.check_named(self.helper, settings["dimension"], node, matching)

    def _pairing(self, settings: Settings, node: Keyed, upstream: Keyed) -> along.Pairing:
        matching = key_positions(node.spec, upstream.spec) or []
        ours = along.moving_one(self.helper, settings["dimension"], node, matching)
        return along.Pairing(ours, matching.index(ours), matching)

    def dimensions(self, settings: Settings, node: Keyed, upstream: Keyed) -> Sequence[int]:
        return [self._pairing(settings, node, upstream).theirs]

    def lookup(self, settings: Settings, node: Keyed, upstream: Keyed) -> Lookup:
        pairing = self._pairing(settings, node, upstream)
        axis, first, stop = upstream.axes[pairing.theirs], settings["first"], settings["last"] + 1
        calendar = calendar_of(upstream.spec.dimensions[pairing.theirs])

        def places(key: KeyValue) -> Sequence[int]:
            if calendar and isinstance(key, date):  # The input need not have this very period.
                number = calendar.around(key)
                return along.places_of(range(number + first, number + stop), calendar, axis)
            if (place := axis.place(key)) is None:
                name = upstream.spec.name
                raise UsageError(
                    f"{name} has no key {text_of(key)}, from which a window of {node.spec.name} starts",
                    f"Give both the same keys, for example with partitions_from({name}).",
                )
            return range(max(0, place + first), min(len(axis), place + stop))

        return along.lookup_along(pairing, upstream, places)

    def span(self, settings: Settings, node: Keyed, upstream: Keyed) -> Span | None:
        pairing = self._pairing(settings, node, upstream)
        ours, theirs = node.axes[pairing.ours], upstream.axes[pairing.theirs]
        is_dated = calendar_of(upstream.spec.dimensions[pairing.theirs])
        if not pairing.is_along_leads(node, upstream) or (
            is_dated and type(theirs) is not PeriodAxis
        ):
            return None
        if (offset := ours.offset_in(theirs)) is None:
            return None
        first, stop = offset + settings["first"], offset + settings["last"] + 1
        return lambda place: range(place + first, place + stop)


class Previous(Window):
    helper = "previous"
    gives_one = True
