"""Shows a run on stderr as it goes: its steps' output, and on a terminal, a line of progress."""

from __future__ import annotations

import os
import sys
import time

from barca import console
from barca.runs import Event
from barca_cli import streams
from barca_views.pace import Pace

_AGENT_INTERVAL = 10  # Seconds between its estimates.


def _name(event: Event) -> str:
    node, key = event.data["node_id"].rpartition(":")[2], event.data["key"]
    return console.safe(f"{node}[{key}]" if key else node)


def _first_line(text: str | None) -> str:
    return (text or "").partition("\n")[0]


class Progress:
    def __init__(self, agent: bool, debugging: bool) -> None:
        self.agent = agent
        self.live = console.is_screen(sys.stderr) and not (agent or debugging)
        # Under the debugger, steps print by themselves.
        self.listens_to = set() if debugging else {"log", "log_draft", "run_waiting"}
        if self.live or agent:
            self.listens_to.add("step_finished")
        if self.live:
            self.listens_to |= {"step_started", "step_progress", "run_finished"}
        self.running: dict[str, str] = {}  # Each step, and the line that it is drawing.
        self.failures: set[tuple[str, str]] = set()
        self.pace = Pace()
        self.started = self.drawn = time.monotonic()
        self.showing = False
        self.lines = streams.Redrawing(sys.stderr)

    def __call__(self, event: Event) -> None:
        data = event.data
        self.pace.hear(event)
        if event.type == "log_draft" and self.live:  # It goes in the line of progress.
            self.running[_name(event)] = console.safe(streams.plain(data["line"]))
        elif event.type in ("log", "log_draft"):
            if self.running.get(name := _name(event)):
                self.running[name] = ""
            self._print("", end="")
            prefix = console.paint(f"[{name}]", "dim", sys.stderr)
            text = f"{prefix} {streams.as_printed(data['line'], sys.stderr)}"
            self.lines.write(text, name, is_draft=event.type == "log_draft")
            sys.stderr.flush()
        elif event.type == "step_progress":
            of_total = "" if data["total"] is None else f"/{data['total']:,}"
            self.running[_name(event)] = f"{data['done'] or 0:,}{of_total}"
        elif event.type == "step_started":
            self.running[_name(event)] = ""
        elif event.type == "step_finished":
            self.running.pop(_name(event), None)
            self._finished(event)
        elif event.type == "run_waiting":
            console.note(f"note: waiting for {data['waits_for']}")
        elif event.type == "run_finished":
            self.running.clear()
            self._print("", end="")
        self.draw()

    def _finished(self, event: Event) -> None:
        data, status = event.data, event.data["status"]
        self.lines.end()
        if self.agent:
            step = data["node_id"] + (f"[{data['key']}]" if data["key"] else "")
            if data["ok"]:
                count = f"({data['done']}/{data['total']})"
                console.note(f"step:{step} completed {data['elapsed_seconds']:.1f}s {count}")
            elif status == "failed":
                console.note(f"step:{step} failed: {_first_line(data['error'])}")
        elif self._is_new_failure(event) or (
            data["ok"] and (data["total"] <= 50 or data["elapsed_seconds"] > 1)
        ):
            mark = console.paint("✓" if data["ok"] else "✗", status, sys.stderr)
            took = console.paint(console.seconds(data["elapsed_seconds"]), "dim", sys.stderr)
            self._print(f"{mark} {_name(event)} {took}")

    def _is_new_failure(self, event: Event) -> bool:
        """Of a node's keys that raise one type of error, only the first is."""
        failure = event.data["node_id"], (event.data["error"] or "").partition(":")[0]
        if event.data["status"] != "failed" or failure in self.failures:
            return False
        self.failures.add(failure)
        return True

    def _print(self, text: str, end: str = "\n") -> None:
        sys.stderr.write("\r\x1b[K" * self.showing + text + end)
        self.showing = False

    def _time_left(self) -> str:
        seconds = self.pace.seconds_left
        return f", about {console.seconds(round(seconds))} left" if seconds and seconds >= 1 else ""

    def draw(self) -> bool:
        """Also serves as the run's `cancelled`, which is asked while it waits. It never says yes."""
        now = time.monotonic()
        done, total = self.pace.done, self.pace.total
        if self.agent and now - self.drawn > _AGENT_INTERVAL and (left := self._time_left()):
            console.note(f"progress: {done}/{total} steps{left}")
            self.drawn = now
        if self.live and self.running and now - self.drawn > 0.1:
            bar = ("━" * (20 * done // max(total, 1))).ljust(20, "╌")
            steps = sorted(self.running.items(), key=lambda step: not step[1])[:8]
            names = ", ".join(f"{name} {draft}".rstrip() for name, draft in steps)
            line = f"{bar} {done}/{total} {now - self.started:.0f}s{self._time_left()}  {names}"
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            line = line[:width]
            while line and console.width(line) >= width:  # A line that wraps cannot be erased.
                line = line[:-1]
            self._print(line, end="")
            sys.stderr.flush()
            self.showing, self.drawn = True, now
        return False
