"""Backups: a folder with the ledger's contents in a SQLite file, and the artifacts that they name.

Every ledger gives its contents in the same form, so a backup can be restored into any store.
"""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from barca.digests import digest_file
from barca.errors import StorageError, UsageError
from barca.maintenance import turn
from barca.tuples import NamedTuple
from barca_cli.maintenance.access import copies_of_writes, digest_in, files_of, is_empty
from barca_store_sqlite.copies import write_copy

if TYPE_CHECKING:
    from barca import Kernel
    from barca.maintenance import Contents
    from barca.protocols import ArtifactStore
    from barca_views import Document

LEDGER, ARTIFACTS = "ledger.db", "artifacts"


class Inventory(NamedTuple):
    results: int
    runs: int
    files: list[str]  # The artifacts that the results need.
    copies: list[str]  # Those of files that their steps wrote, which may or may not be kept.

    @classmethod
    def of(cls, contents: Contents) -> Inventory:
        results, files, copies = 0, set(), set()
        for result in contents.results:
            results += 1
            files.update(files_of(result))
            copies.update(copies_of_writes(result))
        return cls(results, sum(1 for _ in contents.runs), sorted(files), sorted(copies))

    def counts(self, lost: Collection[str]) -> dict[str, int]:
        return {
            "results": self.results,
            "runs": self.runs,
            "artifacts": len(self.files) - len(lost),
        }


def default_place(kernel: Kernel, label: str = "") -> str:
    name = f"{kernel.config.env}-{label}{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    return os.path.join(kernel.config.home, "backups", name)


def backup(kernel: Kernel, destination: str | None = None) -> Document:
    """Copy the store as it is at one moment. Its ledger appears only when it is complete."""
    ledger = kernel.reader
    if is_empty(ledger):
        raise UsageError(
            f"the environment '{kernel.config.env}' has nothing to back up", "Run something first."
        )
    destination = os.path.realpath(destination or default_place(kernel))
    with turn(ledger), new_folder(destination) as folder:
        ledger.check()
        with ledger.contents() as contents:
            write_copy(contents, os.path.join(folder, LEDGER))
            inventory = Inventory.of(contents)
        os.mkdir(os.path.join(folder, ARTIFACTS))
        lost = [f for f in inventory.files if not _copy_artifact(kernel.artifacts, f, folder)]
        for name in inventory.copies:
            _copy_artifact(kernel.artifacts, name, folder)
        _sync(os.path.join(folder, ARTIFACTS))
        size = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
    return {"path": destination, **inventory.counts(lost), "bytes": size, "missing": lost}


@contextmanager
def new_folder(destination: str) -> Iterator[str]:
    if os.path.lexists(destination) and not (
        os.path.isdir(destination) and not os.listdir(destination)
    ):
        raise UsageError(f"{destination} is already there", "Name a new or an empty folder.")
    destination = os.path.realpath(destination)
    # An empty folder may be a mounted volume, so it is filled from inside and never replaced.
    exists = os.path.isdir(destination)
    folder = (
        f"{os.path.join(destination, '') if exists else destination}.partial-{os.urandom(4).hex()}"
    )
    try:
        os.makedirs(folder)
        try:
            yield folder
            if exists:
                # The ledger goes last, since that is what makes the folder a backup.
                for name in sorted(os.listdir(folder), key=lambda name: name == LEDGER):
                    os.rename(os.path.join(folder, name), os.path.join(destination, name))
            else:
                os.rename(folder, destination)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        _sync(destination if exists else os.path.dirname(destination))
    except OSError as error:
        remedy = "Check that the disk has free space and the folder is writable."
        raise StorageError(f"cannot write the backup {destination}: {error}", remedy) from error


def _sync(path: str) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def _copy_artifact(artifacts: ArtifactStore, name: str, folder: str) -> bool:
    with suppress(FileNotFoundError):
        path = shutil.copyfile(artifacts.fetch(name), os.path.join(folder, ARTIFACTS, name))
        if digest_file(path) == digest_in(name):
            _sync(path)
            return True
        os.unlink(path)
    return False
