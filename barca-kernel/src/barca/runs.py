"""What a caller asks of the engine, what the engine plans, and what it reports."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from barca.errors import BarcaError, UsageError
from barca.model import Role
from barca.nodes import MAX_KEYS
from barca.records import StepId, StepStatus
from barca.tuples import NamedTuple

if TYPE_CHECKING:
    from barca.axes import Axis
    from barca.jobs import Failure, Outcome
    from barca.keys import KeyValue, Selection, SelectionText
    from barca.model import Edge, Graph, Grouping, NodeSpec
    from barca.records import Blob, Json, Read, Result, RunRecord, RunStatus
    from barca.rules import NodeKind, Rules

# "none", "all" or a number: for all batched nodes, as `NODE=VALUE` in a list, or by node.
BatchText = str | int | Sequence[str | int] | Mapping[str, str | int | None]
USABLE = (StepStatus.CACHED, StepStatus.RAN)
BASIS = 8  # How many characters of each version a result keeps, to say later which one changed.
SEVERITY = {status: rank for rank, status in enumerate(StepStatus)}


def new_run_id() -> str:
    """Ids grow with time, which keeps the ledger's indexes compact."""
    return f"{int(time.time()):08x}{os.urandom(4).hex()}"


class Event:
    """Something that happened in a run. The hook reference lists each `type` with its `data`."""

    __slots__ = ("data", "run_id", "type")

    def __init__(self, type: str, run_id: str, data: dict[str, Any]) -> None:
        self.type = type
        self.run_id = run_id
        self.data = data

    def as_json(self) -> dict[str, Any]:
        return {"type": self.type, "run_id": self.run_id, **self.data}

    def __repr__(self) -> str:
        return f"Event({self.as_json()})"


class Trial(NamedTuple):
    """A node that other parameter values reach. What it computes never becomes current."""

    params_json: str  # Those values, by node id and name.
    version: str = ""  # A digest of the node's own, for its cache keys.
    arguments: Mapping[str, Blob] = {}  # Its own, by name.


class Steering(NamedTuple):
    """How `params` and `retry_of` change a run's decisions. Each part is by node id."""

    trials: Mapping[str, Trial] = {}
    held: Mapping[str, Mapping[str, Result]] = {}  # By key. They are pins, for this run only.
    refreshed: Mapping[str, Collection[str]] = {}  # The keys that need no second refresh.


class Request(NamedTuple):
    # "get" or "run"; "tick", whose one target is the scheduled node; or "status", a dry run of
    # nodes of any kind that raises nothing.
    command: str = "get"
    targets: Sequence[str] = ()  # Ids or names. With none, all that the command takes.
    paths: Sequence[str] = ()  # Files and folders that narrow the project.
    refresh: Sequence[str] = ()
    refresh_all: bool = False
    cascade: bool = True
    partition: SelectionText = None
    failed: bool = False  # Select the keys whose last attempt failed.
    batch: BatchText | None = None  # In place of `batch=`.
    unpin: bool = False  # Bring `Manual` targets up to date, rather than serve them as they are.
    skip_blocked: bool = False  # Run what can run, although a `Manual` node has no result.
    dry_run: bool = False
    params: Mapping[str, object] | Sequence[str] = ()  # Values by name, or texts such as "lr=0.5".
    defer: str = ""  # The environment whose results stand in where this one has none.
    at: str | None = None  # Run nothing, and give what the run with this id had.
    retry_of: str = ""  # Leave out what that run and its other retries have done.
    serve_only: bool = False  # Run no step, and only put the targets' outputs and sinks in place.
    steering: Steering = Steering()

    verify: bool = True  # Check the targets' stored bytes, since the caller will use them.
    most_keys_used: int = MAX_KEYS  # The caller loads no values of a target with more keys.
    every_key: bool = True  # Without it, a report may leave out the steps of unchanged keys.
    all_causes: bool = False  # Find every cause of each node's staleness, and not just the first.
    distrusted: Mapping[str, str] = {}  # By digest: why the caller could not load a result.
    run_id: str = ""  # For a run that was accepted earlier.
    first_seq: int = 0  # A resumed run numbers its steps and log lines from here.
    triggered_by: str = "manual"
    detail: Mapping[str, Json] = {}  # Kept with the run.
    graph: Graph | None = None  # In place of the current graph of `paths`.
    cancelled: Callable[[], bool] | None = None  # Polled while the run waits.
    listener: Callable[[Event], None] | None = None
    listens_to: Collection[str] | None = None  # Event types; None means all.

    @property
    def is_dry(self) -> bool:
        return self.dry_run or self.command == "status"

    @property
    def is_tick(self) -> bool:
        return self.command == "tick"


