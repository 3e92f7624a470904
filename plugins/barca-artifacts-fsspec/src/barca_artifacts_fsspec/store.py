"""Artifacts in a remote folder, read through a local cache that verifies what it hands out."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from barca.config import Config
from barca.digests import digest, digest_file, stamp
from barca.errors import UsageError
from barca.observe import untracked
from barca.protocols import ArtifactStore, RemoteStore, SharedStore
from barca_artifacts_fsspec import BARCA_SETTINGS
from barca_artifacts_fsspec.claims import UNKNOWN, Claims
from barca_artifacts_fsspec.remote import Remote
from barca_store_sqlite.folder import FolderArtifacts

_DIGEST = re.compile(r"[0-9a-f]{32}(?=\.)")
_IN_USE = 3600  # A lazy reader, or a user of `-o path`, may still need a file this new.
_LIST_AFTER = 32  # After this many questions, one listing is cheaper than a request for each.
_LISTING_LASTS = 30


def open_artifacts(config: Config) -> ArtifactStore:
    section = config.section("fsspec", BARCA_SETTINGS)
    url = section.get("url", "")
    if not re.fullmatch(r"\w+://[^?#]+", url) or re.match(r"\w+://[^/:]*:.*@", url):
        # The text is not shown: it may hold a password.
        raise UsageError(
            f"the fsspec artifact store {'cannot use its url' if url else 'has no url'}",
            'Set url = "s3://BUCKET/FOLDER" under [plugins.fsspec] in barca.toml, or '
            "BARCA_FSSPEC_URL. Credentials go in the environment or in `options`, not in the url.",
        )
    if not (limit := section.get("cache_gb", 10)) >= 0:
        raise UsageError(f"plugins.fsspec.cache_gb is {limit}", "Use a number of at least 0.")
    remote = Remote(f"{url.rstrip('/')}/{config.env}", section.get("options", {}))
    cache = os.path.join(config.state, "artifact-cache")
    return FsspecArtifacts(remote, cache, limit * 1e9, config.claimant)


class FsspecArtifacts(RemoteStore, SharedStore):
    """An `ArtifactStore` in which a file is claimed, then uploaded, and only then cached."""

    def __init__(
        self, remote: Remote, folder: str, limit: float, claimant: Callable[[], str]
    ) -> None:
        self.remote = remote
        self.folder = folder
        self.limit = limit
        self._claimant = claimant
        self._claims = Claims(remote)
        self._cache = FolderArtifacts(os.path.join(folder, digest(remote.url)[:12]))
        self._verified: dict[str, str] = {}  # The stamp at which each cached file was whole.
        self._room = 0.0  # How much may be added before the cache is measured again.
        self._questions = 0
        self._listing: dict[str, int] = {}
        self._listed_at = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        claimant = partial(str, self._claimant())  # A worker has no ledger to ask.
        return FsspecArtifacts, (self.remote, self.folder, self.limit, claimant)

    def cached_in(self, folder: str) -> FsspecArtifacts:
        """The same store, for a machine that does not have this one's folder."""
        return FsspecArtifacts(self.remote, folder, self.limit, self._claimant)

    def options_for(self, url: str) -> dict[str, Any]:
        """A sink on the same kind of file system gets the same endpoint and credentials."""
        same = url.partition("://")[0] == self.remote.url.partition("://")[0]
        return self.remote.options if same else {}

    def redact(self, text: str) -> str:
        return self.remote.redact(text)

    def stage(self) -> str:
        return self._cache.stage()

    def put(self, staged: str, name: str) -> None:
        self.claim(name)
        self.remote.upload(staged, name)
        self._keep(staged, name)

    def has(self, name: str, size: int) -> bool:
        if self._cache.has(name, size):
            return True
        if time.monotonic() - self._listed_at > _LISTING_LASTS:
            self._listing = {}
            self._questions += 1
            if self._questions > _LIST_AFTER:
                self._listing = {found: length for found, length, _ in self.remote.entries()}
                self._questions, self._listed_at = 0, time.monotonic()
        return size == self._listing.get(name) or size == self.remote.size(name)

    def fetch(self, name: str) -> str:
        """A damaged copy is downloaded again. A damaged original counts as missing."""
        with untracked():
            with suppress(FileNotFoundError):
                path = self._cache.fetch(name)
                now = stamp(os.stat(path))
                if self._verified.get(name) == now or _is_whole(path, name):
                    self._verified[name] = now
                    return path
                self._cache.delete(name)
            staged = self.stage()
            try:
                self.remote.download(name, staged)
                if not _is_whole(staged, name):
                    raise FileNotFoundError(f"{name} is damaged")
                self._keep(staged, name)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(staged)
            self._verified[name] = stamp(os.stat(path := self._cache.fetch(name)))
            return path

    def discard(self, name: str) -> None:
        """Only the copy goes: the original may be whole, and others depend on it."""
        self._cache.delete(name)

    def delete(self, name: str, written: float | None = None) -> None:
        if written is None or self.remote.written(name) <= written:
            self._delete(name, self._claims.on(name))

    def _delete(self, name: str, claimants: list[str]) -> None:
        self._listing.pop(name, None)
        self._cache.delete(name)
        self.remote.delete(name)
        self._claims.remove(name, claimants)

    def claim(self, name: str) -> None:
        with untracked():
            self._claims.add(name, self._claimant() or UNKNOWN)

    def claims(self) -> dict[str, set[str]]:
        return self._claims.all()

    def release(self, name: str, written: float) -> bool:
        ours = [self._claimant()]
        if self.remote.written(name) > written:
            return False
        if self._claims.on(name) == ours:
            self._delete(name, ours)
            return True
        self._cache.delete(name)
        self._claims.remove(name, ours)
        return False

    def entries(self) -> Iterator[tuple[str, int, float]]:
        """Only what is named like an artifact, since `barca gc` deletes what it does not know."""
        return (entry for entry in self.remote.entries() if _DIGEST.match(entry[0]))

    def abandoned(self) -> Iterator[tuple[str, int, float]]:
        return self._cache.abandoned()

    def _keep(self, staged: str, name: str) -> None:
        with untracked():
            self._room -= os.path.getsize(staged)
            if self._room < 0:
                self._evict()
            self._cache.put(staged, name)

    def _evict(self) -> None:
        used, self._room = 0, self.limit / 10
        for name, size, written in sorted(self._cache.entries(), key=lambda entry: -entry[2]):
            used += size
            if used > self.limit and time.time() - written > _IN_USE:
                self._cache.delete(name)


def _is_whole(path: str, name: str) -> bool:
    named = _DIGEST.match(name)
    return not named or digest_file(path) == named[0]
