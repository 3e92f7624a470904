"""Pickled messages over a pair of pipes."""

from __future__ import annotations

import os
import pickle
from typing import Any

# To a worker: (PREPARE, files, cache folder), (CONTEXT, context), (BATCH, flat batch), (RESUME, outcomes).
PREPARE, CONTEXT, BATCH, RESUME = "prepare", "context", "batch", "resume"
# From it: (OUTCOME, fields), (STARTED,), (FORK, batch), (RETIRE,), and (PAUSED,) when it leaves the
# rest of a batch undone.
OUTCOME, STARTED, FORK, RETIRE, PAUSED = "outcome", "started", "fork", "retire", "paused"


class Channel:
    def __init__(self, reading: int, writing: int) -> None:
        self.reading = reading
        self.writing = writing
        self._buffer = bytearray()

    def send(self, *message: Any) -> None:
        body = pickle.dumps(message, 5)
        data = memoryview(len(body).to_bytes(8, "little") + body)
        while data:
            data = data[os.write(self.writing, data) :]

    def receive(self) -> list[tuple[Any, ...]]:
        """Read once, and return the messages that are now whole. Raises `EOFError` at the end."""
        if not (data := os.read(self.reading, 65536)):
            raise EOFError
        buffer, start, messages = self._buffer, 0, []
        buffer += data
        while len(buffer) - start >= 8:
            end = start + 8 + int.from_bytes(buffer[start : start + 8], "little")
            if end > len(buffer):
                break
            messages.append(pickle.loads(buffer[start + 8 : end]))
            start = end
        del buffer[:start]
        return messages
