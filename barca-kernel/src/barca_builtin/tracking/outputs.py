"""Whether the files that a result's step wrote are as it left them, and what follows if not."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence, Set
from enum import Enum, auto
from math import inf
from typing import TYPE_CHECKING

from barca.reads import ABSENT, LARGEST_DIGESTED
from barca.records import FileState, StepId
from barca.writes import FOLDER, LINK_TO, FileWrite, Role
from barca_builtin.tracking.marks import FileMark, Marks
from barca_builtin.tracking.ordering import Ordering, Relation
from barca_builtin.tracking.stamps import path_stamp
from barca_builtin.tracking.state import READERS

if TYPE_CHECKING:
    from barca.protocols import RunContext


_ON_THE_SIDE = Role.APPENDED, Role.ASIDE


class Standing(Enum):
    """How one path compares with what a result's step left there."""

    HOLDS = auto()  # It is the same, or the difference is nothing to the step.
    SUPERSEDED = auto()  # Another step has since changed this output, as a run from nothing would.
    UNWANTED = auto()  # It is missing, and no step is known to read it.
    TO_PUT_BACK = auto()
    TO_REMAKE = auto()  # The step has to run again.


class Outputs:
    def __init__(self, run: RunContext, marks: Marks, ordering: Ordering) -> None:
        self._run, self._files, self._marks, self._ordering = run, run.world.files, marks, ordering
        # Outputs that a step of this run needs as they were written, whatever came after.
        self.needed: set[tuple[StepId, str]] = set()

    def standing(self, step: StepId, write: FileWrite, all_names: Set[str]) -> Standing:
        """`all_names` are those of everything that the result's step wrote."""
        if write.role is Role.APPENDED and self._is_lost(step, write):
            return Standing.TO_REMAKE
        if write.role is Role.REMOVED and self._is_back(step, write):
            return Standing.TO_REMAKE
        if write.role in (Role.APPENDED, Role.REWRITTEN, Role.REMOVED):
            return Standing.TO_REMAKE if self._is_undone(step, write) else Standing.HOLDS
        if self.is_as_written(write):
            has_strays = write.fingerprint == FOLDER and any(self.strays(step, write, all_names))
            return Standing.TO_PUT_BACK if has_strays else Standing.HOLDS
        is_needed = (step, write.name) in self.needed
        last, is_intact = self.as_left(write.name), self.is_intact(step, write)
        relation = last and self._ordering.relation(step.node, last.node)
        is_superseded = bool(last and last.step != step and is_intact) and relation not in (
            Relation.ABOVE,
            Relation.GONE,
        )
        if not last and is_intact and self._falls_to_a_later_key(step, write.name):
            return Standing.HOLDS
        if write.role is Role.OUTPUT or is_needed or self.is_read(step.node, write):
            if is_superseded and not is_needed:
                return Standing.SUPERSEDED
            return Standing.TO_PUT_BACK if self.has_copy(step, write) else Standing.TO_REMAKE
        if not path_stamp(self._files, write.name):
            return Standing.UNWANTED
        was_made_here = step in self._marks.of_file(write.name)
        is_own_work = is_intact and (was_made_here or is_superseded)
        is_foreign = not is_own_work or relation is Relation.GONE
        return Standing.TO_REMAKE if is_foreign else Standing.HOLDS

    def _is_lost(self, step: StepId, appended: FileWrite) -> bool:
        """Whether another attempt may have begun the file anew, or a reader would miss it.

        A step that clears its file away before it appends finds none to clear in its first run.
        """
        marks = self._marks.of_file(appended.name)
        if (own := marks.get(step)) and own.role != Role.APPENDED:
            return True
        if not appended.is_new or marks.keys() - {step}:
            return False
        if self._marks.dirtied_at(step) > appended.attempt:
            return True
        is_missing = not step.key and not path_stamp(self._files, appended.name)
        return is_missing and self.has_readers(step.node, [appended.name])

    def _falls_to_a_later_key(self, step: StepId, name: str) -> bool:
        """Of the keys that have each written all of a file, the last is the one to bring it back."""
        last = self._marks.last_of_file(name)
        if not last or last.node != step.node or last.key == step.key:
            return False
        return last.role in (Role.OUTPUT, Role.UNNAMED) and last.fingerprint != FOLDER

    def _is_back(self, step: StepId, removed: FileWrite) -> bool:
        """Whether another attempt at the step has left what this one removed."""
        last = self.as_left(removed.name)
        return bool(last and last.fingerprint and last.step == step)

    def _is_undone(self, step: StepId, change: FileWrite) -> bool:
        """Whether a step above, or another key, has made the file anew since this one changed it."""
        marks = self._marks.of_file(change.name)
        if not (own := marks.get(step)):
            return False
        before = (
            (Relation.ABOVE, Relation.SAME) if change.role is Role.REWRITTEN else (Relation.ABOVE,)
        )
        return any(
            mark.at > own.at
            and mark.role in (Role.OUTPUT, Role.UNNAMED)
            and self._ordering.relation(step.node, mark.node) in before
            for mark in marks.values()
        )

    def problem(self, write: FileWrite) -> str:
        """Why a step has to run again to make this."""
        if write.role is not Role.REMOVED and not path_stamp(self._files, write.name):
            return f"file {write.name}, which it wrote, is missing"
        if write.role in (Role.APPENDED, Role.REWRITTEN, Role.REMOVED):
            return f"file {write.name} was made anew since this step changed it"
        return f"file {write.name} is no longer as it wrote it"

    def is_as_written(self, write: FileWrite) -> bool:
        path = self._files.path(write.name)
        if write.fingerprint == FOLDER:
            return os.path.isdir(path)
        if write.fingerprint.startswith(LINK_TO):
            return os.path.islink(path) and LINK_TO + os.readlink(path) == write.fingerprint
        if not (status := self._files.status(write.name)) or status.st_size != write.size:
            return False
        largest = inf if write.artifact else LARGEST_DIGESTED
        hint = FileState(write.stamp, write.fingerprint)
        return self._files.state(write.name, hint, largest).digest == write.fingerprint

    def exists(self, name: str) -> bool:
        return os.path.lexists(self._files.path(name))

    def as_left(self, name: str) -> FileMark | None:
        """The last step to write to a path, unless someone else has changed it since."""
        last = self._marks.last_of_file(name)
        return last if last and last.stamp == path_stamp(self._files, name) else None

    def is_intact(self, step: StepId, write: FileWrite) -> bool:
        """Whether no other attempt at the step has written to the path since, or may have."""
        own, dirtied_at = self._marks.of_file(write.name).get(step), self._marks.dirtied_at(step)
        return own.attempt == write.attempt and own.at > dirtied_at if own else not dirtied_at

    def has_copy(self, step: StepId, write: FileWrite) -> bool:
        if not write.is_plain_file:
            return True
        is_kept = write.artifact and self._run.plan.graph.nodes[step.node].options.keeps_outputs
        return bool(is_kept) and self._run.artifacts.has(write.artifact, write.size)

    def is_read(self, node: str, write: FileWrite) -> bool:
        """Whether another node reads the file, or lists its folder."""
        names = write.name, os.path.dirname(write.name) or "."
        return write.role is Role.UNNAMED and self.has_readers(node, names)

    def has_readers(self, node: str, names: Iterable[str]) -> bool:
        readers = [id for name in names for id in READERS.part(ascii(name)).read(self._run.state)]
        after = [Relation.BELOW, Relation.UNORDERED]
        if readers and self._ordering.takes_its_own_keys(node):
            after.append(Relation.SAME)
        return any(self._ordering.relation(node, reader) in after for reader in readers)

    def strays(self, step: StepId, folder: FileWrite, all_names: Set[str]) -> Iterator[str]:
        """What the step's other attempts have added to a folder that held only this one's files."""
        if not (folder.is_whole or self._has_cleared(step, folder)) or self.is_intact(step, folder):
            return
        if self._adds_to_its_work(step):
            return
        top, dirtied_at = self._files.path(folder.name), self._marks.dirtied_at(step)
        for inside, folders, names in os.walk(top, topdown=False):
            for path in [os.path.join(inside, name) for name in (*names, *folders)]:
                if (name := self._files.name(path)) in all_names:
                    continue
                if last := self.as_left(name):
                    is_stray = last.step == step
                else:  # File times lag a little behind the clock.
                    is_stray = 0 < dirtied_at < os.lstat(path).st_ctime_ns + 20_000_000
                if is_stray:
                    yield name

    def _adds_to_its_work(self, step: StepId) -> bool:
        """Then the files of its earlier attempts belong to its result too."""
        return self._run.plan.graph.nodes[step.node].takes_its_last_result

    def _has_cleared(self, step: StepId, write: FileWrite) -> bool:
        own = self._marks.of_file(write.name).get(step)
        return bool(own and own.has_cleared)

    def leftover(self, step: StepId, writes: Sequence[FileWrite]) -> str | None:
        """A path beside a result's own that a later attempt has changed, if that may matter.

        It may to a step that lists the folder: this one, which alone knows what it would clear
        away or build on, or one that takes all that is there, or the newest.
        """
        names, attempt = {write.name for write in writes}, max(write.attempt for write in writes)
        for folder in {os.path.dirname(name) for name in names}:
            for name in self._marks.later_in(folder, step, attempt):
                last = self.as_left(name)
                if name in names or not last or last.step != step or last.role in _ON_THE_SIDE:
                    continue
                is_read = last.fingerprint and self.has_readers(step.node, [folder or "."])
                if (last.is_listed or is_read) and not self._is_swept(step, last, name, writes):
                    return None if self._adds_to_its_work(step) else name
        return None

    def _is_swept(
        self, step: StepId, mark: FileMark, name: str, writes: Sequence[FileWrite]
    ) -> bool:
        """Whether it is one of the `strays`, and its attempt has built on none of these writes."""
        around = [w for w in writes if w.fingerprint == FOLDER and name.startswith(w.name + os.sep)]
        if any(self._has_cleared(step, folder) for folder in around):
            return True
        if mark.is_listed and any(w.is_plain_file and self.is_intact(step, w) for w in writes):
            return False  # It found this result's files there, and left them.
        return any(folder.is_whole for folder in around)

    def adopt(self, step: StepId, write: FileWrite) -> None:
        """Another attempt has left the same there, which from now on counts as this one's."""
        if not self.is_intact(step, write):
            self.mark(step, write, self._marks.tick())

    def mark(self, step: StepId, write: FileWrite, at: int) -> None:
        now = path_stamp(self._files, write.name)
        if write.role is Role.REMOVED and (now != ABSENT or write.is_new):
            return  # Another step has made it again already, or there was nothing to remove.
        history = write.is_new, write.was_cleared, write.is_listed
        mark = FileMark(*step, write.attempt, at, write.fingerprint, now, str(write.role), *history)
        self._marks.mark_file(write.name, mark)
        if write.is_plain_file and write.role in (Role.OUTPUT, Role.UNNAMED, Role.REWRITTEN):
            place = (os.path.dirname(write.name) or ".") if step.key else write.name
            self._marks.note_place(step.node, place)
