"""Which ledgers need each artifact: an empty file `claims/ARTIFACT.by/LEDGER` for each.

Ledgers that compute the same bytes share one file, and none of them can see into the others.
"""

from __future__ import annotations

from barca_artifacts_fsspec.remote import Remote

UNKNOWN = "unknown"  # Stands for whoever put a file there without a claim.
_FOLDER, _ENDING = "claims", ".by"


class Claims:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    def add(self, name: str, claimant: str) -> None:
        if self._remote.size(name) is not None and not self.on(name):
            self._remote.touch(f"{_folder(name)}/{UNKNOWN}")
        self._remote.touch(f"{_folder(name)}/{claimant}")

    def on(self, name: str) -> list[str]:
        return self._remote.below(_folder(name))

    def all(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for path in self._remote.below(_FOLDER):
            name, _, claimant = path.partition(f"{_ENDING}/")
            found.setdefault(name, set()).add(claimant)
        return found

    def remove(self, name: str, claimants: list[str]) -> None:
        for claimant in claimants:
            self._remote.delete(f"{_folder(name)}/{claimant}")
        self._remote.prune(_folder(name))


def _folder(name: str) -> str:
    return f"{_FOLDER}/{name}{_ENDING}"
