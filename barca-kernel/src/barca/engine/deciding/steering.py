"""The extra decisions of a walk in a trial, in a retry, and under `--defer`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

from barca.engine.deciding.decide import CHANGED, Decision, decide
from barca.engine.deciding.inputs import inputs_of, shared_versions
from barca.protocols import Wanted
from barca.records import OVERWRITTEN, StepStatus
from barca.runs import Treatment

if TYPE_CHECKING:
    from barca.engine.deciding.evidence import StoredEvidence
    from barca.engine.progress import Node, Step
    from barca.engine.recording.journal import Journal
    from barca.protocols import Fallback
    from barca.records import Result
    from barca.rules import Rules
    from barca.runs import Request

Variable = Callable[[str], str]


def steer(nodes: Iterable[Node], request: Request, rules: Rules) -> None:
    """Tell each node, once it has its pins, what the request means for it."""
    trials, held, refreshed = request.steering
    for node in nodes:
        id = node.spec.id
        node.trial, node.refreshed = trials.get(id), refreshed.get(id, ())
        if node.trial and node.trial.version:
            node.planned, node.pins = node.planned._replace(params=node.trial.version), {}
        if id in held:
            node.pins = {**node.pins, **held[id]}
        if trials:  # A stale node that follows its inputs would be computed by any other run too.
            follows = rules.policy(node.spec.options.freshness.name).follows
            node.replaces_current = follows and not node.trial
        node.is_steered = bool(request.defer or node.refreshed or not node.replaces_current)


class Steerer:
    """Finds results for the steps that the usual decision would run, or leave without one."""

    def __init__(
        self,
        journal: Journal,
        evidence: StoredEvidence,
        variable: Variable,
        fallback: Fallback | None,
    ) -> None:
        self._journal, self._evidence = journal, evidence
        self._variable, self._fallback = variable, fallback

    def reconsider(
        self, node: Node, steps: Sequence[Step], look_back: Callable[[list[Step]], None]
    ) -> None:
        steps = [step for step in steps if not step.attempts and step.key not in node.pins]
        if node.trial and not node.is_forecast:
            self._note_overwritten(node, steps)
        shared = cache(partial(shared_versions, node))

        def decided(step: Step, variable: Variable = self._variable) -> Decision:
            planned = node.planned._replace(treatment=Treatment.SERVE_OR_RUN)
            inputs = inputs_of(step, *shared(variable))
            key = step.key + node.grid.unfinished_in(step.values) if node.grid else step.key
            return decide(planned, key, inputs, step.current, None, self._evidence)

        forced = {s for s in steps if node.treatment is Treatment.RUN or s.key in node.forced}
        steps = [step for step in steps if step not in forced or step.key in node.refreshed]
        for step in forced.intersection(steps):
            step.decision = decided(step)
            step.result = step.decision.result
        if not node.kind.cached:
            return
        is_pinned = node.treatment is Treatment.SERVE_PINNED
        if node.trial or not is_pinned:
            look_back([step for step in steps if step.decision.cache_key and step.decision.cause])
        if self._fallback:
            wanted = {
                step.key: Wanted(
                    step.decision.cache_key,
                    step.decision.basis,
                    partial(_cache_key, partial(decided, step)),
                    takes_any=is_pinned,
                    takes_trials=bool(node.trial),
                )
                for step in steps
                if not step.result and (is_pinned or step.decision.status is None)
                if not (node.last_results and step.current)  # It has to go on from its own.
            }
            self._fall_back(self._fallback, node, wanted)

    def _note_overwritten(self, node: Node, steps: Sequence[Step]) -> None:
        """Another node's tick would serve a scheduled asset as it is, with the trial's tables."""
        for step in steps:
            if step.current and not self._can_be_put_back(step.current):
                self._journal.put(OVERWRITTEN, f"{node.spec.id}\n{step.key}", step.current.uid)

    def _can_be_put_back(self, result: Result) -> bool:
        return not result.writes_json or self._evidence.tracker.can_put_back(result)

    def _fall_back(self, fallback: Fallback, node: Node, wanted: dict[str, Wanted]) -> None:
        if not wanted:
            return
        problem, changes = partial(self._evidence.problem, node.spec), self._journal.changes
        self._journal.announce()  # So that gc leaves the files that are copied.
        # Keys are found in a source's value, even in a forecast.
        gives_keys = any(consumer.spec.dimensions for consumer in node.consumers)
        is_kept = gives_keys or not node.is_forecast
        for key, result in fallback.find(
            node.spec, wanted, lambda r: not problem(r), is_kept
        ).items():
            step, cause = node.steps[key], None
            if wanted[key].takes_any and wanted[key].cache_key not in ("", result.cache_key):
                cause = CHANGED
            if not node.is_forecast:
                changes.results.append(result)
                if not result.params_json and (node.may_become_current(step) or not step.current):
                    changes.current.append(result)
            step.current = step.result = result
            step.decision = step.decision._replace(
                status=StepStatus.CACHED, result=result, cause=cause, held_by=None
            )


def _cache_key(decided: Callable[[Variable], Decision], variable: Variable) -> str:
    return decided(variable).cache_key
