"""Barca's default store: a ledger in SQLite and artifacts on disk, under `.barca/`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from barca.hookspecs import hookimpl
from barca.plugins import lazy
from barca.storage.folder import FolderArtifacts

if TYPE_CHECKING:
    from barca.config import Config


def open_artifacts(config: Config) -> FolderArtifacts:
    return FolderArtifacts(os.path.join(config.state, "artifacts"))


@hookimpl
def barca_ledgers() -> dict[str, Any]:
    return {"sqlite": lazy("barca_store_sqlite.ledger:open_ledger")}


@hookimpl
def barca_artifact_stores() -> dict[str, Any]:
    return {"local": open_artifacts}
