"""A step that takes `last_result()` adds to its files and tables too, so those have to be its own."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from barca import reads
from barca.records import Effects, Result, StateTable, StepId, Write
from barca.writes import Change, FileWrite, Role, TablesWrite, file_writes
from barca_builtin.tracking.marks import step_key
from barca_builtin.tracking.outputs import Standing
from barca_builtin.tracking.putting_back import NotPutBack
from barca_builtin.tracking.read_sets import compact
from barca_builtin.tracking.stamps import path_stamp

if TYPE_CHECKING:
    from barca_builtin.tracking.parts import Parts

# A part for each environment. By step: the last failed attempt that went on from its result.
_FAILED = StateTable("failed increments", int)


class Increments:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._failed = parts, _FAILED.part(parts.run.config.env)
        self._going_on: dict[StepId, Result] = {}

    def go_on_from(self, last: Result) -> str:
        """Returns why the step cannot, or "". What its own failed attempts left is in no way."""
        parts, step = self._parts, StepId(last.node, last.key)
        failed = parts.marks.table(self._failed).get(step_key(step), 0)
        for tables in _tables_of(last.writes):
            if parts.databases.lacks_the_work(step, tables, up_to=failed):
                return f"has lost its tables in {tables.name}"
        writes = file_writes(last.writes)
        names = [write.name for write in writes]
        for write in writes:
            if self._is_lost(step, write, failed):
                return f"has lost its file {write.name}"
            if parts.outputs.standing(step, write, names) is Standing.TO_PUT_BACK:
                with suppress(NotPutBack):  # The step may well write it anew.
                    parts.restorer.put_back(step, write, names)
        self._going_on[step] = last
        return ""

    def _is_lost(self, step: StepId, write: FileWrite, failed: int) -> bool:
        """A file that no step reads may be a log."""
        parts = self._parts
        is_added_to = write.role in (Role.APPENDED, Role.REWRITTEN)
        if not (is_added_to and parts.outputs.has_readers(step.node, [write.name])):
            return False
        own = parts.marks.of_file(write.name).get(step)
        is_another_s = own and not write.attempt <= own.attempt <= max(write.attempt, failed)
        return bool(is_another_s) or not path_stamp(parts.run.world.files, write.name)

    def ended(self, step: StepId, effects: Effects, has_failed: bool) -> Effects:
        """A result also stands for the tables that those before it wrote, if it added no row."""
        marks = self._parts.marks
        if not (last := self._going_on.pop(step, None)):
            return effects
        if has_failed:
            marks.put(self._failed, step_key(step), marks.latest())
            return effects
        writes = last._replace(writes_json=effects.writes_json).writes
        tables = {write.name: write for write in _tables_of(writes)}
        for earlier in _tables_of(last.writes):
            own = tables.get(earlier.name) or TablesWrite(earlier.name, {}, attempt=marks.tick())
            kept = [table for table in earlier.written if earlier.changes[table] != Change.DROPPED]
            carried = dict.fromkeys(sorted(set(kept) - own.written), Change.CHANGED)
            tables[own.name] = own = own._replace(changes={**own.changes, **carried})
            self._parts.databases.note_attempt(step, own)
        others = [write for write in writes if write.kind != reads.TABLES]
        all_writes = [*others, *(each.as_write() for each in tables.values())]
        return effects._replace(writes_json=compact(all_writes))


def _tables_of(writes: list[Write]) -> list[TablesWrite]:
    return [TablesWrite.of(write) for write in writes if write.kind == reads.TABLES]
