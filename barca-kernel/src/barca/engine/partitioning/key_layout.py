"""Finds a partitioned node's axes, and how each of its keys finds those of its inputs."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Protocol

from barca.axes import Axis, Listed
from barca.digests import digest
from barca.engine.deciding.decide import Culprit, Decision
from barca.engine.partitioning.grid import Grid
from barca.engine.progress import Link, Node, NotYet, Step
from barca.errors import UsageError
from barca.records import StepStatus
from barca.rules import ANSWERS, FUNCTION
from barca.runs import USABLE, Cause, Reason, Treatment

if TYPE_CHECKING:
    from barca.jobs import Outcome
    from barca.keys import KeyValue
    from barca.model import Choice, Dimension
    from barca.rules import Rules

    class KeyFinder(Protocol):
        """Finds out what takes a worker. Each raises `NotYet` until it knows, or else `NoKeys`."""

        now: float  # One time for the whole run, so that all nodes have the same periods.

        def computed(self, node: Node, dimension: str) -> Sequence[KeyValue]: ...
        def find_entries(self, source: Node) -> None: ...
        def answers(
            self, node: Node, parameter: str, questions: Callable[[], Sequence[object]]
        ) -> Sequence[object]: ...
        def labels(
            self, node: Node, questions: Callable[[], Sequence[object]], /
        ) -> Sequence[Hashable]: ...


class NoKeys(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome  # Of the search that failed.


class KeyLayout:
    def __init__(self, rules: Rules, finder: KeyFinder, override: Callable[[Node], None]) -> None:
        self._rules, self.finder, self._override = rules, finder, override

    def lay_out(self, nodes: deque[Node]) -> bool:
        """Take the nodes out of the queue in turn. False if the one at its head has to wait."""
        while nodes:
            try:
                if not nodes[0].is_laid_out:
                    self._lay_out(nodes[0])
            except NotYet:
                return False
            except NoKeys as failed:
                _fail_without_keys(nodes[0], failed.outcome)
            nodes.popleft().is_laid_out = True
        return True

    def _lay_out(self, node: Node) -> None:
        if node.treatment is Treatment.OVERRIDE:
            return self._override(node)
        ids = {dimension.source for dimension in node.spec.dimensions}
        sources = {up.spec.id: up for _, up in node.inputs if up.spec.id in ids}
        for source in [*sources.values(), *(upstream for _, upstream in node.mapped)]:
            if not (source.spec.dimensions or source.status):
                raise NotYet
            if not source.has_keys or (not source.spec.dimensions and source.status not in USABLE):
                return _hold_without_keys(node, source.only)
        for source in sources.values():
            if not (source.spec.dimensions or source.entries):
                self.finder.find_entries(source)
        dimensions = node.spec.dimensions
        axes = [self._axis(node, each, sources.get(each.source or "")) for each in dimensions]
        try:
            node.give_grid(grid := Grid([dimension.name for dimension in dimensions], axes))
            node.links = [self._link(node, e.mapping, up) for e, up in node.mapped if e.mapping]
            if node.grouping and node.grouping.is_strict:
                from barca.engine.partitioning.grouping import refuse_ungrouped

                refuse_ungrouped(node, grid, node.grouping)
        except UsageError as error:
            raise (
                error if "file" in error.details else error.at(node.spec.file, node.spec.line)
            ) from None
        return None

    def _axis(self, node: Node, dimension: Dimension, source: Node | None) -> Axis:
        if source and source.entries:
            return source.entries.axis
        if source:
            names = [theirs.name for theirs in source.spec.dimensions]
            return source.axes[names.index(dimension.name) if len(names) > 1 else 0]
        axis = declared_axis(dimension, self._rules, self.finder.now)
        return Listed(self.finder.computed(node, dimension.name)) if axis is None else axis

    def _link(self, node: Node, choice: Choice, upstream: Node) -> Link:
        mapping, settings, answered = self._rules.key_mapping(choice.name), choice.settings, ""
        parties = node, upstream
        if parameter := settings.get(FUNCTION):
            answers = self.finder.answers(
                node, str(parameter), lambda: mapping.questions(choice.settings, *parties)
            )
            settings, answered = {**settings, ANSWERS: answers}, digest(repr(answers))  # type: ignore[dict-item]
        lookup, span = mapping.lookup(settings, *parties), mapping.span(settings, *parties)
        # A span that counts from the input's end moves whenever that gains or loses a key.
        first_span = span(0) if span and node.step_count else None
        return Link(
            upstream,
            lookup,
            span,
            mapping.dimensions(settings, *parties),
            mapping.gives_one,
            f"{upstream.spec.id} {upstream.spec.options.cutoff} {choice} {answered} {first_span}",
        )


def declared_axis(dimension: Dimension, rules: Rules, now: float) -> Axis | None:
    """None if it takes a worker or another node to find its keys."""
    if space := dimension.space:
        found = rules.key_space(space.name).keys(space.settings, now)
        return found if isinstance(found, Axis) else Listed(found)
    return None if dimension.keys is None else Listed(dimension.keys)


def _without_keys(node: Node, decision: Decision) -> Step:
    """One step stands for all of the keys that cannot be known."""
    step = node.steps[""] = Step(node, "", ())
    node.has_keys, node.step_count, step.decision = False, 1, decision
    node.grid, node.axes = None, ()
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
