"""Values beyond this machine and this project: remote stores, and sinks."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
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


@runtime_checkable
class SharedStore(Protocol):
    """An artifact store that knows which ledgers need each file. Its `put` claims the file first.

    A ledger goes by the name that `config.claimant()` gives.
    """

    def claim(self, name: str) -> None:
        """Put on record that this ledger needs the file, which need not be there yet."""

    def claims(self) -> Mapping[str, Collection[str]]:
        """By a file's name, the ledgers that need it."""

    def release(self, name: str, written: float) -> bool:
        """Give up this ledger's claim, and delete the file if there is no other. True if it went.

        A file that has been put again since `written` stays, and so does the claim.
        """


@runtime_checkable
class RemoteLedger(Protocol):
    """What a ledger that several checkouts share offers as well."""

    def identity(self) -> str:
        """The same for all of them, and for no other ledger, even one restored from its backup."""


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
