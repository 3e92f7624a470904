"""Which results gc may remove, and removing their rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from barca import keys
from barca.engine.request import Request
from barca.errors import BarcaError, StorageError
from barca.maintenance.access import batches
from barca.records import artifact_name
from barca.storage.ledger import SqlLedger

if TYPE_CHECKING:
    from barca.kernel import Kernel

_ROW_BYTES = 400  # About what a result takes in the ledger, without its value and its reads.
_STORED = f"""
    SELECT r.created, r.node, r.key, r.run_hash, r.uid, r.run_id, h.uid IS NOT NULL,
        coalesce(length(r.data), 0) + length(r.reads) + {_ROW_BYTES}, r.format, r.digest
    FROM results r LEFT JOIN heads h
        ON h.node = r.node AND h.key = r.key AND h.run_hash = r.run_hash AND h.uid = r.uid"""


class Stored(NamedTuple):
    """A result, without its bulk. These sort oldest first."""

    created: float
    node: str
    key: str
    run_hash: str
    uid: int
    run_id: str
    is_head: bool
    row_bytes: int
    artifact: str


class Survey:
    """The ledger's results, held against the project as it is now."""

    def __init__(self, kernel: Kernel, ledger: SqlLedger, inactive: bool) -> None:
        # Read before the project is, so that a key which is newer than the survey is not in it.
        stored = [
            Stored._make((*row[:-2], artifact_name((row[-2], row[-1], 0, None))))
            for row in ledger.query(_STORED)
        ]
        known = set(ledger.lineages())
        self.artifact_uses = Counter(result.artifact for result in stored)
        self.run_uses = Counter(result.run_id for result in stored)
        self.problem = ""  # Why the project could not be read.
        self.inactive: set[str] = set()  # Nodes that it no longer has.
        self._live_keys: dict[str, set[str]] = {}  # Of the nodes whose other keys may go.
        self._served: set[tuple[str, str, int]] = set()
        try:
            self._read_project(kernel, known)
        except StorageError:
            raise
        except BarcaError as error:
            self.problem = error.error
        self.forgotten = self.inactive if inactive else set()
        self.removable = sorted(filter(self._is_removable, stored))

    def _read_project(self, kernel: Kernel, known: set[str]) -> None:
        report = kernel.execute(Request(command="status"))
        if report.status == "cancelled":
            raise KeyboardInterrupt
        if not report.run.graph.errors:
            self.inactive = known - report.nodes.keys()
        for id, node in report.nodes.items():
            # After an edit is undone, the result to serve is an earlier one than the latest.
            results = (step.result for step in node.steps.values() if step.result)
            self._served.update((id, result.run_hash, result.uid) for result in results)
            if node.kind.cached and node.has_keys and not kernel.policy(node.spec.freshness).pinned:
                names = [name for name, _, _ in node.spec.dimensions]
                self._live_keys[id] = set(keys.combine(names, node.axes) if names else [""])

    def _is_removable(self, result: Stored) -> bool:
        if (result.node, result.run_hash, result.uid) in self._served:
            return False
        if not result.is_head or result.node in self.forgotten:
            return True
        return result.node in self._live_keys and result.key not in self._live_keys[result.node]


def drop(ledger: SqlLedger, results: Sequence[Stored]) -> None:
    """A result that a run has made current since the survey stays."""
    for batch in batches(results):
        with ledger.transaction() as db:
            if heads := [result for result in batch if result.is_head]:
                rows = [(head.node, head.key, head.uid) for head in heads]
                db.executemany("DELETE FROM heads WHERE node = ? AND key = ? AND uid = ?", rows)
                nodes = list({(head.node,) for head in heads})
                db.executemany("DELETE FROM notes WHERE space = 'seal' AND name = ?", nodes)
                db.execute("UPDATE meta SET revision = revision + 1")
            db.executemany(
                """DELETE FROM results WHERE node = ? AND run_hash = ? AND uid = ? AND NOT EXISTS (
                    SELECT 1 FROM heads h WHERE h.node = results.node AND h.key = results.key
                        AND h.run_hash = results.run_hash AND h.uid = results.uid)""",
                [(result.node, result.run_hash, result.uid) for result in batch],
            )
