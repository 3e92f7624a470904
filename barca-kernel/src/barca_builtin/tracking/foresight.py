"""A dry run puts no output back, and yet has to judge their readers as a real run would."""

from __future__ import annotations

import os
from collections.abc import Collection

from barca import reads
from barca.reads import ABSENT
from barca.records import Read, Result, StepId
from barca.writes import FOLDER, FileWrite, Role, file_writes
from barca_builtin.tracking.ordering import Ordering, Relation
from barca_builtin.tracking.outputs import Outputs, Standing


class Foresight:
    def __init__(self, outputs: Outputs, ordering: Ordering) -> None:
        self._outputs, self._relation = outputs, ordering.relation
        self._results: list[Result] = []  # They are looked at only once some read does not hold.
        self._put_back: dict[str, FileWrite] = {}
        self._makers: dict[str, str] = {}  # The node that each of those is put back for.
        self._changed: set[str] = set()

    def would_serve(self, result: Result) -> None:
        self._results.append(result)

    def changed_names(self) -> Collection[str]:
        """The paths that would have been made or removed by now."""
        while self._results:
            result = self._results.pop()
            step, writes = StepId(result.node, result.key), file_writes(result.writes)
            names = {write.name for write in writes}
            for write in writes:
                if self._outputs.standing(step, write, names) is Standing.TO_PUT_BACK:
                    self._add(step, write, names)
        return self._changed

    def _add(self, step: StepId, write: FileWrite, names: set[str]) -> None:
        self._put_back[write.name], self._makers[write.name] = write, step.node
        if write.fingerprint == FOLDER:
            self._changed.update(self._outputs.strays(step, write, names))
        name = write.name
        while name and name not in self._changed and not self._outputs.exists(name):
            self._changed.add(name)
            name = os.path.dirname(name)

    def would_hold(self, read: Read) -> bool:
        """For a read of one path."""
        is_changed, write = read.name in self.changed_names(), self._put_back.get(read.name)
        if not write:  # It may be a stray, or a folder that leads to an output.
            after = ABSENT if self._outputs.exists(read.name) else FOLDER
            return is_changed and read.fingerprint == after
        if read.kind == reads.EXISTS:
            return read.fingerprint == (FOLDER if write.fingerprint == FOLDER else "file")
        if read.kind == reads.SIZE:
            return read.fingerprint == str(write.size)
        return read.kind == reads.FILE and read.fingerprint == write.fingerprint

    def would_undo(self, step: StepId, change: FileWrite) -> bool:
        """Whether a file that the step changed or removed would be put back for a step above."""
        if change.role not in (Role.REWRITTEN, Role.REMOVED):
            return False
        self.changed_names()
        maker = self._makers.get(change.name)
        return maker is not None and self._relation(step.node, maker) is Relation.ABOVE
