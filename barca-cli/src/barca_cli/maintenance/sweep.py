"""Deletes the files that no result names, while runs go on.

A run that is in progress may need such a file in three ways, and each has its guard:

- It wrote the file, and has yet to record it. Files as new as the oldest such run stay.
- It writes the same bytes again after the listing. The store deletes only an unchanged file.
- It chose an old result before gc removed it. The file is held until those runs end.

The store may also hold other programs' files, some of them named by a digest too. So a file that
no result ever named goes only if its name is Barca's digest of its bytes. In a remote store any
file may be another ledger's as well, since every checkout with the same settings uses that store.
There a file goes only if the store shows that this ledger alone has claimed it.
"""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING

from barca.digests import digest_file
from barca.errors import StorageError
from barca.protocols import RemoteStore, SharedStore
from barca.records import Changes
from barca.tuples import NamedTuple
from barca_cli.maintenance.access import HELD_FILES, copies_of_writes, digest_in, live_runs

if TYPE_CHECKING:
    from barca import Kernel

_SKEW = 2.0  # Seconds by which a file's time may be behind a run's.
_PATIENCE = 1.0  # How long to wait for runs to end, before leaving their files to the next gc.


class File(NamedTuple):
    name: str  # An artifact's name, or the path of a local file.
    size: int
    written: float
    is_artifact: bool = True


def _size(files: Collection[File]) -> int:
    return sum(file.size for file in files)


class Sweeper:
    def __init__(self, kernel: Kernel, orphans: bool = False) -> None:
        self.ledger = ledger = kernel.reader
        self.artifacts = artifacts = kernel.artifacts
        self.removed: list[File] = []
        self.failed: list[dict[str, str]] = []
        self.spared = 0  # Bytes that only a run in progress keeps.
        self.unknown = 0  # Bytes that stay because they may be another ledger's.
        self._may_be_shared = isinstance(artifacts, RemoteStore) and not orphans
        self._shared = artifacts if isinstance(artifacts, SharedStore) and not orphans else None
        self._claimant = kernel.config.claimant
        self._left_to_others: list[File] = []  # This ledger has only its claims on these to drop.
        # By an artifact's name. Those that an earlier gc had to hold were this ledger's.
        self._is_ours = {name: True for names in HELD_FILES.read(ledger).values() for name in names}

    def hold(self, names: Collection[str]) -> None:
        """These files have just lost their results. Keep them for the runs that began earlier."""
        deadline = time.monotonic() + _PATIENCE
        runs = set(live_runs(self.ledger)) if names else set()
        while runs and time.monotonic() < deadline:
            time.sleep(0.05)
            runs &= live_runs(self.ledger).keys()
        changes = Changes()
        holds, live = HELD_FILES.read(self.ledger), live_runs(self.ledger)
        for run in holds.keys() - live:
            changes.put(HELD_FILES, run, None)
        for run in runs:
            changes.put(HELD_FILES, run, sorted({*names, *holds.get(run, ())}))
        self.ledger.commit(changes)

    def unused(self, despite: Collection[str] = ()) -> list[File]:
        """The order matters: whoever wrote a listed file is still live, or has recorded it."""
        files = [File(*entry) for entry in self.artifacts.entries()]
        files += [File(*entry, is_artifact=False) for entry in self.artifacts.abandoned()]
        live = live_runs(self.ledger)
        self._is_ours.update(dict.fromkeys(despite, True))
        named = self._named_among({file.name for file in files}.difference(despite))
        held = {
            name for names in HELD_FILES.read(self.ledger, list(live)).values() for name in names
        }
        since = min(live.values(), default=float("inf")) - _SKEW
        unnamed = [file for file in files if file.name not in named]

        def is_free(file: File) -> bool:
            return file.written < since and file.name not in held

        if self._may_be_shared:
            ours, in_common = self._by_claims(unnamed)
            self._left_to_others = list(filter(is_free, in_common))
            self.unknown = _size(unnamed) - _size(ours)
        else:
            ours = list(filter(self._made, unnamed))
        free = list(filter(is_free, ours))
        self.spared = _size(ours) - _size(free)
        return free

    def _by_claims(self, files: list[File]) -> tuple[list[File], list[File]]:
        """Those that are this ledger's alone, and those that it has in common with another."""
        claims, us = self._shared.claims() if self._shared and files else {}, self._claimant()
        alone, in_common = [file for file in files if not file.is_artifact], list[File]()
        for file in files:
            if us in (claimants := claims.get(file.name, ())):
                (alone if len(claimants) == 1 else in_common).append(file)
        return alone, in_common

    def _made(self, file: File) -> bool:
        """Whether Barca made the file."""
        if not file.is_artifact:
            return True
        if file.name not in self._is_ours:
            try:
                found = digest_file(self.artifacts.fetch(file.name))
            except OSError:
                return False
            self._is_ours[file.name] = found == digest_in(file.name)
        return self._is_ours[file.name]

    def _named_among(self, names: set[str]) -> set[str]:
        """A small result counts too: `-o path` makes a file of it."""
        named: set[str] = set()
        with self.ledger.contents() as contents:
            for result in contents.results if names else ():
                named.add(result.blob.artifact)
                named.update(copies_of_writes(result))
        return named & names

    def remove(self, files: Collection[File]) -> None:
        for file in [*files, *self._left_to_others]:
            try:
                if file.is_artifact and self._shared:
                    if not self._shared.release(file.name, file.written):
                        continue
                elif file.is_artifact:
                    self.artifacts.delete(file.name, file.written)
                elif os.path.isdir(file.name):  # A dataset that was staged for a sink.
                    shutil.rmtree(file.name)
                else:
                    with suppress(FileNotFoundError):
                        os.unlink(file.name)
            except (OSError, StorageError) as error:
                self.failed.append({"path": file.name, "error": str(error)})
            else:
                self.removed.append(file)
