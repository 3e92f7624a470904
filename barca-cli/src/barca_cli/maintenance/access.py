"""What all maintenance needs: a turn at the ledger, who else is at work, and what refers to what."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from barca.records import OnRestore, RunFilter, RunStatus, StateTable, Subject

if TYPE_CHECKING:
    from barca import Kernel
    from barca.protocols import Ledger
    from barca.records import Result

T = TypeVar("T")
_BATCH = 5000
_UNLISTED = StateTable("", object)
# By a run's id: the files that gc has spared for its sake.
HELD_FILES: StateTable[Sequence[str]] = StateTable("held", list, on_restore=OnRestore.KEEP)


class StateTables:
    """How each state table asks to be treated. One that no plugin lists has the defaults."""

    def __init__(self, kernel: Kernel) -> None:
        listed = kernel.plugins.hook("barca_state_tables")()
        self._tables = {table.name: table for some in [*listed, [HELD_FILES]] for table in some}

    def __getitem__(self, name: str) -> StateTable[Any]:
        """A part is treated as its table is."""
        return self._tables.get(name) or self._tables.get(name.partition(" ")[0], _UNLISTED)

    def awaited_runs(self, ledger: Ledger) -> set[str]:
        """The runs that someone has yet to finish, such as those in a server's queue."""
        about_runs = [table for table in self._tables.values() if table.subject == Subject.RUN]
        lasting = [table for table in about_runs if table.on_restore == OnRestore.KEEP]
        pending = {run.run_id for run in ledger.runs(RunFilter(status=[RunStatus.PENDING]))}
        return pending.union(*[ledger.state(table.name) for table in lasting])


def is_empty(ledger: Ledger) -> bool:
    return not (ledger.revision() or ledger.count_runs())


def live_runs(ledger: Ledger) -> dict[str, float]:
    """When each run that is in progress started."""
    live = {}
    for run in ledger.runs(RunFilter(status=[RunStatus.RUNNING])):
        if ledger.acquire([run.lease])[0]:
            ledger.release([run.lease])
        else:
            live[run.run_id] = run.started
    return live


def batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """Each is quick to write, so that no run waits long for the ledger."""
    return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))


def copies_of_writes(result: Result) -> list[str]:
    """The artifacts that its writes name. A result whose writes are garbled is never served."""
    if result.writes_json:
        with suppress(ValueError, TypeError):
            return [write.artifact for write in result.writes if write.artifact]
    return []


def files_of(result: Result) -> list[str]:
    """The artifacts that a result cannot do without. A missing copy of a write is made again."""
    return [result.blob.artifact] if result.blob.data is None else []


def digest_in(artifact: str) -> str:
    return artifact.partition(".")[0]
