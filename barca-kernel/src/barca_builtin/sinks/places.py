"""What sinks need of a file system. A folder's path ends in "/"."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Protocol

from barca.digests import digest

MACHINE = digest(os.uname().nodename)[:8]
TEMPORARY = r"\.barca-(?P<machine>[0-9a-f]{8})-(?P<pid>\d{1,9})-[0-9a-f]{12}\.tmp"


def temporary_beside(path: str) -> str:
    name = f".barca-{MACHINE}-{os.getpid()}-{os.urandom(6).hex()}.tmp"
    return os.path.join(os.path.dirname(path), name)


def is_temporary(name: str) -> bool:
    return bool(re.fullmatch(TEMPORARY, name))


def folders_above(name: str) -> list[str]:
    """`a/b/c` is in `a/` and `a/b/`."""
    return [name[: at + 1] for at, letter in enumerate(name) if letter == "/"]


class Place(Protocol):
    def stamp(self, path: str) -> str:
        """Text that changes when a file does. Empty if there is no such file."""

    def size(self, path: str) -> int | None: ...

    def digest(self, path: str) -> str: ...

    def is_linked(self, folder: str, name: str) -> bool:
        """Whether the way from `folder` to `name` goes through a symbolic link, or ends in one."""

    def names(self, folder: str) -> list[str]: ...

    def files(self, folder: str) -> list[str]:
        """At any depth, by their paths from the folder."""

    def locked(self) -> AbstractContextManager[object]:
        """Keeps this checkout's other writers out, where the file system can."""

    def touch(self, path: str) -> None:
        """Make an empty file, unless there is a file already."""

    def remove(self, folder: str, names: Collection[str]) -> None:
        """Remove files, and then the folders below `folder` that this leaves empty."""

    def staged_file(self, target: str) -> AbstractContextManager[str]:
        """A local path to write to, for `put`."""

    def put(self, staged: str, target: str) -> None:
        """Replace one file in one step."""

    def staged_folder(self, dataset: str, folder: str) -> AbstractContextManager[str]:
        """A local folder to fill, for `put_all`, to go to `folder` in a dataset."""

    def put_all(
        self, staged: str, folder: str, obsolete: Collection[str], carried: Collection[str]
    ) -> None:
        """Move a staged folder's files into `folder`, remove the `obsolete` ones, and leave the rest.

        `carried` names the entries that are Barca's own, and may be moved for a moment.
        """
