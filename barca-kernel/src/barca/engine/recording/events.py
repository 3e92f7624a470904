"""Tells those who listen what happens in one run."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from barca.runs import Event, Request

Listener = Callable[[Event], None]


class Events:
    def __init__(self, run_id: str, request: Request, subscribers: Sequence[Listener]) -> None:
        """The subscribers hear every type of event. Their list may change during the run."""
        self._run_id, self._request = run_id, request
        self._subscribers = () if request.is_dry else subscribers
        self._listener = None if request.is_dry else request.listener
        self.last: Listener | None = None  # It hears each event after all others.

    def _is_asked_for(self, type: str) -> bool:
        wanted = self._request.listens_to
        return self._listener is not None and (wanted is None or type in wanted)

    def are_heard(self, type: str) -> bool:
        """Making an event costs about as much as a quick step does, so callers ask first."""
        return bool(self._subscribers or self.last) or self._is_asked_for(type)

    def emit(self, type: str, **data: object) -> None:
        event = Event(type, self._run_id, data)
        own = self._listener if self._is_asked_for(type) else None
        for listener in (own, *self._subscribers, self.last):
            if listener:
                listener(event)