class Treatment(StrEnum):
    """What a run does about one node's steps."""

    SERVE_OR_RUN = "serve_or_run"  # Serve a valid result, or run.
    RUN = "run"
    RUN_IF_CHANGED = "run_if_changed"  # Run, unless its last success had this cache key.
    SERVE_PINNED = "serve_pinned"  # Serve its current result, valid or not. With none, it blocks.
    SERVE_ANY = "serve_any"  # The same, but with none, run.
    OVERRIDE = "override"  # The caller has given its value.


class KeyRequest(NamedTuple):
    """What `--partition` and `--failed` ask of a plan's keys."""

    selections: Sequence[Selection]  # A key is selected if any of these has it.
    failed: Mapping[str, Collection[str]] | None  # By node. Any other key is not selected.
    asked: Collection[str]  # The nodes whose selected keys are wanted for their own sake.
    unforced: Mapping[str, Treatment]  # For a refreshed node's keys that are not selected.
    repeated: Mapping[str, Collection[str]]  # Of these nodes' keys, only these are refreshed.


class Plan(NamedTuple):
    """Which nodes a request needs. Making one checks the request, and changes nothing."""

    graph: Graph
    request: Request
    named: Mapping[str, NodeSpec]  # The request's targets, by the names that it used.
    targets: Sequence[str]
    treatments: Mapping[str, Treatment]  # For each node in the run, in dependency order.
    forecast: Collection[str] = ()  # These are decided, to say if a pin is stale, but never run.
    optional: Collection[str] = ()  # These run, but no target fails with them.
    selection: Selection = {}
    narrowed: Collection[str] = ()  # These run only the selected keys, and those that they need.
    left_out: Sequence[str] = ()  # These would need keys that are not selected.
    overrides: Mapping[str, object] = {}
    keys: KeyRequest | None = None
    groupings: Mapping[str, Grouping] = {}  # By node, in place of its `batch=`.
    advisory: Collection[str] = ()  # The gates that nothing waits for.

    def waited_for(self, edges: Sequence[Edge]) -> Sequence[Edge]:
        return [e for e in edges if e.role != Role.GATES or e.upstream not in self.advisory]


def reach(graph: Graph, rules: Rules, scheduled: str) -> list[str]:
    """What a tick of this node brings up to date: itself, and the nodes below that follow."""
    seen, pending, found = {scheduled}, [scheduled], {scheduled}
    for id in pending:
        for consumer in graph.consumers[id]:
            if consumer not in seen:
                seen.add(consumer)
                policy = rules.policy(graph.nodes[consumer].options.freshness.name)
                if policy.follows:
                    found.add(consumer)
                if policy.passes:
                    pending.append(consumer)
    return sorted(found, key=graph.position.__getitem__)


class Reason(StrEnum):
    """Why a step is not simply served from the cache."""

    NOT_MATERIALIZED = "not_materialized"
    CHANGED = "changed"  # Its cache key is not that of its current result.
    READ_CHANGED = "read_changed"
    EXPIRED = "expired"
    ARTIFACT_MISSING = "artifact_missing"
    REFRESH = "refresh"
    ALWAYS_RUNS = "always_runs"
    UPSTREAM_STALE = "upstream_stale"
    UPSTREAM_UNKNOWN = "upstream_unknown"
    UPSTREAM_FAILED = "upstream_failed"
    PARTITIONS_UNKNOWN = "partitions_unknown"
    BLOCKED = "blocked"
    FAILED = "failed"


class Cause(NamedTuple):
    reason: Reason
    detail: str  # The same, as a sentence for people.


class StepReport(NamedTuple):
    id: StepId
    values: tuple[KeyValue, ...]  # Its key in each dimension.
    status: StepStatus | None  # None if the run ended before the step did.
    result: Result | None  # What its consumers got.
    current: Result | None  # Its current result when it was decided.
    cache_key: str
    cause: Cause | None  # Why it ran, would run, is stale or was held up.
    is_stale: bool  # It is pinned, and was served although it is out of date.
    held_by: StepId | None  # The failed or blocked step that it was held up by.
    outcome: Outcome | None  # Of its last attempt, if that failed or wrote something.
    attempts: int
    elapsed: float
    basis: str = ""  # See `Result.basis`.

    @property
    def failure(self) -> Failure | None:
        return self.outcome.failure if self.outcome else None


