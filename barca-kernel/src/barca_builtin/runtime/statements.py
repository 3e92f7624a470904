"""Follows the top-level statements of the project's modules as they are imported.

A read by native code or a program is learnt of afterwards, when the stack no longer says who made it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from opcode import opmap
from types import FrameType
from typing import Any

_IMPORT = opmap["IMPORT_NAME"]
_IMPORTS = _IMPORT, opmap["IMPORT_FROM"]
_START_OF_AN_IMPORT = 14  # Bytes of code, within which it has loaded its arguments.
_MOST_LINES = 50_000  # A loop at the top level is not to be slowed for long.


class Statements:
    def __init__(
        self, is_project_code: Callable[[str], bool], between: Callable[[bool], None]
    ) -> None:
        """`between` is called before each line, and is told whether that is an import."""
        self._is_project_code, self._between = is_project_code, between
        self._lines: dict[FrameType, int] = {}  # For each module: the last line that began.
        self._count = 0
        self._is_following = False
        self._tracer = self._on_call

    def follow(self) -> bool:
        """Start, or go on after `suspend`. A debugger or a coverage tool keeps its place: False."""
        frame: FrameType | None = sys._getframe()
        modules = []
        self._is_following = sys.gettrace() in (None, self._tracer) and self._count < _MOST_LINES
        while frame:
            if self._is_module(frame):
                modules.append(frame)
            frame = frame.f_back
        for module in reversed(modules):
            self._lines.setdefault(module, module.f_lineno if self._is_following else 1)
            module.f_trace = self._on_line if self._is_following else module.f_trace
        if self._is_following:
            sys.settrace(self._tracer)
        return self._is_following

    def is_at_an_import(self) -> bool:
        """If not, the statement in hand may go on to use the native code that has been loaded."""
        frame: FrameType | None = sys._getframe()
        while frame and not self._is_project_frame(frame):
            frame = frame.f_back
        return not frame or (
            self._is_module(frame) and frame.f_code.co_code[frame.f_lasti] in _IMPORTS
        )

    def suspend(self) -> None:
        """Tracing slows all code, such as a library's import."""
        if sys.gettrace() is self._tracer:
            sys.settrace(None)

    def stop(self) -> None:
        self.suspend()
        self._lines.clear()
        self._count = 0

    def lines(self) -> tuple[str, range] | None:
        """The module and the lines that have run since the last look. None if it is not known."""
        if not self._lines:
            return None
        frame, first = next(reversed(self._lines.items()))
        is_exact = self._is_following and self._count < _MOST_LINES
        last = first if is_exact else max(line or 0 for *_, line in frame.f_code.co_lines())
        return frame.f_code.co_filename, range(first, last + 1)

    def module_ended(self) -> None:
        running, frame = set(), sys._getframe().f_back
        while frame:
            running.add(frame)
            frame = frame.f_back
        self._lines = {frame: line for frame, line in self._lines.items() if frame in running}

    def _is_module(self, frame: FrameType) -> bool:
        return frame.f_code.co_name == "<module>" and self._is_project_frame(frame)

    def _is_project_frame(self, frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        return file[:1] == "/" and self._is_project_code(file)

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        return (
            self._on_line if frame.f_code.co_name == "<module>" and self._is_module(frame) else None
        )

    def _on_line(self, frame: FrameType, event: str, _: Any) -> Any:
        start = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + _START_OF_AN_IMPORT : 2]
        self._between(event != "line" or _IMPORT in start)
        self._lines[frame] = frame.f_lineno
        self._count += 1
        if self._count >= _MOST_LINES:
            self._lines[frame] = 1  # It may be in a loop that began anywhere.
            self.suspend()
        return self._on_line
