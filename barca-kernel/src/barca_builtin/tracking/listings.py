"""What a read of a folder or a pattern keeps, beside its fingerprint."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from barca.digests import digest
from barca.reads import ABSENT
from barca.records import Read
from barca.tuples import NamedTuple

NOT_LISTED = frozenset({".barca", "__pycache__"})


def listed(paths: list[str]) -> list[str]:
    """Without what Barca and Python keep for themselves."""
    return [path for path in paths if NOT_LISTED.isdisjoint(path.split(os.sep))]


def listing_digest(names: Sequence[str] | None, left_out: Collection[str] = ()) -> str:
    return ABSENT if names is None else digest(*sorted(set(names).difference(left_out)))


def glob_folder(pattern: str) -> str:
    """The deepest folder that holds all of a pattern's matches."""
    return os.path.dirname(re.split(r"[*?[\0]", pattern)[0]) or "."


class Seen(NamedTuple):
    names: Sequence[str] | None  # None if there was no such folder, and in store format 1.
    own: Sequence[str] = ()  # The step's own files there, which are left out.

    @classmethod
    def of(cls, read: Read) -> Seen:
        detail: Any = read.detail
        return cls(**detail) if isinstance(detail, Mapping) else cls(None, detail or ())

    def into(self, read: Read) -> Read:
        names = self.names and sorted(set(self.names))
        detail = {"names": names, "own": self.own or Seen.of(read).own}
        return Read(read.kind, read.name, listing_digest(names), detail)
