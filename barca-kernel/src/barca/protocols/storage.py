"""Values beyond this machine and this project: remote stores, and sinks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from barca.values import Artifact, ArtifactStore


@runtime_checkable
class RemoteStore(Protocol):
    """What an artifact store on another machine offers as well."""

    def options_for(self, url: str) -> Mapping[str, Any]:
        """Its fsspec options, if they fit that URL too."""

    def redact(self, text: str) -> str:
        """The text without its credentials."""

    def cached_in(self, folder: str) -> ArtifactStore:
        """The same store, with its local copies in another folder."""


class Export(Protocol):
    """One key's result, and the sink that it is to go to."""

    artifact: Artifact
    target: str  # Its file, or with a trailing "/" its folder. It may be a URL.
    dataset: str  # The folder of the whole dataset, or "".
    format: str  # A serializer's name or "jsonl"; "" if neither the sink nor its extension says.
    options: dict[str, Any]  # `partition_by`, `rows_per_file` and `escape_formulas`.
    dimensions: Sequence[str]  # These are in a dataset's path, and so not in its files.
    written: list[str]  # What `file` and `folder` have put in place.

    def file(self, target: str) -> AbstractContextManager[str]:
        """Yield a local path to write, which then takes the place of `target` in one step."""

    def folder(self) -> AbstractContextManager[str]:
        """Yield a local folder to fill. Its files take the place of this key's in the dataset."""
