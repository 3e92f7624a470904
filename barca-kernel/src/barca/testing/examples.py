"""Records for the ledger's contract suites."""

from __future__ import annotations

from barca.protocols import Ledger
from barca.records import (
    Blob,
    Changes,
    Definition,
    LogBlock,
    Result,
    RunRecord,
    RunStatus,
    StepRecord,
    StepStatus,
    Summary,
)

AWKWARD = 'it\'s "100%" of ?_\\ %s :é漢🙂; --'
SUMMARY = Summary(
    "of", "version", [["file", "a.csv", "digest", None]], covered=[[0, 3]], inputs=[], log=[]
)


def result(node: str = "a", key: str = "", uid: int = 1, cache_key: str = "") -> Result:
    return Result(
        node, key, cache_key or f"cache key {key} {uid}", uid, "definition", "basis", "version",
        "content", Blob("json", "digest", 1, b"1"), 1.5, "run",
    )  # fmt: skip


def run(run_id: str = "run", started: float = 1.5, job: str = "all") -> RunRecord:
    return RunRecord(run_id, "get", None, job, RunStatus.RUNNING, "manual", started)


def step(run_id: str, seq: int, node: str, status: StepStatus = StepStatus.RAN) -> StepRecord:
    times = float(seq), 0.5
    return StepRecord(run_id, seq, node, "", status, "why", "cache key", 1, *times, "", "", 0.25)


def log(run_id: str, seq: int, text: str = "line\n") -> LogBlock:
    return LogBlock(run_id, seq, "a", "", "stdout", 1.5, text)


def definition(node: str, uid: int, hash: str = "hash", location: str = "a.py:a") -> Definition:
    return Definition(node, uid, hash, location, 3, "asset", "body", "helpers", AWKWARD, 1.5)


def commit(ledger: Ledger, **fields: object) -> int:
    """Commit a `Changes` that has these attributes."""
    changes = Changes()
    assert fields.keys() <= vars(changes).keys()
    vars(changes).update(fields)
    return ledger.commit(changes)


def record(ledger: Ledger, *results: Result, **fields: object) -> int:
    """Commit new results, each as its step's current one."""
    return commit(ledger, results=list(results), current=list(results), **fields)
