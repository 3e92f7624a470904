"""Standard streams that take any text in any locale, and that outlive their readers."""

from __future__ import annotations

import codecs
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from barca import console

_PLAIN = dict(zip("✓✗━╌─│├┼┤┴╰╯●○←…", "+x#.-|++++`'*o<~", strict=True))
_NO_SCREEN = io.StringIO()
unread: set[int] = set()  # The descriptors whose reader has left.


class _Outlet(io.FileIO):
    """A reader that stops early, like `head`, neither stops a run nor changes its exit code."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            unread.add(self.fileno())
            return len(data)


def _in_ascii(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end]
    return "".join(_PLAIN.get(char) or ascii(char)[1:-1] for char in text), error.end


def install() -> None:
    codecs.register_error("barca", _in_ascii)
    for fd, name in (1, "stdout"), (2, "stderr"):
        old = getattr(sys, name)
        raw = io.BufferedWriter(_Outlet(fd, "w", closefd=False))
        eager = not old or old.line_buffering or old.write_through
        setattr(sys, name, io.TextIOWrapper(raw, old and old.encoding, "barca", None, eager))


@contextmanager
def stdout_on_stderr() -> Iterator[None]:
    """For steps that run in this process: a piped stdout is to carry the result alone."""
    sys.stdout.flush()
    kept = os.dup(1)
    if not os.isatty(1):
        os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


def as_printed(line: str, stream: TextIO) -> str:
    """A step's line, with its colours if the stream has any. No other escape code is obeyed."""
    if "\x1b" not in line:
        return console.safe(line, lines=True)
    # A progress bar also erases its line and moves the cursor, which means nothing in a log.
    parts = re.split(r"(\x1b\[[\d;:]*m)", re.sub(r"\x1b\[[\d?]*[AKhl]", "", line))
    texts, colours = [console.safe(text, lines=True) for text in parts[::2]], parts[1::2]
    if not (colours and console.paint("", "bold", stream)):
        return "".join(texts)
    return "".join(map(str.__add__, texts, [*colours, "\x1b[0m"]))


def plain(line: str) -> str:
    """The same without colours."""
    return as_printed(line, _NO_SCREEN)


class Redrawing:
    """Writes lines, where a draft is drawn over by the next line of the same step."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self._drafter: str | None = None
        self._width = 0

    def write(self, text: str, step: str, is_draft: bool = False) -> None:
        if self._drafter == step:
            text = "\r" + text.ljust(self._width)
        else:
            self.end()
        self._drafter, self._width = (step, len(text.strip())) if is_draft else (None, 0)
        self.stream.write(text if is_draft else text + "\n")

    def end(self) -> None:
        if self._drafter is not None:
            self.stream.write("\n")
        self._drafter = None
