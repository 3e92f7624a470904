"""Puts a backup's contents in place of the ledger's, in one transaction, so that runs can go on."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

from barca.digests import digest_file
from barca.errors import DamagedLedger, UsageError
from barca.maintenance import Stream, turn
from barca.protocols import SharedStore
from barca.records import OnRestore, RunStatus, Subject
from barca_cli.maintenance import backup
from barca_cli.maintenance.access import StateTables, digest_in, is_empty, live_runs
from barca_store_sqlite.copies import read_copy, write_copy
from barca_store_sqlite.folder import ARTIFACT_NAME

if TYPE_CHECKING:
    from barca import Kernel
    from barca.maintenance import Contents, StateEntry
    from barca.protocols import ArtifactStore, Ledger
    from barca.records import LogBlock, RunRecord, StepRecord
    from barca_views import Document

OfRun = TypeVar("OfRun", "RunRecord", "StepRecord", "LogBlock")


def restore(kernel: Kernel, source: str) -> Document:
    """The present ledger is kept: as a backup without artifacts or, if damaged, as it is."""
    source = os.path.realpath(source)
    if not os.path.isfile(path := os.path.join(source, backup.LEDGER)):
        raise UsageError(f"{source} is not a backup", "Name a folder that `barca backup` made.")
    tables, kept = StateTables(kernel), None
    with read_copy(path) as saved:
        inventory = backup.Inventory.of(saved)
        try:
            kernel.ledger.check()
        except DamagedLedger as damage:
            kept = damage.set_aside()
        ledger = kernel.ledger
        with turn(ledger):
            lost = [f for f in inventory.files if not _put_back(kernel.artifacts, f, source)]
            for name in inventory.copies:
                _put_back(kernel.artifacts, name, source)
            # In one transaction, so that nothing is recorded too late for the copy and then lost.
            with ledger.contents(exclusive=True) as present:
                if not is_empty(ledger):
                    kept = backup.default_place(kernel, "before-restore-")
                    with backup.new_folder(kept) as folder:
                        write_copy(present, os.path.join(folder, backup.LEDGER))
                ledger.replace(_merged(saved, present, ledger, tables))
    return {"path": source, **inventory.counts(lost), "missing": lost, "previous": kept}


def _put_back(artifacts: ArtifactStore, name: str, source: str) -> bool:
    """Whether the store now has the artifact, whole."""
    if not re.fullmatch(ARTIFACT_NAME, name):  # It would be a path.
        return False
    if isinstance(artifacts, SharedStore):  # The file may be there for another ledger's sake.
        artifacts.claim(name)
    path = os.path.join(source, backup.ARTIFACTS, name)
    with suppress(FileNotFoundError):
        if digest_file(artifacts.fetch(name)) == digest_in(name):
            return True
    if not os.path.isfile(path) or digest_file(path) != digest_in(name):
        return False
    staged = artifacts.stage()
    try:
        artifacts.put(shutil.copyfile(path, staged), name)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(staged)
    return True


def _merged(saved: Contents, present: Contents, ledger: Ledger, tables: StateTables) -> Contents:
    """The backup, with what a restore does not take back. That part is read here and now."""
    # Runs that are going on, or waiting to, keep their records and add their results later.
    going = tables.awaited_runs(ledger) | live_runs(ledger).keys()
    runs = [run for run in present.runs if run.run_id in going]
    steps = [step for run in runs for step in ledger.steps_of_run(run.run_id)]
    logs = [block for run in runs for block in ledger.logs(run.run_id)]

    def stays(entry: StateEntry) -> bool:
        table = tables[entry.table]
        is_going = table.subject == Subject.RUN and entry.key in going
        return is_going or table.on_restore != OnRestore.REPLACE

    state = {(entry.table, entry.key): entry for entry in present.state if stays(entry)}

    def comes_back(entry: StateEntry) -> bool:
        is_taken = (entry.table, entry.key) in state
        return not is_taken and tables[entry.table].on_restore != OnRestore.KEEP

    kept = {run.run_id for run in runs}

    def others(records: Iterable[OfRun]) -> Iterator[OfRun]:
        return (record for record in records if record.run_id not in kept)

    return saved._replace(
        # Past both revisions, so that every run sees that the current results have changed.
        revision=max(saved.revision, present.revision) + 1,
        runs=Stream(lambda: chain(runs, map(_ended, others(saved.runs)))),
        steps=Stream(lambda: chain(steps, others(saved.steps))),
        logs=Stream(lambda: chain(logs, others(saved.logs))),
        state=Stream(lambda: chain(state.values(), filter(comes_back, saved.state))),
    )


def _ended(run: RunRecord) -> RunRecord:
    is_unfinished = run.status in (RunStatus.PENDING, RunStatus.RUNNING)
    return run._replace(status=RunStatus.INTERRUPTED) if is_unfinished else run
