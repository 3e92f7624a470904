"""Cuts what steps print into lines, caps it, records it and broadcasts it."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from barca import keys
from barca.records import LOG_DRAFTS, LogBlock, StepId, storable
from barca.tuples import NamedTuple

if TYPE_CHECKING:
    from barca.engine.recording.events import Events
    from barca.engine.recording.journal import Journal
    from barca.jobs import Output

KEPT_AT_EACH_END = 1 << 19  # Bytes, for each attempt of each step.
_DRAFT_INTERVAL = 0.5
_LONGEST_DRAFT = 1000


class _Draft(NamedTuple):
    """A line that has no end yet."""

    step: StepId
    stream: str
    text: str


class _AttemptLog:
    """Its start is recorded as it comes. Past that, only the latest lines are held, until the end."""

    def __init__(self, step: StepId) -> None:
        self.step = step
        self.room = KEPT_AT_EACH_END
        self.latest: deque[tuple[str, bytes]] = deque()  # Each has its stream.
        self.latest_size = 0
        self.dropped = 0
        self.unfinished: dict[str, bytes] = {}

    def hold(self, stream: str, lines: bytes) -> None:
        self.latest.append((stream, lines))
        self.latest_size += len(lines) + 1
        while (excess := self.latest_size - KEPT_AT_EACH_END) > 0:
            stream, oldest = self.latest.popleft()
            # Whole lines go, unless all that is left is one long line.
            cut = oldest.find(b"\n", excess - 1) + 1 or (len(oldest) + 1 if self.latest else excess)
            if cut <= len(oldest):
                self.latest.appendleft((stream, oldest[cut:]))
            self.latest_size -= cut
            self.dropped += cut


def _as_last_drawn(line: bytes) -> bytes:
    """A progress bar draws each state over the one before, after a carriage return."""
    return line.rstrip(b"\r").rpartition(b"\r")[2]


class Logs:
    def __init__(
        self,
        run_id: str,
        journal: Journal,
        events: Events,
        sequence: Iterator[int],
        clock: Callable[[], float],
    ) -> None:
        self._run_id, self._journal, self._events = run_id, journal, events
        self._sequence, self._clock = sequence, clock
        self._open: dict[int, _AttemptLog] = {}  # By ticket.
        self._drafts: list[_Draft] = []  # As last shown.
        self._drafts_due = 0.0

    def add(self, step: StepId, output: Output) -> None:
        log, stream = self._open.setdefault(output.ticket, _AttemptLog(step)), output.stream
        lines, newline, rest = (log.unfinished.get(stream, b"") + output.data).rpartition(b"\n")
        if newline:
            if b"\r" in lines:
                lines = b"\n".join(map(_as_last_drawn, lines.split(b"\n")))
            self._finished(log, stream, lines)
        rest = _as_last_drawn(rest) + b"\r" * rest.endswith(b"\r")
        if len(rest) > KEPT_AT_EACH_END:
            self._finished(log, stream, rest)
            rest = b""
        log.unfinished[stream] = rest
        if rest and not self._drafts_due:
            self._drafts_due = time.monotonic() + _DRAFT_INTERVAL

    def _finished(self, log: _AttemptLog, stream: str, lines: bytes) -> None:
        if len(lines) < log.room:
            log.room -= len(lines) + 1
            self.line(log.step, lines.decode(errors="replace"), stream)
            return
        if log.room:
            fitting, newline, _ = lines[: log.room].rpartition(b"\n")
            start = fitting if newline else lines[: log.room]
            self.line(log.step, start.decode(errors="replace"), stream)
            log.room, lines = 0, lines[len(start) + len(newline) :]
        log.hold(stream, lines)

    def show_drafts(self) -> None:
        """Publish the lines that are still being drawn, now and then."""
        if not self._drafts_due or time.monotonic() < self._drafts_due:
            return
        drafts = [
            _Draft(log.step, stream, _draft_text(line))
            for log in self._open.values()
            for stream, line in log.unfinished.items()
            if line
        ]
        self._drafts_due = time.monotonic() + _DRAFT_INTERVAL if drafts else 0.0
        if drafts == self._drafts:
            return
        now = self._clock()
        blocks = [LogBlock(self._run_id, -1, *d.step, d.stream, now, d.text) for d in drafts]
        self._journal.put(LOG_DRAFTS, self._run_id, blocks or None)
        for draft, block in zip(drafts, blocks, strict=True):
            if draft not in self._drafts:
                self._emit("log_draft", block)
        self._drafts = drafts

    def end(self, ticket: int) -> None:
        if not (log := self._open.pop(ticket, None)):
            return
        for stream, rest in log.unfinished.items():
            if last := _as_last_drawn(rest):
                self._finished(log, stream, last)
        if log.dropped:
            self.line(log.step, f"[log truncated: {log.dropped:,} bytes are left out here]")
        for stream, lines in log.latest:
            self.line(log.step, lines.decode(errors="replace"), stream)
        if self._drafts:
            self._drafts_due = time.monotonic()
            self.show_drafts()

    def end_all(self) -> None:
        for ticket in list(self._open):
            self.end(ticket)

    def line(self, step: StepId, text: str, stream: str = "stderr") -> None:
        """`text` is one or more whole lines."""
        place = self._run_id, next(self._sequence)
        block = LogBlock(*place, *step, stream, self._clock(), storable(text))
        self._journal.changes.logs.append(block)
        self._emit("log", block)

    def _emit(self, type: str, block: LogBlock) -> None:
        about = dict(
            node_id=block.node, key=keys.label(block.key), stream=block.stream, ts=block.ts
        )
        for line in block.text.split("\n") if self._events.are_heard(type) else ():
            self._events.emit(type, **about, line=line)


def _draft_text(line: bytes) -> str:
    return storable(_as_last_drawn(line)[-_LONGEST_DRAFT:].decode(errors="replace"))
