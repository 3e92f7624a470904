"""Barca's default store: a ledger in SQLite and artifacts on disk, under `.barca/`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from barca import hookimpl
from barca.plugins import lazy
from barca_store_sqlite.folder import FolderArtifacts

if TYPE_CHECKING:
    from collections.abc import Callable

    from barca.config import Config
    from barca.protocols import ArtifactStore, Ledger

BARCA_SETTINGS: dict[str, type] = {}


def open_artifacts(config: Config) -> FolderArtifacts:
    return FolderArtifacts(os.path.join(config.state, "artifacts"))


@hookimpl
def barca_ledgers() -> dict[str, Callable[[Config, bool], Ledger | None]]:
    return {"sqlite": lazy("barca_store_sqlite.ledger:open_ledger")}


@hookimpl
def barca_artifact_stores() -> dict[str, Callable[[Config], ArtifactStore]]:
    return {"local": open_artifacts}
