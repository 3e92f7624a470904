"""A store that touches nothing in the project, for tests."""

from __future__ import annotations

import os
import shutil
import sqlite3
import tempfile
import weakref

from barca.config import Config
from barca.storage.folder import FolderArtifacts
from barca.storage.ledger import SqlLedger
from barca.storage.schema import MIGRATIONS, new_salt


def open_ledger(_config: Config | None = None, _create: bool = True) -> SqlLedger:
    connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    for statements in MIGRATIONS.values():
        for statement in statements:
            connection.execute(statement)
    connection.execute(*new_salt())
    return SqlLedger(connection)


def open_artifacts(_config: Config | None = None) -> FolderArtifacts:
    """Libraries read and write large values by path, so those go to a temporary folder."""
    folder = os.path.join(tempfile.gettempdir(), f"barca-{os.urandom(8).hex()}")
    artifacts = FolderArtifacts(folder, mode=0o700)
    weakref.finalize(artifacts, shutil.rmtree, folder, ignore_errors=True)
    return artifacts
