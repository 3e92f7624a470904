"""Where each node and each step of a run stands."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from barca.digests import digest
from barca.model import NodeSpec
from barca.records import Result
from barca.rules import NodeKind

if TYPE_CHECKING:
    from barca.jobs import Chunking, Outcome

CACHED = "cached"
RAN = "ran"
FAILED = "failed"
SKIPPED = "skipped"  # Something above it failed.
BLOCKED = "blocked"  # It, or something above it, is pinned and has no result.
PENDING = "pending"  # In a forecast: it would run.
UNKNOWN = "unknown"  # In a forecast: that depends on a value that is not there yet.
USABLE = (CACHED, RAN)
# The status that stands for several steps, or several inputs, is the one furthest right here.
SEVERITY = {s: n for n, s in enumerate((CACHED, RAN, UNKNOWN, PENDING, BLOCKED, SKIPPED, FAILED))}


class Step:
    # There may be a million. A dict each would take three times the memory.
    __slots__ = (
        "attempts", "basis", "cause", "detail", "elapsed", "epoch", "followers", "head",
        "is_recorded", "key", "node", "outcome", "reason", "result", "run_hash", "sources", "stale",
        "status", "values", "waiting",
    )  # fmt: skip

    def __init__(self, node: NodeRun, key: str, values: tuple[Any, ...]) -> None:
        self.node = node
        self.key = key
        self.values = values
        self.status = ""  # Until it is settled.
        self.result: Result | None = None
        self.head: Result | None = None  # Its current result when it was decided.
        self.run_hash = self.basis = ""
        self.reason = self.detail = ""  # Why it has to run, as a word and as a sentence.
        self.stale = False  # Pinned, and served although it is out of date.
        self.cause: Step | None = None  # The failed or blocked step that it was held up by.
        self.outcome: Outcome | None = None  # After a success, only if it wrote files.
        self.elapsed = 0.0
        self.is_recorded = False  # As a success, in this pass or an earlier one.
        self.attempts = 0
        self.waiting = 0  # For the matching keys of partitioned inputs.
        self.epoch = 0  # The journal's, when `head` was read, if that was later than the node's.
        self.sources: Sequence[
            Step
        ] = ()  # Those matching steps, in the order of `NodeRun.aligned`.
        self.followers: list[Step] | None = None


# (parameter, upstream, mode), as in `barca.model.Input`.
Edge = tuple[str | None, "NodeRun", str]


class NodeRun:
    status = ""  # Until all of its steps are settled.
    forecast = False
    blind = False  # Some of its inputs are not in the run, so it has no run hash.
    waiting = 0  # For inputs, before it can be opened.
    unsettled = 0
    epoch = 0  # The journal's, when its heads were read.
    late_failure = False  # A sink failed after its result was made.
    has_keys = True
    sealed = ""  # The version of all keys together, if they were proved unchanged as a whole.
    count = 1  # Of its steps.
    axes: Sequence[Sequence[Any]] = ()
    aligned: Sequence[Edge] = ()
    # For a `partitions_from` source: (keys, each one's version if it is a dict).
    entries: tuple[tuple[Any, ...], dict[Any, str] | None] | None = None
    computed: dict[str, tuple[Any, ...]] | None = None
    chunking: Chunking | None = None
    code_change: str | None = None
    _version = ""

    def __init__(self, spec: NodeSpec, kind: NodeKind, mode: str) -> None:
        self.spec = spec
        self.kind = kind
        self.mode = mode
        self.edges: list[Edge] = []
        self.consumers: list[tuple[NodeRun, bool]] = []  # And whether each waits key by key.
        self.steps: dict[str, Step] = {}
        self.undecided: list[Step] = []
        self.ready: deque[Step] | None = None

    @property
    def only(self) -> Step:
        """The step of an unpartitioned node, or the one that stands for keys that are unknown."""
        return self.steps[""]

    @property
    def worst(self) -> Step:
        return max(self.steps.values(), key=lambda step: (SEVERITY[step.status], not step.cause))

    def version_of(self, result: Result) -> str:
        return result.content if self.spec.cutoff else result.version

    @property
    def version(self) -> str:
        """Of all of its steps together. They are all usable."""
        if not self._version:
            parts = [self.version_of(step.result) for step in self.steps.values() if step.result]
            whole = self.spec.dimensions and (self.sealed or digest(*self.steps, *parts))
            self._version = whole or parts[0]
        return self._version
