"""Makes files and tables what a cached result's consumers are entitled to find."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from barca import reads
from barca.records import Read, Result, StepId
from barca.tuples import NamedTuple
from barca.writes import FOLDER, Change, FileWrite, Role, file_writes, tables_writes
from barca_builtin.tracking.listings import glob_folder
from barca_builtin.tracking.marks import step_key
from barca_builtin.tracking.ordering import Ordering, Relation
from barca_builtin.tracking.outputs import Outputs, Standing
from barca_builtin.tracking.stamps import copy_name, keep_copy
from barca_builtin.tracking.state import READERS

if TYPE_CHECKING:
    from barca.protocols import RunContext
    from barca_builtin.tracking.databases import Databases
    from barca_builtin.tracking.putting_back import Restorer


class RowsWritten(NamedTuple):
    """Where and when one key wrote its rows."""

    database: str
    attempt: int
    are_inserted: bool  # So they cannot be made again.


class Absent(NamedTuple):
    """Something that a served result's step wrote, and that has rightly not been put back."""

    maker: StepId
    file: FileWrite | None  # None for a table.
    changer: StepId | None  # None if it was no step. For a table, only its node is known.
    is_dropped: bool = False
    rows: RowsWritten | None = None  # It is about one key's rows, and not about a whole table.

    @property
    def can_be_made_again(self) -> bool:
        return not (self.rows and self.rows.are_inserted)


