"""Barca's artifacts on S3, GCS, Azure or any other fsspec file system."""

from __future__ import annotations

from typing import TYPE_CHECKING

from barca import hookimpl
from barca.plugins import lazy

if TYPE_CHECKING:
    from collections.abc import Callable

    from barca.config import Config
    from barca.protocols import ArtifactStore

BARCA_SETTINGS = {"url": str, "options": dict, "cache_gb": float}


@hookimpl
def barca_artifact_stores() -> dict[str, Callable[[Config], ArtifactStore]]:
    return {"fsspec": lazy("barca_artifacts_fsspec.store:open_artifacts")}
