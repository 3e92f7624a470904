"""Kinds of read that are not files: programs, servers, the date and the time zone."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from barca import reads
from barca.digests import digest
from barca.reads import ABSENT, ReadKind, World
from barca.records import FileState, Read

if TYPE_CHECKING:
    from barca.model import NodeSpec

LOCAL = "local"  # Any other time zone goes by its name, or by its offset in seconds.
THE_DATE = "the date"  # What a partitioned asset that asked for it is a snapshot of.


def _found_on_path(world: World, name: str) -> str | None:
    for folder in world.environ.get("PATH", os.defpath).split(os.pathsep):
        path = world.files.path(f"{folder or '.'}{os.sep}{name}")
        if os.access(path, os.X_OK) and os.path.isfile(path):
            return os.path.normpath(path)
    return None


@lru_cache(64)
def _found_lately(world: World, name: str, _second: int) -> str | None:
    return _found_on_path(world, name)


def _found_just_now(world: World, name: str) -> str | None:
    """For a worker, whose every key may ask. An answer that is out of date only causes a rerun."""
    return _found_lately(world, name, int(time.monotonic()))


def program_name(world: World, path: str) -> str:
    """The same on any machine, as far as can be. `path` is absolute, or for `PATH` to find."""
    if os.sep not in path:
        return path
    if path == sys.executable:
        return "<python>"
    if _found_just_now(world, last := os.path.basename(path)) == path:
        return last
    return path if (name := world.files.name(path)) == path else f"./{name}"


class Program(ReadKind):
    """A name in angle brackets has no file to go by. A folder stands for the packages in it."""

    noun = "program"

    def _state(self, world: World, name: str, hint: FileState | None) -> FileState:
        """A check has a hint, and searches anew."""
        find = _found_on_path if hint else _found_just_now
        if name.startswith("<"):
            return FileState("", name)
        path = world.files.path(name) if os.sep in name else find(world, name)
        if path is None:
            return FileState("", ABSENT)
        if os.sep in name and os.path.isdir(path):
            return FileState(
                "", digest(*sorted(n for n in os.listdir(path) if n.endswith("-info")))
            )
        return world.files.state(world.files.name(os.path.normpath(path)), hint)

    def fingerprint(self, world: World, name: str) -> str:
        return self._state(world, name, FileState("", "")).digest

    def look(self, world: World, kind: str, name: str) -> Read:
        """Its detail is a stamp."""
        stamp, content = self._state(world, name, None)
        return Read(kind, name, content, stamp)

    def holds(self, world: World, read: Read) -> bool:
        hint = FileState(str(read.detail), read.fingerprint)
        return self._state(world, read.name, hint).digest == read.fingerprint


class _Label(ReadKind):
    """It says what could not be seen, and so cannot be checked."""

    def fingerprint(self, world: World, name: str) -> str:
        return ABSENT


class Unseen(_Label):
    noun = "unseen program"


class Host(_Label):
    """Its detail is the port, if native code connected."""

    noun = "server"

    def kept(self, world: World, read: Read, node: NodeSpec, found: Sequence[Read]) -> Read | None:
        """Native code knows a server only by its address, and an object store's objects are checked."""
        if read.detail is None:
            return read
        claimed = (other.detail for other in found if other.kind == reads.ENDPOINT)
        return None if read.detail in claimed else read._replace(detail=None)


class Endpoint(_Label):
    """An adapter's word that it has accounted for native connections to the port in its detail."""

    def kept(self, world: World, read: Read, node: NodeSpec, found: Sequence[Read]) -> None:
        return None


def _day(zone: str, moment: float) -> str:
    if zone == LOCAL:
        return time.strftime("%Y-%m-%d", time.localtime(moment))
    if "/" not in zone:
        return time.strftime("%Y-%m-%d", time.gmtime(moment + int(zone)))
    from datetime import datetime
    from zoneinfo import ZoneInfo

    try:
        return str(datetime.fromtimestamp(moment, ZoneInfo(zone)).date())
    except (KeyError, ValueError, OSError):  # The step's library had zones of its own.
        return _day("0", moment)


def day_read(zone: str, moment: float) -> Read:
    """Its detail is the local offset, since a step may have another zone than its coordinator."""
    return Read(reads.DATE, zone, _day(zone, moment), time.localtime(moment).tm_gmtoff)


class Date(ReadKind):
    """Its name is a time zone."""

    def fingerprint(self, world: World, name: str) -> str:
        return _day(name, world.now())

    def look(self, world: World, kind: str, name: str) -> Read:
        return day_read(name, world.now())

    def kept(self, world: World, read: Read, node: NodeSpec, found: Sequence[Read]) -> Read:
        """A worker goes by the real clock, and results by the kernel's."""
        if node.dimensions:
            return Read(reads.HOST, THE_DATE)
        zone = read.name
        if zone == LOCAL and read.detail != time.localtime().tm_gmtoff:
            zone = str(read.detail)
        has_ended = read.fingerprint != _day(zone, time.time())
        return Read(read.kind, zone, ABSENT if has_ended else self.fingerprint(world, zone))

    def shown(self, name: str) -> str:
        return name if name == LOCAL or "/" in name else f"UTC{int(name) / 3600:+g}"

    def describe(self, read: Read) -> str:
        return "the date changed"


class Zone(ReadKind):
    def fingerprint(self, world: World, name: str) -> str:
        """With no `TZ`, it is the machine's."""
        return world.variable("TZ") or digest(*time.tzname, str(time.timezone))

    def kept(self, world: World, read: Read, node: NodeSpec, found: Sequence[Read]) -> Read:
        return self.look(world, read.kind, read.name)

    def describe(self, read: Read) -> str:
        return "the time zone changed"
