"""Cuts what steps print into lines, caps it, records it and broadcasts it."""

from __future__ import annotations

import time
from collections import deque
from typing import TYPE_CHECKING

from barca import keys
from barca.jobs import Output
from barca.records import storable

if TYPE_CHECKING:
    from barca.engine.run import Run

KEPT_AT_EACH_END = 1 << 19  # Bytes, for each attempt of each step.
DRAFTS = "drafts"  # The notes that hold each run's unfinished lines.
_DRAFT_INTERVAL = 0.5
_LONGEST_DRAFT = 1000


class _AttemptLog:
    """Its start is recorded as it comes. Past that, only the latest lines are held, until the end."""

    def __init__(self, node: str, key: str) -> None:
        self.node, self.key = node, key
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
    def __init__(self, run: Run) -> None:
        self.run = run
        self._open: dict[int, _AttemptLog] = {}
        self._drafts: list[dict[str, str]] = []  # The unfinished lines, as last shown.
        self._drafts_due = 0.0

    def add(self, output: Output, node: str, key: str) -> None:
        log, stream = self._open.setdefault(output.ticket, _AttemptLog(node, key)), output.stream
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
            self.line(log.node, log.key, lines.decode(errors="replace"), stream)
            return
        if log.room:
            fitting, newline, _ = lines[: log.room].rpartition(b"\n")
            start = fitting if newline else lines[: log.room]
            self.line(log.node, log.key, start.decode(errors="replace"), stream)
            log.room, lines = 0, lines[len(start) + len(newline) :]
        log.hold(stream, lines)

    def show_drafts(self) -> None:
        """Publish the lines that are still being drawn, now and then."""
        if not self._drafts_due or time.monotonic() < self._drafts_due:
            return
        drafts = [
            {"node": log.node, "key": log.key, "stream": stream, "text": _draft_text(line)}
            for log in self._open.values()
            for stream, line in log.unfinished.items()
            if line
        ]
        self._drafts_due = time.monotonic() + _DRAFT_INTERVAL if drafts else 0.0
        if drafts == self._drafts:
            return
        run, now = self.run, self.run.kernel.clock()
        run.journal.put(DRAFTS, run.id, [{**draft, "ts": now} for draft in drafts] or None)
        for draft in drafts:
            if draft not in self._drafts:
                about = {"node_id": draft["node"], "key": keys.label(draft["key"])}
                run.emit("log_draft", **about, stream=draft["stream"], ts=now, line=draft["text"])
        self._drafts = drafts

    def end(self, ticket: int) -> None:
        if not (log := self._open.pop(ticket, None)):
            return
        for stream, rest in log.unfinished.items():
            if last := _as_last_drawn(rest):
                self._finished(log, stream, last)
        if log.dropped:
            self.line(
                log.node, log.key, f"[log truncated: {log.dropped:,} bytes are left out here]"
            )
        for stream, lines in log.latest:
            self.line(log.node, log.key, lines.decode(errors="replace"), stream)
        if self._drafts:
            self._drafts_due = time.monotonic()
            self.show_drafts()

    def end_all(self) -> None:
        for ticket in list(self._open):
            self.end(ticket)

    def line(self, node: str, key: str, text: str, stream: str = "stderr") -> None:
        """`text` is one or more whole lines."""
        run, text = self.run, storable(text)
        row = run.id, next(run.sequence), node, key, stream, run.kernel.clock(), text
        run.journal.changes.logs.append(row)
        if run.hears("log"):
            for line in text.split("\n"):
                run.emit(
                    "log", node_id=node, key=keys.label(key), stream=stream, ts=row[5], line=line
                )


def _draft_text(line: bytes) -> str:
    return storable(_as_last_drawn(line)[-_LONGEST_DRAFT:].decode(errors="replace"))
