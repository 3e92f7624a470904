"""What the memory ledger holds, indexed for the questions that runs ask."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from typing import TYPE_CHECKING

from barca.records import StepId

if TYPE_CHECKING:
    from barca.maintenance import Contents, ResultId
    from barca.records import Definition, LogBlock, Result, RunRecord, StepRecord


def _identity(definition: Definition) -> str:
    return f"{definition.uid} {definition.definition} {definition.location}"


class Tables:
    def __init__(self) -> None:
        self.results: dict[
            str, dict[str, list[Result]]
        ] = {}  # By node and cache key, newest first.
        self.current: dict[str, dict[str, Result]] = {}  # By node and key.
        self.pins: dict[StepId, Result] = {}
        self.runs: dict[str, RunRecord] = {}
        self.steps: dict[str, dict[int, StepRecord]] = {}  # By run and `seq`.
        self.logs: dict[str, dict[int, LogBlock]] = {}
        self.definitions: dict[str, dict[str, Definition]] = {}  # By node and `_identity`.
        self.state: dict[str, dict[str, str]] = {}  # By table and key, as JSON.

    def _find(self, id: Result | ResultId) -> tuple[list[Result], int, bool]:
        """The list that a result belongs in, its place there, and whether it is there."""
        group = self.results.setdefault(id.node, {}).setdefault(id.cache_key, [])
        place = bisect_left(group, -id.uid, key=lambda result: -result.uid)
        return group, place, place < len(group) and group[place].uid == id.uid

    def add_result(self, result: Result) -> None:
        group, place, is_there = self._find(result)
        if not is_there:
            group.insert(place, result)

    def make_current(self, result: Result) -> None:
        self.add_result(result)
        self.current.setdefault(result.node, {})[result.key] = result

    def pin(self, step: StepId, result: Result | None) -> None:
        if result:
            self.add_result(result)
            self.pins[step] = result
        else:
            self.pins.pop(step, None)

    def remove_result(self, id: ResultId) -> bool:
        """Whether it was current or pinned."""
        group, place, is_there = self._find(id)
        if not is_there:
            return False
        result, step = group.pop(place), StepId(id.node, id.key)
        if was_current := self.current.get(id.node, {}).get(id.key) == result:
            del self.current[id.node][id.key]
        if was_pinned := self.pins.get(step) == result:
            del self.pins[step]
        return was_current or was_pinned

    def add_history(
        self,
        runs: Iterable[RunRecord],
        steps: Iterable[StepRecord],
        logs: Iterable[LogBlock],
        definitions: Iterable[Definition],
    ) -> None:
        self.runs.update({run.run_id: run for run in runs})
        for step in steps:
            self.steps.setdefault(step.run_id, {}).setdefault(step.seq, step)
        for block in logs:
            self.logs.setdefault(block.run_id, {}).setdefault(block.seq, block)
        for definition in definitions:
            self.definitions.setdefault(definition.node, {})[_identity(definition)] = definition

    def remove_history(self, runs: Iterable[str], definitions: Iterable[Definition]) -> None:
        for run_id in runs:
            for by_run in self.runs, self.steps, self.logs:
                by_run.pop(run_id, None)
        for definition in definitions:
            self.definitions.get(definition.node, {}).pop(_identity(definition), None)

    def put_state(self, table: str, key: str, text: str | None) -> None:
        if text is None:
            self.state.get(table, {}).pop(key, None)
        else:
            self.state.setdefault(table, {})[key] = text

    def contents(self, salt: str, revision: int) -> Contents:
        from barca.maintenance import Contents, ResultId, StateEntry

        groups = [
            group for by_cache_key in self.results.values() for group in by_cache_key.values()
        ]
        return Contents(
            salt,
            revision,
            results=[result for group in groups for result in group],
            current=[ResultId.of(r) for by_key in self.current.values() for r in by_key.values()],
            pins=list(map(ResultId.of, self.pins.values())),
            runs=list(self.runs.values()),
            steps=[step for by_seq in self.steps.values() for step in by_seq.values()],
            logs=[block for by_seq in self.logs.values() for block in by_seq.values()],
            definitions=[
                each for of_node in self.definitions.values() for each in of_node.values()
            ],
            state=[
                StateEntry(table, key, text)
                for table, entries in self.state.items()
                for key, text in entries.items()
            ],
        )
