"""The one decision behind `get`, `run`, `status`, `--dry-run` and ticks: serve a step, or run it.

It is a function of the node, its inputs' versions, its stored results and the evidence about
those. It reads nothing else, and changes nothing.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Protocol

from barca.digests import digest
from barca.engine import make
from barca.records import StepId, StepStatus
from barca.runs import BASIS, Cause, Reason, Treatment
from barca.tuples import NamedTuple

if TYPE_CHECKING:
    from barca.model import NodeSpec
    from barca.records import Result
    from barca.rules import NodeKind

    class Evidence(Protocol):
        run_id: str

        def lost(self, result: Result) -> str:
            """What is wrong with its bytes, as in "is missing", or ""."""

        def problem(self, node: NodeSpec, result: Result) -> Cause | None:
            """Why it no longer stands: its bytes, its age, or something that its step read."""


_NO_RESULT = Cause(Reason.NOT_MATERIALIZED, "it has no result yet")
CHANGED = Cause(Reason.CHANGED, "its code or an input changed")  # `explain` says which.
_CACHED, _SERVE_OR_RUN = StepStatus.CACHED, Treatment.SERVE_OR_RUN
_RUN_IF_CHANGED = Treatment.RUN_IF_CHANGED


class PlannedNode(NamedTuple):
    spec: NodeSpec
    kind: NodeKind
    treatment: Treatment
    is_forecast: bool = False
    lacks_inputs: bool = False  # Some are not in the run, so its steps have no cache key.
    params: str = ""  # A digest of its parameter values, where they are not the defaults.


class Culprit(NamedTuple):
    """The step that failed or is blocked, and so holds up all below it."""

    id: StepId
    name: str


class Obstacle(NamedTuple):
    """The input that is in the worst state, when one has no usable result."""

    status: StepStatus
    name: str
    origin: Culprit
    value_may_stay: bool = False  # Running it again may leave its version as it is.


class Inputs(NamedTuple):
    """With neither field, the inputs are still on their way."""

    versions: Sequence[str] | None = None  # Of its declared variables, then of its inputs.
    obstacle: Obstacle | None = None


class Decision(NamedTuple):
    status: StepStatus | None  # None says that the step has to run.
    cache_key: str = ""
    basis: str = ""
    result: Result | None = None  # The one to serve.
    cause: Cause | None = None  # Beside a result, it says that the result is stale.
    held_by: Culprit | None = None


def decide(
    node: PlannedNode,
    key: str,
    inputs: Inputs,
    current: Result | None,
    pin: Result | None,
    evidence: Evidence,
) -> Decision:
    versions, obstacle = inputs
    cache_key = basis = ""
    if versions is not None and not node.lacks_inputs:
        cache_key = digest(node.spec.definition + node.params, key, *versions)
        basis = "".join([version[:BASIS] for version in versions])
    treatment = node.treatment
    if pin or treatment is not _SERVE_OR_RUN or versions is None:
        undecided = Decision(None, cache_key, basis)
        if pin or _is_served_as_it_is(node, current, evidence):
            return _pinned(node, undecided, pin or current, obstacle, evidence)
        if obstacle:
            return _held_up(node, current, obstacle)
        if treatment == Treatment.RUN:
            return _forced(node, undecided, current, evidence)
        if versions is None and current:
            return Decision(StepStatus.UNKNOWN)
    if current is None:
        cause: Cause | None = _NO_RESULT
    elif current.cache_key != cache_key:
        cause = CHANGED
    elif treatment is _RUN_IF_CHANGED or not (cause := evidence.problem(node.spec, current)):
        return make(Decision, (_CACHED, cache_key, basis, current, None, None))
    return make(Decision, (None, cache_key, basis, None, cause, None))


def reconsider(
    node: PlannedNode, decision: Decision, earlier: Iterable[Result], evidence: Evidence
) -> Decision:
    """An earlier result with the same cache key may fit where the current one does not."""
    for result in earlier:  # Newest first.
        if not (cause := evidence.problem(node.spec, result)):
            return decision._replace(status=_CACHED, result=result, cause=None)
        if cause.reason == Reason.ARTIFACT_MISSING:  # It had superseded the older ones.
            break
    return decision


def _is_served_as_it_is(node: PlannedNode, current: Result | None, evidence: Evidence) -> bool:
    if node.treatment == Treatment.SERVE_ANY:
        return node.lacks_inputs or bool(current and not evidence.lost(current))
    return node.treatment == Treatment.SERVE_PINNED


def _pinned(
    node: PlannedNode,
    decision: Decision,
    result: Result | None,
    obstacle: Obstacle | None,
    evidence: Evidence,
) -> Decision:
    cause: Cause | None = None
    if result is None:
        cause = Cause(Reason.NOT_MATERIALIZED, "has never been computed")
    elif problem := evidence.lost(result):
        cause = Cause(Reason.ARTIFACT_MISSING, f"its stored result {problem}")
    if cause or result is None:
        return decision._replace(status=StepStatus.BLOCKED, cause=cause)
    if obstacle and obstacle.status == StepStatus.PENDING:
        cause = Cause(Reason.UPSTREAM_STALE, f"input {obstacle.name} is stale")
    elif decision.cache_key:
        is_same = decision.cache_key == result.cache_key
        cause = evidence.problem(node.spec, result) if is_same else CHANGED
    return decision._replace(status=_CACHED, result=result, cause=cause)


def _why_forced(node: PlannedNode) -> Cause:
    if node.kind.cached:
        return Cause(Reason.REFRESH, "a refresh was asked for")
    return Cause(Reason.ALWAYS_RUNS, f"a {node.spec.kind} always runs")


def _forced(
    node: PlannedNode, decision: Decision, current: Result | None, evidence: Evidence
) -> Decision:
    if current and current.run_id == evidence.run_id and not node.kind.polled:
        # It may have run before this run was interrupted and resumed.
        if not decision.cache_key:
            return Decision(StepStatus.UNKNOWN)
        if current.cache_key == decision.cache_key and not evidence.problem(node.spec, current):
            return decision._replace(status=_CACHED, result=current)
    if node.is_forecast and node.kind.polled and current:  # Assume that it sees the same again.
        return decision._replace(status=_CACHED, result=current, cause=_why_forced(node))
    return Decision(None, decision.cache_key, decision.basis, None, _why_forced(node))


def _held_up(node: PlannedNode, current: Result | None, obstacle: Obstacle) -> Decision:
    if obstacle.status == StepStatus.BLOCKED:
        cause = Cause(Reason.BLOCKED, f"{obstacle.origin.name} has no result")
        return Decision(StepStatus.BLOCKED, cause=cause, held_by=obstacle.origin)
    if obstacle.status in (StepStatus.FAILED, StepStatus.SKIPPED):
        cause = Cause(Reason.UPSTREAM_FAILED, f"{obstacle.origin.name} failed")
        return Decision(StepStatus.SKIPPED, cause=cause, held_by=obstacle.origin)
    if node.treatment == Treatment.RUN:
        cause = _why_forced(node)
    elif current is None:
        cause = _NO_RESULT
    elif current.definition != node.spec.definition:
        cause = CHANGED
    elif obstacle.status == StepStatus.UNKNOWN or obstacle.value_may_stay:
        cause = Cause(Reason.UPSTREAM_UNKNOWN, f"it depends on what {obstacle.name} returns")
        return Decision(StepStatus.UNKNOWN, cause=cause)
    else:
        cause = Cause(Reason.UPSTREAM_STALE, f"input {obstacle.name} is stale")
    return Decision(StepStatus.PENDING, cause=cause)
