"""Closes the SQLite connections that a step has dropped, as the end of a script would.

A connection refers to itself, so it stays open until the garbage collector finds it. Until then it
holds its locks, and keeps an in-memory database alive for the next step.
"""

from __future__ import annotations

import gc
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

if TYPE_CHECKING:
    from sqlite3 import Connection

opened: WeakValueDictionary[int, Connection] = WeakValueDictionary()  # By id, since the last step.


def close_dropped() -> None:
    for generation in (1, 2):  # The young objects are far quicker to go through.
        if any(map(_is_open, opened.values())):
            gc.collect(generation)
    opened.clear()


def _is_open(connection: Connection) -> bool:
    try:
        return connection.total_changes >= 0
    except connection.ProgrammingError:
        return False
