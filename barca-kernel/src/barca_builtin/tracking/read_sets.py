"""Stores reads once that many results share: those of a node's keys, and those of its past runs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING
from zlib import crc32

from barca import reads
from barca.digests import digest
from barca.records import READ_SETS, SHARED, Read

if TYPE_CHECKING:
    from barca.protocols import RunContext

_LEAST_SHARED = 4  # Fewer reads take less room than a set's name does.
_USUAL_SET = 256
_LONG_LISTING = 16
_encode = json.JSONEncoder(separators=(",", ":")).encode


def compact(entries: Sequence[object]) -> str:
    return _encode(entries) if entries else ""


def _is_long_listing(read: Read) -> bool:
    return isinstance(read.detail, dict) and len(read.detail.get("names") or ()) > _LONG_LISTING


def _runs(found: Iterable[Read]) -> Iterator[list[Read]]:
    """A name decides whether a run ends with it, so one more file changes only one run."""
    run: list[Read] = []
    for read in found:
        run.append(read)
        if crc32(read.name.encode(errors="surrogatepass")) % _USUAL_SET == 0:
            yield run
            run = []
    yield run


class ReadSets:
    def __init__(self, run: RunContext) -> None:
        self._state, self._world = run.state, run.world
        self._sets: dict[str, list[Read] | None] = {}
        self._stored: set[str] = set()
        self._previous: dict[str, set[tuple[str, ...]]] = {}  # By node: its last key's reads.

    def members(self, shared: Read) -> list[Read] | None:
        """None if the set is lost."""
        if shared.name not in self._sets:
            stored = READ_SETS.get(self._state, shared.name)
            self._sets[shared.name] = stored and [Read._make(fields) for fields in stored]  # type: ignore[assignment]
        return self._sets[shared.name]

    def expanded(self, found: Iterable[Read]) -> Iterator[Read]:
        for read in found:
            yield from self.members(read) or () if read.kind == SHARED else (read,)

    def folded(self, node: str, found: Sequence[Read]) -> list[Read]:
        """Listings come before files, since one look at a folder may rule a result out."""
        plain, listings, files = list[Read](), list[Read](), list[Read]()
        for read in found:
            if _is_long_listing(read):
                listings += self._set_of([read], least=1)
            elif read.kind in (reads.LISTING, reads.GLOB, reads.DATABASE):
                listings.append(read)
            else:
                (files if self._world.kind(read.kind).is_file else plain).append(read)
        if len(files) < _LEAST_SHARED:
            return plain + listings + files
        previous = self._previous.get(node, set())
        self._previous[node] = {read[:3] for read in files}
        common = [read for read in files if read[:3] in previous]
        own = [read for read in files if read[:3] not in previous]
        sets = [read for run in _runs(common) for read in self._set_of(run, _LEAST_SHARED)]
        if len(own) > _USUAL_SET // 4:
            own = [read for run in _runs(own) for read in self._set_of(run, _LEAST_SHARED)]
        return plain + listings + sets + own

    def _set_of(self, found: list[Read], least: int) -> list[Read]:
        if len(found) < least:
            return found
        name = digest(compact(found))
        if name not in self._stored:  # Even if the ledger has it: `gc` may be about to remove that.
            self._stored.add(name)
            self._state.put(READ_SETS, name, found)
        self._sets[name] = found
        return [Read(SHARED, name)]
