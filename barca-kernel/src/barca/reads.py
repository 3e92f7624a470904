"""Kinds of read and write, and the world that they are held against.

Workers and the coordinator share this code, so a fingerprint means the same to both.
"""

from __future__ import annotations

import os
import posix
import stat
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from barca.digests import digest, settled_stamp, stamp
from barca.files import digest_of
from barca.records import FileState, Read, Write

if TYPE_CHECKING:
    from barca.model import NodeSpec
    from barca.plugins import Plugins

# The kinds of read that the built-in plugin registers.
FILE = "file"  # Its content.
EXISTS = "exists"
SIZE = "size"
TIME = "time"
LINK = "link"  # Where a symbolic link points.
LISTING = "listing"
GLOB = "glob"
DATABASE = "database"
VARIABLE = "variable"
PACKAGE = "package"
IMPORT_ORDER = "import order"  # Where a package's import stands among the project's set-up.
ROOT = "root"  # The result spells out the project's path, so it is no good to a copy elsewhere.
ONCE = "once"  # It never holds, so the result is good for one run. Its name says why.
PROGRAM = "program"  # Another program that the step has started.
UNSEEN = "unseen"  # One whose own reads were not all seen, so the result is partly observed.
HOST = "host"  # A server that it used, so the result is a snapshot.
DATE = "date"
ZONE = "zone"  # The local time zone.
OBJECT = "object"  # In S3, GCS or Azure; or a listing of them.
ENV_FILE = "env file"
# These two only bear on how other reads are kept.
LOOKUP = "lookup"  # A variable that a library or a program may have used.
SECRET = "secret"  # A variable that it got from `barca.secret`, so no other read of that counts.
ENDPOINT = "endpoint"  # The port of an object store that native code is about to use.
# And its kinds of write.
LEFT = "left"  # A file or a folder, as the step left it.
TABLES = "tables"  # The tables of one database file.
WROTE = "wrote"  # A file, in a result from store format 1.

ABSENT = ""  # The fingerprint of what is not there.
# A step may read a few bytes of a larger file, which so counts by its size and its time.
LARGEST_DIGESTED = 1 << 30


class Files:
    """Digests of files, each read only if no known stamp fits. A name is a path from the root."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.known: dict[str, FileState] = {}
        self.recall: Callable[[str], FileState | None] = lambda _: None  # From an earlier run.
        self._prefix = os.path.join(root, "")

    def name(self, absolute: str) -> str:
        """A path outside the project stays absolute."""
        return "." if absolute == self.root else absolute.removeprefix(self._prefix)

    def path(self, name: str) -> str:
        return name if name.startswith(os.sep) else self._prefix + name

    def status(self, name: str) -> os.stat_result | None:
        try:
            return posix.stat(self.path(name))  # A worker has a tap on `os.stat`.
        except (OSError, ValueError):
            return None

    def state(
        self, name: str, hint: FileState | None = None, largest: float = LARGEST_DIGESTED
    ) -> FileState:
        if (status := self.status(name)) is None:
            return FileState("", ABSENT)
        if not stat.S_ISREG(status.st_mode):
            return FileState("", "special")
        now = stamp(status)
        if hint and hint.stamp == now:
            return hint
        known = self.known.get(name) or self.recall(name)
        if known and known.stamp == now:
            self.known[name] = known
            return known
        trusted = settled_stamp(status)
        if status.st_size > largest:
            return FileState(trusted, f"{status.st_size} bytes, written at {status.st_mtime_ns}")
        try:
            self.known[name] = FileState(trusted, digest_of(self.path(name)))
        except OSError as error:
            if not error.errno:  # A signal's handler raised it, as a step's own timeout does.
                raise
            return FileState("", "unreadable")
        return self.known[name]


class World:
    """Everything outside the graph, as one process sees it now."""

    def __init__(
        self,
        plugins: Plugins,
        root: str,
        salt: str,
        environ: Mapping[str, str],
        package_version: Callable[[str], str] = lambda _: "",
    ) -> None:
        self.plugins = plugins
        self.root = root
        self.files = Files(root)
        self.salt = salt
        self.environ = environ
        self.package_version = package_version  # By top-level module; "" if none is installed.
        # A run's tracker sets these.
        self.now: Callable[[], float] = time.time
        self.warn: Callable[[str, str], None] = lambda subject, message: None
        self.epoch = 0  # It grows whenever a step may have changed something.

    def kind(self, name: str) -> ReadKind:
        return self.plugins.named("barca_read_kinds", name)  # type: ignore[no-any-return]

    def look(self, kind: str, name: str) -> Read:
        return self.kind(kind).look(self, kind, name)

    def holds(self, read: Read) -> bool:
        """A read whose kind is no longer installed does not."""
        return self.plugins.has("barca_read_kinds", read.kind) and self.kind(read.kind).holds(
            self, read
        )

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


class ReadKind:
    """One sort of thing that a step can take from outside."""

    noun = "input"  # As in "file a.csv changed".
    is_file = False  # Its name is a path or a pattern of paths.
    # A change of it makes consumers stale even if the step's bytes stay the same.
    counts_in_version = False

    def fingerprint(self, world: World, name: str) -> str:
        """Text that changes when the thing does."""
        raise NotImplementedError

    def look(self, world: World, kind: str, name: str) -> Read:
        return Read(kind, name, self.fingerprint(world, name))

    def holds(self, world: World, read: Read) -> bool:
        return self.fingerprint(world, read.name) == read.fingerprint

    def kept(self, world: World, read: Read, node: NodeSpec, found: Sequence[Read]) -> Read | None:
        """What a result keeps of one of the reads that a worker has `found`, if anything."""
        return read

    def entries(self, world: World, name: str) -> Sequence[str] | None:
        """For a folder or a pattern: the files in it now. None for any other read."""
        return None

    def shown(self, name: str) -> str:
        return name

    def describe(self, read: Read) -> str:
        """Why a read that no longer holds makes its result stale."""
        return f"{self.noun} {self.shown(read.name)} changed"


class WriteKind:
    """One sort of thing that a step can leave outside."""

    def problem(self, world: World, write: Write) -> str | None:
        """A sentence that says why the step has to run again to make it so, if it does."""
        raise NotImplementedError
