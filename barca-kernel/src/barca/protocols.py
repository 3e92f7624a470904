"""The parts that plugins supply. `barca.testing` has a contract suite for each."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from barca.jobs import Batch, Context, Outcome, Output
from barca.records import Changes, Result

if TYPE_CHECKING:
    from barca.kernel import Kernel
    from barca.runtime.values import Artifact, Writer

Row = dict[str, Any]


class Ledger(Protocol):
    """Results, runs, logs, notes and claims. Safe to call from several threads.

    `barca.storage.ledger.SqlLedger` implements it for any SQL database, and is what
    `gc`, `backup` and `restore` work on.
    """

    salt: str  # Random; it hides the values of environment variables.

    def is_attached(self) -> bool:
        """False once the store was deleted, replaced or disconnected, and so its claims are gone.

        Runs ask often, and then stop. The kernel opens the store again for the next one.
        """

    def revision(self) -> int:
        """A number that each commit which moves a head raises by one."""

    def commit(self, changes: Changes) -> int | None:
        """Apply all of the changes or none. Return the revision before them, if heads moved."""

    def heads(self, nodes: Sequence[str], keys: Sequence[str] | None = None) -> list[Result]:
        """The current result of each step of these nodes."""

    def results(self, node: str, run_hashes: Sequence[str]) -> list[Result]:
        """The results with these run hashes, newest first."""

    def materializations(self, node: str, key: str | None = None, limit: int = 100) -> list[Result]:
        """A node's results, newest first."""

    def has_results(self, node: str) -> bool: ...

    def notes(self, space: str, names: Sequence[str] | None = None) -> dict[str, Any]:
        """Small JSON state by name, such as a schedule's."""

    def lineages(self) -> dict[str, tuple[str, str]]:
        """The latest (definition hash, location) of every node that was ever recorded."""

    def definitions(self, node: str) -> list[Row]:
        """A node's definition snapshots, newest first."""

    def runs(self, limit: int | None = None, offset: int = 0, **filters: Any) -> list[Row]:
        """Runs, newest first. A filter is a column and its allowed values, or `since`."""

    def count_runs(self, **filters: Any) -> int: ...

    def steps(
        self,
        *,
        run_id: str = "",
        node: str = "",
        limit: int | None = None,
        after: int | None = None,
    ) -> list[Row]:
        """The executed steps of a run (failures first, then in order) or a node (newest first).

        With `after`, a run's steps whose `seq` is above that, simply in order.
        """

    def logs(self, run_id: str, after: int = -1, limit: int | None = None) -> list[Row]:
        """Blocks of a run's log whose `seq` is above `after`."""

    def claim(self, names: Sequence[str]) -> list[bool]:
        """Take the names that nobody holds, without waiting. A claim dies with its process."""

    def release(self, names: Iterable[str]) -> None: ...

    def close(self) -> None: ...


class ArtifactStore(Protocol):
    """Immutable files, named by content. It is pickled and sent to workers."""

    def stage(self) -> str:
        """A new local path to write to."""

    def put(self, staged: str, name: str) -> None:
        """Move a staged file into the store atomically, replacing any of that name."""

    def has(self, name: str, size: int) -> bool:
        """A cheap test. Whoever reads the file verifies its digest."""

    def fetch(self, name: str) -> str:
        """A local path with the file's bytes. Raises `FileNotFoundError`."""

    def discard(self, name: str) -> None:
        """The bytes at `fetch(name)` are damaged: do not hand them out again."""

    def delete(self, name: str, written: float | None = None) -> None:
        """Given the time that `entries` told, keep the file if it has been put again since."""

    def entries(self) -> Iterator[tuple[str, int, float]]:
        """(name, size, time written) of every file."""

    def abandoned(self) -> Iterator[tuple[str, int, float]]:
        """(local path, size, time written) of the staged files whose writer has died."""


class Session(Protocol):
    """One run's use of an executor, from one thread."""

    def has_room(self, weight: int) -> bool:
        """Whether a batch of this weight can start now. True holds until `submit` or `poll`."""

    def submit(self, batch: Batch) -> None: ...

    def poll(self, timeout: float) -> list[Outcome | Output]:
        """Wait for news. Every job gets one `Outcome`, after all of its `Output`."""

    def close(self) -> None:
        """End the jobs that are still running, and their child processes."""


class Executor(Protocol):
    """Runs batches, for any number of sessions at once."""

    size: int  # How many batches can run at a time.
    # An executor that handles `Batch.riders` also has `takes_riders = True`.

    def prepare(self, files: Sequence[str]) -> None:
        """A hint: steps from these source files will probably run soon. Run none of their code."""

    def open(self, context: Context) -> Session: ...

    def close(self) -> None: ...


class Serializer(Protocol):
    def accepts(self, value: Any) -> bool:
        """Whether to use this format for a value when the node names none."""

    def dump(self, value: Any, out: Writer) -> None:
        """Write the value, or raise if it would not come back equal and of the same type."""

    def load(self, artifact: Artifact) -> Any:
        """A new copy of the value."""


class Command(Protocol):
    help: str

    def configure(self, parser: ArgumentParser) -> None:
        """Add arguments. `--json`, `--pretty`, `--env`, `--store` and the like are there."""

    def run(self, kernel: Kernel, arguments: Namespace) -> int:
        """Return the exit code, or raise `BarcaError`. `arguments.json` says how to print."""
