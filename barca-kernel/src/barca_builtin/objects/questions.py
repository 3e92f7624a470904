"""What a step can ask of an object store, and the answers as fingerprints."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from enum import StrEnum
from typing import Any

from barca.digests import digest
from barca.reads import ABSENT
from barca.tuples import NamedTuple

FOLDER = "folder"
_THERE = "object"
# Those that go by content come first, so that uploading the same bytes changes nothing.
_VERSION_FIELDS = ("ETag", "md5Hash", "crc32c", "generation", "etag")
_SEPARATOR = "\0"

Versions = Mapping[str, str]  # By path, which starts with the bucket.


class About(StrEnum):
    VERSION = "version"
    EXISTENCE = "existence"
    NAMES = "names"  # Those that match a pattern.
    VERSIONS = "versions"
    WRITTEN = "written"  # It is no question: the step has changed this path, and all below it.


class Question(NamedTuple):
    protocol: str
    path: str  # Or a glob pattern.
    about: About
    endpoint: str = ""

    @property
    def name(self) -> str:
        """As a read's name."""
        return _SEPARATOR.join([f"{self.protocol}://{self.path}", self.about, self.endpoint])

    @classmethod
    def named(cls, name: str) -> Question:
        url, about, endpoint = name.split(_SEPARATOR)
        protocol, _, path = url.partition("://")
        return cls(protocol, path, About(about), endpoint)

    @property
    def is_listing(self) -> bool:
        return self.about in (About.NAMES, About.VERSIONS)

    def fingerprint(self, found: Versions, own: Collection[str] = ()) -> str:
        """`own` are paths that the step has written, which a listing leaves out."""
        if not self.is_listing:
            version = found.get(self.path, ABSENT)
            is_plain = self.about is About.VERSION or version in (ABSENT, FOLDER)
            return version if is_plain else _THERE
        others = sorted(path for path in found if not is_among(path, own, found[path] == FOLDER))
        return digest(*others, *[found[path] for path in others if self.about is About.VERSIONS])

    async def answer(self, files: Any) -> Versions:
        """`files` is an asynchronous file system of fsspec."""
        try:
            if not self.is_listing:
                return {self.path: version_of(await files._info(self.path))}
            from glob import has_magic

            folder, _, last = self.path.rpartition("/")
            if last == "*" and not has_magic(folder):
                return versions_of(await files._ls(folder, detail=True))
            if last == "**" and not has_magic(folder):
                return versions_of((await files._find(folder, detail=True)).values())
            return versions_of((await files._glob(self.path, detail=True)).values())
        except FileNotFoundError:
            return {}


def is_among(path: str, written: Collection[str], is_folder: bool = False) -> bool:
    return any(
        f"{path}/".startswith(f"{other}/") or (is_folder and other.startswith(f"{path}/"))
        for other in written
    )


def version_of(info: Mapping[str, Any]) -> str:
    if info["type"] == "directory":
        return FOLDER
    version = next(filter(None, map(info.get, _VERSION_FIELDS)), None)
    return str(version or (info["size"], info.get("mtime"))).strip('"')


def versions_of(infos: Any) -> dict[str, str]:
    return {info["name"].rstrip("/"): version_of(info) for info in infos}
