"""What a pool and a worker say to each other, as pickled messages over a pair of pipes."""

from __future__ import annotations

import os
from _pickle import dumps, loads  # `pickle` adds only its pure-Python twin, and a millisecond.
from typing import Any, Protocol

from barca.jobs import Context

# To a worker: (PREPARE, files, cache folder), (CONTEXT, context), (BATCH, flat batch), (RESUME, outcomes).
PREPARE, CONTEXT, BATCH, RESUME = "prepare", "context", "batch", "resume"
# From it: (OUTCOME, fields), (STARTED,), (FORK, batch), (RETIRE,), and (PAUSED,) when it leaves the
# rest of a batch undone.
OUTCOME, STARTED, FORK, RETIRE, PAUSED = "outcome", "started", "fork", "retire", "paused"
SPENT = "spent"  # (SPENT,): the job that is about to end has made it unfit for another.
# What `Worker.read` adds: (OUTPUT, stream, bytes), and (DIED, why) as a last message.
OUTPUT, DIED = "output", "died"


class Worker(Protocol):
    """All that a pool uses of a worker. `ProcessWorker` says what each method does."""

    token: str | None
    born: float
    watched: list[int]  # Descriptors that become readable when it has news.

    @property
    def is_open(self) -> bool: ...

    def is_alive(self) -> bool: ...

    def use(self, context: Context) -> None: ...

    def send(self, *message: Any) -> None: ...

    def read(self, readable: set[int]) -> list[tuple[Any, ...]]: ...

    def last_words(self) -> list[tuple[Any, ...]]: ...

    def ask_to_stop(self) -> None: ...

    def stop(self, patience: float = 0, wait: bool = True) -> bool: ...


class Channel:
    def __init__(self, reading: int, writing: int) -> None:
        self.reading = reading
        self.writing = writing
        self._buffer = bytearray()

    def send(self, *message: Any) -> None:
        body = dumps(message, 5)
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
            messages.append(loads(buffer[start + 8 : end]))
            start = end
        del buffer[:start]
        return messages
