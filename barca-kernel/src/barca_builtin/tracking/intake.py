"""Takes in what an attempt read and wrote, and gives that in the form in which a result keeps it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from barca import reads
from barca.digests import digest
from barca.records import Effects, Read, StepId, Write
from barca.writes import ANY_TABLE, FOLDER, Change, FileWrite, Role, TablesRead, TablesWrite
from barca_builtin.tracking.listings import Seen, glob_folder
from barca_builtin.tracking.read_sets import compact

if TYPE_CHECKING:
    from barca.jobs import Outcome
    from barca.model import NodeSpec
    from barca_builtin.tracking.overtaking import Start
    from barca_builtin.tracking.parts import Parts


class Intake:
    """For one list of reads, which the keys of a batched call share."""

    def __init__(self, parts: Parts, found: Sequence[Read], running: Iterable[StepId]) -> None:
        self._parts, self._world, self._running = parts, parts.run.world, running
        self.found = found
        self.databases = _merged(read for read in found if read.kind == reads.DATABASE)
        self._may_hide_writes = any(read.kind == reads.UNSEEN for read in found)
        self._kept: dict[str, Effects] = {}  # By the reads of tables that go with them.

    def take(
        self, node: NodeSpec, step: StepId, outcome: Outcome, start: Start
    ) -> tuple[Effects, list[str]]:
        """Also gives the paths that it has written."""
        writes, tables_read, content = list[Write](), list[Read](), list[str]()
        if outcome.writes or self.databases or (start.stamps and self._may_hide_writes):
            writes, tables_read, content = self._take_writes(step, outcome, start)
        if not self._kept and self._parts.has("marks"):
            for read in self.found:
                if read.fingerprint != reads.ABSENT or read.kind == reads.FILE:
                    if read.kind in (reads.FILE, reads.LISTING, reads.GLOB):
                        self._parts.file_reads.note_writers(node.id, read)
        written = [write.name for write in (*outcome.writes, *writes)]
        if not self._world.plugins.kind(node.kind).cached:
            return Effects(), written
        if (tables := compact(tables_read)) not in self._kept:
            self._kept[tables] = self._take_reads(node, step, tables_read)
        reads_json, _, version, _ = self._kept[tables]
        return Effects(reads_json, compact(writes), version, content), written

    def _take_reads(self, node: NodeSpec, step: StepId, tables_read: list[Read]) -> Effects:
        world, parts = self._world, self._parts
        packages = {*node.code.packages, *(r.name for r in self.found if r.kind == reads.PACKAGE)}
        found = [read for read in self.found if read.kind not in (reads.PACKAGE, reads.DATABASE)]
        found += [world.look(reads.PACKAGE, name) for name in packages] + tables_read
        found += parts.import_orders.reads_of(node) if packages else ()
        distinct = {read[:3]: self._as_kept(step, read) for read in found}
        kept = [distinct[key] for key in sorted(distinct)]
        counted = [read for read in kept if world.kind(read.kind).counts_in_version]
        version = digest(*[part for read in counted for part in read[:3]]) if counted else ""
        return Effects(compact(parts.read_sets.folded(node.id, kept)), version=version)

    def _bring_here(self, step: StepId, write: FileWrite) -> None:
        from barca_builtin.tracking.putting_back import NotPutBack

        try:
            self._parts.restorer.put_back(step, write)
        except NotPutBack as why:  # The next run tries again.
            self._parts.run.warn("output_not_put_back", step.node, str(why))

    def _as_kept(self, step: StepId, read: Read) -> Read:
        if read.kind in (reads.LISTING, reads.GLOB) and self._parts.has("marks"):
            return self._parts.file_reads.without_later_work(step, read)
        return read

    def _blame_an_asset(self, step: StepId, database: str, start: Start) -> bool:
        """Whether an asset that ran beside a task explains a change as well as its program does.

        From now on the task waits for that asset, so that there is no doubt the next time.
        """
        parts, run, is_asset = self._parts, self._parts.run, self._parts.ordering.is_asset
        if is_asset(step.node) or parts.databases.is_written_unseen_by(step.node, database):
            return False
        assets = [
            node
            for node in filter(is_asset, {other.node for other in self._running})
            if database in parts.marks.places(node, run.config.env)
            or not run.ledger.has_results(node)
        ]
        assets += filter(None, [parts.databases.asset_that_left_it(database, start.position)])
        for node in assets:
            parts.ordering.found_dependency(step.node, node, database)
        return bool(assets)

    @cached_property
    def _listed_folders(self) -> set[str]:
        return {read.name for read in self.found if read.kind == reads.LISTING}

    @cached_property
    def _searched_folders(self) -> set[str]:
        return {glob_folder(read.name) for read in self.found if read.kind == reads.GLOB}

    @cached_property
    def _own_matches(self) -> set[str]:
        globs = [read for read in self.found if read.kind == reads.GLOB]
        return {os.path.normpath(name) for read in globs for name in Seen.of(read).own}

    def _is_listed(self, write: Write) -> bool:
        """A file that has gone may have matched any of the step's patterns there."""
        folder = os.path.dirname(write.name) or "."
        may_have_matched = write.fingerprint == reads.ABSENT and folder in self._searched_folders
        return folder in self._listed_folders or write.name in self._own_matches or may_have_matched

    def _take_writes(
        self, step: StepId, outcome: Outcome, start: Start
    ) -> tuple[list[Write], list[Read], list[str]]:
        """The writes, the reads of tables, and what stands for the writes in the result's version."""
        parts, marks = self._parts, self._parts.marks
        attempt = marks.tick() if outcome.writes else 0
        writes, content, tables_written = list[Write](), list[str](), dict[str, TablesWrite]()
        folders = {w.name for w in outcome.writes if w.fingerprint in (FOLDER, reads.ABSENT)}
        for write in sorted(outcome.writes, key=lambda write: write.name):
            if write.kind == reads.LEFT:
                folder = os.path.dirname(write.name)
                is_listed = self._is_listed(write)
                left = FileWrite.of(write)._replace(is_listed=is_listed, attempt=attempt)
                # That it cleared away a file of its own is on record with the folder, or the listing.
                is_implied = left.role is Role.REMOVED and (is_listed or folder in folders)
                if not is_implied or marks.of_file(left.name).keys() - {step}:
                    writes.append(left.as_write())
                if left.is_elsewhere:
                    self._bring_here(step, left)
                else:
                    parts.outputs.mark(step, left, attempt)
                content += [left.name, left.fingerprint] * (left.role is Role.OUTPUT)
            elif write.kind == reads.TABLES:
                tables_written[write.name] = TablesWrite.of(write)._replace(attempt=attempt)
            else:
                writes.append(write)
        tables_read = self.databases
        doubtful: list[str] = []
        # Where a program is not seen, any database that changed while it ran may be its work.
        for name, now in parts.databases.stamps().items() if self._may_hide_writes else ():
            if now != start.stamps.get(name, now):
                doubtful += [name] * self._blame_an_asset(step, name, start)
                attempt = attempt or marks.tick()
                known = tables_written.get(name) or TablesWrite(name, {})
                changes = (
                    {**known.changes, ANY_TABLE: Change.CHANGED}
                    if not known.written
                    else known.changes
                )
                tables_written[name] = known._replace(changes=changes, attempt=attempt)
        kept_reads = []
        for name in sorted({*tables_read, *tables_written}):
            databases, read, written = (
                parts.databases,
                tables_read.get(name),
                tables_written.get(name),
            )
            database = databases.opened(name, has_written=bool(written))
            if read and read.tables:
                kept_reads.append(
                    parts.table_reads.as_kept(step.node, read, database, start.position).as_read()
                )
                parts.table_reads.note_reader(step.node, read, written.written if written else ())
            if written and written.redefines:
                databases.redefined(database)
            if written and written.changes:
                databases.wrote(step, written, read.tables if read else (), name in doubtful)
                writes.append(written.as_write())
                content += [str(attempt)] * bool(written.written)
        if writes:
            marks.note_writer(step.node)
        return writes, kept_reads, content


def _merged(found: Iterable[Read]) -> dict[str, TablesRead]:
    """An import and a `parallel()` branch may have read the same file as the step."""
    merged: dict[str, TablesRead] = {}
    for read in map(TablesRead.of, found):
        earlier = merged.get(read.name, read)
        merged[read.name] = read._replace(tables=sorted({*earlier.tables, *read.tables}))
    return merged
