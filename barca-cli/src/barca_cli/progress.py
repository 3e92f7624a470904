"""Shows a run on stderr as it goes: its steps' output, and on a terminal, a line of progress."""

from __future__ import annotations

import os
import sys
import time

from barca import console
from barca.records import Event


def _name(event: Event) -> str:
    node, key = event.data["node_id"].rpartition(":")[2], event.data["key"]
    return console.safe(f"{node}[{key}]" if key else node)


class Progress:
    def __init__(self, agent: bool, live: bool = True) -> None:
        self.agent = agent
        self.live = live and sys.stderr.isatty() and not agent
        self.listens_to = None if self.live or agent else ("log",)
        self.running: dict[str, None] = {}
        self.counts = 0, 0
        self.started = self.drawn = time.monotonic()
        self.showing = False

    def __call__(self, event: Event) -> None:
        data = event.data
        if event.type == "log":
            prefix = console.paint(f"[{_name(event)}]", "dim", sys.stderr)
            self._print(f"{prefix} {console.safe(data['line'].removesuffix(chr(13)), lines=True)}")
        elif event.type == "step_started":
            self.running[_name(event)], self.counts = None, (data["done"], data["total"])
        elif event.type == "step_finished":
            self.running.pop(_name(event), None)
            self.counts = data["done"], data["total"]
            self._finished(event)
        elif event.type == "run_finished":
            self.running.clear()
            self._print("", end="")
        self.draw()

    def _finished(self, event: Event) -> None:
        data, status = event.data, event.data["status"]
        if self.agent:
            step = data["node_id"] + (f"[{data['key']}]" if data["key"] else "")
            word = "completed" if data["ok"] else status
            console.note(
                f"step:{step} {word} {data['elapsed_seconds']:.1f}s ({data['done']}/{data['total']})"
            )
        elif status == "failed" or (
            data["ok"] and (data["total"] <= 50 or data["elapsed_seconds"] > 1)
        ):
            mark = console.paint("✓" if data["ok"] else "✗", status, sys.stderr)
            took = console.paint(console.seconds(data["elapsed_seconds"]), "dim", sys.stderr)
            self._print(f"{mark} {_name(event)} {took}")

    def _print(self, text: str, end: str = "\n") -> None:
        sys.stderr.write("\r\x1b[K" * self.showing + text + end)
        self.showing = False

    def draw(self) -> bool:
        """Also serves as the run's `cancelled`, which is asked while it waits. It never says yes."""
        now = time.monotonic()
        if self.live and self.running and now - self.drawn > 0.1:
            done, total = self.counts
            bar = ("━" * (20 * done // max(total, 1))).ljust(20, "╌")
            line = f"{bar} {done}/{total} {now - self.started:.0f}s  {', '.join(list(self.running)[:8])}"
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            self._print(line[: width - 1], end="")
            sys.stderr.flush()
            self.showing, self.drawn = True, now
        return False
