"""Barca's artifacts on S3, GCS, Azure or any other fsspec file system."""

from typing import Any

from barca.hookspecs import hookimpl
from barca.plugins import lazy


@hookimpl
def barca_artifact_stores() -> dict[str, Any]:
    return {"fsspec": lazy("barca_artifacts_fsspec.store:open_artifacts")}
