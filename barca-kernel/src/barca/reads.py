"""Observed reads: how to fingerprint each kind, and whether a recorded one still holds.

Workers and the coordinator share this code, so a fingerprint means the same to both.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Collection, Mapping

from barca.digests import digest, settled_stamp, stamp
from barca.records import Read
from barca.user_files import digest_of

FILE = "file"  # Its content; the detail is a stamp.
EXISTS = "exists"
SIZE = "size"
TIME = "time"
LINK = "link"  # Where a symbolic link points.
LISTING = "listing"  # The detail lists the step's own files, which are left out.
GLOB = "glob"  # The same.
DATABASE = "database"  # See `barca.engine.databases`.
VARIABLE = "variable"
PACKAGE = "package"
ROOT = "root"  # The result spells out the project's path, so it is no good to a copy elsewhere.
WROTE = "wrote"  # Not a read: a file that the step left behind. The detail: it only appended.
ONCE = "once"  # Never holds, so the result is good for one run. The name says why.

# A step may read a few bytes of a larger file, which so counts by its size and its time.
LARGEST_DIGESTED = 1 << 30
ABSENT = ""
FILE_KINDS = frozenset({FILE, EXISTS, SIZE, TIME, LINK, LISTING, GLOB, DATABASE})
_NOT_LISTED = frozenset({".barca", "__pycache__"})


def listed(paths: list[str]) -> list[str]:
    """Without what Barca and Python keep for themselves."""
    return [path for path in paths if _NOT_LISTED.isdisjoint(path.split(os.sep))]


def describe(read: Read) -> str:
    """Why a read that no longer holds makes its result stale."""
    kind, name = read[0], read[1].partition("\0")[0]
    noun = {LISTING: "folder", GLOB: "files matching", EXISTS: "file", SIZE: "size of"}
    return name if kind == ONCE else f"{(noun | {TIME: 'time of'}).get(kind, kind)} {name} changed"


class Probe:
    """Looks at the world. File names are relative to the root where they are under it."""

    def __init__(
        self,
        root: str,
        salt: str,
        environ: Mapping[str, str],
        version: Callable[[str], str] = lambda _: "",
    ) -> None:
        self.root = root
        self.salt = salt
        self.environ = environ
        self.version = version
        self.digests: dict[str, tuple[str, str]] = {}  # (stamp, digest) by name.
        self.recall: Callable[[str], tuple[str, str] | None] = lambda _: None
        self._prefix = os.path.join(root, "")

    def name(self, absolute: str) -> str:
        return "." if absolute == self.root else absolute.removeprefix(self._prefix)

    def path(self, name: str) -> str:
        return os.path.join(self.root, name)

    def holds(self, read: Read) -> bool:
        kind, name, fingerprint, detail = read
        if kind == FILE:
            return self.file(name, (detail, fingerprint))[1] == fingerprint
        if kind in (LISTING, GLOB):
            return self.listing(self.names(kind, name), detail) == fingerprint
        return kind != ONCE and self.fingerprint(kind, name) == fingerprint

    def read(self, kind: str, name: str) -> Read:
        if kind == FILE:
            file_stamp, content = self.file(name)
            return kind, name, content, file_stamp
        return kind, name, self.fingerprint(kind, name), None

    def fingerprint(self, kind: str, name: str) -> str:
        if kind == VARIABLE:
            return self.variable(name)
        if kind == ROOT:
            return digest(self.root)
        if kind == LINK:
            return os.readlink(self.path(name)) if os.path.islink(self.path(name)) else ABSENT
        if kind == PACKAGE:
            return self.version(name)
        if kind == DATABASE:
            logs = [name + end for end in ("-wal", ".wal")]
            used = [log for log in logs if self.fingerprint(SIZE, log) not in (ABSENT, "0")]
            return digest(*[self.file(part)[1] for part in (name, *used)])
        if (status := self._status(name)) is None:
            return ABSENT
        if kind == EXISTS:
            return "folder" if stat.S_ISDIR(status.st_mode) else "file"
        return str(status.st_size if kind == SIZE else status.st_mtime_ns)

    def _status(self, name: str) -> os.stat_result | None:
        try:
            return os.stat(self.path(name))
        except (OSError, ValueError):
            return None

    def file(
        self, name: str, hint: tuple[str, str] = ("", ""), largest: float = LARGEST_DIGESTED
    ) -> tuple[str, str]:
        """(stamp, digest of the content). The file is read only if no known stamp fits."""
        if (status := self._status(name)) is None:
            return "", ABSENT
        if not stat.S_ISREG(status.st_mode):
            return "", "special"
        now = stamp(status)
        if hint[0] == now:
            return hint
        known = self.digests.get(name) or self.recall(name)
        if known and known[0] == now:
            return known
        trusted = settled_stamp(status)
        if status.st_size > largest:
            return trusted, f"{status.st_size} bytes, written at {status.st_mtime_ns}"
        try:
            self.digests[name] = trusted, digest_of(self.path(name))
        except OSError as error:
            if not error.errno:  # A signal's handler raised it, as a step's own timeout does.
                raise
            return "", "unreadable"
        return self.digests[name]

    def names(self, kind: str, name: str) -> list[str] | None:
        """What a folder holds or a pattern matches, named like files. None if it is absent."""
        if kind == GLOB:
            from barca.searches import Search

            return listed(Search.named(name).matches(self.root))
        try:
            entries = os.listdir(self.path(name))
        except (OSError, ValueError):
            return None
        prefix = "" if name == "." else os.path.join(name, "")
        return [prefix + entry for entry in entries if entry not in _NOT_LISTED]

    @staticmethod
    def listing(names: list[str] | None, own: Collection[str] | None) -> str:
        return ABSENT if names is None else digest(*sorted(set(names).difference(own or ())))

    def variable(self, name: str) -> str:
        """A keyed hash of the value. A name that starts with `~` is a glob pattern, in any case."""
        if name.startswith("~"):
            from fnmatch import fnmatchcase

            matches = sorted(k for k in self.environ if fnmatchcase(k.lower(), name[1:].lower()))
            return digest(*[key + self.variable(key) for key in matches])
        if name not in self.environ:
            return ABSENT
        from hashlib import blake2b

        value = os.fsencode(f"{name}={self.environ[name]}")
        return blake2b(value, key=self.salt.encode(), digest_size=16).hexdigest()
