"""Running steps. `docs/writing-executors.md` is the guide to these."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from barca.jobs import Batch, Call, Context, Outcome, Output


class Executor(Protocol):
    """Runs batches, for any number of sessions at once."""

    @property
    def size(self) -> int:
        """How many batches can run at a time."""

    @property
    def in_process(self) -> bool:
        """Whether steps run in the calling process."""

    @property
    def mixes_nodes(self) -> bool:
        """Whether one batch may hold the jobs of several nodes."""

    def prepare(self, warm_up: Call) -> None:
        """A hint that steps will run soon.

        An idle worker may call `warm_up`, with its arguments alone, and go through the iterator
        that it returns for as long as there is nothing else to do.
        """

    def open(self, context: Context) -> Session: ...

    def close(self) -> None: ...


class Filter(Protocol):
    """Stands between a session and the engine. Secrets are masked by one."""

    def __call__(self, news: list[Outcome | Output], /) -> list[Outcome | Output]:
        """Given what one `poll` returned. Keep every `Outcome`, after all of its job's `Output`."""


class Session(Protocol):
    """One run's use of an executor, from one thread."""

    def has_room(self, weight: int) -> bool:
        """Whether a batch of this weight can start now. True holds until `submit` or `poll`."""

    def submit(self, batch: Batch) -> None: ...

    def poll(self, timeout: float) -> list[Outcome | Output]:
        """Wait for news. Every job gets one `Outcome`, after all of its `Output`."""

    def close(self) -> None:
        """End the jobs that are still running, and their child processes."""
