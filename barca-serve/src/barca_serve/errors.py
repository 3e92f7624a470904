"""Refusals that only a server has."""

from barca.errors import BarcaError, UsageError


class Conflict(UsageError):
    """The request is well formed, and does not fit the present state."""


class QueueFull(UsageError):
    """Too many runs are waiting."""


def as_barca_error(error: Exception) -> BarcaError:
    if isinstance(error, BarcaError):
        return error
    remedy = "This is a fault in Barca or in a plugin. The server's log has the traceback."
    return BarcaError(f"{type(error).__name__}: {error}", remedy)
