"""The state of each step and each node, and why: facts, which the other modules put in documents."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING

from barca import keys
from barca.model import Role
from barca.records import LAST_FAILURES, LastFailure, Result, StateStore, StepId, StepStatus
from barca.runs import NodeReport, Reason, Request, RunReport, StepReport
from barca.tuples import NamedTuple
from barca_views.steps import Tally, every_detail, reason_of

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import Graph
    from barca.protocols import Ledger


class State(StrEnum):
    """How a node's results stand."""

    CACHED = "cached"
    STALE = "stale"
    NEVER_RUN = "never_run"
    PARTIAL = "partial"  # Some of its keys are cached.
    UNKNOWN = "unknown"
    ALWAYS_RUNS = "always_runs"


class Condition(StrEnum):
    """What is shown in place of a node's `State`. The first that applies is the one."""

    BROKEN = "broken"  # Its file does not load.
    RUNNING = "running"
    FAILED = "failed"
    BLOCKED = "blocked"


class Blocker(NamedTuple):
    """What keeps a node from running, until someone acts."""

    id: StepId
    detail: str
    is_pinned: bool  # A refresh of it is all that it takes.


class NodeState(NamedTuple):
    state: State
    reason: str  # One word, for programs.
    detail: str  # A sentence, for people.
    missing: Sequence[str]  # The keys that have no result that is up to date.
    failures: Mapping[str, LastFailure]  # By key: those that still stand.
    telling: StepReport | None = None  # The step whose causes stand for the node's.


UP_TO_DATE = NodeState(State.CACHED, "materialized", "its result is up to date", (), {})
Failures = Mapping[str, Mapping[str, LastFailure]]  # By node and key.


def survey(
    kernel: Kernel, graph: Graph, targets: Sequence[str] = (), every_key: bool = False
) -> RunReport:
    """The dry run that every view of a state starts from: of these nodes' cones, or of all."""
    request = Request("status", targets, graph=graph, every_key=every_key, all_causes=True)
    report, ledger = kernel.execute(request), kernel.reader
    for id, last in last_failures(ledger).items():
        # A report leaves out unchanged keys, and one that failed its refresh needs its step.
        if id in report.nodes and (
            unlisted := [k for k in last if k not in report.nodes[id].steps]
        ):
            if any(r.cache_key == last[r.key].run_hash for r in ledger.current([id], unlisted)):
                return kernel.execute(request._replace(every_key=True))
    return report


def last_failures(store: StateStore) -> Failures:
    found: dict[str, dict[str, LastFailure]] = {}
    for name, failure in LAST_FAILURES.read(store).items():
        node, _, key = name.partition("\n")
        found.setdefault(node, {})[key] = failure
    return found


def step_state(node: NodeReport, step: StepReport) -> State:
    if not node.kind.cached:
        return State.ALWAYS_RUNS
    if step.status is StepStatus.CACHED:
        return State.STALE if step.is_stale else State.CACHED
    is_held_up = step.status is StepStatus.BLOCKED and step.held_by and step.current
    if is_held_up or step.status in (StepStatus.UNKNOWN, StepStatus.FAILED):
        return State.UNKNOWN
    return State.STALE if step.current else State.NEVER_RUN


def served(step: StepReport) -> Result | None:
    """The result that `get` would serve, or else the one that it would replace."""
    return step.result or step.current


def served_by_key(
    ledger: Ledger, node: NodeReport, wanted: Sequence[str] | None = None
) -> dict[str, Result]:
    """`served`, for these of a node's keys, or for all. After an undo, that is not the current one."""
    steps, found = node.steps if node.has_keys else {}, {}
    if not _lists_every_key(node):  # A survey leaves out the keys whose current results stand.
        unlisted = None if wanted is None else [key for key in wanted if key not in steps]
        found = {result.key: result for result in ledger.current([node.spec.id], unlisted)}
    for key in steps if wanted is None else wanted:
        if key in steps and (result := served(steps[key])):
            found[key] = result
    return found


def _lists_every_key(node: NodeReport) -> bool:
    return node.has_keys and 0 < len(node.steps) == node.step_count


