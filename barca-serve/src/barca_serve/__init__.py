"""Barca's scheduler, HTTP API and web UI."""

from barca.hookspecs import hookimpl
from barca.plugins import LazyCommand


@hookimpl
def barca_commands() -> dict[str, LazyCommand]:
    return {"serve": LazyCommand("barca_serve.command", "Run schedules, the HTTP API and the UI")}
