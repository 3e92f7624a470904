"""The server's latest events, numbered, for any number of listeners."""

from __future__ import annotations

import time
from collections import deque
from itertools import islice
from threading import Lock

from barca_views import Document

KEPT = 2000


class Feed:
    def __init__(self) -> None:
        self._events: deque[Document] = deque(maxlen=KEPT)
        self._lock = Lock()
        # Starting from the time, so that an earlier server's numbers are seen to be too old.
        self.latest = time.time_ns() // 1000

    def publish(self, type: str, **data: object) -> None:
        with self._lock:
            self._events.append({"type": type, **data})
            self.latest += 1

    def after(self, number: int) -> list[tuple[int, Document]]:
        """The later events, or one `reset` if some of them are no longer kept."""
        with self._lock:
            missed = self.latest - number
            if not 0 <= missed <= len(self._events):
                return [(self.latest, {"type": "reset"})]
            return list(
                enumerate(reversed(list(islice(reversed(self._events), missed))), number + 1)
            )