class NodeReport(NamedTuple):
    spec: NodeSpec
    kind: NodeKind
    status: StepStatus | None  # The worst of its steps'. None if the run ended before they did.
    is_forecast: bool
    has_keys: bool  # If not, one step with the key "" stands for the keys that are unknown.
    axes: Sequence[Axis]  # All of its keys, even under a selection.
    step_count: int  # Of those that it has in the run.
    steps: Mapping[str, StepReport]  # By key id. It may lack cached ones: see `Request.every_key`.
    version: str  # Of all of its steps together, if they are all usable and there.
    followup_failed: bool  # Its results are valid, but a `Followup`, such as a sink, failed.
    causes: Mapping[str, Sequence[Cause]]  # Under `Request.all_causes`: by outdated result's key.
    lead: int = 0  # Which of its axes is time, or else the first.
    asked: Sequence[str] | None = None  # The keys that were selected, without those that they need.
    grouping: Grouping | None = None  # Its `batch=` in this run.
    calls: int | None = None  # Under `batch=`, how many calls it takes to run its stale keys.

    @property
    def returned_count(self) -> int:
        """How many keys it gives as a target."""
        return self.step_count if self.asked is None else len(self.asked)

    @property
    def worst(self) -> StepReport:
        """The step that best explains its status."""
        settled = (step for step in self.steps.values() if step.status)
        return max(settled, key=lambda s: (SEVERITY[s.status or StepStatus.CACHED], not s.held_by))


class Note(NamedTuple):
    """A warning."""

    kind: str
    node: str
    message: str


class RunReport(NamedTuple):
    """What came of a run, or what a dry run expects. It never changes, and needs no store."""

    record: RunRecord
    plan: Plan
    nodes: Mapping[str, NodeReport]
    error: BarcaError | None  # Why it is not a success.
    failures: Sequence[StepReport]
    warnings: Sequence[Note]
    polls: int  # How many of the executed steps were sensors'.
    planning_reads: Sequence[Read]  # What imports read to find the nodes and their keys.
    capacity: int  # The most weight that its steps could have at once.

    @property
    def run_id(self) -> str:
        return self.record.run_id

    @property
    def status(self) -> RunStatus:
        return self.record.status

    @property
    def steps_executed(self) -> int:
        return self.record.steps_executed or 0

    @property
    def targets(self) -> Sequence[str]:
        return self.plan.targets

    def check(self) -> RunReport:
        if self.error:
            raise self.error
        return self

    def step(self, id: StepId) -> StepReport:
        return self.nodes[id.node].steps[id.key]

    def target_status(self, id: str) -> str:
        """success, failed, skipped, blocked, or cancelled if the run ended before it did."""
        node = self.nodes[id]
        status = StepStatus.FAILED if node.followup_failed else node.status
        return "success" if status in USABLE else str(status or "cancelled")

    def results(self, id: str) -> dict[str, Result]:
        """A node's results, by key id. Under a selection, those of the selected keys."""
        node = self.nodes[id]
        if node.asked is not None and all(key in node.steps for key in node.asked):
            return {key: result for key in node.asked if (result := node.steps[key].result)}
        if len(node.steps) < node.step_count and node.status:
            raise UsageError(f"the report has no keys of {id}", "Ask with every_key=True.")
        return {key: step.result for key, step in node.steps.items() if step.result}


def refresh_command(graph: Graph, node: NodeSpec, key: str = "") -> str:
    """The command that computes a pinned node, or one of its keys, again."""
    from shlex import quote

    from barca.keys import label_parts

    name = quote(graph.short_name(node))
    selection = "".join(f" --partition {quote(part)}" for part in label_parts(key))
    return f"barca get {name} --refresh {name}{selection}"


def step_error(step: StepReport, run_id: str) -> BarcaError:
    """The error that a failed step stands for."""
    from barca.keys import step_name

    failure = step.failure
    assert failure
    return failure.error_type(
        f"step '{step_name(*step.id)}' failed: {failure.error}",
        failure.remediation
        or "Fix it. The steps that finished are kept, and `barca retry` runs only the rest.",
        node=step.id.node,
        traceback=failure.traceback,
        run_id=run_id,
    )
