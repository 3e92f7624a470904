"""Makes steps take turns on a DuckDB file, which only one process can have open for writing.

A step waits only for another step. Any other holder is an error at once, as in plain Python.
"""

from __future__ import annotations

import fcntl
import os
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TypeVar

import duckdb

from barca import observe
from barca.files import is_open
from barca.jobs import INSIDE_STEP

T = TypeVar("T")
_CONFLICT = re.compile(r'Could not set lock on file "(.*?)"(?:.*\(PID (\d+)\))?', re.DOTALL)
_WORTH_SAYING_SECONDS = 2
# A step that holds one file while it waits for another may be what the other's holder waits for.
_DEADLOCK_SECONDS = 30
opened: set[str] = set()  # Every database file that this process has opened.


@cache
def _roll(pid: int) -> int:
    """A file in which each worker that uses DuckDB locks the byte at its own process id."""
    from tempfile import gettempdir

    path = os.path.join(gettempdir(), f"barca-{os.getuid()}-duckdb.lock")
    roll = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    if observe.observer and observe.observer.owns_process:
        fcntl.lockf(roll, fcntl.LOCK_SH, 1, pid)
    return roll


def _is_another_step(pid: int) -> bool:
    if pid == os.getppid():  # It is waiting for this process.
        return False
    try:
        fcntl.lockf(_roll(os.getpid()), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, pid)
        fcntl.lockf(_roll(os.getpid()), fcntl.LOCK_UN, 1, pid)
    except (BlockingIOError, PermissionError):
        return True
    with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as variables:  # A step's program.
        return f"{INSIDE_STEP}=".encode() in variables.read() and os.getsid(pid) != os.getsid(0)
    return False


def holds_a_file() -> bool:
    """Whether this process has one of those files open now."""
    with observe.untracked():
        return is_open(opened)


def in_turn(open_file: Callable[[], T]) -> T:
    """Make a call that opens a database file, as soon as no other step has that open."""
    with observe.untracked(), suppress(OSError):  # Without the roll, others only do not wait.
        _roll(os.getpid())
    holder, since, doubts, has_said = 0, 0.0, 0, False
    while True:
        try:
            return open_file()
        except duckdb.IOException as error:
            if not (conflict := _CONFLICT.search(str(error))):
                raise
            if (pid := int(conflict[2] or 0)) != holder:
                holder, since = pid, time.monotonic()
            with observe.untracked():
                # The holder may have let go, or ended, since the error named it.
                doubts = 0 if pid and _is_another_step(pid) else doubts + 1
            waited = time.monotonic() - since
            if doubts > 3 or (waited > _DEADLOCK_SECONDS and _may_be_awaited()):
                raise
            if waited > _WORTH_SAYING_SECONDS and not has_said:
                print(f"waiting for another step to close {conflict[1]}", file=sys.stderr)
                has_said = True
        time.sleep(min(0.005 + waited / 50, 0.2))


def _may_be_awaited() -> bool:
    return holds_a_file() or bool(observe.observer and observe.observer.is_branch)
