"""Records as rows of the present store format. `schema.py` declares the tables."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from barca.errors import StorageError, UsageError
from barca.records import Blob, Json, Result, RunRecord, RunStatus, StepRecord, StepStatus

FORMAT = 2  # How many migrations `schema.py` has.
Row = Sequence[Any]  # As a database driver takes and gives it.
Status = TypeVar("Status", RunStatus, StepStatus)

# Each table's columns, in the order of its record's fields.
COLUMNS = {
    "meta": "salt, revision",
    "results": "node, key, run_hash, uid, definition, basis, version, content, "
    "format, digest, size, data, created, run_id, reads, writes, params, notes",
    "heads": "node, key, run_hash, uid",
    "pins": "node, key, run_hash, uid",
    "definitions": "node, uid, definition, location, line, kind, body, helpers, source, created",
    "runs": "run_id, command, target, job, status, triggered_by, started, elapsed, "
    "steps_total, steps_executed, steps_cached, attempts, error, failed_node, detail",
    "steps": "run_id, seq, node, key, status, detail, run_hash, attempts, started, elapsed, "
    "error, traceback, import_seconds",
    "logs": "run_id, seq, node, key, stream, ts, text",
    "notes": "space, name, value",
}
DROP_STATE = "DELETE FROM notes WHERE space = ? AND name = ?"
RAISE_REVISION = "UPDATE meta SET revision = revision + 1"
PAGE = 500  # How many rows are read at a time, where there may be too many to hold at once.

if TYPE_CHECKING:

    class Cursor(Protocol):
        @property
        def rowcount(self) -> int: ...
        def __iter__(self) -> Iterator[Row]: ...
        def fetchall(self) -> list[Row]: ...
        def fetchmany(self, size: int, /) -> list[Row]: ...

    class Connection(Protocol):
        """It is in autocommit mode, and takes `?` for a value."""

        def execute(self, sql: str, values: Row = (), /) -> Cursor: ...
        def executemany(self, sql: str, rows: Iterable[Row], /) -> Cursor: ...
        def close(self) -> None: ...


class Garbled(Exception):
    """The database holds something that Barca cannot have written."""


def parse(text: str) -> Json:
    try:
        return json.loads(text)  # type: ignore[no-any-return]
    except ValueError as error:
        raise Garbled(f"a record is garbled: {error}") from error


def readable(found: int, place: str) -> int:
    """The format that a store was found to have, unless it is a later one than this."""
    if found > FORMAT:
        raise StorageError(
            f"{place} has store format {found}, and this version of Barca reads up to {FORMAT}",
            "Upgrade Barca. The store has not been touched.",
        )
    return found


def too_old(place: str) -> UsageError:
    """For a store that may only be read."""
    return UsageError(
        f"{place} has an earlier store format, and deferring to it must not change it",
        "Run any command of this version of Barca in that environment, which upgrades it.",
    )


def marks(count: int) -> str:
    return ",".join("?" * count)


def select(table: str) -> str:
    return f"SELECT {COLUMNS[table]} FROM {table}"


@cache
def insert(table: str) -> str:
    return f"INSERT INTO {table} ({COLUMNS[table]}) VALUES ({marks(COLUMNS[table].count(',') + 1)})"


# A run converts thousands of results, so these two spell out the fields rather than look them up.


def result_rows(results: Iterable[Result]) -> list[Row]:
    return [
        (node, key, cache_key, uid, definition, basis, version, content,
         format, digest, size, data, created, run_id, reads, writes, params, notes)
        for node, key, cache_key, uid, definition, basis, version, content,
            (format, digest, size, data), created, run_id, reads, writes, params, notes in results
    ]  # fmt: skip


def as_results(rows: Iterable[Row]) -> list[Result]:
    new = tuple.__new__
    return [
        new(Result, (node, key, cache_key, uid, definition, basis, version, content,
                     new(Blob, (format, digest, size, data)), created, run_id, reads, writes, params,
                     notes))
        for node, key, cache_key, uid, definition, basis, version, content,
            format, digest, size, data, created, run_id, reads, writes, params, notes in rows
    ]  # fmt: skip


class _Statuses(dict[str, Status]):
    """An enum's members by value, which is quicker than calling it."""

    def __missing__(self, text: str) -> Status:
        raise Garbled(f"a record has the status {text!r}")


RUN_STATUSES = _Statuses({str(status): status for status in RunStatus})
STEP_STATUSES = _Statuses({str(status): status for status in StepStatus})


def run_rows(runs: Iterable[RunRecord]) -> list[Row]:
    """A status goes in as plain text, since psycopg would store an enum's name."""
    return [
        (run_id, command, target, job, str(status), *rest, json.dumps(detail))
        for run_id, command, target, job, status, *rest, detail in runs
    ]


def as_runs(rows: Iterable[Row]) -> list[RunRecord]:
    make = RunRecord._make
    return [
        make((run_id, command, target, job, RUN_STATUSES[status], *rest, parse(detail or "{}")))
        for run_id, command, target, job, status, *rest, detail in rows
    ]


def as_entries(rows: Iterable[Row]) -> list[tuple[str, Json]]:
    """A state table's keys and values."""
    return [(key, parse(text)) for key, text in rows]


def step_rows(steps: Iterable[StepRecord]) -> list[Row]:
    return [
        (run_id, seq, node, key, str(status), *rest)
        for run_id, seq, node, key, status, *rest in steps
    ]


def as_steps(rows: Iterable[Row]) -> list[StepRecord]:
    return [
        StepRecord._make((run_id, seq, node, key, STEP_STATUSES[status], *rest))
        for run_id, seq, node, key, status, *rest in rows
    ]
