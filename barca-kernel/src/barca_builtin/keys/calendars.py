"""Numbers the hours, days, weeks, months, quarters or years of one time zone."""

from __future__ import annotations

from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from math import ceil

from barca.errors import UsageError
from barca.tuples import NamedTuple

UNITS = ("hour", "day", "week", "month", "quarter", "year")
_DAYS = {"day": 1, "week": 7}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_HOUR = 3600


def zone_named(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    if name.lower() == "local":
        remedy = 'Name the zone, as in "Europe/Berlin".'
        raise UsageError("periods in the local time zone would differ between machines", remedy)
    from barca_views import zones  # A project in UTC does not pay for the zone database.

    return zones.zone_named(name)


class Extent(NamedTuple):
    """The first and the last moment of what a person wrote, such as a date or a month."""

    first: datetime
    last: datetime


def extent_of(text: str, zone: tzinfo) -> Extent:
    """Raises `ValueError`. A time with no offset is by the clocks of `zone`."""
    text = text.strip()
    if len(text) == 4:
        first, last = date(int(text), 1, 1), date(int(text), 12, 31)
    elif len(text) == 7 and text[5:].isdecimal():
        first = date.fromisoformat(f"{text}-01")
        last = (first + timedelta(days=31)).replace(day=1) - timedelta(days=1)
    elif len(text) <= 10:
        first = last = date.fromisoformat(text)
    else:
        moment = datetime.fromisoformat(text)
        moment = moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
        return Extent(moment, moment)
    return Extent(
        datetime.combine(first, time.min, zone),
        datetime.combine(last, time.max.replace(fold=1), zone),
    )


class Calendar:
    """Each period has a number, one more than that of the period before it."""

    def __init__(self, unit: str, zone: tzinfo, near: datetime) -> None:
        self.unit, self.zone = unit, zone
        # How long after UTC's hours its own begin, about the time `near`.
        self.phase = -int((near.utcoffset() or timedelta()).total_seconds()) % _HOUR

    def around(self, key: date) -> int:
        """The period that holds a moment, or a date. Dates are the same in every zone."""
        if self.unit == "hour":
            return int((self._timestamp(key) - self.phase) // _HOUR)
        if isinstance(key, datetime) and key.tzinfo:
            key = key.astimezone(self.zone)
        if self.unit in _DAYS:
            return (key.toordinal() - 1) // _DAYS[self.unit]  # The first day of all is a Monday.
        return (key.year * 12 + key.month - 1) // _MONTHS[self.unit]

    def _timestamp(self, key: date) -> float:
        if not isinstance(key, datetime):
            key = datetime.combine(key, time.min)
        return (key if key.tzinfo else key.replace(tzinfo=self.zone)).timestamp()

    def key(self, number: int) -> date:
        if self.unit == "hour":
            moment = datetime.fromtimestamp(number * _HOUR + self.phase, self.zone)
            if self.zone is UTC:
                return moment
            # In a named zone, Python takes the two readings of a repeated hour for one dict key.
            return moment.replace(tzinfo=timezone(moment.utcoffset() or timedelta()), fold=0)
        if self.unit in _DAYS:
            return date.fromordinal(number * _DAYS[self.unit] + 1)
        year, month = divmod(number * _MONTHS[self.unit], 12)
        return date(year, month + 1, 1)

    def start_of(self, number: int) -> float:
        return self._timestamp(self.key(number))

    def first_from(self, moment: datetime) -> int:
        """The first period that begins at this moment or later."""
        number = self.around(moment)
        return number + (self.start_of(number) < moment.timestamp())

    def holds(self, inner: Calendar) -> bool:
        """Whether each of its periods is made of several whole periods of the other."""
        if inner.unit == "hour":
            return self.unit != "hour" and inner.phase == self.phase
        return inner.unit != "week" and UNITS.index(inner.unit) < UNITS.index(self.unit)

    def inside(self, number: int, inner: Calendar) -> range:
        """The numbers of the inner periods that make up one of its own."""
        if inner.unit == "hour":
            ends = [ceil((self.start_of(n) - inner.phase) / _HOUR) for n in (number, number + 1)]
        else:
            ends = [inner.around(self.key(n)) for n in (number, number + 1)]
        return range(*ends)
