"""Where each node and each step of a run stands."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from barca.digests import digest
from barca.engine import make
from barca.engine.deciding.decide import Decision, PlannedNode
from barca.records import StepId, StepStatus
from barca.runs import SEVERITY
from barca.tuples import NamedTuple

if TYPE_CHECKING:
    from barca.axes import Axis, Listed, Places
    from barca.engine.partitioning.grid import Grid
    from barca.jobs import Outcome
    from barca.keys import KeyValue
    from barca.model import Edge, Grouping
    from barca.records import Result
    from barca.rules import Lookup, Span
    from barca.runs import Cause, Trial

_UNDECIDED = Decision(None)


class Restart(Exception):
    """What the walk has decided no longer stands, so it has to be decided again."""


class NotYet(Exception):
    """A worker is finding something out about keys, or a step that they come from has not ended."""


class Step:
    # There may be a million. A dict each would take three times the memory.
    __slots__ = (
        "attempts", "call", "current", "decision", "elapsed", "epoch", "followers", "is_recorded",
        "key", "node", "outcome", "place", "result", "sources", "status", "values", "waiting",
    )  # fmt: skip

    def __init__(self, node: Node, key: str, values: tuple[KeyValue, ...], place: int = 0) -> None:
        self.node = node
        self.key = key
        self.values = values
        self.place = place  # Its index on its node's lead axis: see `Grid`.
        self.call = 0  # Under `batch=`, the steps that share a call have the same number.
        self.current: Result | None = None  # Its current result when it was decided.
        # The journal's epoch when `current` was read, if that was later than the node's.
        self.epoch = 0
        # For each of `Node.mapped`, the steps that this one needs.
        self.sources: tuple[Sequence[Step], ...] = ()
        self.waiting = 0  # How many of its sources are not settled yet.
        self.followers: list[Step] | None = None  # The steps that wait for this one.
        self.decision = _UNDECIDED
        self.status: StepStatus | None = None  # None until it is settled.
        self.result: Result | None = None
        self.outcome: Outcome | None = None  # A success is kept only if it wrote something.
        self.attempts = 0
        self.elapsed = 0.0
        self.is_recorded = False  # Its success is in the history, from any pass.

    @property
    def id(self) -> StepId:
        return make(StepId, (self.node.spec.id, self.key))

    @property
    def lease(self) -> str:
        """A batched node has one for all keys, since a call may have more than a store has locks."""
        return f"step {self.node.spec.id} {'' if self.node.grouping else self.key}"

    @property
    def severity(self) -> tuple[int, bool]:
        """Of two steps with one status, the one that nothing held up explains more."""
        return SEVERITY[self.status or StepStatus.CACHED], not self.decision.held_by


class Input(NamedTuple):
    edge: Edge
    upstream: Node


class Link(NamedTuple):
    """An input's key mapping, once the keys of both nodes are known."""

    upstream: Node
    lookup: Lookup
    span: Span | None
    dimensions: Sequence[int]  # The input's dimensions in which one step's sources differ.
    gives_one: bool
    identity: str  # Equal while it maps the same keys in the same way.


class Entries(NamedTuple):
    """What a `partitions_from` source holds."""

    axis: Listed
    versions: Mapping[KeyValue, str] | None  # The version of each item, if it is a dict.


class Node:
    """What only some nodes have is a default on the class, since there may be 100,000."""

    has_keys = True
    is_laid_out = False  # Its grid and its links are known, or it has no keys.
    step_count = 1  # How many keys it has in the run. Only some may have a `Step`.
    grid: Grid | None = None
    axes: Sequence[Axis] = ()
    lead = 0  # Which of `axes` its steps' places are on.
    mapped: Sequence[Input] = ()  # The inputs that have a key mapping.
    links: Sequence[Link] = ()  # One for each input in `mapped`.
    last_results: Sequence[str] = ()  # The parameters that take its own last value.
    vouched: Places | None = None  # A summary has shown that the keys at these places are cached.
    asked: Sequence[str] | None = None  # The keys that a selection names, beside those they need.
    forced: Mapping[str, int] = {}  # The selected keys of a refresh, with their places.
    grouping: Grouping | None = None
    calls: int | None = None  # Under `batch=`, how many calls it takes to run its stale keys.
    pins: Mapping[str, Result] = {}  # By key.
    trial: Trial | None = None
    refreshed: Collection[str] = ()  # The keys whose refresh an earlier run has done.
    is_steered: bool = False  # A trial, a retry or `--defer` may find it results: see `Steerer`.
    replaces_current = True  # False where a trial would change what other runs serve.
    listing = ""  # It has the versions of the vouched keys: see `barca.engine.recording.listings`.
    entries: Entries | None = None
    summarized_version = ""  # The version of all of its keys together, if a summary has it.
    followup_failed = False
    causes: Mapping[str, Sequence[Cause]] = {}  # By key: see `Request.all_causes`.
    ready: deque[Step] | None = None  # Its steps that wait for a worker.

    def __init__(self, planned: PlannedNode, epoch: int = 0) -> None:
        self.planned = planned
        self.spec, self.kind, self.treatment, self.is_forecast, _, _ = planned
        self.epoch = epoch  # The journal's epoch when its current results were read.
        self.status: StepStatus | None = None  # None until all of its steps are settled.
        self.waiting = 0  # How many inputs it still waits for, before it can be opened.
        self.unsettled = 0  # How many of its steps have no status yet.
        self._version = ""
        self.inputs: list[Input] = []
        self.consumers: list[Node] = []  # These wait for all of it.
        self.keyed_consumers: list[Node] = []  # These wait for its keys, and then step by step.
        self.steps: dict[str, Step] = {}
        self.undecided: list[Step] = []

    def give_grid(self, grid: Grid) -> None:
        self.grid, self.axes, self.lead = grid, grid.axes, grid.lead
        self.step_count = grid.length * grid.width

    @property
    def unlisted(self) -> int:
        """How many of its keys are cached, and have no `Step`."""
        return self.step_count - len(self.steps) if self.vouched else 0

    @property
    def only(self) -> Step:
        """The step of an unpartitioned node, or the one that stands for keys that are unknown."""
        return self.steps[""]

    @property
    def worst(self) -> Step:
        return max(self.steps.values(), key=lambda step: step.severity)

    def may_become_current(self, step: Step) -> bool:
        return self.replaces_current or not (self.trial or step.current)

    def version_of(self, result: Result) -> str:
        return result.content if self.spec.options.cutoff else result.version

    @property
    def version(self) -> str:
        """Of all of its steps together, which are all usable. It is "" while some are not there."""
        if self._version:
            return self._version
        if not self.spec.dimensions:
            result = self.steps[""].result
            assert result
            self._version = self.version_of(result)
        elif self.summarized_version or self.unlisted:
            return self.summarized_version
        else:
            parts = [self.version_of(step.result) for step in self.steps.values() if step.result]
            self._version = digest(*self.steps, *parts)
        return self._version
