"""Makes the report of a run that has ended."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Generic, TypeVar

from barca.engine import make
from barca.engine.deciding.decide import CHANGED
from barca.engine.plan import refresh_needed
from barca.errors import BarcaError, Cancelled, StepFailed, UsageError
from barca.records import RunStatus, StepStatus
from barca.runs import USABLE, NodeReport, Note, StepReport, refresh_command, step_error

if TYPE_CHECKING:
    from barca.engine.progress import Node, Step
    from barca.runs import Plan

Part = TypeVar("Part")
Report = TypeVar("Report")


class Reports(Mapping[str, Report], Generic[Part, Report]):
    """Makes each report when it is asked for: of a million keys, most callers want none."""

    def __init__(self, parts: Mapping[str, Part], report: Callable[[Part], Report]) -> None:
        self._parts, self._report = parts, report

    def __getitem__(self, name: str) -> Report:
        return self._report(self._parts[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)


def _is_stale(step: Step) -> bool:
    has_cause = step.decision.cause is not None
    return has_cause and step.status == StepStatus.CACHED and not step.node.kind.polled


def step_report(step: Step) -> StepReport:
    _, cache_key, basis, _, cause, held_by = step.decision
    return make(StepReport, (
        step.id, step.values, step.status, step.result, step.current, cache_key, cause,
        cause is not None and _is_stale(step), held_by and held_by.id, step.outcome, step.attempts,
        step.elapsed, basis,
    ))  # fmt: skip


def node_report(node: Node) -> NodeReport:
    return make(NodeReport, (
        node.spec, node.kind, node.status, node.is_forecast, node.has_keys, node.axes,
        node.step_count, Reports(node.steps, step_report),
        node.version if node.status in USABLE else "", node.followup_failed, node.causes,
        node.lead, node.asked, node.grouping, node.calls,
    ))  # fmt: skip


class Tally:
    """Counts a run's steps, and finds its error and its warnings. `explain` words each change."""

    def __init__(
        self, plan: Plan, nodes: Mapping[str, Node], explain: Callable[[Step], None]
    ) -> None:
        self.cached = 0
        self.failed: list[Step] = []
        self.outdated: dict[Node, None] = {}  # The cached nodes that have a step with a cause.
        self._blocked: list[Step] = []
        self._stale: dict[Node, Step] = {}  # The first stale step of each pinned node.
        self._warned: dict[Node, list[Step]] = {}  # The failed steps of advisory nodes.
        self._pinned: list[Node] = []
        self._plan = plan
        is_dry, cached = plan.request.is_dry, StepStatus.CACHED
        for node in nodes.values():
            if node.is_forecast and not is_dry:
                continue
            if node.vouched:
                self.cached += node.unlisted
            if node.pins and node.spec.id not in plan.request.steering.held:
                self._pinned.append(node)
            for step in node.steps.values():
                self.cached += step.status is cached
                if step.decision.cause:
                    self._note(step, explain)

    def _note(self, step: Step, explain: Callable[[Step], None]) -> None:
        node, status = step.node, step.status
        if node.kind.cached:
            self.outdated[node] = None
        if step.decision.cause is CHANGED and status:
            explain(step)
        if status is StepStatus.RAN:
            return
        if status is StepStatus.FAILED and node.spec.id not in self._plan.optional:
            self.failed.append(step)
        elif status is StepStatus.FAILED and node.spec.options.is_advisory:
            self._warned.setdefault(node, []).append(step)
        elif status is StepStatus.BLOCKED and not step.decision.held_by:
            self._blocked += [step] * (node.spec.id not in self._plan.forecast)
        elif _is_stale(step):
            self._stale.setdefault(node, step)

    def error(self, failures: Sequence[StepReport], run_id: str) -> BarcaError | None:
        if failures:
            return step_error(failures[0], run_id)
        request = self._plan.request
        if not self._blocked or request.skip_blocked or request.command not in ("get", "run"):
            return None
        first, *others = self._blocked
        key = "" if any(other.node is first.node for other in others) else first.key
        assert first.decision.cause
        return refresh_needed(self._plan.graph, first.node.spec, first.decision.cause.detail, key)

    def notes(self) -> list[Note]:
        warned = [_failure_note(steps) for steps in self._warned.values()]
        return [*self._stale_notes(), *filter(None, map(self._pin_note, self._pinned)), *warned]

    def _pin_note(self, node: Node) -> Note | None:
        """For a pin that keeps a run from doing what it would."""
        request, stale, spec = self._plan.request, self._stale.get(node), node.spec
        if request.is_tick or request.serve_only:
            return None
        if stale and stale.key in node.pins and stale.decision.cause:
            state = f"although {stale.decision.cause.detail}"
        elif request.refresh_all or {spec.id, spec.name, spec.location} & {*request.refresh}:
            state = "and is not refreshed"
        else:
            return None
        command = f"barca unpin {self._plan.graph.short_name(spec)}"
        return Note(
            "pinned", spec.id, f"{spec.label} stays pinned, {state}; `{command}` lifts that"
        )

    def _stale_notes(self) -> list[Note]:
        notes = []
        # `pin` and `unpin` run nothing, so the keys that they leave stale are not being held.
        for node, step in () if self._plan.request.serve_only else self._stale.items():
            spec, cause = node.spec, step.decision.cause
            assert cause
            if step.key not in node.pins:
                policy = spec.options.freshness.name
                command = refresh_command(self._plan.graph, spec)
                command += " --param ..." * bool(node.trial)
                state = f"{policy.title()} and stale ({cause.detail})"
                text = f"{spec.label} is {state}; `{command}` recomputes it"
                notes.append(Note("stale_manual", spec.id, text))
        return notes


def _failure_note(steps: Sequence[Step]) -> Note:
    from barca.keys import step_name

    first, spec = steps[0], steps[0].node.spec
    error = first.outcome.failure.error if first.outcome and first.outcome.failure else ""
    others = f" (and {len(steps) - 1} more keys)" * (len(steps) > 1)
    text = f"the {spec.kind} {step_name(spec.label, first.key)}{others} failed: {error}"
    return Note("failed_check", spec.id, text)


def cancellation() -> Cancelled:
    return Cancelled("the run was cancelled", "Run it again; the steps that finished are kept.")


def as_error(problem: BaseException) -> BarcaError:
    if isinstance(problem, BarcaError):
        return problem
    if isinstance(problem, KeyboardInterrupt):
        return cancellation()
    return BarcaError(f"{type(problem).__name__}: {problem}")


def status_of(error: BarcaError | None, broke_off: bool) -> RunStatus:
    if error is None:
        return RunStatus.SUCCESS
    if isinstance(error, Cancelled):
        return RunStatus.CANCELLED
    if isinstance(error, StepFailed) or (isinstance(error, UsageError) and not broke_off):
        return RunStatus.FAILED
    return RunStatus.ERROR
