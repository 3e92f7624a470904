"""How moments are written."""

import time
from functools import lru_cache


def timestamp(seconds: float | None) -> str | None:
    """In UTC, as `2026-03-01 12:00:00`."""
    return None if seconds is None else _timestamp(seconds // 1)


@lru_cache(maxsize=256)  # A run makes many results in the same second.
def _timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(seconds))


def precise(seconds: float) -> str:
    """RFC 3339, with milliseconds."""
    return (
        time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{int(seconds % 1 * 1000):03}Z"
    )
