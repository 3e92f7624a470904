"""Cron expressions: five fields, or six with the seconds first."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, cast

from croniter import CroniterError, croniter

from barca.errors import UsageError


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
    # To croniter, a range of one value is the whole cycle.
    fields = re.sub(r"\b(\w+)-\1\b(/\d+)?", r"\1", cron).split()
    if len(fields) > 1:  # croniter takes 7 for Sunday only in the five-field form.
        sunday = re.sub(r"\b([0-6])-7\b(?!/)", r"\1-6,0", fields[-1])
        fields[-1] = re.sub(r"(?<![\d/#-])7\b", "0", sunday)
    times = croniter(" ".join(fields), reading, second_at_beginning=True)
    return cast(datetime, times.get_next(datetime))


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
