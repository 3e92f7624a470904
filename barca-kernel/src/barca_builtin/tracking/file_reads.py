"""Reads of files and folders that other steps write: which changes count, and who reads whom."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from barca import reads
from barca.reads import ABSENT
from barca.records import Read, StepId
from barca.writes import FOLDER, FileWrite, Role
from barca_builtin.tracking.listings import Seen
from barca_builtin.tracking.marks import FileMark, Marks
from barca_builtin.tracking.ordering import Ordering, Relation
from barca_builtin.tracking.outputs import Outputs
from barca_builtin.tracking.state import READERS

if TYPE_CHECKING:
    from barca.protocols import RunContext
    from barca_builtin.tracking.foresight import Foresight

_AFTER = Relation.SAME, Relation.BELOW  # A run from nothing does not show it the work of these.
_FOLDERS_KEPT = 16


def _leads_to(folder: str, names: Iterable[str]) -> bool:
    return any(f"{name}/".startswith(f"{folder}/") for name in names)


def _is_of_a_key(sink: str, name: str) -> bool:
    stem, ending = os.path.splitext(sink)
    return name.startswith(stem + "_") and name.endswith(ending)


class FileReads:
    def __init__(self, run: RunContext, marks: Marks, ordering: Ordering, outputs: Outputs) -> None:
        self._run, self._world = run, run.world
        self._marks, self._relation, self._outputs = marks, ordering.relation, outputs
        self._ordering = ordering
        self._noted: set[tuple[str, str]] = set()
        self.newly_read: list[tuple[FileMark, str]] = []  # Files that have just become outputs.
        self._sinks_below = cache(self._find_sinks_below)
        # A step's earlier results mostly list the same folders, so each is looked at once an epoch.
        self._entries = lru_cache(_FOLDERS_KEPT)(self._list)
        self._note_listed = lru_cache(_FOLDERS_KEPT)(self._note_writers_in)

    def _list(self, kind: str, name: str, epoch: int) -> Sequence[str] | None:
        return self._world.kind(kind).entries(self._world, name)

    def is_excused(
        self, step: StepId, read: Read, own: Sequence[FileWrite], foresight: Foresight | None = None
    ) -> bool:
        """Whether a read that does not hold has changed only by what comes after its step.

        In a dry run, also by what a real one would have put back by now.
        """
        if read.kind in (reads.LISTING, reads.GLOB):
            mended = foresight.changed_names() if foresight else ()
            return self._is_listing_excused(step, read, own, mended)
        if foresight and foresight.would_hold(read):
            return True
        marks, last = self._marks.of_file(read.name).values(), self._outputs.as_left(read.name)
        if read.kind == reads.EXISTS and read.fingerprint == ABSENT:
            is_folder = os.path.isdir(self._world.files.path(read.name))
            is_excused = is_folder and self.is_made_later(step.node, read.name)
            return is_excused and not self._differs_by_its_other_attempts(step, [read.name], own)
        if read.kind == reads.EXISTS and read.fingerprint == FOLDER:
            outputs = [write.name for write in own if write.role is Role.OUTPUT]
            if _leads_to(read.name, outputs):
                return True  # As `mkdir -p` asks. Putting the output back makes the folder.
            if self.is_made_later(step.node, read.name):
                return True
        if not last or last.step == step:
            return False
        relation = self._relation(step.node, last.node)
        if relation not in _AFTER and (relation is not Relation.UNORDERED or last.fingerprint):
            return False
        if rewritten := next((write for write in own if write.name == read.name), None):
            return self._outputs.is_intact(step, rewritten)
        made_above = [m for m in marks if self._relation(step.node, m.node) is Relation.ABOVE]
        is_same = read.kind != reads.FILE or (
            made_above[-1:] and (made_above[-1].fingerprint == read.fingerprint)
        )
        return bool(made_above and is_same)

    def _is_listing_excused(
        self, step: StepId, read: Read, own: Sequence[FileWrite], mended: Collection[str]
    ) -> bool:
        node, seen = step.node, Seen.of(read)
        now = self._entries(read.kind, read.name, self._world.epoch)
        if seen.names is None and read.fingerprint != ABSENT:
            return False
        mine = {write.name for write in own if write.fingerprint}
        if now is None:  # The folder itself has gone.
            is_own = _leads_to(read.name, mine) or self.is_made_later(node, read.name)
            if not (is_own or read.name in mended or self._is_removed_later(node, read.name)):
                return False
        elif read.fingerprint == ABSENT and not self.is_made_later(node, read.name):
            return False
        before, after = set(seen.names or ()), set(now or ())
        added = [
            n for n in map(os.path.normpath, after - before) if n not in mended and n not in mine
        ]
        removed = [name for name in map(os.path.normpath, before - after) if name not in mended]
        if self._differs_by_its_other_attempts(step, added + removed, own):
            return False
        return all(self.is_made_later(node, name) for name in added) and all(
            self.is_made_later(node, name) or self._is_removed_later(node, name) for name in removed
        )

    def _differs_by_its_other_attempts(
        self, step: StepId, names: Iterable[str], own: Sequence[FileWrite]
    ) -> bool:
        """What a step's other attempts have left is a part of what it finds, unless that is put right."""
        if self._run.plan.graph.nodes[step.node].takes_its_last_result:
            return False
        mine = {write.name for write in own if write.fingerprint}
        swept = tuple([write.name + os.sep for write in own if write.is_whole or write.was_cleared])
        return any(
            self._has_one_writer(step, name)
            and not (name.startswith(swept) or name in mine or _leads_to(name, mine))
            for name in names
        )

    def _has_one_writer(self, step: StepId, name: str) -> bool:
        return self._marks.of_file(name).keys() == {step}

    def is_made_later(self, node: str, name: str) -> bool:
        creators = [mark for mark in self._marks.of_file(name).values() if mark.is_creator]
        relations = {self._relation(node, mark.node) for mark in creators} - {Relation.GONE}
        return (bool(relations) and relations.issubset(_AFTER)) or self._is_exported(node, name)

    def _is_removed_later(self, node: str, name: str) -> bool:
        last = self._marks.last_of_file(name)
        return bool(last and not last.fingerprint and self._relation(node, last.node) in _AFTER)

    def _sinks_of(self, node: str) -> list[str]:
        files, env = self._world.files, self._run.config.env
        sinks = self._run.plan.graph.nodes[node].options.sinks
        paths = [files.path(sink.path.replace("{env}", env)) for sink in sinks]
        return [files.name(os.path.normpath(path)) for path in paths]

    def _find_sinks_below(self, node: str) -> list[str]:
        return [sink for id in self._run.plan.graph.below([node]) for sink in self._sinks_of(id)]

    def is_sink_of(self, node: str, name: str) -> bool:
        has_keys = bool(self._run.plan.graph.nodes[node].dimensions)
        sinks = self._sinks_of(node)
        return any(_leads_to(s, [name]) or (has_keys and _is_of_a_key(s, name)) for s in sinks)

    def _is_exported(self, node: str, name: str) -> bool:
        """Whether a path is a sink of the node or of one below it, is in one, or leads to one."""
        return any(
            _is_of_a_key(sink, name) or _leads_to(name, [sink]) or _leads_to(sink, [name])
            for sink in self._sinks_below(node)
        )

    def without_later_work(self, step: StepId, read: Read) -> Read:
        """A listing as it is kept: without the names that would not count anyway."""
        names = Seen.of(read).names or ()
        later = {
            name
            for name, path in zip(names, map(os.path.normpath, names), strict=True)
            if self.is_made_later(step.node, path) and not self._has_one_writer(step, path)
        }
        return Seen([name for name in names if name not in later]).into(read) if later else read

    def note_writers(self, node: str, read: Read) -> None:
        """Keep that a node reads what another has written, which makes that an output."""
        if not self._marks.has_writers():
            return
        if read.kind in (reads.LISTING, reads.GLOB):
            self._note_listed(node, read.kind, read.name, self._world.epoch)
        else:
            self._note_writer_of(node, read.name, place=read.name)

    def _note_writers_in(self, node: str, kind: str, listing: str, epoch: int) -> None:
        for name in map(os.path.normpath, self._entries(kind, listing, epoch) or ()):
            self._note_writer_of(node, name, place=os.path.dirname(name) or ".")

    def _note_writer_of(self, node: str, name: str, place: str) -> None:
        """`place` is what the node has read: the file, or its folder."""
        marks = self._marks.of_file(name)
        if marks and (node, name) not in self._noted and (writer := self._writer(node, marks)):
            self._noted.add((node, name))
            self._run.state.put(READERS.part(ascii(place)), node, 1)
            if writer.role == Role.UNNAMED:
                self.newly_read.append((writer, name))
            if self._relation(node, writer.node) is Relation.UNORDERED:
                self._ordering.found_dependency(node, writer.node, name)

    def _writer(self, node: str, marks: Mapping[StepId, FileMark]) -> FileMark | None:
        """The last to have made a file, unless the node writes it too and takes no key of its own."""
        writers = {mark.node: mark for mark in marks.values()}
        if (own := writers.get(node)) and self._ordering.takes_its_own_keys(node):
            return own if own.role == Role.UNNAMED and own.fingerprint != FOLDER else None
        for mark in () if node in writers else reversed(writers.values()):
            is_before = self._relation(node, mark.node) in (Relation.ABOVE, Relation.UNORDERED)
            if is_before and mark.fingerprint not in (ABSENT, FOLDER):
                return mark
        return None