def newest_served(ledger: Ledger, node: NodeReport) -> Result | None:
    """Of all of a partitioned node's keys."""
    if not _lists_every_key(node):  # Reading all of its current results is seldom needed.
        for newest in ledger.history(node.spec.id, limit=1):
            if newest in served_by_key(ledger, node, [newest.key]).values():
                return newest
    return max(served_by_key(ledger, node).values(), key=lambda result: result.uid, default=None)


def standing_failures(node: NodeReport, last: Mapping[str, LastFailure]) -> dict[str, LastFailure]:
    """The last failures of the steps whose code and inputs are as they were then.

    A pinned step's stands in any case, since no `get` is going to try it again.
    """

    def stands(step: StepReport, failure: LastFailure) -> bool:
        cache_key = step.result.cache_key if step.result else step.cache_key
        return not node.kind.cached or step.is_stale or failure.run_hash == cache_key

    return {
        key: last[key] for key in last if key in node.steps and stands(node.steps[key], last[key])
    }


def is_undone(node: NodeReport, key: str, failure: LastFailure) -> bool:
    """Whether the change that made the step run, and fail, has been taken back."""
    return not failure.was_refresh and step_state(node, node.steps[key]) is State.CACHED


def open_failures(node: NodeReport, last: Mapping[str, LastFailure]) -> dict[str, LastFailure]:
    """The standing failures that need attention."""
    standing = standing_failures(node, last).items()
    return {key: failure for key, failure in standing if not is_undone(node, key, failure)}


def latest_key(failures: Mapping[str, LastFailure]) -> str:
    return max(failures, key=lambda key: failures[key].at)


def failure_detail(key: str, failure: LastFailure) -> str:
    return f"{keys.label(key)}: " * bool(key) + f"its last attempt failed: {failure.error}"


def node_state(node: NodeReport, last: Mapping[str, LastFailure]) -> NodeState:
    """`node` is from a `survey`, and `last` has its entries of `last_failures`."""
    tally, failures = Tally(node), open_failures(node, last)
    missing, kind, step = tally.outdated, node.spec.kind, tally.telling
    if not node.kind.cached:
        never = f"a {kind} is never cached"
        return NodeState(State.ALWAYS_RUNS, kind, never, missing, failures, step)
    if step is None:
        return UP_TO_DATE._replace(failures=failures)
    state, reason, detail = step_state(node, step), reason_of(node, step), every_detail(node, step)
    if step.status is StepStatus.BLOCKED and not step.held_by and not step.current:
        detail = f"it is {node.spec.options.freshness.name.title()} and {detail}"
    if node.step_count > 1:
        state, detail = _state_of_keys(node, missing, state), f"{keys.label(step.id.key)}: {detail}"
    if reason == Reason.NOT_MATERIALIZED:
        reason = "no_record"
    if unmet := {key: failures[key] for key in failures.keys() & missing}:
        reason, detail = "failed", failure_detail(key := latest_key(unmet), unmet[key])
    return NodeState(state, reason, detail, missing, failures, step)


def blocker(report: RunReport, step: StepReport | None, failures: Failures) -> Blocker | None:
    """A pinned node above the step that has no result, or a gate of its own that has failed."""
    if step is None:
        return None
    if step.status is StepStatus.BLOCKED and (id := step.held_by):
        spec = report.nodes[id.node].spec
        policy, name = spec.options.freshness.name.title(), keys.step_name(spec.label, id.key)
        return Blocker(id, f"it needs {name}, which is {policy} and has no result", True)
    for edge in report.nodes[step.id.node].spec.inputs if failures and not step.result else ():
        if edge.role is Role.GATES and edge.upstream in failures and edge.upstream in report.nodes:
            if (gate := report.nodes[edge.upstream]).spec.options.is_advisory:
                continue
            failed = open_failures(gate, failures[edge.upstream])
            # A failed refresh leaves a pass that still lets its consumers by.
            for key in (key for key in failed if not gate.steps[key].result):
                name = keys.step_name(gate.spec.label, key)
                detail = f"it waits for {name}, which failed: {failed[key].error}"
                return Blocker(StepId(edge.upstream, key), detail, False)
    return None


def _state_of_keys(node: NodeReport, missing: list[str], worst: State) -> State:
    if len(missing) < node.step_count:
        return State.PARTIAL
    states = (step_state(node, step) for step in node.steps.values())
    return State.STALE if State.STALE in states else worst
