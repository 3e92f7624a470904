"""The helpers for time and for batches that go in a decorator's arguments. They only record."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from barca.nodes import Marker, key_space, mapped

if TYPE_CHECKING:
    from datetime import date, tzinfo


def periods(
    every: str,
    start: str | date,
    end: str | date | None = None,
    timezone: str | tzinfo = "UTC",
    partial: bool = False,
) -> Marker:
    """A dimension with a key for each hour, day, week, month, quarter or year that has ended.

    The periods that hold `start` and `end` are included. With `partial`, so is the present one.
    """
    from datetime import date, tzinfo

    def text(given: object) -> object:
        return given.isoformat() if isinstance(given, date) else given

    zone = str(timezone) if isinstance(timezone, tzinfo) else timezone
    times = dict(start=text(start), end=text(end), timezone=zone)
    return key_space("periods", every=every, partial=partial, **times)


def window(node: object, first: int, last: int, *, dimension: str | None = None) -> Marker:
    """An input with the keys at these offsets from the step's own, both included."""
    return mapped("window", node, first=first, last=last, dimension=dimension)


def within(node: object) -> Marker:
    """An input with the finer periods that lie inside the step's own."""
    return mapped("within", node)


def select(
    node: object, function: Callable[[Any], object], *, dimension: str | None = None
) -> Marker:
    """An input with the keys that `function` returns for the step's own."""
    return mapped("select", node, function=function, dimension=dimension)


def previous(*, dimension: str | None = None) -> Marker:
    """An input with the node's own value for the key before, or None for the first."""
    return mapped("previous", None, first=-1, last=-1, dimension=dimension)


def last_result() -> Marker:
    """An input with the step's own last value, or None where it has to start from nothing."""
    return Marker("last_result", None)


def batches(groups: Iterable[Iterable[object]], /, *, strict: bool = False) -> Marker:
    """For `batch=`: the keys of a group share a call. With `strict`, each key has to be in one."""
    return Marker("batches", groups, settings={"strict": strict})


def batches_by(function: Callable[[Any], object], /, *, max_size: int | None = None) -> Marker:
    """For `batch=`: the keys for which `function` returns the same label share a call."""
    return Marker("batches_by", None, settings={"function": function, "max_size": max_size})


class Failed:
    """What a batched function returns as a key's value, to fail that key alone."""

    def __init__(self, reason: str = "") -> None:
        self.reason = reason

    def __repr__(self) -> str:
        return f"Failed({self.reason!r})"
