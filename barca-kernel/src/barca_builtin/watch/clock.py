"""Taps on the ways to ask for the date, and on those that use the local time zone."""

from __future__ import annotations

import time
from _datetime import date, datetime  # type: ignore[import-not-found, unused-ignore]

from . import kinds
from .asking import acts_for_the_project
from .listener import caller, listening, package_of
from .wrapping import wrap_function, wrap_method

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import ExitStack
    from typing import Any

LOCAL, UTC = kinds.LOCAL, "0"  # Any other zone goes by its name, or by its offset in seconds.
# They ask for their caller, as in `arrow.now()`, `pd.to_datetime("today")` or a field's default.
_GO_BETWEENS = frozenset({"arrow", "pendulum", "pandas", "pydantic", "calendar", "_strptime"})
_NOW = 2  # A moment within this many seconds of now was taken from the clock.


def install(stack: ExitStack) -> None:
    wrap_method(stack, date, "today", _today)
    wrap_method(stack, datetime, "now", _today)
    wrap_method(stack, datetime, "utcnow", _utc_now)
    for owner in date, datetime:
        wrap_method(stack, owner, "fromtimestamp", _from_timestamp)
    wrap_method(stack, datetime, "astimezone", _converting)
    wrap_method(stack, datetime, "timestamp", _converting)
    for name in "localtime", "ctime", "gmtime":
        wrap_function(stack, time, name, _of_a_moment)
    wrap_function(stack, time, "mktime", _from_local_time)
    wrap_function(stack, time, "strftime", _formatting)
    wrap_function(stack, time, "asctime", _formatting)


def _report(zone: str, asks_the_date: bool = True) -> None:
    if not (asks_the_date or zone == LOCAL) or not (listener := listening()):
        return
    frame = caller()
    while frame and package_of(frame) in _GO_BETWEENS:
        frame = frame.f_back
    if frame and acts_for_the_project(listener, frame):
        if asks_the_date:
            listener.read(kinds.DATE, zone)
        if zone == LOCAL:
            listener.read(kinds.ZONE, LOCAL)


def _zone_of(moment: Any) -> str:
    if not isinstance(moment, datetime) or (offset := moment.utcoffset()) is None:
        return LOCAL
    name = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)
    return name if isinstance(name, str) and "/" in name else str(int(offset.total_seconds()))


def _is_now(seconds: Any) -> bool:
    return seconds is None or (
        isinstance(seconds, int | float) and abs(time.time() - seconds) < _NOW
    )


def _today(original: Any) -> Any:
    def today(*arguments: Any, **options: Any) -> Any:
        moment = original(*arguments, **options)
        _report(_zone_of(moment))
        return moment

    return today


def _utc_now(original: Any) -> Any:
    def utcnow(*arguments: Any) -> Any:
        _report(UTC)
        return original(*arguments)

    return utcnow


def _from_timestamp(original: Any) -> Any:
    def fromtimestamp(*arguments: Any, **options: Any) -> Any:
        moment = original(*arguments, **options)
        is_now = len(arguments) > 1 and _is_now(arguments[1])
        if is_now or getattr(moment, "tzinfo", None) is None:
            _report(_zone_of(moment), is_now)
        return moment

    return fromtimestamp


def _converting(original: Any) -> Any:
    to_local = original.__name__ == "astimezone"

    def convert(moment: Any, /, *arguments: Any, **options: Any) -> Any:
        converted = original(moment, *arguments, **options)
        if moment.tzinfo is None or (to_local and not any([*arguments, *options.values()])):
            _report(LOCAL, asks_the_date=False)
        return converted

    return convert


def _of_a_moment(original: Any) -> Any:
    zone = UTC if original.__name__ == "gmtime" else LOCAL

    def convert(*arguments: Any) -> Any:
        _report(zone, not arguments or _is_now(arguments[0]))
        return original(*arguments)

    return convert


def _from_local_time(original: Any) -> Any:
    def mktime(moment: Any, /) -> Any:
        _report(LOCAL, asks_the_date=False)
        return original(moment)

    return mktime


def _formatting(original: Any) -> Any:
    """Given no time, they take the present."""
    without_a_time = 1 if original.__name__ == "strftime" else 0

    def format(*arguments: Any) -> Any:
        if len(arguments) == without_a_time:
            _report(LOCAL)
        return original(*arguments)

    return format
