"""Judges the reads and writes of results from store format 1, which say less than today's."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from barca import reads
from barca.records import Read, Result, StateTable, StepId, Write
from barca.writes import ANY_TABLE
from barca_builtin.tracking.listings import Seen, listing_digest
from barca_builtin.tracking.marks import Marks, step_key
from barca_builtin.tracking.ordering import Ordering, Relation
from barca_builtin.tracking.state import (
    FIRST_WRITERS,
    LATEST,
    READERS,
    RELEASED_DATABASES,
    ReleasedDatabase,
)

if TYPE_CHECKING:
    from barca.protocols import RunContext
    from barca_builtin.tracking.databases import Databases
    from barca_builtin.tracking.file_reads import FileReads
    from barca_builtin.tracking.table_reads import TableReads

# By database file: the epoch in which it was found as format 1 had left it, or "" if it was not.
_TAKEN_OVER = StateTable("taken over", str)


def is_released(read: Read) -> bool:
    if read.kind == reads.DATABASE:
        return isinstance(read.detail, int)
    return read.kind in (reads.LISTING, reads.GLOB) and isinstance(read.detail, list)


class Released:
    def __init__(
        self,
        run: RunContext,
        marks: Marks,
        ordering: Ordering,
        databases: Databases,
        file_reads: FileReads,
        table_reads: TableReads,
    ) -> None:
        self._run, self._marks, self._relation = run, marks, ordering.relation
        self._databases, self._file_reads, self._table_reads = databases, file_reads, table_reads

    def take_over_databases(self) -> None:
        """Before any step writes to them."""
        for name in RELEASED_DATABASES.read(self._run.state):
            is_bytes = name.startswith("\x01")  # A ledger holds only proper text.
            self._epoch(os.fsdecode(bytes.fromhex(name[1:])) if is_bytes else name)

    def _state(self, name: str) -> ReleasedDatabase | None:
        key = name if name.isprintable() else f"\x01{os.fsencode(name).hex()}"
        return RELEASED_DATABASES.get(self._run.state, key)

    def _epoch(self, name: str) -> str:
        """Format 1's epoch of a file, if nobody but Barca's steps has changed it since."""
        state, epoch = self._state(name), self._databases.look(name).epoch
        if (taken := self._marks.table(_TAKEN_OVER).get(ascii(name))) is None:
            taken = epoch if state and state.left == self._databases.content(name) else ""
            self._marks.put(_TAKEN_OVER, ascii(name), taken)
        return state.epoch if state and taken == epoch else ""

    def holds(self, node: str, read: Read, result: Result | None) -> bool:
        if read.kind == reads.DATABASE:
            return self._database_holds(node, read, result)
        world, own = self._run.world, Seen.of(read).own
        entries = world.kind(read.kind).entries(world, read.name)
        names, is_there = entries or [], entries is not None
        if read.kind == reads.LISTING:  # Format 1 did not tell folders from files.
            names = [name.rstrip(os.sep) for name in names]
        first = FIRST_WRITERS.read(self._run.state, list(map(ascii, names)))
        since = result.created if result else float("inf")
        later = [
            name
            for name in names
            if self._file_reads.is_made_later(node, os.path.normpath(name))
            or (
                (by := first.get(ascii(name)))
                and by.at >= since
                and self._relation(node, by.node) in (Relation.SAME, Relation.BELOW)
            )
        ]
        return is_there and listing_digest(names, [*own, *later]) == read.fingerprint

    def _database_holds(self, node: str, read: Read, result: Result | None) -> bool:
        name = read.name
        if self._epoch(name) != read.fingerprint:
            return False
        state = self._state(name)
        assert state
        assert isinstance(read.detail, int)
        tasks = [task for task, count in state.tasks.items() if count > read.detail]
        if any(self._relation(node, task) is not Relation.BELOW for task in tasks):
            return False
        # It is not known to have read any table. Only a step that wrote none is sure to have.
        has_written = bool(result and any(write.name == name for write in result.writes))
        marks = self._table_reads.writers(node, self._databases.look(name), [ANY_TABLE], ())
        return all(has_written and mark.is_asset for mark in marks)

    def problem(self, result: Result, write: Write) -> str | None:
        """No copy was kept, so only a step's latest result can stand."""
        run, name, step = self._run, write.name, StepId(result.node, result.key)
        if write.detail:  # It only appended.
            return None
        folder = os.path.dirname(name) or "."
        readers = [
            id for place in (name, folder) for id in READERS.part(ascii(place)).read(run.state)
        ]
        if set(readers) - {step.node} and not run.world.files.status(name):
            return f"file {name}, which it wrote, is missing"
        checkout = "" if run.config.is_scratch else run.config.checkout()
        is_overwritten = (
            LATEST.get(run.state, f"{step.node} {step.key} {checkout}") not in (None, result.uid)
            or step in self._marks.of_file(name)
            or step_key(step) in self._databases.attempts(name)
            or self._marks.dirtied_at(step)
        )
        return f"file {name} was written by a later run of it" if is_overwritten else None
