"""`Manual` and `Schedule`, as they differ from `Always`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from barca.errors import UsageError
from barca.rules import FreshnessPolicy

if TYPE_CHECKING:
    from datetime import datetime


class Manual(FreshnessPolicy):
    pinned = True
    follows = False


class Schedule(FreshnessPolicy):
    follows = False
    passes = False

    def check(self, settings: Mapping[str, Any]) -> None:
        from barca_builtin.cron import check

        for cron in _crons(settings):
            check(cron)
        if (zone := settings.get("timezone")) is not None:
            from barca_views.zones import zone_named

            if type(zone) is not str:
                raise UsageError(f"timezone={zone!r} is not valid", 'Give a name: "Europe/Berlin".')
            zone_named(zone)
        failures, timeout = settings["max_failures"], settings["timeout_seconds"]
        if type(failures) is not int or failures < 1:
            raise UsageError(f"max_failures={failures!r} is not valid", "Make it at least 1.")
        if timeout is not None and not (type(timeout) in (int, float) and timeout > 0):
            raise UsageError(f"timeout_seconds={timeout!r} is not valid", "Make it above 0.")
        batch = settings.get("batch", "all")
        if batch not in ("none", "all") and not (type(batch) is int and batch >= 1):
            raise UsageError(
                f"batch={batch!r} is not valid", 'Make it "none", "all", or at least 1.'
            )

    def batch(self, settings: Mapping[str, Any]) -> int | str | None:
        return settings.get("batch")

    def next_fire(self, settings: Mapping[str, Any], after: datetime) -> datetime:
        from barca_builtin.cron import next_fire

        moment = after
        if zone := settings.get("timezone"):
            from barca_views.zones import zone_named

            moment = after.astimezone(zone_named(zone))
        fires = [next_fire(cron, moment) for cron in _crons(settings)]
        # Within one zone, Python compares the clocks' readings, which repeat when they go back.
        return min(fires, key=lambda fire: fire.timestamp()).astimezone(after.tzinfo)


def _crons(settings: Mapping[str, Any]) -> list[Any]:
    given = settings["cron"]
    return given if isinstance(given, list) and given else [given]
