"""A step that takes `last_result()` adds to its files and tables too, so those have to be its own.

To start from nothing may lose what cannot be had again. So that is done only for the sake of a
file or a table that another step reads: any other may be a log or a cache.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from barca import reads
from barca.digests import digest
from barca.records import Effects, Result, StateTable, StepId, Write
from barca.tuples import NamedTuple
from barca.writes import Change, FileWrite, Role, TablesWrite, file_writes, tables_writes
from barca_builtin.tracking.outputs import Standing
from barca_builtin.tracking.putting_back import NotPutBack
from barca_builtin.tracking.read_sets import compact
from barca_builtin.tracking.stamps import path_stamp

if TYPE_CHECKING:
    from barca_builtin.tracking.parts import Parts

# A part for each node. By key, file and table: whose work the last attempt left there.
_OWNERS = StateTable("increments", str)
_ADDED_TO = Role.APPENDED, Role.REWRITTEN


class _Place(NamedTuple):
    file: str
    table: str = ""


class Increments:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._run = parts, parts.run
        self._going_on: dict[StepId, Result] = {}

    def _owner(self, node: str) -> str:
        """Attempts that have the same go on from one another's results."""
        plan = self._run.plan
        is_trial = node in plan.request.steering.trials
        return digest(self._run.config.env, plan.graph.nodes[node].definition, str(is_trial))

    def go_on_from(self, last: Result) -> str:
        """Returns why the step cannot, or ""."""
        parts, step = self._parts, StepId(last.node, last.key)
        for file in self._lost(step, last.writes):
            if parts.outputs.has_readers(step.node, [file]):
                return f"has lost what it wrote to {file}"
            label = self._run.plan.graph.nodes[step.node].label
            message = f"{label} has lost what it wrote to {file}, and went on from its last result"
            self._run.warn("went_on", step.node, f"{message}; --refresh starts it from nothing")
        for write in file_writes(last.writes):
            if parts.outputs.standing(step, write, frozenset()) is Standing.TO_PUT_BACK:
                with suppress(NotPutBack):  # The step may well write it anew.
                    parts.restorer.put_back(step, write)
        self._going_on[step] = last
        return ""

    def _lost(self, step: StepId, writes: Sequence[Write]) -> Iterator[str]:
        parts, own = self._parts, self._owner(step.node)
        owners = parts.marks.table(_OWNERS.part(step.node))
        # Any other file is an output, which is put back.
        added_to = {write.name for write in file_writes(writes) if write.role in _ADDED_TO}
        for place in [each for each in _places(writes) if each.table or each.file in added_to]:
            is_gone = not (place.table or path_stamp(self._run.world.files, place.file))
            if is_gone or owners.get(_key(step, place), own) != own:
                yield place.file
        yield from (
            each.name for each in tables_writes(writes) if parts.databases.are_all_gone(each)
        )

    def ended(self, step: StepId, effects: Effects, has_failed: bool) -> Effects:
        last, writes = self._going_on.pop(step, None), effects.writes
        owner = self._owner(step.node) if last or not has_failed else "a failed start"
        for place in _places(writes):
            self._parts.marks.put(_OWNERS.part(step.node), _key(step, place), owner)
        if has_failed or not last:
            return effects
        others = [write for write in writes if write.kind not in (reads.LEFT, reads.TABLES)]
        files = self._with_earlier_files(file_writes(writes), file_writes(last.writes))
        tables = self._with_earlier_tables(step, tables_writes(writes), tables_writes(last.writes))
        own = [write.as_write() for write in files] + [write.as_write() for write in tables]
        return effects._replace(writes_json=compact([*own, *others]))

    # A result also stands for what the one before it wrote, if it had nothing to add to that.

    def _with_earlier_files(self, own: list[FileWrite], last: list[FileWrite]) -> list[FileWrite]:
        names, outputs = {write.name for write in own}, self._parts.outputs
        has_made_one = any(write.is_plain_file and write.role not in _ADDED_TO for write in own)
        carried = [
            write._replace(is_new=False)
            for write in last
            if write.name not in names
            and (write.role in _ADDED_TO or (not has_made_one and outputs.is_as_written(write)))
            and outputs.exists(write.name)
        ]
        return sorted([*own, *carried])

    def _with_earlier_tables(
        self, step: StepId, own: list[TablesWrite], last: list[TablesWrite]
    ) -> list[TablesWrite]:
        parts, by_file = self._parts, {write.name: write for write in own}
        for earlier in [write for write in last if parts.outputs.exists(write.name)]:
            now = by_file.get(earlier.name) or TablesWrite(
                earlier.name, {}, attempt=parts.marks.tick()
            )
            carried = dict.fromkeys(sorted(earlier.kept - now.written), Change.CHANGED)
            by_file[now.name] = now = now._replace(changes={**now.changes, **carried})
            parts.databases.note_attempt(step, now)
        return list(by_file.values())


def _places(writes: Sequence[Write]) -> list[_Place]:
    files = [_Place(write.name) for write in file_writes(writes) if write.is_plain_file]
    return files + [
        _Place(each.name, table) for each in tables_writes(writes) for table in each.written
    ]


def _key(step: StepId, place: _Place) -> str:
    return f"{step.key}\n{place.file!a}\n{place.table!a}"
