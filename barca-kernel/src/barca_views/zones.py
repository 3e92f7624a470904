"""Time zones by name."""

from __future__ import annotations

from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from barca.errors import UsageError, did_you_mean


def zone_named(name: str) -> tzinfo:
    if name.lower() == "utc":
        return UTC
    if name.lower() == "local":
        from dateutil.tz import tzlocal

        return tzlocal()  # type: ignore[no-any-return]
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(
            f"unknown time zone '{name}'",
            did_you_mean(name, available_timezones())
            + "Give an IANA name, such as America/New_York or UTC.",
        ) from None
