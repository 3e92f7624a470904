"""`barca gc`: chooses what goes, removes it, and reports."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING

from barca.console import size as readable
from barca.errors import DamagedLedger, StorageError
from barca.maintenance import turn
from barca.plugins import Cache
from barca_cli.maintenance import history, results
from barca_cli.maintenance.access import StateTables, is_empty, live_runs
from barca_cli.maintenance.results import Stored, Survey
from barca_cli.maintenance.sweep import File, Sweeper
from barca_store_sqlite.folder import named_like

if TYPE_CHECKING:
    from barca import Kernel
    from barca_views import Document

HISTORY_SECONDS = 30 * 86400  # How long runs are kept, unless an age is given.


def collect(
    kernel: Kernel,
    *,
    older_than: float | None = None,
    max_size: int | None = None,
    inactive: bool = False,
    orphans: bool = False,
    dry_run: bool = False,
) -> Document:
    """Remove results that are not current: all, or those past an age, or the oldest over a size.

    With `inactive`, the last results of nodes that the project no longer has may go too.
    With `orphans`, so may the artifacts in a remote store that other ledgers may need.
    """
    collection = _Collection(kernel, older_than, max_size, orphans)
    with turn(collection.ledger):
        collection.choose(inactive)
        if not dry_run and collection.has_a_past:
            collection.carry_out()
        return collection.report(dry_run)


class _Collection:
    def __init__(
        self, kernel: Kernel, older_than: float | None, max_size: int | None, orphans: bool
    ) -> None:
        self.kernel = kernel
        self.ledger = kernel.reader
        self.tables = StateTables(kernel)
        self.sweeper = Sweeper(kernel, orphans)
        self.max_size = max_size
        # An empty ledger may stand in for a lost one, and says nothing of which files are needed.
        self.has_a_past = not is_empty(self.ledger)
        now, forever = kernel.clock(), float("inf")
        self.runs_before = now - (HISTORY_SECONDS if older_than is None else older_than)
        self.results_before = forever if max_size is None else -forever
        if older_than is not None:
            self.results_before = self.runs_before
        self.results: list[Stored] = []
        self.runs: list[str] = []
        self.released: dict[str, str] = {}  # The node of each artifact that loses its last result.
        self.files: list[File] = []

    def choose(self, inactive: bool) -> None:
        self.ledger.check()  # A damaged ledger may not show all that is in use.
        self.survey = survey = Survey(self.kernel, self.ledger, inactive)
        self.sizes = {name: size for name, size, _ in self.kernel.artifacts.entries()}
        self.before = self.after = self._measure()
        if not self.has_a_past:
            return
        self.after -= sum(file.size for file in self.sweeper.unused())
        for result in survey.removable:
            if result.created > self.results_before and self._fits():
                break
            self.results.append(result)
            self.after -= result.row_bytes
            survey.run_uses[result.run_id] -= 1
            for name in result.artifacts:
                survey.artifact_uses[name] -= 1
                if not survey.artifact_uses[name] and name in self.sizes:
                    self.released[name] = result.id.node
                    self.after -= self.sizes[name]
        for run in history.ended_runs(self.ledger, self.tables):
            is_old = run.started <= self.runs_before
            if not survey.run_uses[run.id] and (is_old or not self._fits()):
                self.runs.append(run.id)
                self.after -= run.size
        self.files = self.sweeper.unused(despite=self.released)

    def _fits(self) -> bool:
        return self.max_size is None or self.after <= self.max_size

    def _measure(self) -> int:
        artifacts = self.kernel.artifacts
        files = (*artifacts.entries(), *artifacts.abandoned())
        return self.ledger.size() + sum(size for _, size, _ in files)

    def carry_out(self) -> None:
        ledger, sweeper, survey = self.ledger, self.sweeper, self.survey
        try:
            results.drop(ledger, self.results)
            sweeper.hold(self.released)
        except StorageError as error:
            # On a full disk even removing a result fails, so there the files have to go first.
            if isinstance(error, DamagedLedger) or live_runs(ledger) or not self._is_disk_full():
                raise
            sweeper.remove(sweeper.unused(despite=self.released))
            results.drop(ledger, self.results)
        sweeper.remove(sweeper.unused())
        history.drop_runs(ledger, self.runs)
        root, before = self.kernel.config.root, self.runs_before
        history.Leftovers(self.tables, root, before, survey.inactive, survey.forgotten).drop(ledger)
        self._clear_old_caches()
        with suppress(StorageError):  # It takes free space, and only saves some.
            ledger.compact()
        self.files, self.after = sweeper.removed, self._measure()

    def _clear_old_caches(self) -> None:
        folder = os.path.join(self.kernel.config.home, "cache")
        for name, _, written in named_like("[0-9a-f]{32}", folder):
            path = os.path.join(folder, name)
            if (
                written < self.kernel.clock() - HISTORY_SECONDS
                and Cache.read_checked(path) is not None
            ):
                with suppress(OSError):
                    os.unlink(path)

    def _is_disk_full(self) -> bool:
        status = os.statvfs(self.kernel.config.state)
        return status.f_bavail * status.f_frsize < 1 << 26

    def report(self, dry_run: bool) -> Document:
        evicted = [self._entry(file) for file in self.files]
        counts, sizes = Counter[str](), Counter[str]()
        for entry in evicted:
            counts[entry["tier"]] += 1
            sizes[entry["tier"]] += entry["bytes"]
        gone = {file.name for file in self.files}
        kept = sum(size for name, size in self.sizes.items() if name not in gone)
        limits = []
        if self.sweeper.spared:
            limits.append(f"{readable(self.sweeper.spared)} stay until the runs in progress end")
        if self.sweeper.unknown:
            limits.append(
                f"{readable(self.sweeper.unknown)} in the artifact store may be another ledger's, "
                "and stay; if no other uses that store, --orphans removes them"
            )
        if self.survey.problem:
            limits.append(f"every key counts as live, since {self.survey.problem}")
        return {
            "dry_run": dry_run,
            "size_bytes": self.before,
            "limit_bytes": self.max_size,
            "target_bytes": self.max_size,
            "after_bytes": max(self.after, kept) if dry_run else self.after,
            "evicted_results": len(self.results),
            "evicted_runs": len(self.runs),
            "evicted_files": len(evicted),
            "evicted_bytes": sizes.total(),
            "tiers": [
                {"tier": tier, "files": counts[tier], "bytes": sizes[tier]} for tier in sizes
            ],
            "restricted": "; ".join(limits) or None,
            "evicted": evicted,
            "failed": self.sweeper.failed,
            "held": [
                {"what": "metadata", "bytes": self.ledger.size(), "evictable": False},
                {"what": "results", "bytes": kept, "evictable": False},
            ],
        }

    def _entry(self, file: File) -> Document:
        entry = {"tier": "leftovers", "path": file.name, "bytes": file.size}
        if node := self.released.get(file.name):
            entry.update(tier="superseded", node=node)
        return entry
