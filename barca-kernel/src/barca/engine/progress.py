"""Where each node and each step of a run stands."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from barca.digests import digest
from barca.engine.decide import Decision, PlannedNode
from barca.records import StepId, StepStatus
from barca.runs import SEVERITY
from barca.tuples import NamedTuple

if TYPE_CHECKING:
    from barca.jobs import Outcome
    from barca.keys import KeyValue
    from barca.model import Edge
    from barca.records import Result
    from barca.runs import Cause

_UNDECIDED = Decision(None)


class Step:
    # There may be a million. A dict each would take three times the memory.
    __slots__ = (
        "attempts", "current", "decision", "elapsed", "epoch", "followers", "is_recorded", "key",
        "node", "outcome", "result", "sources", "status", "values", "waiting",
    )  # fmt: skip

    def __init__(self, node: Node, key: str, values: tuple[KeyValue, ...]) -> None:
        self.node = node
        self.key = key
        self.values = values
        self.current: Result | None = None  # Its current result when it was decided.
        self.epoch = 0  # The journal's when `current` was read, if that was later than the node's.
        # For each of `Node.mapped`, the steps that this one needs.
        self.sources: tuple[Sequence[Step], ...] = ()
        self.waiting = 0  # For so many of those.
        self.followers: list[Step] | None = None  # The steps that wait for this one.
        self.decision = _UNDECIDED
        self.status: StepStatus | None = None  # Until it is settled.
        self.result: Result | None = None
        self.outcome: Outcome | None = None  # After a success, only if it wrote something.
        self.attempts = 0
        self.elapsed = 0.0
        self.is_recorded = False  # As a success, in this pass or an earlier one.

    @property
    def id(self) -> StepId:
        return StepId(self.node.spec.id, self.key)

    @property
    def lease(self) -> str:
        return f"step {self.node.spec.id} {self.key}"

    @property
    def severity(self) -> tuple[int, bool]:
        """Of two steps with one status, the one that nothing held up explains more."""
        return SEVERITY[self.status or StepStatus.CACHED], not self.decision.held_by


class Input(NamedTuple):
    edge: Edge
    upstream: Node


class Entries(NamedTuple):
    """What a `partitions_from` source holds."""

    keys: tuple[KeyValue, ...]
    versions: Mapping[KeyValue, str] | None  # Of each key's item, if it is a dict.


class Node:
    status: StepStatus | None = None  # Until all of its steps are settled.
    waiting = 0  # For so many inputs, before it can be opened.
    unsettled = 0
    epoch = 0  # The journal's when its current results were read.
    has_keys = True
    step_count = 1
    axes: Sequence[Sequence[KeyValue]] = ()
    mapped: Sequence[Input] = ()  # The inputs that have a key mapping.
    pins: Mapping[str, Result] = {}  # By key.
    entries: Entries | None = None
    summarized_version = ""  # Set if a summary has shown that all of its keys are cached.
    followup_failed = False
    causes: Mapping[str, Sequence[Cause]] = {}  # By key: see `Request.all_causes`.
    ready: deque[Step] | None = None  # Its steps that wait for a worker.
    _version = ""

    def __init__(self, planned: PlannedNode) -> None:
        self.planned = planned
        self.spec, self.kind, self.treatment, self.is_forecast, _ = planned
        self.inputs: list[Input] = []
        self.consumers: list[Node] = []  # These wait for all of it.
        self.keyed_consumers: list[Node] = []  # These wait for its keys, and then step by step.
        self.steps: dict[str, Step] = {}
        self.undecided: list[Step] = []

    @property
    def only(self) -> Step:
        """The step of an unpartitioned node, or the one that stands for keys that are unknown."""
        return self.steps[""]

    @property
    def worst(self) -> Step:
        return max(self.steps.values(), key=lambda step: step.severity)

    def version_of(self, result: Result) -> str:
        return result.content if self.spec.options.cutoff else result.version

    @property
    def version(self) -> str:
        """Of all of its steps together. They are all usable."""
        if not self._version:
            parts = [self.version_of(step.result) for step in self.steps.values() if step.result]
            if self.spec.dimensions:
                self._version = self.summarized_version or digest(*self.steps, *parts)
            else:
                [self._version] = parts
        return self._version
