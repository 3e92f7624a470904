"""What the commits so far add up to, in memory."""

from collections import defaultdict

from barca.maintenance import Contents, Removal, ResultId, StateEntry
from barca.records import SUMMARIES, Definition, LogBlock, Result, RunRecord, StepId, StepRecord
from barca_jsonl.commits import Commit


class Tables:
    def __init__(self) -> None:
        self.salt, self.revision = "", 0
        self.results: dict[str, dict[ResultId, Result]] = defaultdict(dict)  # By node.
        self.current: dict[str, dict[str, ResultId]] = defaultdict(dict)  # By node and key.
        self.pins: dict[StepId, ResultId] = {}
        self.runs: dict[str, RunRecord] = {}
        self.steps: dict[str, dict[int, StepRecord]] = defaultdict(dict)  # By run and `seq`.
        self.logs: dict[str, dict[int, LogBlock]] = defaultdict(dict)
        self.definitions: dict[object, Definition] = {}
        self.state: dict[str, dict[str, str]] = defaultdict(dict)  # JSON, by table and key.

    def apply(self, commit: Commit) -> None:
        added = commit.added
        self.salt, self.revision = added.salt, added.revision
        for result in added.results:
            self.results[result.node].setdefault(ResultId.of(result), result)
        for current in added.current:
            self.current[current.node][current.key] = current
        for pin in added.pins:
            self.pins[StepId(pin.node, pin.key)] = pin
        for unpinned in commit.unpinned:
            self.pins.pop(unpinned, None)
        for run in added.runs:
            self.runs[run.run_id] = run
        for step in added.steps:
            self.steps[step.run_id].setdefault(step.seq, step)
        for block in added.logs:
            self.logs[block.run_id].setdefault(block.seq, block)
        for definition in added.definitions:
            self.definitions.setdefault(identity(definition), definition)
        for entry in added.state:
            if entry.json == "null":
                self.state[entry.table].pop(entry.key, None)
            else:
                self.state[entry.table][entry.key] = entry.json

    def contents(self) -> Contents:
        return Contents(
            salt=self.salt,
            revision=self.revision,
            results=[result for each in self.results.values() for result in each.values()],
            current=[current for each in self.current.values() for current in each.values()],
            pins=list(self.pins.values()),
            runs=list(self.runs.values()),
            steps=[step for each in self.steps.values() for step in each.values()],
            logs=[block for each in self.logs.values() for block in each.values()],
            definitions=list(self.definitions.values()),
            state=[
                StateEntry(table, key, json)
                for table, entries in self.state.items()
                for key, json in entries.items()
            ],
        )


def identity(definition: Definition) -> object:
    return definition.node, definition.uid, definition.definition, definition.location


def without(held: Contents, removal: Removal) -> Contents:
    results, runs = set(removal.results), set(removal.runs)
    definitions = {identity(definition) for definition in removal.definitions}
    bereft = {result.node for result in (*held.current, *held.pins) if result in results}
    state = {(entry.table, entry.key) for entry in removal.state}
    state |= {(SUMMARIES.name, node) for node in bereft}
    return held._replace(
        revision=held.revision + bool(bereft),
        results=[result for result in held.results if ResultId.of(result) not in results],
        current=[result for result in held.current if result not in results],
        pins=[result for result in held.pins if result not in results],
        runs=[run for run in held.runs if run.run_id not in runs],
        steps=[step for step in held.steps if step.run_id not in runs],
        logs=[block for block in held.logs if block.run_id not in runs],
        definitions=[each for each in held.definitions if identity(each) not in definitions],
        state=[entry for entry in held.state if (entry.table, entry.key) not in state],
    )
