"""A tap on `os.environ` and `os.environb`."""

from __future__ import annotations

import os
import sys

from . import kinds
from .asking import GO_BETWEENS, asker
from .listener import Listener, listening, package_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from contextlib import ExitStack
    from typing import Any

_COPYING = ("copy", "__iter__", "__or__", "__ror__", "update", "clear")


def install(stack: ExitStack) -> None:
    for environ in os.environ, os.environb:
        stack.callback(setattr, environ, "__class__", type(environ))
        environ.__class__ = _Environment


class _Environment(os._Environ):  # type: ignore[type-arg]
    """It reports each read by name."""

    _data: dict[bytes, bytes]
    copying: tuple[int, int] = (0, 0)  # The instruction that last listed the variables.

    def __iter__(self) -> Iterator[Any]:
        frame = sys._getframe().f_back or sys._getframe()
        while package_of(frame) in GO_BETWEENS and frame.f_back:
            frame = frame.f_back
        _Environment.copying = id(frame), frame.f_lasti
        if (listener := listening()) and listener.scope.is_project_code(frame.f_code.co_filename):
            listener.read(kinds.LOOKUP, kinds.ANY_VARIABLE)
        return iter([self.decodekey(key) for key in self._data])

    def __getitem__(self, name: Any) -> Any:
        if (listener := listening()) and type(name) in (str, bytes):
            _report(listener, os.fsdecode(name))
        return super().__getitem__(name)


def _report(listener: Listener, name: str) -> None:
    found = asker(listener, "get")
    if not (found or listener.has_env_file):
        return
    frame, function = sys._getframe(2), "get"
    while package_of(frame) in GO_BETWEENS and frame.f_back:
        frame, function = frame.f_back, frame.f_code.co_name
    # `dict(os.environ)` lists and reads all variables within one instruction.
    is_copy = function in _COPYING or _Environment.copying == (id(frame), frame.f_lasti)
    if not is_copy and package_of(frame) != "dotenv":  # That only asks before it sets one.
        listener.read(kinds.VARIABLE if found else kinds.LOOKUP, name)
