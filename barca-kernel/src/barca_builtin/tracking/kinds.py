"""The built-in kinds of read."""

from __future__ import annotations

import os
import stat
from collections.abc import Sequence
from typing import TYPE_CHECKING

from barca import reads
from barca.digests import digest
from barca.reads import ABSENT, ReadKind, World
from barca.records import FileState, Read
from barca_builtin.tracking import surroundings
from barca_builtin.tracking.env_files import EnvFile, Lookup
from barca_builtin.tracking.import_order import ImportOrderKind
from barca_builtin.tracking.listings import NOT_LISTED, Seen, listed, listing_digest

if TYPE_CHECKING:
    from barca.model import NodeSpec


class _OfAPath(ReadKind):
    noun = "file"
    is_file = counts_in_version = True


class Content(_OfAPath):
    """Its detail is a stamp."""

    def fingerprint(self, world: World, name: str) -> str:
        return world.files.state(name).digest

    def look(self, world: World, kind: str, name: str) -> Read:
        stamp, content = world.files.state(name)
        return Read(kind, name, content, stamp)

    def holds(self, world: World, read: Read) -> bool:
        hint = FileState(str(read.detail), read.fingerprint)
        return world.files.state(read.name, hint).digest == read.fingerprint


class Existence(_OfAPath):
    def fingerprint(self, world: World, name: str) -> str:
        if (status := world.files.status(name)) is None:
            return ABSENT
        return "folder" if stat.S_ISDIR(status.st_mode) else "file"


class Size(_OfAPath):
    noun = "size of"

    def fingerprint(self, world: World, name: str) -> str:
        return str(status.st_size) if (status := world.files.status(name)) else ABSENT


class Time(_OfAPath):
    noun = "time of"

    def fingerprint(self, world: World, name: str) -> str:
        return str(status.st_mtime_ns) if (status := world.files.status(name)) else ABSENT


class Link(_OfAPath):
    noun = "link"

    def fingerprint(self, world: World, name: str) -> str:
        path = world.files.path(name)
        return os.readlink(path) if os.path.islink(path) else ABSENT


class Listing(_OfAPath):
    noun = "folder"

    def entries(self, world: World, name: str) -> Sequence[str] | None:
        from barca_builtin.watch.folders import names_in

        if (entries := names_in(world.files.path(name))) is None:
            return None
        prefix = "" if name == "." else os.path.join(name, "")
        return [prefix + entry for entry in entries if entry.rstrip(os.sep) not in NOT_LISTED]

    def fingerprint(self, world: World, name: str) -> str:
        return listing_digest(self.entries(world, name))

    def holds(self, world: World, read: Read) -> bool:
        return listing_digest(self.entries(world, read.name), Seen.of(read).own) == read.fingerprint


class Glob(Listing):
    noun = "files matching"

    def entries(self, world: World, name: str) -> Sequence[str]:
        from barca_builtin.tracking.searches import Search

        return listed(Search.named(name).matches(world.root))

    def shown(self, name: str) -> str:
        from barca_builtin.tracking.searches import shown

        return shown(name)


class Database(_OfAPath):
    """A result keeps the file's epoch in the place of this fingerprint: see `databases`."""

    noun = "database"

    def fingerprint(self, world: World, name: str) -> str:
        from barca_builtin.tracking.stamps import database_stamp

        return database_stamp(world.files, name)

    def holds(self, world: World, read: Read) -> bool:
        """For a worker, which asks whether what an import read is still so."""
        from barca.writes import TablesRead

        is_only_opened = isinstance(read.detail, list) and not TablesRead.of(read).tables
        return is_only_opened or super().holds(world, read)


class Variable(ReadKind):
    noun = "variable"

    def fingerprint(self, world: World, name: str) -> str:
        return world.variable(name)


class Package(ReadKind):
    noun = "package"

    def fingerprint(self, world: World, name: str) -> str:
        return world.package_version(name)


class Object(ReadKind):
    """See `barca_builtin.objects`, which few projects need."""

    counts_in_version = True

    def holds(self, world: World, read: Read) -> bool:
        from barca_builtin.objects.kind import holds

        return holds(world, read)

    def kept(self, world: World, read: Read, node: NodeSpec, found: Sequence[Read]) -> Read | None:
        from barca_builtin.objects.kind import kept

        return kept(world, read, node, found)

    def shown(self, name: str) -> str:
        return name.partition("\0")[0]

    def describe(self, read: Read) -> str:
        return f"{self.shown(read.name)} changed"


class Root(ReadKind):
    noun = "root"

    def fingerprint(self, world: World, name: str) -> str:
        return digest(world.root)


class Once(ReadKind):
    def fingerprint(self, world: World, name: str) -> str:
        return ABSENT

    def holds(self, world: World, read: Read) -> bool:
        return False

    def describe(self, read: Read) -> str:
        return read.name


READ_KINDS: dict[str, ReadKind] = {
    reads.FILE: Content(),
    reads.EXISTS: Existence(),
    reads.SIZE: Size(),
    reads.TIME: Time(),
    reads.LINK: Link(),
    reads.LISTING: Listing(),
    reads.GLOB: Glob(),
    reads.DATABASE: Database(),
    reads.VARIABLE: Variable(),
    reads.PACKAGE: Package(),
    reads.IMPORT_ORDER: ImportOrderKind(),
    reads.ROOT: Root(),
    reads.ONCE: Once(),
    reads.PROGRAM: surroundings.Program(),
    reads.UNSEEN: surroundings.Unseen(),
    reads.HOST: surroundings.Host(),
    reads.ENDPOINT: surroundings.Endpoint(),
    reads.DATE: surroundings.Date(),
    reads.ZONE: surroundings.Zone(),
    reads.OBJECT: Object(),
    reads.ENV_FILE: EnvFile(),
    reads.LOOKUP: Lookup(),
    reads.SECRET: Lookup(),
}
