"""The state of each step and each node, and why: facts, which the other modules put in documents."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import StrEnum

from barca import keys
from barca.records import LAST_FAILURES, LastFailure, StateStore, StepStatus
from barca.runs import NodeReport, Reason, StepReport
from barca.tuples import NamedTuple
from barca_views.steps import Tally, detail_of, reason_of


class State(StrEnum):
    CACHED = "cached"
    STALE = "stale"
    NEVER_RUN = "never_run"
    PARTIAL = "partial"  # Some of its keys are cached.
    UNKNOWN = "unknown"
    ALWAYS_RUNS = "always_runs"


class NodeState(NamedTuple):
    state: State
    reason: str  # One word, for programs.
    detail: str  # A sentence, for people.
    missing: Sequence[str]  # The keys that have no result that is up to date.
    failures: Mapping[str, LastFailure]  # By key: those that still stand.

    @property
    def latest_failed_key(self) -> str:
        return max(self.failures, key=lambda key: self.failures[key].at)


UP_TO_DATE = NodeState(State.CACHED, "materialized", "its result is up to date", (), {})


def last_failures(store: StateStore) -> dict[str, dict[str, LastFailure]]:
    """By node and key."""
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


def standing_failures(node: NodeReport, last: Mapping[str, LastFailure]) -> dict[str, LastFailure]:
    """The last failures of the steps that are still as they were then, and have no valid result."""

    def stands(step: StepReport, failure: LastFailure) -> bool:
        is_valid = step.status is StepStatus.CACHED and not step.is_stale
        return not node.kind.cached or (failure.run_hash == step.cache_key and not is_valid)

    failed = [key for key in node.steps if key in last] if last else []
    return {key: last[key] for key in failed if stands(node.steps[key], last[key])}


def node_state(node: NodeReport, last: Mapping[str, LastFailure]) -> NodeState:
    """`node` is from a dry run, and `last` has its entries of `last_failures`."""
    tally, failures = Tally(node), standing_failures(node, last)
    missing, kind, step = tally.outdated, node.spec.kind, tally.telling
    if not node.kind.cached:
        return NodeState(State.ALWAYS_RUNS, kind, f"a {kind} is never cached", missing, failures)
    if step is None:
        return UP_TO_DATE
    state, reason, detail = step_state(node, step), reason_of(node, step), detail_of(step)
    if step.status is StepStatus.BLOCKED and not step.held_by and not step.current:
        detail = f"it is {node.spec.options.freshness.name.title()} and {detail}"
    if node.step_count > 1:
        state, detail = _state_of_keys(node, missing, state), f"{keys.label(step.id.key)}: {detail}"
    if reason == Reason.NOT_MATERIALIZED:
        reason = "no_record"
    found = NodeState(state, reason, detail, missing, failures)
    if not failures:
        return found
    key = found.latest_failed_key
    where = f"{keys.label(key)}: " if key else ""
    detail = f"{where}its last attempt failed: {failures[key].error}"
    return found._replace(reason="failed", detail=detail)


def _state_of_keys(node: NodeReport, missing: list[str], worst: State) -> State:
    if len(missing) < node.step_count:
        return State.PARTIAL
    states = (step_state(node, step) for step in node.steps.values())
    return State.STALE if State.STALE in states else worst
