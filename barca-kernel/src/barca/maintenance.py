"""What `barca.protocols.Maintenance` works with. No run needs it, so import this module late."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar

from barca.records import Definition, LogBlock, Result, RunRecord, StepRecord
from barca.tuples import NamedTuple

T = TypeVar("T")


class ResultId(NamedTuple):
    node: str
    key: str
    cache_key: str
    uid: int

    @classmethod
    def of(cls, result: Result) -> ResultId:
        return cls(result.node, result.key, result.cache_key, result.uid)


class StateEntry(NamedTuple):
    table: str
    key: str
    json: str  # Its value as text, so that even a garbled one can be copied and reported.


class Stream(Generic[T]):
    """Records that may be too many to hold. `read` is called each time they are gone through."""

    def __init__(self, read: Callable[[], Iterator[T]]) -> None:
        self._read = read

    def __iter__(self) -> Iterator[T]:
        return self._read()


class Contents(NamedTuple):
    """All that a ledger holds. Each part is in any order, and can be gone through many times."""

    salt: str
    revision: int
    results: Iterable[Result]
    current: Iterable[ResultId]
    pins: Iterable[ResultId]
    runs: Iterable[RunRecord]
    steps: Iterable[StepRecord]
    logs: Iterable[LogBlock]
    definitions: Iterable[Definition]
    state: Iterable[StateEntry]


class Removal(NamedTuple):
    """What one transaction takes out of the ledger. What is not there is passed over."""

    results: Sequence[ResultId] = ()
    runs: Sequence[str] = ()  # By id. Their steps and logs go with them.
    definitions: Sequence[Definition] = ()
    state: Sequence[StateEntry] = ()  # Only the table and the key count.


class _Leases(Protocol):
    def acquire(self, names: Sequence[str]) -> list[bool]: ...
    def release(self, names: Iterable[str]) -> None: ...


@contextmanager
def turn(ledger: _Leases) -> Iterator[None]:
    """One `gc`, backup, restore, `pin` or the like at a time. Runs go on meanwhile."""
    while not ledger.acquire(["maintenance"])[0]:
        time.sleep(0.05)
    try:
        yield
    finally:
        ledger.release(["maintenance"])
