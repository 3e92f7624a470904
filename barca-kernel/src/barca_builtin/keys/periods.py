"""`periods(...)`: a key for each period that has ended."""

from __future__ import annotations

from datetime import date, datetime

from barca.axes import Axis, Places
from barca.errors import UsageError, did_you_mean
from barca.keys import KeyValue
from barca.model import Choice, Dimension, NodeSpec
from barca.rules import KeySpace, Settings
from barca_builtin.keys.calendars import UNITS, Calendar, Extent, extent_of, zone_named

AROUND = Choice("around")


def calendar_of(dimension: Dimension) -> Calendar | None:
    """If its keys are periods, by its own declaration or by its source's."""
    space = dimension.space
    return _calendar(space.settings) if space and space.name == "periods" else None


def _calendar(settings: Settings) -> Calendar:
    zone = zone_named(settings["timezone"])
    return Calendar(settings["every"], zone, extent_of(settings["start"], zone).first)


class PeriodAxis(Axis):
    is_time = True

    def __init__(self, settings: Settings, now: float) -> None:
        self.calendar = calendar = _calendar(settings)
        self.first = calendar.around(extent_of(settings["start"], calendar.zone).first)
        self._last = None
        if settings["end"] is not None:
            self._last = calendar.around(extent_of(settings["end"], calendar.zone).last)
        present = calendar.around(datetime.fromtimestamp(now, calendar.zone))
        stop = present + settings["partial"]
        if self._last is not None:
            stop = min(stop, self._last + 1)
        self._length = max(0, stop - self.first)
        self.unfinished = int(self.first <= present < stop)

    def __len__(self) -> int:
        return self._length

    def key_at(self, place: int) -> date:
        return self.calendar.key(self.first + place)

    def _number(self, key: KeyValue) -> int | None:
        """Of the period that has this key, whether it is on the axis or not."""
        if not isinstance(key, date) or isinstance(key, datetime) != (self.calendar.unit == "hour"):
            return None
        number = self.calendar.around(key)
        if isinstance(key, datetime):  # Python says that a repeated hour equals no other time.
            is_its_start = key.tzinfo and self.calendar.start_of(number) == key.timestamp()
            return number if is_its_start else None
        return number if self.calendar.key(number) == key else None

    def place(self, key: KeyValue) -> int | None:
        if (number := self._number(key)) is None:
            return None
        place = number - self.first
        return place if 0 <= place < self._length else None

    def is_to_come(self, key: KeyValue) -> bool:
        if (number := self._number(key)) is None:
            return False
        is_later = number >= self.first + self._length
        return is_later and (self._last is None or number <= self._last)

    def identity(self, count: int) -> str:
        # A day has the same key in every zone, but holds other hours.
        return f"{self._steps} from {self.first} in {self.calendar.zone}"

    @property
    def _steps(self) -> str:
        """Equal for two axes whose periods have the same numbers and keys."""
        calendar = self.calendar
        return (
            f"hours {calendar.zone} {calendar.phase}" if calendar.unit == "hour" else calendar.unit
        )

    def offset_in(self, other: Axis) -> int | None:
        if isinstance(other, PeriodAxis) and other._steps == self._steps:
            return self.first - other.first
        return None

    def places_of(self, numbers: range) -> range:
        """Those that are on the axis."""
        return range(
            max(0, numbers.start - self.first), min(self._length, numbers.stop - self.first)
        )

    def _extent(self, text: str) -> Extent | None:
        try:
            return extent_of(text, self.calendar.zone)
        except (ValueError, OverflowError):
            return None

    def named(self, text: str) -> Places:
        """Those that begin in it: a date names each of its hours, and `2026-03` each of its days."""
        return (
            self.between(text, text) if text and ".." not in text and "," not in text else Places()
        )

    def between(self, first: str, last: str) -> Places:
        start, stop = self.first, self.first + self._length
        low, high = self._extent(first), self._extent(last)
        if (first and not low) or (last and not high):
            return Places()
        try:
            start = self.calendar.first_from(low.first) if low else start
            stop = self.calendar.around(high.last) + 1 if high else stop
        except (ValueError, OverflowError):  # It is at the very edge of what a date can be.
            return Places()
        return Places(self.places_of(range(start, stop)))


class Periods(KeySpace):
    def check(self, settings: Settings) -> None:
        every, timezone = settings["every"], settings["timezone"]
        if every not in UNITS:
            remedy = f"{did_you_mean(str(every), UNITS)}Use one of: {', '.join(UNITS)}."
            raise UsageError(f"periods() has no period {every!r}", remedy)
        if type(timezone) is not str:
            raise UsageError(
                f"timezone={timezone!r} is not valid", 'Name it, as in "Europe/Berlin".'
            )
        if type(settings["partial"]) is not bool:
            raise UsageError(
                f"partial={settings['partial']!r} is not valid", "Make it True or False."
            )
        start = _checked_extent(settings, "start")
        if settings["end"] is not None:
            if _checked_extent(settings, "end").last.timestamp() < start.first.timestamp():
                raise UsageError(
                    f"the periods end ({settings['end']}) before they start ({settings['start']})",
                    "Swap start and end, or leave end out.",
                )

    def keys(self, settings: Settings, now: float) -> PeriodAxis:
        return PeriodAxis(settings, now)

    def mapping(self, node: NodeSpec, upstream: NodeSpec) -> Choice | None:
        """An input with other periods than the node's own is taken by the period around each."""
        ours = {d.name: calendar for d in node.dimensions if (calendar := calendar_of(d))}
        for dimension in upstream.dimensions:
            theirs, own = calendar_of(dimension), ours.get(dimension.name)
            if theirs and own and own.unit == theirs.unit:
                if own.unit == "hour" and str(own.zone) != str(theirs.zone):
                    return AROUND  # The same moment has another key there.
            elif theirs and any(calendar.unit != theirs.unit for calendar in ours.values()):
                if own or all(d.name != dimension.name for d in node.dimensions):
                    return AROUND
        return None


def _checked_extent(settings: Settings, name: str) -> Extent:
    zone = zone_named(settings["timezone"])
    try:
        extent = extent_of(settings[name], zone)
        extent.first.timestamp(), extent.last.timestamp()
    except (ValueError, OverflowError, AttributeError):
        raise UsageError(
            f"{name}={settings[name]!r} is not a date",
            'Write it as "2026-01-31" or "2026-01-31T09:00", or pass a date or a datetime.',
        ) from None
    return extent
