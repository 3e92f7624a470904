"""Starts a run on a server, and shows it here until it ends."""

from __future__ import annotations

import signal
from contextlib import suppress
from types import FrameType

from barca import console
from barca.errors import BarcaError, Cancelled, UsageError
from barca.runs import Event
from barca_cli.progress import Progress
from barca_cli.remote.server import Server, Unreachable
from barca_views import Document

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class RemoteRun:
    def __init__(self, server: Server, progress: Progress) -> None:
        self._server, self._progress = server, progress
        self._id = ""
        self._is_cancelled = False
        self._finished: set[tuple[str, str]] = set()  # Each step's node and key.
        self._going_on: list[Document] = []  # What the server last said of the other steps.

    def carry_out(self, order: Document) -> Document:
        """Returns the server's last answer, which has the run's `outcome` and its `ending`."""
        # Even while the request is on its way, Ctrl-C has to end up cancelling the run.
        handlers = [signal.signal(number, self._interrupt) for number in _SIGNALS]
        try:
            self._start(order)
            return self._follow()
        except Unreachable as error:
            raise BarcaError(error.error, self._how_to_look(), run_id=self._id or None) from None
        except KeyboardInterrupt:
            raise Cancelled(
                "the server has not said that the run ended", self._how_to_look()
            ) from None
        finally:
            self._progress(Event("run_finished", self._id, {}))
            for number, handler in zip(_SIGNALS, handlers, strict=True):
                signal.signal(number, handler)

    def _interrupt(self, _number: int, _frame: FrameType | None) -> None:
        if self._is_cancelled:
            raise KeyboardInterrupt
        self._is_cancelled = True

    def _how_to_look(self) -> str:
        command = " ".join(filter(None, ["barca history", self._id, "--server", self._server.url]))
        return f"The run may be going on there. `{command}` says."

    def _start(self, order: Document) -> None:
        started = self._server.request("POST", "/cli/runs", body=order)
        self._id = started["run_id"]
        if started["note"]:
            console.note(started["note"])
        if started["position"]:
            console.note(f"run {self._id} is number {started['position']} in the server's queue")

    def _follow(self) -> Document:
        server, cursor, has_asked_to_stop = self._server, -1, False
        while True:
            if self._is_cancelled and not has_asked_to_stop:
                has_asked_to_stop = True
                with suppress(UsageError):  # It has just ended.
                    server.patiently(lambda: server.request("DELETE", f"/runs/{self._id}"))
            news = server.get_patiently(f"/cli/runs/{self._id}", after=cursor)
            cursor = news["cursor"]
            self._show(news)
            if "ending" in news:
                return news

    def _show(self, news: Document) -> None:
        def tell(type: str, data: Document) -> None:
            done = news["cached"] + len(self._finished)
            counts = {"done": done, "total": max(done, news["total"])}
            if type in self._progress.listens_to:
                self._progress(Event(type, self._id, {**counts, **data}))

        for event in news["events"]:
            if event["type"] == "step_finished":
                self._finished.add((event["node_id"], event["key"]))
            tell(event["type"], event)
        for event in news["going_on"]:
            if (
                event not in self._going_on
                and (event["node_id"], event["key"]) not in self._finished
            ):
                tell(event["type"], event)
        self._going_on = news["going_on"]
        self._progress.draw()