class Serving:
    def __init__(
        self,
        run: RunContext,
        ordering: Ordering,
        outputs: Outputs,
        databases: Databases,
        restorer: Callable[[], Restorer],
    ) -> None:
        self._run, self._ordering, self._outputs = run, ordering, outputs
        self._databases, self._restorer = databases, restorer
        self._nodes, self._relation = run.plan.graph.nodes, ordering.relation
        self._absent: dict[str, dict[str, list[Absent]]] = {}  # By the maker's node and key.
        self._unwanted: dict[str, list[Absent]] = {}  # By the file's name, and by its folder's.

    def start_over(self) -> None:
        self._absent, self._unwanted = {}, {}

    def differs(self, result: Result) -> bool:
        """Whether anything has to be put back before the result is served."""
        step, writes, absent = StepId(result.node, result.key), result.writes, list[Absent]()
        differs, names = False, {write.name for write in writes}
        for write in file_writes(writes):
            standing = self._outputs.standing(step, write, names)
            differs |= standing is Standing.TO_PUT_BACK
            if standing is Standing.SUPERSEDED and (last := self._outputs.as_left(write.name)):
                absent.append(Absent(step, write, last.step))
            elif standing is Standing.UNWANTED and write.role is Role.UNNAMED:
                absent.append(entry := Absent(step, write, None))
                for name in write.name, os.path.dirname(write.name) or ".":
                    self._unwanted.setdefault(name, []).append(entry)
        for tables in tables_writes(writes):
            for mark in self._databases.later_writers(step.node, tables):
                is_made_whole = tables.changes.get(mark.table) == Change.REPLACED and not step.key
                is_below = self._relation(step.node, mark.node) is Relation.BELOW
                if is_below and (is_made_whole or mark.is_dropped):
                    absent.append(Absent(step, None, StepId(mark.node), mark.is_dropped))
                elif (
                    is_below
                    and mark.is_in_place
                    and self._ordering.go_key_by_key(mark.node, step.node)
                ):
                    are_inserted = tables.changes.get(mark.table) == Change.ADDED
                    rows = RowsWritten(tables.name, tables.attempt, are_inserted)
                    absent.append(Absent(step, None, StepId(mark.node, step.key), rows=rows))
        if absent:
            self._absent.setdefault(step.node, {})[step.key] = absent
        return differs

    def put_back(self, result: Result) -> list[str]:
        """Returns the names of what it put back. Raises `NotPutBack`."""
        step, writes = StepId(result.node, result.key), file_writes(result.writes)
        names, done = {write.name for write in writes}, []
        for write in writes:  # In order of name, so a folder comes before what is in it.
            if self._outputs.standing(step, write, names) is Standing.TO_PUT_BACK:
                self._restorer().put_back(step, write, names)
                done.append(write.name)
            elif write.role is Role.OUTPUT or write.fingerprint == FOLDER:
                if self._outputs.is_as_written(write):
                    self._outputs.adopt(step, write)
        return done

    def needed_by(self, step: StepId, current: Result | None) -> Iterator[Absent]:
        """What a step that is about to run would have found in a run from nothing."""
        node = self._nodes[step.node]
        is_new = not current or current.definition != node.definition
        for maker, by_key in self._absent.items():
            if self._relation(step.node, maker) is Relation.ABOVE:
                is_by_key = self._ordering.go_key_by_key(step.node, maker)
                entries = [by_key.get(step.key, [])] if is_by_key else None
                for entry in [e for found in entries or by_key.values() for e in found]:
                    if self._is_needed(entry, step, current, is_new):
                        yield entry

    def rows_changed_by(self, node: str, but: Container[StepId]) -> Iterator[Absent]:
        """For all of its other keys too, so that their makers run again at one go."""
        for by_key in self._absent.values():
            for entry in [each for entries in by_key.values() for each in entries if each.rows]:
                if entry.changer and entry.changer.node == node and entry.changer not in but:
                    if self._is_needed(entry, entry.changer, None, is_new=True):
                        yield entry

    def to_remake(
        self, served: Iterable[Result], steps: Mapping[StepId, Result | None]
    ) -> set[StepId]:
        """For a dry run: which of the served steps would have to run again for those to start."""
        self.start_over()
        for result in served:
            self.differs(result)
        return {
            entry.maker
            for step, current in (steps.items() if self._absent else ())
            for entry in self.needed_by(step, current)
            if entry.can_be_made_again
            if not (entry.file and self._outputs.has_copy(entry.maker, entry.file))
        }

    def _is_needed(self, entry: Absent, step: StepId, current: Result | None, is_new: bool) -> bool:
        changer, is_asset = entry.changer, self._ordering.is_asset(step.node)
        if changer is None:  # An asset that misses it is simply run again, but a task never is.
            return not is_asset and not current
        if self._relation(step.node, changer.node) is Relation.ABOVE:
            return False
        if entry.rows:
            database, attempt, _ = entry.rows
            has_changed_them = self._databases.attempts(database).get(step_key(step), 0) > attempt
            return is_asset and changer == step and has_changed_them
        if entry.file is None:
            is_own_change = changer.node == step.node
            is_redone_whole = is_asset and (not step.key or bool(current and is_new))
            if entry.is_dropped:
                return (
                    is_own_change
                    or is_new
                    or self._relation(step.node, changer.node) is Relation.BELOW
                )
            return is_own_change and is_redone_whole
        if changer.node == step.node:
            return changer == step
        names = entry.file.name, os.path.dirname(entry.file.name) or "."
        return is_new or any(READERS.part(ascii(n)).get(self._run.state, step.node) for n in names)

    @property
    def lacks_files(self) -> bool:
        return bool(self._unwanted)

    def missed(self, node: str, read: Read) -> Iterator[Absent]:
        """The missing files that a step has just turned out to want."""
        is_listing = read.kind in (reads.LISTING, reads.GLOB)
        name = glob_folder(read.name) if read.kind == reads.GLOB else read.name
        for entry in self._unwanted.get(name, ()):
            assert entry.file
            is_above = self._relation(node, entry.maker.node) is Relation.ABOVE or (
                node == entry.maker.node
                and not is_listing
                and self._ordering.takes_its_own_keys(node)
            )
            if is_above and (is_listing or entry.file.name == name):
                self._run.state.put(READERS.part(ascii(name)), node, 1)
                yield entry

    def keep_late_copy(self, maker: str, name: str, fingerprint: str) -> None:
        """Of a file that has become an output because another step reads it."""
        files, node = self._run.world.files, self._nodes.get(maker)
        if not (node and node.options.keeps_outputs and self._ordering.is_asset(maker)):
            return
        if (status := files.status(name)) and status.st_size <= self._run.config.largest_outputs:
            if not self._run.artifacts.has(copy_name(fingerprint), status.st_size):
                with suppress(OSError):  # With no copy, the step runs again when it is needed.
                    keep_copy(self._run.artifacts, files.path(name))
