"""Cuts what steps print into lines, caps it, records it and broadcasts it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from barca import keys
from barca.jobs import Output

if TYPE_CHECKING:
    from barca.engine.run import Run

STEP_LIMIT = 1 << 20  # Bytes for each attempt of each step.


class _Open:
    def __init__(self, node: str, key: str) -> None:
        self.node, self.key = node, key
        self.room = STEP_LIMIT
        self.dropped = 0
        self.unfinished: dict[str, bytes] = {}


class Logs:
    def __init__(self, run: Run) -> None:
        self.run = run
        self._open: dict[int, _Open] = {}

    def add(self, output: Output, node: str, key: str) -> None:
        log = self._open.setdefault(output.ticket, _Open(node, key))
        data = output.data[: log.room]
        log.room -= len(data)
        log.dropped += len(output.data) - len(data)
        if data:
            pending = log.unfinished.get(output.stream, b"") + data
            lines, newline, log.unfinished[output.stream] = pending.rpartition(b"\n")
            if newline:
                self.line(node, key, lines.decode(errors="replace"), output.stream)

    def end(self, ticket: int) -> None:
        if log := self._open.pop(ticket, None):
            for stream, rest in log.unfinished.items():
                if rest:
                    self.line(log.node, log.key, rest.decode(errors="replace"), stream)
            if log.dropped:
                self.line(
                    log.node, log.key, f"[log truncated: {log.dropped:,} more bytes were dropped]"
                )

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


def storable(text: str) -> str:
    """No database takes a NUL or a lone surrogate as text."""
    return text.replace("\0", "\ufffd").encode(errors="backslashreplace").decode()
