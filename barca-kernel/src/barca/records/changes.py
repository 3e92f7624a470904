"""What a run hands to the ledger in one commit."""

from __future__ import annotations

from typing import TypeVar

from barca.records.history import LogBlock, RunRecord, StepRecord
from barca.records.results import Definition, Json, Result, StepId
from barca.records.state import StateTable
from barca.records.tables import SUMMARIES, Summary

T = TypeVar("T")


class Changes:
    """What one transaction adds to the ledger."""

    def __init__(self) -> None:
        self.results: list[Result] = []
        # Each becomes its step's current result, and is stored again if `gc` has just removed it.
        self.current: list[Result] = []
        self.pins: dict[StepId, Result | None] = {}  # The same for pins. None lifts one.
        self.runs: list[RunRecord] = []
        self.steps: list[StepRecord] = []
        self.logs: list[LogBlock] = []
        self.definitions: list[Definition] = []
        self.state: dict[str, dict[str, Json]] = {}  # By table and key. None deletes.
        # A summary covers all of a node's keys, so it is kept only if the ledger is still at the
        # revision that it was worked out from.
        self.summaries: dict[str, Summary] = {}
        self.summaries_revision = -1

    def put(self, table: StateTable[T], key: str, entry: T | None) -> None:
        self.state.setdefault(table.name, {})[key] = table.encode(entry)

    @property
    def raises_revision(self) -> bool:
        return bool(self.current or self.pins)

    def state_changes(self, revision: int) -> dict[str, dict[str, Json]]:
        """What a ledger is to apply in place of `state`, given its revision before the commit."""
        summaries: dict[str, Json] = {r.node: None for r in self.current if r.key}
        summaries.update({step.node: None for step in self.pins})
        if revision == self.summaries_revision:
            summaries.update({node: SUMMARIES.encode(s) for node, s in self.summaries.items()})
        if not summaries:
            return self.state
        return {**self.state, SUMMARIES.name: {**self.state.get(SUMMARIES.name, {}), **summaries}}

    def __bool__(self) -> bool:
        results = self.results or self.current or self.pins or self.summaries
        return bool(
            results or self.steps or self.logs or self.runs or self.state or self.definitions
        )
