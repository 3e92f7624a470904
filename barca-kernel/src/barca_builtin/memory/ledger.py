"""A ledger in dictionaries, under one lock."""

from __future__ import annotations

import json
import os
from _thread import RLock
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from barca.errors import StorageError
from barca.records import SUMMARIES, Changes, RunFilter, StepId, StepStatus
from barca_builtin.memory.tables import Tables

if TYPE_CHECKING:
    from barca.maintenance import Contents, Removal
    from barca.records import Definition, Json, LogBlock, Result, RunRecord, StepRecord

_EVERY_RUN = RunFilter()


class MemoryLedger:
    def __init__(self) -> None:
        self.salt = os.urandom(16).hex()
        self._lock = RLock()
        self._revision = 0
        self._tables = Tables()
        self._leases: set[str] = set()

    def commit(self, changes: Changes) -> int:
        with self._lock:
            before, tables = self._revision, self._tables
            try:  # First, since it is all that can fail.
                runs = list(map(_detached, changes.runs))
                state = [
                    (table, key, None if value is None else json.dumps(value))
                    for table, entries in changes.state_changes(before).items()
                    for key, value in entries.items()
                ]
            except (TypeError, ValueError) as error:
                raise StorageError(f"the ledger failed: {error}", "Store only JSON.") from error
            for result in changes.results:
                tables.add_result(result)
            for result in changes.current:
                tables.make_current(result)
            for step, pin in changes.pins.items():
                tables.pin(step, pin)
            tables.add_history(runs, changes.steps, changes.logs, changes.definitions)
            for table, key, text in state:
                tables.put_state(table, key, text)
            self._revision += changes.raises_revision
            return before

    def close(self) -> None:
        pass

    # Results

    def revision(self) -> int:
        with self._lock:
            return self._revision

    def current(self, nodes: Sequence[str], keys: Sequence[str] | None = None) -> list[Result]:
        with self._lock:
            by_node = [self._tables.current.get(node, {}) for node in nodes]
            return [
                by_key[key]
                for by_key in by_node
                for key in (by_key if keys is None else keys)
                if key in by_key
            ]

    def pinned(self) -> list[Result]:
        with self._lock:
            return list(self._tables.pins.values())

    def results(
        self, node: str, cache_keys: Sequence[str], most_each: int | None = None
    ) -> list[Result]:
        with self._lock:
            stored = self._tables.results.get(node, {})
            return _newest_first(r for k in set(cache_keys) for r in stored.get(k, [])[:most_each])

    def history(self, node: str, key: str | None = None, limit: int = 100) -> list[Result]:
        with self._lock:
            groups = self._tables.results.get(node, {}).values()
            return _newest_first(r for group in groups for r in group if key in (None, r.key))[
                :limit
            ]

    def has_results(self, node: str) -> bool:
        with self._lock:
            return bool(self._tables.current.get(node))

    # State and definitions

    def state(self, table: str, keys: Sequence[str] | None = None) -> dict[str, Json]:
        with self._lock:
            entries = self._tables.state.get(table, {})
            wanted = entries if keys is None else keys
            return {key: json.loads(entries[key]) for key in wanted if key in entries}

    def lineages(self) -> dict[str, tuple[str, str]]:
        with self._lock:
            latest = [max(found.values()) for found in self._tables.definitions.values() if found]
            return {last.node: (last.definition, last.location) for last in latest}

    def definitions(self, node: str) -> list[Definition]:
        with self._lock:
            return sorted(self._tables.definitions.get(node, {}).values(), reverse=True)

    # Runs

    def runs(
        self, matching: RunFilter = _EVERY_RUN, limit: int | None = None, offset: int = 0
    ) -> list[RunRecord]:
        with self._lock:
            found = [run for run in reversed(self._tables.runs.values()) if matching.allows(run)]
        found.sort(key=lambda run: -run.started)
        return list(map(_detached, found[offset:][:limit]))

    def count_runs(self, matching: RunFilter = _EVERY_RUN) -> int:
        with self._lock:
            return sum(map(matching.allows, self._tables.runs.values()))

    def steps_of_run(
        self, run_id: str, limit: int | None = None, after: int | None = None
    ) -> list[StepRecord]:
        with self._lock:
            steps = sorted(self._tables.steps.get(run_id, {}).values())
        if after is None:
            return sorted(steps, key=lambda step: step.status != StepStatus.FAILED)[:limit]
        return [step for step in steps if step.seq > after][:limit]

    def steps_of_node(self, node: str, limit: int | None = None) -> list[StepRecord]:
        with self._lock:
            steps = [
                s for run in self._tables.steps.values() for s in run.values() if s.node == node
            ]
        return sorted(steps, key=lambda step: -step.started)[:limit]

    def logs(self, run_id: str, after: int = -1, limit: int | None = None) -> list[LogBlock]:
        with self._lock:
            blocks = self._tables.logs.get(run_id, {}).values()
            return sorted(block for block in blocks if block.seq > after)[:limit]

    # Leases

    def acquire(self, names: Sequence[str]) -> list[bool]:
        with self._lock:
            granted = []
            for name in names:
                granted.append(name not in self._leases)
                self._leases.add(name)
            return granted

    def release(self, names: Iterable[str]) -> None:
        with self._lock:
            self._leases.difference_update(names)

    def is_attached(self) -> bool:
        return True

    # Maintenance

    @contextmanager
    def contents(self, exclusive: bool = False) -> Iterator[Contents]:
        with self._lock:
            contents = self._tables.contents(self.salt, self._revision)
            if exclusive:
                yield contents
                return
        yield contents

    def remove(self, removal: Removal) -> None:
        with self._lock:
            tables = self._tables
            changed = {id.node for id in removal.results if tables.remove_result(id)}
            for node in changed:
                tables.put_state(SUMMARIES.name, node, None)
            self._revision += bool(changed)
            tables.remove_history(removal.runs, removal.definitions)
            for entry in removal.state:
                tables.put_state(entry.table, entry.key, None)

    def replace(self, contents: Contents) -> None:
        tables, pins = Tables(), set(contents.pins)
        current = set(contents.current)
        for result in sorted(contents.results, key=lambda result: -result.uid):
            tables.add_result(result)
            id = result.node, result.key, result.cache_key, result.uid
            if id in current:
                tables.make_current(result)
            if id in pins:
                tables.pin(StepId(result.node, result.key), result)
        tables.add_history(contents.runs, contents.steps, contents.logs, contents.definitions)
        for entry in contents.state:
            tables.put_state(entry.table, entry.key, entry.json)
        with self._lock:
            self._tables, self.salt, self._revision = tables, contents.salt, contents.revision

    def size(self) -> int:
        return 0

    def check(self) -> None:
        pass

    def compact(self) -> None:
        pass


def _newest_first(results: Iterable[Result]) -> list[Result]:
    return sorted(results, key=lambda result: -result.uid)


def _detached(run: RunRecord) -> RunRecord:
    """The run as a database would give it back, sharing nothing that can be changed."""
    return run._replace(detail=json.loads(json.dumps(run.detail)))
