"""A `.env` file counts by the variables that a step reads, and not by its bytes."""

from __future__ import annotations

import stat
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from barca import reads
from barca.digests import digest, settled_stamp
from barca.reads import ABSENT, ReadKind, World
from barca.records import Read
from barca.tuples import NamedTuple

if TYPE_CHECKING:
    from barca.model import NodeSpec

_ALL = "*"
_BUT = "!"  # Before a name that does not count, whatever pattern it matches.


class _Detail(NamedTuple):
    stamp: str = ""  # With the same stamp, the file need not be parsed.
    wanted: Sequence[str] = (_ALL,)  # Names, and patterns as `World.variable` takes them.
    values: Mapping[str, str] = {}  # A keyed hash of each. A result keeps none.

    @classmethod
    def of(cls, read: Read) -> _Detail:
        detail: Any = read.detail
        return cls(*detail or ())

    def fingerprint(self) -> str:
        from fnmatch import fnmatchcase

        patterns = [name[1:].lower() for name in self.wanted if name.startswith("~")]
        patterns += [_ALL] * (_ALL in self.wanted)
        chosen = [
            name + value
            for name, value in sorted(self.values.items())
            if name in self.wanted or any(fnmatchcase(name.lower(), each) for each in patterns)
            if _BUT + name not in self.wanted
        ]
        return digest(*self.wanted, *chosen)


def _parsed(world: World, name: str) -> _Detail:
    """A value that has `${OTHER}` in it covers that too, both in the file and outside."""
    if not (status := world.files.status(name)) or not stat.S_ISREG(status.st_mode):
        return _Detail()
    from hashlib import blake2b
    from io import StringIO

    from dotenv.parser import parse_stream
    from dotenv.variables import Variable, parse_variables

    from barca.files import content_of

    try:
        text = content_of(world.files.path(name)).decode("utf-8-sig", "surrogateescape")
    except OSError:
        return _Detail()
    if "\0" in text:  # It is in an encoding such as UTF-16.
        return _Detail(values={_ALL: digest(world.salt, text)})
    values: dict[str, str] = {}
    for key, value, *_ in parse_stream(StringIO(text, newline=None)):
        others = [atom.name for atom in parse_variables(value or "") if isinstance(atom, Variable)]
        whole = repr([value, *[(values.get(other), world.variable(other)) for other in others]])
        if key is not None:
            values[key] = blake2b(
                whole.encode(), key=world.salt.encode(), digest_size=16
            ).hexdigest()
    return _Detail("" if "${" in text else settled_stamp(status), values=values)


def _variables_used(node: NodeSpec, found: Sequence[Read]) -> list[str]:
    names = {read.name for read in found if read.kind in (reads.VARIABLE, reads.LOOKUP)}
    names.update(["TZ" for read in found if read.kind == reads.ZONE], node.options.env)
    secrets = {read.name for read in found if read.kind == reads.SECRET} - {*node.options.env}
    wanted = [_ALL] if _ALL in names else sorted(names - secrets)
    return wanted and wanted + [_BUT + name for name in sorted(secrets)]


class EnvFile(ReadKind):
    """A worker reports the whole file, and a result keeps the part that its step used."""

    noun = "a variable in"
    is_file = True

    def fingerprint(self, world: World, name: str) -> str:
        return _parsed(world, name).fingerprint()

    def look(self, world: World, kind: str, name: str) -> Read:
        detail = _parsed(world, name)._replace(stamp="")  # It may settle while the step runs.
        return Read(kind, name, detail.fingerprint(), list(detail))

    def kept(self, world: World, read: Read, node: NodeSpec, found: Sequence[Read]) -> Read | None:
        seen = _Detail.of(read)
        wanted = [_ALL] if _ALL in seen.values else _variables_used(node, found)
        if not wanted:
            return None
        now = _parsed(world, read.name)
        stamp = now.stamp if now.values == seen.values else ""
        return Read(
            read.kind, read.name, seen._replace(wanted=wanted).fingerprint(), [stamp, wanted]
        )

    def holds(self, world: World, read: Read) -> bool:
        kept, status = _Detail.of(read), world.files.status(read.name)
        if kept.stamp and status and kept.stamp == settled_stamp(status):
            return True
        try:
            now = _parsed(world, read.name)
        except ImportError:
            return False
        return now._replace(wanted=kept.wanted).fingerprint() == read.fingerprint


class Lookup(ReadKind):
    """A secret, or a variable that a library or a program may have used. Only `EnvFile` heeds it."""

    def fingerprint(self, world: World, name: str) -> str:
        return ABSENT

    def kept(self, world: World, read: Read, node: NodeSpec, found: Sequence[Read]) -> None:
        return None
