"""Gives a partitioned node its keys, a step for each, and each step the steps that it needs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import TYPE_CHECKING, Protocol

from barca import keys
from barca.digests import digest
from barca.engine.decide import Culprit, Decision
from barca.engine.progress import Node, Step
from barca.errors import UsageError
from barca.records import StepStatus
from barca.runs import USABLE, Cause, Reason

if TYPE_CHECKING:
    from barca.engine.journal import Journal
    from barca.engine.summaries import Summaries
    from barca.jobs import Outcome
    from barca.keys import KeyValue
    from barca.model import Dimension
    from barca.rules import Rules
    from barca.runs import Plan

Then = Callable[["Outcome | None"], None]  # It is given the outcome of a search that failed.


class KeyFinder(Protocol):
    """Finds the keys that take a worker. Each search calls `then`, at once or later."""

    computed: dict[str, dict[str, tuple[KeyValue, ...]]]  # By node and dimension.
    now: Callable[[], float]

    def compute(self, node: Node, then: Then) -> None: ...
    def find_entries(self, source: Node, then: Then) -> None: ...


class Partitions:
    def __init__(
        self, plan: Plan, rules: Rules, journal: Journal, finder: KeyFinder, summaries: Summaries
    ) -> None:
        self.summaries = summaries
        self._plan, self._rules, self._journal, self._finder = plan, rules, journal, finder
        self._unmatched: dict[str, list[set[str]]] = {}  # The selected keys that each node lacks.

    def open(
        self, node: Node, steps_of: Callable[[Node], Mapping[str, Step]], opened: Callable[[], None]
    ) -> None:
        """Call `opened` once the node has its steps, which may be after a worker has found keys."""

        def go_on(failed: Outcome | None) -> None:
            if failed:
                _fail_without_keys(node, failed)
                opened()
            else:
                self.open(node, steps_of, opened)

        source_ids = {dimension.source for dimension in node.spec.dimensions}
        sources = {up.spec.id: up for _, up in node.inputs if up.spec.id in source_ids}
        for source in [*sources.values(), *(upstream for _, upstream in node.mapped)]:
            if not source.has_keys or (not source.spec.dimensions and source.status not in USABLE):
                _hold_without_keys(node, source.only)
                return opened()
        for source in sources.values():
            if not (source.spec.dimensions or source.entries):
                return self._finder.find_entries(source, go_on)
        if node.spec.id not in self._finder.computed and any(
            map(_is_computed, node.spec.dimensions)
        ):
            return self._finder.compute(node, go_on)
        node.axes = [self._axis(node, dimension, sources) for dimension in node.spec.dimensions]
        node.step_count = prod(map(len, node.axes))
        if not self.summaries.settle(node):
            self._expand(node)
            self._join(node, steps_of)
        return opened()

    def _axis(
        self, node: Node, dimension: Dimension, sources: Mapping[str, Node]
    ) -> Sequence[KeyValue]:
        name, source = dimension.name, sources.get(dimension.source or "")
        found: Sequence[KeyValue]
        if source and source.entries:
            found = source.entries.keys
        elif source:
            names = [theirs.name for theirs in source.spec.dimensions]
            found = source.axes[names.index(name) if len(names) > 1 else 0]
            if name in names:  # Its source has been narrowed already.
                return found
        elif space := dimension.space:
            found = self._rules.key_space(space.name).keys(space.settings, self._finder.now())
        elif dimension.keys is None:
            found = self._finder.computed[node.spec.id][name]
        else:
            found = dimension.keys
        if not (wanted := self._plan.selection.get(name)):
            return found
        chosen, missing = keys.select(found, wanted)
        self._check_selection(name, missing, found)
        return chosen

    def _check_selection(self, name: str, missing: list[str], found: Sequence[KeyValue]) -> None:
        """A key may be missing from one node, but not from all that have the dimension."""
        specs = self._plan.graph.nodes
        self._unmatched.setdefault(name, []).append(set(missing))
        left = set.intersection(*self._unmatched[name])
        having = [
            id
            for id in self._plan.treatments
            for dimension in specs[id].dimensions
            if dimension.name == name
            and not (dimension.source and specs[dimension.source].dimensions)
        ]
        if left and len(self._unmatched[name]) >= len(having):
            raise keys.no_such_key(name, min(left), found)

    def _expand(self, node: Node) -> None:
        combined = keys.combine([dimension.name for dimension in node.spec.dimensions], node.axes)
        node.steps = {key: Step(node, key, values) for key, values in combined.items()}
        few = list(combined) if node.spec.id in self._plan.narrowed else None
        node.epoch = self._journal.epoch
        for result in self._journal.current([node.spec.id], few):
            if step := node.steps.get(result.key):
                step.current = result

    def expand_summarized(self, node: Node) -> bool:
        """False if another run has changed a current result since the summary was read."""
        if node.steps or not node.step_count:
            return True
        self._expand(node)
        for step in node.steps.values():
            step.status, step.result = StepStatus.CACHED, step.current
        versions = [node.version_of(step.result) for step in node.steps.values() if step.result]
        return digest(*node.steps, *versions) == node.summarized_version

    def _join(self, node: Node, steps_of: Callable[[Node], Mapping[str, Step]]) -> None:
        for edge, upstream in node.mapped:
            assert edge.mapping
            mapping = self._rules.key_mapping(edge.mapping.name)
            lookup, theirs = (
                mapping.lookup(edge.mapping.settings, node, upstream),
                steps_of(upstream),
            )
            earlier: set[str] = set()
            for key, step in node.steps.items():
                try:
                    sources = [theirs[wanted] for wanted in lookup(key, step.values)]
                except KeyError as error:
                    raise _no_such_key(upstream, error.args[0]) from None
                step.sources = (*step.sources, sources)
                if upstream is node:
                    _check_earlier(step, sources, earlier)
                for source in sources:
                    if not source.status:
                        step.waiting += 1
                        source.followers = source.followers or []
                        source.followers.append(step)


def _is_computed(dimension: Dimension) -> bool:
    return dimension.keys is None and not (dimension.source or dimension.space)


def _check_earlier(step: Step, sources: Sequence[Step], earlier: set[str]) -> None:
    """Steps that waited for each other would wait for ever."""
    spec = step.node.spec
    for source in sources:
        if source.key not in earlier:
            raise UsageError(
                f"{keys.step_name(spec.label, step.key)} takes its own key {keys.label(source.key)}",
                "A node can take only keys of its own that come earlier.",
            ).at(spec.file, spec.line)
    earlier.add(step.key)


def _no_such_key(upstream: Node, key: str) -> UsageError:
    return UsageError(
        f"{upstream.spec.label} has no key {keys.label(key)}, which a node below it needs",
        f"Give both the same keys, for example with partitions_from({upstream.spec.name}).",
    )


def _without_keys(node: Node, decision: Decision) -> Step:
    """One step stands for all of the keys that cannot be known."""
    step = node.steps[""] = Step(node, "", ())
    node.has_keys, step.decision = False, decision
    return step


def _fail_without_keys(node: Node, outcome: Outcome) -> None:
    assert outcome.failure
    cause = Cause(Reason.FAILED, f"its keys cannot be found: {outcome.failure.error}")
    _without_keys(node, Decision(StepStatus.FAILED, cause=cause)).outcome = outcome


def _hold_without_keys(node: Node, source: Step) -> None:
    status, label = source.status or source.decision.status, source.node.spec.label
    if status in (StepStatus.PENDING, StepStatus.UNKNOWN):
        cause = Cause(Reason.PARTITIONS_UNKNOWN, f"its keys depend on what {label} returns")
        _without_keys(node, Decision(StepStatus.UNKNOWN, cause=cause))
        return
    origin = source.decision.held_by or Culprit(source.id, label)
    status = StepStatus.BLOCKED if status == StepStatus.BLOCKED else StepStatus.SKIPPED
    cause = Cause(Reason.UPSTREAM_FAILED, f"{origin.name} gave no keys")
    _without_keys(node, Decision(status, cause=cause, held_by=origin))
