"""Boils down what all keys of a node have read and written, so that one check stands for them.

An output has to be looked at, so keys that leave files have no summary. Appending to a file and
writing to tables come down to one entry for each file. A summary holds only reads, so such an
entry is a read with the write's kind.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from barca import reads
from barca.digests import digest
from barca.records import Read, Result, Write
from barca.writes import ANY_TABLE, FileWrite, Role, TablesRead, TablesWrite
from barca_builtin.tracking.ordering import Ordering, Relation

if TYPE_CHECKING:
    from barca_builtin.tracking.databases import Databases
    from barca_builtin.tracking.marks import Marks


class Summarizer:
    def __init__(
        self, ordering: Ordering, marks: Callable[[], Marks], databases: Callable[[], Databases]
    ) -> None:
        """Most keys write nothing, so the last two are made only when they are needed."""
        self._ordering, self._marks, self._databases = ordering, marks, databases

    def summarize(
        self, node: str, results: Sequence[Result], earlier: Sequence[Read]
    ) -> list[Read] | None:
        writes = [write for result in results for write in result.writes]
        if not all(map(_can_be_summarized, writes)):
            return None
        distinct = {result.reads_json: result for result in results}.values()
        found = _merged([*earlier, *(read for result in distinct for read in result.reads)])
        appended = {write.name for write in writes if write.kind == reads.LEFT}
        found += [
            Read(reads.LEFT, name) for name in appended if Read(reads.LEFT, name) not in found
        ]
        tables: dict[str, set[str]] = {}
        for write in writes:
            if write.kind == reads.TABLES:
                tables.setdefault(write.name, set()).update(TablesWrite.of(write).changes)
        for name, written in tables.items():
            before = next((read for read in found if read[:2] == (reads.TABLES, name)), None)
            if not (entry := self._tables_entry(node, name, written, before)):
                return None
            found = [*(read for read in found if read is not before), entry]
        return found

    def holds(self, node: str, entry: Read) -> bool:
        """For an entry that stands for writes."""
        if entry.kind == reads.TABLES:
            return entry == self._tables_entry(node, entry.name, (), entry)
        marks = self._marks()
        for mark in marks.of_file(entry.name).values():
            relation = self._ordering.relation(node, mark.node)
            if mark.role != Role.APPENDED and relation in (Relation.ABOVE, Relation.SAME):
                return False
            if relation is Relation.SAME and marks.dirtied_at(mark.step) > mark.attempt:
                return False
        return True

    def _tables_entry(
        self, node: str, name: str, written: Collection[str], before: Read | None
    ) -> Read | None:
        """It changes with every attempt at the node. None if someone else has a hand in it."""
        marks, databases = self._marks(), self._databases()
        epoch = databases.look(name).epoch
        detail: Any = before.detail if before else [epoch, []]
        epoch_before, tables = detail[0], {*detail[1], *written}
        if epoch != epoch_before or marks.has_heard_from_others:
            return None
        own = []
        for mark in databases.marks(name):
            if mark.node == node:
                own.append(f"{mark.table} {mark.written_at}")
            elif mark.table in tables or (mark.table == ANY_TABLE and mark.replaced_at):
                return None
        state = digest(*sorted(own), str(marks.last_dirtied_at(node)))
        kept: Any = [epoch, sorted(tables)]
        return Read(reads.TABLES, name, state, kept)


def _can_be_summarized(write: Write) -> bool:
    if write.kind == reads.LEFT:
        return FileWrite.of(write).role is Role.APPENDED
    return write.kind == reads.TABLES


def _merged(found: Iterable[Read]) -> list[Read]:
    """Reads of the same tables count from the earliest. Any other read's detail only saves time."""
    merged: dict[object, Read] = {}
    for read in found:
        if read.kind == reads.DATABASE and isinstance(read.detail, list):
            its = TablesRead.of(read)
            key: object = read.name, read.fingerprint, its.checkout, *its.tables
            if key not in merged or its.position < TablesRead.of(merged[key]).position:
                merged[key] = read
        else:
            merged[read[:3]] = read
    return list(merged.values())
