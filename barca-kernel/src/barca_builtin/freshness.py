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

        check(settings["cron"])
        failures, timeout = settings["max_failures"], settings["timeout_seconds"]
        if type(failures) is not int or failures < 1:
            raise UsageError(f"max_failures={failures!r} is not valid", "Make it at least 1.")
        if timeout is not None and not (type(timeout) in (int, float) and timeout > 0):
            raise UsageError(f"timeout_seconds={timeout!r} is not valid", "Make it above 0.")

    def next_fire(self, settings: Mapping[str, Any], after: datetime) -> datetime:
        from barca_builtin.cron import next_fire

        return next_fire(settings["cron"], after)
