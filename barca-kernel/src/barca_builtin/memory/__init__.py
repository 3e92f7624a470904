"""A store that touches nothing in the project, for tests and as a stand-in for a missing one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from barca_builtin.memory.ledger import MemoryLedger

if TYPE_CHECKING:
    from barca.config import Config
    from barca.protocols import ArtifactStore, Ledger


def open_ledger(_config: Config | None = None, _create: bool = True) -> Ledger:
    return MemoryLedger()


def open_artifacts(_config: Config | None = None) -> ArtifactStore:
    from barca_builtin.memory.artifacts import TemporaryArtifacts

    return TemporaryArtifacts()
