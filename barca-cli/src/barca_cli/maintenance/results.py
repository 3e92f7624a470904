"""Which results gc may remove, and removing them from the ledger."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from barca import keys
from barca.errors import BarcaError, StorageError
from barca.maintenance import Removal, ResultId
from barca.records import RunStatus
from barca.runs import Request
from barca.tuples import NamedTuple
from barca_cli.maintenance.access import batches, copies_of_writes

if TYPE_CHECKING:
    from barca import Kernel
    from barca.protocols import Ledger
    from barca.records import Result

_ROW_BYTES = 400  # About what a result takes in the ledger, without its value, reads and writes.
KEPT_OF_MANUAL = 3  # Such results may be dear to make, so there are some to roll back to.


class Stored(NamedTuple):
    """A result, without its bulk. These sort oldest first."""

    created: float
    id: ResultId
    run_id: str
    is_current: bool
    row_bytes: int
    artifacts: Sequence[str]  # A small value's counts too: `-o path` makes a file of it.
    version: str  # "" for a trial.


def _stored(result: Result, current: set[ResultId]) -> Stored:
    id, blob = ResultId.of(result), result.blob
    size = _ROW_BYTES + len(blob.data or b"") + len(result.reads_json) + len(result.writes_json)
    artifacts = blob.artifact, *copies_of_writes(result)
    version = "" if result.params_json else result.version
    return Stored(result.created, id, result.run_id, id in current, size, artifacts, version)


class Survey:
    """The ledger's results, held against the project as it is now."""

    def __init__(self, kernel: Kernel, ledger: Ledger, inactive: bool) -> None:
        # Read before the project is, so that a key which is newer than the survey is not in it.
        with ledger.contents() as contents:
            current = set(contents.current)
            stored = [_stored(result, current) for result in contents.results]
            self._wanted = set(contents.pins)  # These stay, whether they are current or not.
        known = set(ledger.lineages())
        self.artifact_uses = Counter(name for result in stored for name in result.artifacts)
        self.run_uses = Counter(result.run_id for result in stored)
        self.problem = ""  # Why the project could not be read.
        self.inactive: set[str] = set()  # Nodes that it no longer has.
        self._live_keys: dict[str, set[str]] = {}  # Of the nodes whose other keys may go.
        self._following: set[str] = set()  # The nodes that are known not to be Manual assets.
        try:
            self._read_project(kernel, known)
        except StorageError:
            raise
        except BarcaError as error:
            self.problem = error.error
        self.forgotten = self.inactive if inactive else set()
        self._wanted.update(self._latest_of_manual(stored))
        self.removable = sorted(filter(self._is_removable, stored))

    def _read_project(self, kernel: Kernel, known: set[str]) -> None:
        report = kernel.execute(Request(command="status"))
        if report.status == RunStatus.CANCELLED:
            raise KeyboardInterrupt
        if not report.plan.graph.origin.errors:
            self.inactive = known - report.nodes.keys()
        for id, node in report.nodes.items():
            # After an edit is undone, the result to serve is an earlier one than the latest.
            self._wanted.update(ResultId.of(s.result) for s in node.steps.values() if s.result)
            policy = kernel.plugins.policy(node.spec.options.freshness.name)
            if not (node.kind.cached and policy.pinned):
                self._following.add(id)
            if node.kind.cached and node.has_keys and not policy.pinned:
                names = [dimension.name for dimension in node.spec.dimensions]
                self._live_keys[id] = set(keys.combine(names, node.axes) if names else [""])

    def _latest_of_manual(self, stored: Sequence[Stored]) -> Iterator[ResultId]:
        """For each key. Results that are equal count as one, and trials as none."""
        others, versions = self._following | self.inactive, dict[tuple[str, str], set[str]]()
        of_manual = [result for result in stored if result.version and result.id.node not in others]
        for result in sorted(of_manual, key=lambda result: -result.id.uid):
            kept = versions.setdefault((result.id.node, result.id.key), set())
            if len(kept) < KEPT_OF_MANUAL and result.version not in kept:
                kept.add(result.version)
                yield result.id

    def _is_removable(self, result: Stored) -> bool:
        id = result.id
        if id in self._wanted:
            return False
        if not result.is_current or id.node in self.forgotten:
            return True
        return id.node in self._live_keys and id.key not in self._live_keys[id.node]


def drop(ledger: Ledger, results: Sequence[Stored]) -> None:
    """A result that a run has made current or pinned since the survey stays."""
    for batch in batches(results):
        keys_by_node: dict[str, set[str]] = {}
        for result in batch:
            keys_by_node.setdefault(result.id.node, set()).add(result.id.key)
        were_current = {result.id for result in batch if result.is_current}
        with ledger.contents(exclusive=True) as contents:
            spared = set(contents.pins)
            for node, its_keys in keys_by_node.items():
                current = set(map(ResultId.of, ledger.current([node], list(its_keys))))
                spared |= current - were_current
            ids = [result.id for result in batch if result.id not in spared]
            ledger.remove(Removal(results=ids))
