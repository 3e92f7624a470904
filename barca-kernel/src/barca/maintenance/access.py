"""What all maintenance needs: the ledger's tables, a turn at them, and who else is at work."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from barca.engine.run import run_claim
from barca.errors import UsageError
from barca.protocols import Ledger
from barca.storage.ledger import SqlLedger

_CLAIM = "maintenance"
_BATCH = 5000


def tables_of(ledger: Ledger) -> SqlLedger:
    if not isinstance(ledger, SqlLedger):
        raise UsageError(
            "this store's ledger is not built on SqlLedger, so Barca cannot maintain it",
            "Use the tools of the store's own database.",
        )
    return ledger


def is_empty(ledger: Ledger) -> bool:
    return not (ledger.revision() or ledger.count_runs())


@contextmanager
def turn(ledger: Ledger) -> Iterator[None]:
    """One gc, backup or restore at a time. Runs go on meanwhile."""
    while not ledger.claim([_CLAIM])[0]:
        time.sleep(0.05)
    try:
        yield
    finally:
        ledger.release([_CLAIM])


def live_runs(ledger: Ledger) -> dict[str, float]:
    """When each run that is in progress started."""
    live = {}
    for row in ledger.runs(status=["running"]):
        if ledger.claim([claim := run_claim(row["run_id"])])[0]:
            ledger.release([claim])
        else:
            live[row["run_id"]] = row["started"]
    return live


def batches(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """Each is quick to write, so that no run waits long for the ledger."""
    return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))


def pages(connection: Any, sql: str) -> Iterator[list[Any]]:
    """The rows of a query that may be too many to hold at once."""
    cursor = connection.execute(sql)
    while rows := cursor.fetchmany(500):
        yield rows
