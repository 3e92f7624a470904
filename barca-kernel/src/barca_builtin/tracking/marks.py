"""Which attempt at which step last wrote each file and table of this copy of the project.

An attempt is named by a number that grows with time, so marks also say what came after what.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from barca.records import StateTable, StepId
from barca.tuples import NamedTuple
from barca_builtin.tracking.state import LOCAL_FILE

if TYPE_CHECKING:
    from barca.protocols import RunContext, State

T = TypeVar("T")


class FileMark(NamedTuple):
    """The last thing that one step did to one path."""

    node: str
    key: str
    attempt: int
    at: int  # When that attempt ended, or its output was last put back.
    fingerprint: str
    stamp: str  # The path's, just afterwards.
    role: str
    is_creator: bool  # At some time, the step made it where there was nothing.
    has_cleared: bool  # At some time, the step removed this folder and made it anew.
    is_listed: bool  # The attempt listed the folder that it is in.

    @property
    def step(self) -> StepId:
        return StepId(self.node, self.key)


class _Places(NamedTuple):
    """Some of the databases and files that a node writes. For its keys, the files' folders."""

    definition: str
    names: Sequence[str]


_FILES = StateTable("files", FileMark)  # A part for each folder, by file and step.
# A part for each node. By key: when an attempt began whose writes are not known.
_DIRTY = StateTable("dirty", int)
_WRITING_NODES = StateTable("writing", bool)
_PLACES = StateTable("places", _Places)  # By node and environment.
_MOST_PLACES = 32
_CLOCK = StateTable("clock", int)


def step_key(step: StepId) -> str:
    return f"{step.node}\n{step.key}"


class Marks:
    def __init__(self, run: RunContext) -> None:
        from barca_builtin.tracking.local import LocalState

        config = run.config
        # A store that keeps nothing makes no file, but must not write behind the back of one.
        is_on_disk = not config.is_scratch or os.path.exists(os.path.join(config.home, LOCAL_FILE))
        self._local = LocalState(config) if is_on_disk else None
        self._store: State = self._local or run.state
        self._env, self._nodes = config.env, run.plan.graph.nodes
        self._is_dry = run.plan.request.is_dry
        self._tables: dict[str, dict[str, Any]] = {}
        self._folders: dict[str, dict[str, dict[StepId, FileMark]]] = {}
        self._dirty_before: dict[StepId, int | None] = {}  # For the attempts that are out.
        self._latest = 0
        self._may_have_news = False
        self.has_heard_from_others = False  # Another run has written while this one was going.
        self.derived: dict[object, Any] = {}  # For what is worked out from the tables.

    # Any table

    def table(self, table: StateTable[T]) -> dict[str, T]:
        if self._may_have_news:
            self._may_have_news = False
            if self._local and self._local.has_news():
                self.has_heard_from_others |= bool(self._tables)
                self._tables, self._folders, self.derived = {}, {}, {}
        if table.name not in self._tables:
            self._tables[table.name] = table.read(self._store)
        return self._tables[table.name]

    def put(self, table: StateTable[T], key: str, entry: T | None) -> None:
        self._store.put(table, key, entry)
        if (read := self._tables.get(table.name)) is not None:
            read.pop(key, None) if entry is None else read.update({key: entry})

    def world_changed(self) -> None:
        self._may_have_news = True

    def commit(self, durably: bool = False) -> None:
        if self._local and not self._is_dry:
            self._local.commit(durably)

    def close(self) -> None:
        if self._local:
            self._local.close()

    # Time

    def latest(self) -> int:
        """The number of the latest attempt that is known here."""
        return max(self._latest, self.table(_CLOCK).get("", 0))

    def tick(self) -> int:
        """A new number, which is later than all others even if the clock was set back."""
        self._latest = max(time.time_ns(), self.latest() + 1)
        self.put(_CLOCK, "", self._latest)
        return self._latest

    # Attempts

    def writes(self, node: str) -> bool:
        return node in self.table(_WRITING_NODES)

    def has_writers(self) -> bool:
        return bool(self.table(_CLOCK))

    def note_writer(self, node: str) -> None:
        if not self.writes(node):
            self.put(_WRITING_NODES, node, True)

    def places(self, node: str, env: str) -> Sequence[str]:
        found = self.table(_PLACES).get(f"{node}\n{env}")
        return found.names if found else ()

    def note_place(self, node: str, name: str) -> None:
        key, definition = f"{node}\n{self._env}", self._nodes[node].definition
        known = self.table(_PLACES).get(key)
        names = known.names if known and known.definition == definition else ()
        if name not in names and len(names) < _MOST_PLACES:
            self.put(_PLACES, key, _Places(definition, [*names, name]))

    def spoil(self, step: StepId) -> None:
        """What the step has written is no longer trusted."""
        self.put(_DIRTY.part(step.node), step.key, self.tick())

    def mark_dirty(self, step: StepId) -> None:
        """An attempt is about to start. Until its writes are known, it may have made any."""
        self._dirty_before.setdefault(step, self.dirtied_at(step) or None)
        self.spoil(step)

    def attempt_ended(self, step: StepId, are_writes_known: bool) -> None:
        if step in self._dirty_before:
            before = self._dirty_before.pop(step)
            if are_writes_known:
                self.put(_DIRTY.part(step.node), step.key, before)

    def dirtied_at(self, step: StepId) -> int:
        """What the step wrote before this may be half overwritten."""
        return self.table(_DIRTY.part(step.node)).get(step.key, 0)

    def last_dirtied_at(self, node: str) -> int:
        return max(self.table(_DIRTY.part(node)).values(), default=0)

    # Files

    def of_file(self, name: str) -> dict[StepId, FileMark]:
        folder, base = os.path.split(name)
        return self.in_folder(folder).get(ascii(base), {})

    def in_folder(self, folder: str) -> dict[str, dict[StepId, FileMark]]:
        marks = self.table(_FILES.part(ascii(folder)))
        if folder not in self._folders:
            by_file = self._folders[folder] = {}
            for key, mark in sorted(marks.items(), key=lambda item: item[1].at):
                by_file.setdefault(key.partition("\n")[0], {})[mark.step] = mark
        return self._folders[folder]

    def later_in(self, folder: str, step: StepId, attempt: int) -> Iterator[str]:
        """The paths there that the step's later attempts have written to."""
        files = self.in_folder(folder)
        if (key := ("files by step", folder)) not in self.derived:
            by_step = self.derived[key] = {}
            for base, marks in files.items():
                for each in marks:
                    by_step.setdefault(each, []).append(base)
        for base in self.derived[key].get(step, ()):
            if files[base][step].attempt > attempt:
                from ast import literal_eval

                yield os.path.join(folder, literal_eval(base))

    def last_of_file(self, name: str) -> FileMark | None:
        return next(reversed(self.of_file(name).values()), None)

    def mark_file(self, name: str, mark: FileMark) -> None:
        folder, base = os.path.split(name)
        marks = self.in_folder(folder).setdefault(ascii(base), {})
        if old := marks.get(mark.step):
            del marks[mark.step]  # They are kept in order of time.
            mark = mark._replace(
                is_creator=mark.is_creator or old.is_creator,
                has_cleared=mark.has_cleared or old.has_cleared,
            )
        elif (by_step := self.derived.get(("files by step", folder))) is not None:
            by_step.setdefault(mark.step, []).append(ascii(base))
        marks[mark.step] = mark
        self.put(_FILES.part(ascii(folder)), f"{base!a}\n{step_key(mark.step)}", mark)
