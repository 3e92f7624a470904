"""Lets the pool take unstarted jobs back from a worker, even while that is stuck in a step."""

from __future__ import annotations

import os


class StartTokens:
    """A pipe with a byte for each job of a batch after its first.

    The worker takes one before it goes on. The pool takes the rest, and so knows exactly which
    jobs will not start.
    """

    def __init__(self) -> None:
        self.reading, self.writing = os.pipe()
        os.set_blocking(self.reading, False)

    def grant(self, count: int) -> None:
        os.write(self.writing, bytes(count))

    def revoke(self) -> int:
        """How many jobs, from the batch's end, the worker will now not start."""
        return take(self.reading, 65536)


def take(reading: int, most: int) -> int:
    try:
        return len(os.read(reading, most))
    except BlockingIOError:
        return 0
