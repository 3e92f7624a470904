"""The plugins that take part in a run, and what it offers them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, TypeVar

from barca.records import StateStore
from barca.tuples import NamedTuple

if TYPE_CHECKING:
    from barca.config import Config
    from barca.jobs import Call, Failure, Outcome
    from barca.model import NodeSpec
    from barca.protocols.ledger import Ledger
    from barca.reads import World
    from barca.records import (
        Effects,
        Read,
        Result,
        StateTable,
        StepId,
    )
    from barca.runs import Cause, NodeReport, Plan
    from barca.values import ArtifactStore

T = TypeVar("T")


class State(StateStore, Protocol):
    """The ledger's state tables with one run's own changes, which are committed with its results."""

    def put(self, table: StateTable[T], key: str, entry: T | None) -> None: ...


class RunContext(Protocol):
    """What a run offers the plugins that take part in it. All of it is for the run's own thread."""

    @property
    def run_id(self) -> str: ...
    @property
    def plan(self) -> Plan: ...
    @property
    def config(self) -> Config: ...
    @property
    def ledger(self) -> Ledger: ...
    @property
    def state(self) -> State: ...
    @property
    def world(self) -> World: ...
    @property
    def artifacts(self) -> ArtifactStore: ...
    @property
    def is_busy(self) -> bool:
        """Whether any job is running."""

    @property
    def now(self) -> Callable[[], float]:
        """The kernel's clock."""

    def warn(self, kind: str, node: str, message: str) -> None:
        """A run keeps one warning of a kind for each node."""

    def call(self, step: StepId, call: Call, then: Callable[[Outcome], None], /) -> None:
        """Have a worker make a call, which may load that step's result and may write files."""

    def fail(self, step: StepId, failure: Failure, /) -> None:
        """Fail the run for something that followed a step. Its result stands."""


class Followup(Protocol):
    """Work that follows a node's steps, and that its consumers wait for. Sinks are written so."""

    def concerns(self, node: NodeSpec) -> bool: ...

    def start(self, node: NodeReport, done: Callable[[], None]) -> None:
        """Its steps are all settled. Call `done` once, now or from `RunContext.call`'s `then`."""


class Admission(Protocol):
    """Makes batches wait for something other than a free worker. Other nodes pass those that wait."""

    def admit(self, node: NodeSpec) -> bool:
        """Whether a batch of this node may start now. It is asked again until it says yes."""

    def release(self, node: NodeSpec) -> None:
        """A batch that it admitted has ended."""

    def concerns(self, node: NodeSpec) -> bool: ...

    def close(self) -> None:
        """The run has ended: give up all that is still held."""


class Wanted(NamedTuple):
    """A step that has no result to be served."""

    cache_key: str
    basis: str
    cache_key_with: Callable[[Callable[[str], str]], str]  # Given other digests of variables.
    takes_any: bool  # It is pinned, so a stale result will do.
    takes_trials: bool


class Fallback(Protocol):
    """Results from elsewhere, for one run."""

    def find(
        self,
        node: NodeSpec,
        wanted: Mapping[str, Wanted],
        stands: Callable[[Result], bool],
        is_kept: bool,
    ) -> Mapping[str, Result]:
        """By key, as this ledger would have them. With `is_kept`, their files are here too."""

    def close(self) -> None: ...


class Tracker(Protocol):
    """Judges, for one run, what steps have read and written."""

    def problems(self, node: NodeSpec, result: Result) -> Iterator[Cause]:
        """Each reason why the result no longer stands."""

    def summarize(
        self, node: NodeSpec, results: Sequence[Result], earlier: Sequence[Read]
    ) -> Sequence[Read] | None:
        """Reads that stand for these results and an earlier summary; None if each needs a check."""

    def summary_holds(self, node: NodeSpec, reads: Sequence[Read]) -> bool: ...

    def has_to_put_back(self, result: Result) -> bool:
        """The result is about to be served. Whether anything that its step wrote is out of place.

        In a dry run it is False, and later reads are judged as if that had been put back.
        """

    def can_put_back(self, result: Result) -> bool:
        """False if some of what its step wrote can be brought back only by running it again."""

    def put_back(self, result: Result) -> str:
        """The step's lease is held now. Returns why it could not be done, or ""."""

    def waits_for(self) -> str:
        """The run has work. What it has to wait for before it starts any, or "".

        It is asked until it says "". After a wait, the run decides all again.
        """

    def go_on_from(self, last: Result) -> str:
        """Its step is about to get this result as `last_result()`, and to add to what that wrote.

        Returns why it cannot, as in "has lost its file a.csv", or "".
        """

    def before_attempts(self, steps: Mapping[StepId, Result | None]) -> bool:
        """These steps, with these current results, start when it returns.

        False says that a step above them has to run first, and the run is to decide all again.
        A dry run asks too, of the steps that it would start, and nothing may then be changed.
        """

    def record(self, step: StepId, outcome: Outcome, overlapped: bool) -> Effects:
        """Take in an attempt, even a failed one. `overlapped` says that other jobs ran beside it."""

    def overtaken(self) -> Collection[StepId]:
        """Every step is settled. These have to be decided again, for what was written since."""

    def commit(self) -> None:
        """The run's results are about to be committed."""

    def close(self) -> None: ...

    def advice(self, current: Result) -> str:
        """A remedy for a failed attempt at a step that has this result, if it knows one."""

    def world_changed(self) -> None:
        """A job has run, and may have written anything."""
