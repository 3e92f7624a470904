"""The files that a result's step wrote. Only the copies in the artifact store are ever read."""

from __future__ import annotations

from typing import TYPE_CHECKING

from barca.errors import NotFound, UsageError
from barca.files import content_of, digest_of
from barca.writes import FOLDER, FileWrite, Role, file_writes
from barca_views import Document

if TYPE_CHECKING:
    from barca.protocols import ArtifactStore
    from barca.records import Result

MOST_LISTED = 500
LARGEST_SENT = 32 << 20


def _outputs(result: Result) -> list[FileWrite]:
    """A file that the step wrote and did not name may be private, like a cached token."""
    writes = file_writes(result.writes)
    return [each for each in writes if each.role is Role.OUTPUT and each.fingerprint != FOLDER]


def _obstacle(output: FileWrite) -> str | None:
    if not output.artifact:
        return "no copy of it is kept"
    return f"it is over {LARGEST_SENT >> 20} MiB" if output.size > LARGEST_SENT else None


def listing(result: Result) -> Document:
    outputs = sorted(_outputs(result))
    return {
        "outputs": [
            {"name": output.name, "size_bytes": output.size, "unavailable": _obstacle(output)}
            for output in outputs[:MOST_LISTED]
        ],
        "total": len(outputs),
    }


def content(store: ArtifactStore, result: Result, name: str) -> bytes:
    output = next((output for output in _outputs(result) if output.name == name), None)
    if not output:
        raise NotFound(f"that result has no output {name[:200]}", "Choose one from its list.")
    if obstacle := _obstacle(output):
        raise UsageError(f"{name} cannot be shown: {obstacle}", "Open it in the project's folder.")
    remedy = "Refresh the node to write it again."
    try:
        path = store.fetch(output.artifact)
        if digest_of(path) != output.fingerprint:
            raise NotFound(f"the copy of {name} is damaged", remedy)
        return content_of(path)
    except FileNotFoundError:
        raise NotFound(f"the copy of {name} is missing", remedy) from None
