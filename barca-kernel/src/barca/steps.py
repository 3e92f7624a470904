"""What a step can learn of its run, and tell it. Outside a run, all of this does no harm."""

from __future__ import annotations

import json
import os
import time
from typing import TYPE_CHECKING

from barca import jobs, observe
from barca.config import ENV_VARIABLE, Config, duration

if TYPE_CHECKING:
    from datetime import timedelta

    from barca.keys import KeyValue

_PROGRESS_SECONDS = 0.1


class Abort(Exception):
    """Fails the step at once, whatever its `retries`."""


class RetryAfter(Exception):
    """Tries the step again after this long. That uses up none of its `retries`."""

    def __init__(self, seconds: float | str | timedelta, at_most: int = 100) -> None:
        if type(at_most) is not int or at_most < 0:
            raise ValueError(f"at_most={at_most!r} is not a count")
        is_past = isinstance(seconds, int | float) and seconds < 0  # As in `reset - time.time()`.
        self.seconds, self.at_most = 0.0 if is_past else duration(seconds), at_most
        super().__init__(self.seconds, at_most)

    def __str__(self) -> str:
        return f"it asked to be tried again in {self.seconds:g}s"


class StepContext:
    """It describes whichever step is running, so a module may keep one."""

    __slots__ = ()

    @property
    def env(self) -> str:
        """The environment's name. A result that asks for it is good for that environment only."""
        observe.variable(ENV_VARIABLE)
        with observe.untracked():
            return os.environ.get(ENV_VARIABLE) or Config().env

    @property
    def run_id(self) -> str | None:
        return jobs.attempt.run_id if jobs.attempt else None

    @property
    def node(self) -> str | None:
        """The node's id."""
        node = jobs.attempt.job.node if jobs.attempt else None
        return node.id if node else None

    @property
    def key(self) -> KeyValue | tuple[KeyValue, ...] | None:
        """With several dimensions, a tuple in their declared order. With none, None."""
        key = jobs.attempt.job.key if jobs.attempt else ()
        return key[0] if len(key) == 1 else key or None

    @property
    def attempt(self) -> int:
        """From 1."""
        return jobs.attempt.job.attempt if jobs.attempt else 1

    def progress(self, done: float, total: float | None = None) -> None:
        """Say how far the step is. It is cheap enough to call in any loop."""
        if not ((attempt := jobs.attempt) and attempt.host.report):
            return
        if (now := time.monotonic()) > attempt.reported_at + _PROGRESS_SECONDS or done == total:
            attempt.reported_at = now
            counts = [_count(done), None if total is None else _count(total)]
            attempt.host.report(jobs.PROGRESS, json.dumps(counts).encode())

    def note(self, /, **notes: object) -> None:
        """Keep these with the step's result. A name that is given again takes the new value."""
        if jobs.attempt:
            jobs.attempt.notes.update(notes)


def _count(number: float) -> float | None:
    """NumPy's numbers are not JSON, and nor are the infinities."""
    plain = float(number)
    return int(plain) if plain.is_integer() else plain if abs(plain) < float("inf") else None


def context() -> StepContext:
    """The step that is running."""
    return StepContext()
