"""The `Ledger` protocol, answered from the tables in memory."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from barca.config import Config
from barca.errors import StorageError
from barca.maintenance import Contents, Removal
from barca.protocols import Ledger
from barca.records import (
    Changes,
    Definition,
    Json,
    LogBlock,
    Result,
    RunFilter,
    RunRecord,
    StepRecord,
    StepStatus,
)
from barca_jsonl.commits import Commit
from barca_jsonl.file import CommitFile
from barca_jsonl.leases import FileLeases
from barca_jsonl.tables import without

ANY_RUN = RunFilter()


def open_ledger(config: Config, create: bool) -> Ledger | None:
    folder = Path(config.state, "jsonl")
    if create:
        config.make_state()
        folder.mkdir(exist_ok=True)
    return JsonlLedger(folder) if folder.exists() else None


class JsonlLedger:
    def __init__(self, folder: Path) -> None:
        self.file = CommitFile(folder)
        with self.file.reading() as tables:
            self.salt = tables.salt
            self.leases = FileLeases(folder)

    def commit(self, changes: Changes) -> int:
        with self.file.reading() as tables:
            try:
                self.file.append(Commit.of(changes, tables.salt, tables.revision))
            except (TypeError, ValueError) as error:
                remedy = "Keep only JSON in state tables."
                raise StorageError(f"a commit cannot be stored: {error}", remedy) from error
            return tables.revision  # The new line is not read yet.

    def close(self) -> None:
        self.leases.close()
        self.file.file.close()

    # Results

    def revision(self) -> int:
        with self.file.reading() as tables:
            self.salt = tables.salt
            return tables.revision

    def current(self, nodes: Sequence[str], keys: Sequence[str] | None = None) -> list[Result]:
        with self.file.reading() as tables:
            return [
                tables.results[node][tables.current[node][key]]
                for node in set(nodes)
                for key in (tables.current[node] if keys is None else set(keys))
                if key in tables.current[node]
            ]

    def pinned(self) -> list[Result]:
        with self.file.reading() as tables:
            return [tables.results[pin.node][pin] for pin in tables.pins.values()]

    def results(
        self, node: str, cache_keys: Sequence[str], most_each: int | None = None
    ) -> list[Result]:
        wanted, seen, found = set(cache_keys), Counter[str](), []
        for result in self.newest_first(node):
            seen[result.cache_key] += 1
            if result.cache_key in wanted and (
                most_each is None or seen[result.cache_key] <= most_each
            ):
                found.append(result)
        return found

    def history(self, node: str, key: str | None = None, limit: int | None = 100) -> list[Result]:
        return [result for result in self.newest_first(node) if key in (None, result.key)][:limit]

    def newest_first(self, node: str) -> list[Result]:
        with self.file.reading() as tables:
            return sorted(tables.results[node].values(), key=lambda each: each.uid, reverse=True)

    def has_results(self, node: str) -> bool:
        with self.file.reading() as tables:
            return bool(tables.current[node])

    # Definitions

    def lineages(self) -> dict[str, tuple[str, str]]:
        with self.file.reading() as tables:
            oldest_first = sorted(tables.definitions.values(), key=lambda each: each.uid)
        return {each.node: (each.definition, each.location) for each in oldest_first}

    def definitions(self, node: str) -> list[Definition]:
        with self.file.reading() as tables:
            found = [each for each in tables.definitions.values() if each.node == node]
        return sorted(found, key=lambda each: each.uid, reverse=True)

    # Runs

    def runs(
        self, matching: RunFilter = ANY_RUN, limit: int | None = None, offset: int = 0
    ) -> list[RunRecord]:
        with self.file.reading() as tables:
            found = [run for run in tables.runs.values() if matching.allows(run)]
        return sorted(found, key=lambda run: run.started, reverse=True)[offset:][:limit]

    def count_runs(self, matching: RunFilter = ANY_RUN) -> int:
        return len(self.runs(matching))

    def steps_of_run(
        self, run_id: str, limit: int | None = None, after: int | None = None
    ) -> list[StepRecord]:
        with self.file.reading() as tables:
            steps = sorted(tables.steps[run_id].values(), key=lambda step: step.seq)
        if after is None:
            return sorted(steps, key=lambda step: step.status is not StepStatus.FAILED)[:limit]
        return [step for step in steps if step.seq > after][:limit]

    def steps_of_node(self, node: str, limit: int | None = None) -> list[StepRecord]:
        with self.file.reading() as tables:
            found = [s for steps in tables.steps.values() for s in steps.values() if s.node == node]
        return sorted(found, key=lambda step: step.started, reverse=True)[:limit]

    def logs(self, run_id: str, after: int = -1, limit: int | None = None) -> list[LogBlock]:
        with self.file.reading() as tables:
            found = [block for block in tables.logs[run_id].values() if block.seq > after]
        return sorted(found, key=lambda block: block.seq)[:limit]

    # State tables

    def state(self, table: str, keys: Sequence[str] | None = None) -> dict[str, Json]:
        with self.file.reading() as tables:
            entries = tables.state[table]
            wanted = entries if keys is None else keys
            return {key: json.loads(entries[key]) for key in wanted if key in entries}

    # Leases

    def acquire(self, names: Sequence[str]) -> list[bool]:
        with self.file.reading():
            return self.leases.acquire(names)

    def release(self, names: Iterable[str]) -> None:
        if self.is_attached():
            with self.file.reading():
                self.leases.release(names)

    def is_attached(self) -> bool:
        return self.leases.path.exists()

    # Maintenance

    @contextmanager
    def contents(self, exclusive: bool = False) -> Iterator[Contents]:
        with ExitStack() as lock:
            with self.file.storage_errors():  # An error in the caller's block is not the ledger's.
                lock.enter_context(self.file.locked())
            with self.file.reading() as tables:
                contents = tables.contents()
            if not exclusive:
                lock.close()
            yield contents

    def remove(self, removal: Removal) -> None:
        with self.contents(exclusive=True) as contents:
            self.replace(without(contents, removal))

    def replace(self, contents: Contents) -> None:
        self.file.rewrite(Commit(contents))
        self.salt = contents.salt

    def size(self) -> int:
        return self.file.path.stat().st_size

    def check(self) -> None:
        JsonlLedger(self.file.folder).close()  # Opening it checks every line.

    def compact(self) -> None:
        self.remove(Removal())
