"""Cron expressions: five fields, or six with the seconds first."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, cast

from croniter import CroniterError, croniter

from barca.errors import UsageError
from barca.tuples import NamedTuple


class _Field(NamedTuple):
    first: int
    last: int
    names: str = ""


_SECOND = _MINUTE = _Field(0, 59)
_HOUR, _DAY = _Field(0, 23), _Field(1, 31)
_MONTH = _Field(1, 12, "jan feb mar apr may jun jul aug sep oct nov dec")
_WEEKDAY = _Field(0, 6, "sun mon tue wed thu fri sat")
_FIELDS = _SECOND, _MINUTE, _HOUR, _DAY, _MONTH, _WEEKDAY


def check(cron: Any) -> None:
    if problem := _problem(cron) if isinstance(cron, str) else "it is not text":
        raise UsageError(
            f"the schedule {cron!r} is not valid: {problem}",
            "Write minute, hour, day, month and weekday, as in '0 5 * * *'; seconds may go first.",
        )


@cache
def _problem(cron: str) -> str:
    if len(cron.split()) not in (5, 6) and not cron.startswith("@"):
        return f"it has {len(cron.split())} fields"
    if re.search(r"(?i)(^|[\s,])[rh]\b", cron):
        return "random and hashed fields are not supported"
    try:
        _next_on_the_clock(cron, datetime(2000, 1, 1))
    except (CroniterError, ValueError) as error:
        return "no such date exists" if "failed to find" in str(error) else str(error)
    return ""


def _next_on_the_clock(cron: str, reading: datetime) -> datetime:
    times = croniter(_without_ranges(cron), reading, second_at_beginning=True)
    return cast(datetime, times.get_next(datetime))


@cache
def _without_ranges(cron: str) -> str:
    """croniter takes a range that holds one value, as `5-5` and `23/2` do, for the whole cycle.
    It also takes 7 for Sunday only in some places."""
    if cron.startswith("@"):
        return cron
    texts = cron.lower().split()
    return " ".join(
        ",".join(_listed(item, field) for item in text.split(","))
        for text, field in zip(texts, _FIELDS[-len(texts) :], strict=True)
    )


def _listed(item: str, field: _Field) -> str:
    """The values of `FIRST[-LAST][/STEP]`. Any other form is left for croniter to read or refuse."""
    numeric = item
    for number, name in enumerate(field.names.split(), field.first):
        numeric = numeric.replace(name, str(number))
    if not (match := re.fullmatch(r"(\d{1,2})(?:-(\d{1,2}))?(?:/(0*[1-9]\d*))?", numeric)):
        return item
    first, step = int(match[1]), int(match[3] or 1)
    last = int(match[2]) if match[2] else max(first, field.last) if match[3] else first
    if field is _WEEKDAY and first <= last <= 7:
        return ",".join(str(day % 7) for day in range(first, last + 1, step))
    if field.first <= first <= last <= field.last:
        return ",".join(map(str, range(first, last + 1, step)))
    return item


def _is_interval(cron: str) -> bool:
    if cron.startswith("@"):
        return cron.lower() == "@hourly"
    minute, hour = cron.split()[-5:-3]
    return hour in ("*", "*/1", "0-23") or minute.startswith("*")


def next_fire(cron: str, after: datetime) -> datetime:
    """The first fire later than `after`, by the clocks of its time zone.

    When clocks change, a fixed time of day fires once: at its first reading, or as the gap that
    swallowed it ends. An expression for every hour, or for every few minutes, keeps its rhythm.
    """
    zone, is_interval = after.tzinfo, _is_interval(cron)
    moment = after.astimezone(UTC).replace(microsecond=0)

    def offset(at: datetime) -> timedelta:
        return at.astimezone(zone).utcoffset() or timedelta()

    while True:
        # Search as if the present offset held for ever, then see whether it does.
        shift = offset(moment)
        fire = (
            _next_on_the_clock(cron, (moment + shift).replace(tzinfo=None)).replace(tzinfo=UTC)
            - shift
        )
        horizon = min(fire, moment + timedelta(days=7))
        if offset(horizon) == shift:
            if horizon == fire and (is_interval or not fire.astimezone(zone).fold):
                return fire.astimezone(zone)
            moment = horizon
            continue
        low, change = moment, horizon
        while (change - low).total_seconds() > 1:
            middle = low + timedelta(seconds=(change - low).total_seconds() // 2)
            low, change = (middle, change) if offset(middle) == shift else (low, middle)
        swallowed = not is_interval and fire < change + offset(change) - shift
        reading = (low + offset(change)).replace(tzinfo=None)
        on_the_change = _next_on_the_clock(cron, reading) == reading + timedelta(seconds=1)
        if swallowed or (on_the_change and (is_interval or not change.astimezone(zone).fold)):
            return change.astimezone(zone)
        moment = change
