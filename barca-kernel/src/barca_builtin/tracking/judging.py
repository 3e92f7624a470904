"""Whether all that a step read and wrote still holds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from barca import reads
from barca.records import SHARED, Read, Result, StepId, Write

if TYPE_CHECKING:
    from barca_builtin.tracking.parts import Parts


class Judge:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._world = parts, parts.run.world
        self._holding: set[str] = set()  # Sets of reads that hold as they are, for any step.
        self.remade: set[StepId] = set()  # A step of this run needs them to run again.

    def world_changed(self) -> None:
        self._holding.clear()

    def problems(
        self,
        step: StepId,
        found: Sequence[Read],
        writes: Sequence[Write],
        result: Result | None,
        name: str = "",
    ) -> Iterator[str]:
        """If the reads have a `name`, and all hold as they are, that is remembered."""
        if name not in self._holding:
            yield from self._broken_reads(step, found, writes, result, name)
        if writes:
            yield from self._broken_writes(step, writes, result)

    def all_hold(self, reads_json: str) -> bool:
        """Whether the same text has held, with no excuse, since the world last changed."""
        return reads_json in self._holding

    def _broken_reads(
        self,
        step: StepId,
        found: Sequence[Read],
        writes: Sequence[Write],
        result: Result | None,
        name: str,
    ) -> Iterator[str]:
        world, are_plain = self._world, True
        for read in found:
            if read.kind == SHARED:
                if read.name not in self._holding:
                    members = self._parts.read_sets.members(read)
                    if members is None:
                        yield "the record of what it read is lost"
                    else:
                        yield from self._broken_reads(step, members, writes, result, read.name)
                are_plain &= read.name in self._holding
            elif read.kind in (reads.LEFT, reads.TABLES):  # A summary's entry for its keys' writes.
                are_plain = False
                if not self._parts.summarizer.holds(step.node, read):
                    yield f"what it wrote to {read.name} may have changed"
            elif read.kind == reads.IMPORT_ORDER:
                if not self._parts.import_orders.holds(read):
                    are_plain = False
                    yield world.kind(read.kind).describe(read)
            elif read.kind == reads.DATABASE or not world.holds(read):
                are_plain = False
                if problem := self._problem_with(step, read, writes, result):
                    yield problem
        if are_plain and name:
            self._holding.add(name)

    def _problem_with(
        self, step: StepId, read: Read, writes: Sequence[Write], result: Result | None
    ) -> str | None:
        parts, world = self._parts, self._world
        if not world.plugins.has("barca_read_kinds", read.kind):
            return f"no plugin can check its {read.kind} {read.name}"
        if not (kind := world.kind(read.kind)).is_file:
            return kind.describe(read)
        from barca.writes import TablesRead, TablesWrite, file_writes
        from barca_builtin.tracking.released import is_released

        if is_released(read):
            return None if parts.released.holds(step.node, read, result) else kind.describe(read)
        if read.kind == reads.DATABASE:
            own = [w for w in writes if w.kind == reads.TABLES and w.name == read.name]
            written = TablesWrite.of(own[0]).written if own else ()
            return parts.table_reads.read_problem(step.node, TablesRead.of(read), written)
        foresight = parts.foresight if parts.has("foresight") else None
        if parts.file_reads.is_excused(step, read, file_writes(writes), foresight):
            return None
        parts.file_reads.note_writers(step.node, read)
        return kind.describe(read)

    def _broken_writes(
        self, step: StepId, writes: Sequence[Write], result: Result | None
    ) -> Iterator[str]:
        from barca.writes import FileWrite, TablesWrite
        from barca_builtin.tracking.outputs import Standing

        parts, plugins = self._parts, self._world.plugins
        if step in self.remade:
            yield "a step below it has changed what it wrote, and has to run again"
        files, names = [], {write.name for write in writes}
        for write in writes:
            problem = None
            if write.kind == reads.LEFT:
                left = FileWrite.of(write)
                files.append(left)
                if parts.outputs.standing(step, left, names) is Standing.TO_REMAKE:
                    problem = parts.outputs.problem(left)
                elif parts.has("foresight") and parts.foresight.would_undo(step, left):
                    problem = f"file {left.name}, which it changed, is going to be put back"
            elif write.kind == reads.TABLES:
                problem = parts.databases.write_problem(step, TablesWrite.of(write))
            elif write.kind == reads.WROTE:
                problem = result and parts.released.problem(result, write)
            elif plugins.has("barca_write_kinds", write.kind):
                kind: reads.WriteKind = plugins.named("barca_write_kinds", write.kind)
                problem = kind.problem(self._world, write)
            else:
                problem = f"no plugin can check its {write.kind} {write.name}"
            if problem:
                yield problem
        if files and (name := parts.outputs.leftover(step, files)):
            yield f"file {name} is left from another attempt at it"
