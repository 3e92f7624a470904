"""The ledger, as several narrow protocols. `docs/writing-stores.md` is the guide to them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Protocol

from barca.records import RunFilter, StateStore

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from barca.maintenance import Contents, Removal
    from barca.records import (
        Changes,
        Definition,
        LogBlock,
        Result,
        RunRecord,
        StepRecord,
    )

_EVERY_RUN = RunFilter()


class ResultStore(Protocol):
    def revision(self) -> int:
        """A number that goes up by one with each commit that changes a current result or a pin."""

    def current(self, nodes: Sequence[str], keys: Sequence[str] | None = None) -> list[Result]:
        """The current result of each step of these nodes: the one last computed or served."""

    def pinned(self) -> list[Result]:
        """Every pinned result. A pin is served in place of its step's current result."""

    def results(
        self, node: str, cache_keys: Sequence[str], most_each: int | None = None
    ) -> list[Result]:
        """The results with these cache keys, newest first, and at most so many for each."""

    def history(self, node: str, key: str | None = None, limit: int = 100) -> list[Result]:
        """A node's results, trials included, newest first."""

    def has_results(self, node: str) -> bool:
        """Whether any of its steps has a current result."""


class DefinitionStore(Protocol):
    def lineages(self) -> dict[str, tuple[str, str]]:
        """The latest definition hash and location of every node that was ever recorded."""

    def definitions(self, node: str) -> list[Definition]:
        """A node's snapshots, newest first."""


class RunStore(Protocol):
    def runs(
        self, matching: RunFilter = _EVERY_RUN, limit: int | None = None, offset: int = 0
    ) -> list[RunRecord]:
        """Newest first."""

    def count_runs(self, matching: RunFilter = _EVERY_RUN) -> int: ...

    def steps_of_run(
        self, run_id: str, limit: int | None = None, after: int | None = None
    ) -> list[StepRecord]:
        """Failures first, then in order. With `after`, those whose `seq` is above it, in order."""

    def steps_of_node(self, node: str, limit: int | None = None) -> list[StepRecord]:
        """Newest first."""

    def logs(self, run_id: str, after: int = -1, limit: int | None = None) -> list[LogBlock]:
        """The blocks whose `seq` is above `after`, in order."""


class Leases(Protocol):
    """Names that one holder at a time can have. A lease ends with its holder's process."""

    def acquire(self, names: Sequence[str]) -> list[bool]:
        """Take the names that nobody holds, this ledger's other threads included. Never wait."""

    def release(self, names: Iterable[str]) -> None: ...

    def is_attached(self) -> bool:
        """False once the store was deleted, replaced or disconnected, and so its leases are gone.

        Runs ask often, and then stop. The kernel opens the store again for the next one.
        """


class Maintenance(Protocol):
    """What `gc`, `doctor`, `backup` and `restore` need. Runs go on meanwhile."""

    def contents(self, exclusive: bool = False) -> AbstractContextManager[Contents]:
        """All that the ledger holds at one moment, to be read before the block ends.

        With `exclusive`, nobody else can change it until then. This thread may ask it anything,
        and may end the block with one call of `remove` or `replace`. A `commit` before `remove` is
        part of the same transaction.
        """

    def remove(self, removal: Removal) -> None:
        """All of it or none. A result goes even if it is current or pinned.

        Its step then has no such result, its node has no summary, and the revision goes up by one.
        """

    def replace(self, contents: Contents) -> None:
        """Hold exactly this from now on, or fail and change nothing. Leases stay as they are."""

    def size(self) -> int:
        """The bytes that it takes up, or 0 if that is not known."""

    def check(self) -> None:
        """Look for damage that reading would not show, and raise `StorageError` if there is any."""

    def compact(self) -> None:
        """Give back the space of what was removed."""


class Ledger(ResultStore, DefinitionStore, RunStore, StateStore, Leases, Maintenance, Protocol):
    """All of the above, in one store. It is called from several threads at once."""

    salt: str  # Random; it hides the values of environment variables. `revision` brings it up to date.

    def commit(self, changes: Changes) -> int:
        """Apply all of the changes or none, and return the revision before them.

        Applying the same changes twice does no harm, so an interrupted commit can be retried.
        """

    def close(self) -> None: ...
