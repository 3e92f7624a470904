"""Finds the steps of a run that were decided, or ran, before a write that counts against them."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from barca import reads
from barca.records import Read, Result, StepId, Write
from barca.tuples import NamedTuple
from barca_builtin.tracking.listings import glob_folder

if TYPE_CHECKING:
    from barca_builtin.tracking.judging import Judge
    from barca_builtin.tracking.parts import Parts


class Start(NamedTuple):
    """How things stood when an attempt was sent to a worker."""

    position: int = 0  # The latest attempt that had ended.
    stamps: Mapping[str, str] = {}  # Of each known database.
    serial: int = 0  # How many writes this run had taken in.


class Vouched(NamedTuple):
    """What a step of this run rests on."""

    reads_json: str
    writes_json: str
    serial: int  # How many writes the run had taken in by then.
    result: Result | None = None  # If it was served from the cache.


class Overtaking:
    def __init__(self, parts: Parts, judge: Judge) -> None:
        self._parts, self._judge = parts, judge
        self.serial = 0
        self.vouched: dict[StepId, Vouched] = {}
        self._written: dict[str, dict[str, int]] = {}  # By path and node: the serial of the write.
        self._written_in: dict[str, dict[str, int]] = {}  # The same by folder.
        self._writers: set[str] = set()
        self._touched: dict[tuple[str, str, int], tuple[list[Read], bool]] = {}

    def wrote(self, node: str, names: Iterable[str]) -> None:
        self.serial += 1
        self._writers.add(node)
        for name in names:
            self._written.setdefault(name, {})[node] = self.serial
            self._written_in.setdefault(os.path.dirname(name) or ".", {})[node] = self.serial

    def overtaken(self) -> Iterator[StepId]:
        if self._parts.has("databases"):
            self._parts.table_reads.come_to_rest()
        self._touched.clear()
        for step, vouched in self.vouched.items():
            if vouched.serial < self.serial and self._writers != {step.node}:
                if self._is_overtaken(step, vouched):
                    yield step

    def _is_overtaken(self, step: StepId, vouched: Vouched) -> bool:
        touched, is_single_use = self._touched_reads(step.node, vouched)
        writes = list(map(Write._make, _parsed(vouched.writes_json)))
        is_overwritten = any(self._is_touched(step.node, write, vouched.serial) for write in writes)
        if touched and is_single_use:
            return True  # It may have read a file half written, even if that is now as it was.
        if touched or is_overwritten:
            return any(self._judge.problems(step, touched, writes, vouched.result))
        return False

    def _touched_reads(self, node: str, vouched: Vouched) -> tuple[list[Read], bool]:
        """With whether the result is good for one run only. Many keys have the same answer."""
        if (question := (node, vouched.reads_json, vouched.serial)) not in self._touched:
            stored = map(Read._make, _parsed(vouched.reads_json))
            found = list(self._parts.read_sets.expanded(stored))
            touched = [read for read in found if self._is_touched(node, read, vouched.serial)]
            self._touched[question] = touched, any(read.kind == reads.ONCE for read in found)
        return self._touched[question]

    def _is_touched(self, node: str, effect: Read | Write, serial: int) -> bool:
        from barca_builtin.tracking.ordering import Relation

        if effect.kind == reads.GLOB:
            top = glob_folder(effect.name).removeprefix(".")
            found = [by for folder, by in self._written_in.items() if folder.startswith(top)]
        else:
            written = self._written_in if effect.kind == reads.LISTING else self._written
            found = [written.get(effect.name, {})]
        relation, counted = self._parts.ordering.relation, (Relation.ABOVE, Relation.UNORDERED)
        return any(
            at > serial and relation(node, id) in counted for by in found for id, at in by.items()
        )


def _parsed(text: str) -> Sequence[Sequence[object]]:
    return json.loads(text or "[]")  # type: ignore[no-any-return]
