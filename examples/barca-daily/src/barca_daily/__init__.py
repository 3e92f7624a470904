"""The freshness policy `Daily`: a result is good until a time of day comes round.

    @asset(freshness=Daily("06:00", "Europe/Helsinki"))
    def exchange_rates(): ...

`barca get` computes it again after that time, and `barca serve` does so at that time.
"""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from barca import hookimpl
from barca.errors import UsageError
from barca.nodes import Freshness
from barca.records import Result
from barca.rules import FreshnessPolicy, Settings

BARCA_API = 2


def Daily(at: str, zone: str = "UTC") -> Freshness:
    """Expire at the time `at`, such as "06:00", in the IANA time zone `zone`."""
    return Freshness("daily", at=at, zone=zone)


class DailyPolicy(FreshnessPolicy):
    def check(self, settings: Settings) -> None:
        try:
            time_of_day(settings)
        except (ValueError, TypeError, OSError, ZoneInfoNotFoundError) as error:
            raise UsageError(
                f"Daily needs a time of day and a time zone: {error}",
                'Write them as in Daily("06:00", "Europe/Helsinki").',
            ) from None

    def next_fire(self, settings: Settings, after: datetime) -> datetime:
        return expiry(settings, after.timestamp()).astimezone(after.tzinfo)

    def why_stale(self, settings: Settings, result: Result, now: float) -> str | None:
        expired = expiry(settings, result.created)
        return f"it expired at {expired:%Y-%m-%d %H:%M %Z}" if expired.timestamp() <= now else None


def time_of_day(settings: Settings) -> time:
    at = time.fromisoformat(settings["at"])
    if at.tzinfo:
        raise ValueError(f"{settings['at']!r} has an offset of its own")
    return at.replace(tzinfo=ZoneInfo(settings["zone"]))


def expiry(settings: Settings, after: float) -> datetime:
    """The first time that the clock shows the time of day, later than `after`."""
    at = time_of_day(settings)
    moment = datetime.combine(datetime.fromtimestamp(after, at.tzinfo), at)
    return moment if moment.timestamp() > after else moment + timedelta(days=1)


@hookimpl
def barca_freshness_policies() -> dict[str, FreshnessPolicy]:
    return {"daily": DailyPolicy()}
