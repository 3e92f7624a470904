"""Keeps a step's own signals from failing its calls.

A call that waits for the supervisor is interrupted by a signal, before it has done anything.
Python makes `open` again, but does not expect that of `mkdir` or `stat`.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import posix
import sys
from contextlib import suppress
from functools import cache

from .wrapping import wrap_function

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import ExitStack
    from typing import Any

_WATCHED = """stat lstat access readlink chdir listdir scandir mkdir rmdir unlink remove rename
    replace link symlink truncate setsid""".split()


def install(stack: ExitStack) -> None:
    """Nothing more is wrapped until a handler is set, since most steps set none."""
    wrap_function(stack, _signal, "signal", _noticing)


def _noticing(original: Any) -> Any:
    def signal(number: Any, handler: Any) -> Any:
        if callable(handler) and number != _signal.SIGINT:
            _retry_from_now_on()
        return original(number, handler)

    return signal


@cache
def _retry_from_now_on() -> None:
    for name in _WATCHED:
        wrap_function(None, os, name, _retrying)
    for name in "stat", "listdir":  # The import system uses these.
        wrap_function(None, posix, name, _retrying)
    if socket := sys.modules.get("socket"):
        socket.socket.connect = _connecting(socket.socket.connect)


def _retrying(original: Any) -> Any:
    gives_no_reason = original.__name__ == "access"

    def retry(*arguments: Any, **options: Any) -> Any:
        while True:
            with suppress(InterruptedError):
                answer = original(*arguments, **options)
                return answer or original(*arguments, **options) if gives_no_reason else answer

    return retry


def _connecting(original: Any) -> Any:
    """Python takes an interrupted `connect` to be under way, and then to have succeeded."""

    def connect(self: Any, address: Any, /) -> None:
        while True:
            with suppress(InterruptedError):
                original(self, address)
                if _is_connected(self):
                    return

    return connect


def _is_connected(socket: Any) -> bool:
    """Or was: one that the other side has already reset has a port of its own."""
    own = socket.getsockname()
    if isinstance(own, tuple) and own[1]:
        return True
    try:
        socket.getpeername()
    except OSError:
        return False
    return True
