"""What a pool and a worker say to each other, as pickled messages over a pair of pipes."""

from __future__ import annotations

import os
from _pickle import dumps, loads  # `pickle` adds only its pure-Python twin, and a millisecond.
from _thread import RLock
from collections.abc import Callable
from enum import IntEnum
from typing import Any

from barca.records import Read
from barca.tuples import NamedTuple
from barca_exec_process.flat import (
    flatten_batch,
    flatten_outcome,
    unflatten_batch,
    unflatten_outcome,
)


class Say(IntEnum):
    """The kinds of message. Each comment begins with the body."""

    # To a worker.
    WARM_UP = 1  # A `Call`: see `Executor.prepare`.
    CONTEXT = 2  # The `sys.path` to unpickle it with, and the pickled `Context`.
    RUN = 3  # A `Batch`.
    RUN_BY_TOKEN = 4  # A `Batch` whose later jobs each need one of the worker's `StartTokens`.
    RESUME = 5  # The outcomes of the branches that its step waits for.
    STOP = 6
    # From a worker.
    OUTCOME = 7  # An `Outcome`.
    STARTED = 8  # The job's timeout starts now.
    FORK = 9  # A `Batch` of `parallel()` branches.
    REFUSED = 10  # It would not give what a new worker would, so it has started none of the batch.
    PAUSED = 11  # It leaves the rest of the batch undone.
    RETIRING = 12  # The job that is about to end has made it unfit for another.
    OUTPUT = 13  # The name of a stream, and bytes. The pool's side makes those of what it prints.
    # From one of a worker's processes to the one that it is a fork of, as are the orders above.
    LESSON = 14  # A `Lesson`, and how many orders follow.
    # What the pool's side adds to those.
    DIED = 15  # Why, as text. It is the last message.


class Message(NamedTuple):
    kind: Say
    body: Any = None


_Convert = Callable[[Any], Any]
_FLATTEN: dict[int, _Convert] = {
    **dict.fromkeys((Say.RUN, Say.RUN_BY_TOKEN, Say.FORK), flatten_batch),
    Say.OUTCOME: flatten_outcome,
    Say.RESUME: lambda outcomes: list(map(flatten_outcome, outcomes)),
}
_UNFLATTEN: dict[int, _Convert] = {
    **dict.fromkeys((Say.RUN, Say.RUN_BY_TOKEN, Say.FORK), unflatten_batch),
    Say.OUTCOME: unflatten_outcome,
    Say.RESUME: lambda outcomes: list(map(unflatten_outcome, outcomes)),
}
_KINDS = {int(kind): kind for kind in Say}
_AS_BEFORE = [Read("", "those of the last outcome that had any")]


class Channel:
    def __init__(self, reading: int, writing: int) -> None:
        self.reading = reading
        self.writing = writing
        self._buffer = bytearray()
        self._sending = RLock()  # Any of a step's threads may report its progress.
        # The keys of a batched call all have its reads, which cross the pipe once.
        self._reads_sent: object = None
        self._reads_received: object = None

    def send(self, kind: Say, body: Any = None) -> None:
        reads = body.reads if kind is Say.OUTCOME else None
        if reads and reads is self._reads_sent:
            body = body._replace(reads=_AS_BEFORE)
        pickled = dumps((int(kind), _FLATTEN[kind](body) if kind in _FLATTEN else body), 5)
        self._reads_sent = reads or self._reads_sent
        data = memoryview(len(pickled).to_bytes(8, "little") + pickled)
        with self._sending:
            while data:
                data = data[os.write(self.writing, data) :]

    def receive(self) -> list[Message]:
        """Read once, and return the messages that are now whole. Raises `EOFError` at the end."""
        if not (data := os.read(self.reading, 65536)):
            raise EOFError
        buffer, start, messages = self._buffer, 0, []
        buffer += data
        while len(buffer) - start >= 8:
            end = start + 8 + int.from_bytes(buffer[start : start + 8], "little")
            if end > len(buffer):
                break
            messages.append(self._message(buffer[start + 8 : end]))
            start = end
        del buffer[:start]
        return messages

    def receive_one(self) -> Message:
        """Wait for the next message, and leave the rest for whichever process reads next."""
        return self._message(self._read_exactly(int.from_bytes(self._read_exactly(8), "little")))

    def _read_exactly(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (more := os.read(self.reading, min(size - len(data), 1 << 20))):
                raise EOFError
            data += more
        return data

    def _message(self, pickled: bytearray) -> Message:
        kind, body = loads(pickled)
        body = _UNFLATTEN[kind](body) if kind in _UNFLATTEN else body
        if kind == Say.OUTCOME and body.reads:
            if body.reads == _AS_BEFORE:
                body = body._replace(reads=self._reads_received)
            self._reads_received = body.reads
        return Message(_KINDS[kind], body)
