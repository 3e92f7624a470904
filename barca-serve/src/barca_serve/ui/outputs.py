"""The files that a result's step wrote. Only the copies in the artifact store are ever read."""

from __future__ import annotations

import stat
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


def _is_output(store: ArtifactStore, write: FileWrite) -> bool:
    """A file that the step wrote and did not name may be private, like a cached token.

    It becomes an output, and gets a copy, only once another step has read it.
    """
    if write.role is Role.UNNAMED:
        is_shared = write.mode & (stat.S_IRGRP | stat.S_IROTH)
        return bool(is_shared and write.artifact) and store.has(write.artifact, write.size)
    return write.role is Role.OUTPUT and write.fingerprint != FOLDER


def _obstacle(output: FileWrite) -> str | None:
    if not output.artifact:
        return "no copy of it is kept"
    return f"it is over {LARGEST_SENT >> 20} MiB" if output.size > LARGEST_SENT else None


def listing(store: ArtifactStore, result: Result) -> Document:
    writes = sorted(file_writes(result.writes))
    # Each unnamed file costs a request to the store, which may be remote.
    unnamed = [write for write in writes if write.role is Role.UNNAMED][:MOST_LISTED]
    named = [write for write in writes if write.role is Role.OUTPUT]
    outputs = [write for write in named + unnamed if _is_output(store, write)]
    return {
        "outputs": [
            {"name": output.name, "size_bytes": output.size, "unavailable": _obstacle(output)}
            for output in outputs[:MOST_LISTED]
        ],
        "total": len(outputs),
    }


def content(store: ArtifactStore, result: Result, name: str) -> bytes:
    output = next((write for write in file_writes(result.writes) if write.name == name), None)
    if not (output and _is_output(store, output)):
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
