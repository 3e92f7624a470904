"""One pass over the planned nodes: each step is decided as soon as its inputs are settled."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Protocol

from barca.engine import make
from barca.engine.deciding.decide import Inputs, PlannedNode, decide, reconsider
from barca.engine.deciding.inputs import inputs_of, shared_versions
from barca.engine.progress import Input, Node, Step
from barca.engine.recording.listings import list_run
from barca.model import SAME_KEY, Grouping, Role, Take
from barca.records import FOUND_DEPENDENCIES, StepId, StepStatus
from barca.runs import Cause, Reason, Treatment

if TYPE_CHECKING:
    from barca.engine.deciding.evidence import StoredEvidence
    from barca.engine.deciding.steering import Steerer
    from barca.engine.partitioning.batched import Batched
    from barca.engine.partitioning.key_layout import KeyFinder
    from barca.engine.partitioning.partitions import Partitions
    from barca.engine.recording.journal import Journal
    from barca.model import Edge, NodeSpec
    from barca.protocols import Fallback, Followup
    from barca.records import Result
    from barca.rules import Rules
    from barca.runs import Plan

    class Driver(Protocol):
        """What a walk needs of the run that it is a pass of."""

        @property
        def key_finder(self) -> KeyFinder: ...
        @property
        def followups(self) -> Sequence[Followup]: ...
        @property
        def fallback(self) -> Fallback | None: ...
        @property
        def executed(self) -> Mapping[StepId, Step]:
            """What the earlier passes have run."""

        def variable(self, name: str) -> str: ...
        def start(self, step: Step) -> None:
            """The step has to run. Its outcome comes back through `Walk.settle`."""

        def settled(self, step: Step) -> None:
            """The step was not served from the cache."""

        def override(self, node: Node) -> None:
            """Give the node its keys and results."""


# A step whose reads change often has many results under one cache key. Only the latest are tried.
MOST_EARLIER_RESULTS = 16
_CACHED, _SERVE_OR_RUN, _OVERRIDE = StepStatus.CACHED, Treatment.SERVE_OR_RUN, Treatment.OVERRIDE
_LAST, _MAPPED = Take.LAST, Take.MAPPED
_AWAITED = Inputs()


class Walk:
    def __init__(
        self,
        plan: Plan,
        rules: Rules,
        journal: Journal,
        evidence: StoredEvidence,
        driver: Driver,
        trusts_summaries: bool = True,
    ) -> None:
        self.plan, self.rules, self.journal = plan, rules, journal
        self.nodes: dict[str, Node] = {}
        self.known_steps = len(plan.treatments)  # Grows as partitioned nodes find their keys.
        self.settled_steps = self.cached_steps = 0
        self._evidence, self._driver, self._trusts_summaries = evidence, driver, trusts_summaries
        self._followups = driver.followups
        self._to_open: deque[Node] = deque()
        self._to_decide: deque[Node] = deque()
        self._parked: list[Node] = []  # Their keys are not known yet.
        self._has_to_lay_out = bool(plan.keys)  # Before any step starts.
        self._batched: Batched | None = None
        self._build()

    @cached_property
    def partitions(self) -> Partitions:
        from barca.engine.partitioning.key_layout import KeyLayout
        from barca.engine.partitioning.partitions import Partitions
        from barca.engine.partitioning.summaries import Summaries

        driver, stores = self._driver, (self.journal, self._evidence)
        layout = KeyLayout(self.rules, driver.key_finder, driver.override)
        summaries = Summaries(*stores, driver.variable, self._trusts_summaries)
        return Partitions(self.plan, self.nodes.values(), *stores, layout, summaries)

    def listing(self) -> str:
        """Put on record which results the walk has had, and return that record's name."""
        return list_run(self.nodes, lambda node: self.partitions.selected_keys(node), self.journal)

    def close(self) -> None:
        """The run has ended."""
        if "partitions" in vars(self):
            self.partitions.summaries.close()

    @cached_property
    def _steerer(self) -> Steerer:
        from barca.engine.deciding.steering import Steerer

        return Steerer(self.journal, self._evidence, self._driver.variable, self._driver.fallback)

    @property
    def has_work(self) -> bool:
        return bool(self._to_open or self._to_decide) and not self._has_to_lay_out

    def steps_of(self, node: Node, keys: Collection[str] | None = None) -> dict[str, Step]:
        """A node's steps. Those that a summary has vouched for are made now: all, or only `keys`."""
        if node.vouched:
            self.partitions.load(node, keys)
        return node.steps

    def _build(self) -> None:
        plan, nodes, epoch = self.plan, self.nodes, self.journal.epoch
        specs, is_dry, forecast = plan.graph.nodes, plan.request.is_dry, plan.forecast
        treatments, kind_named, unpartitioned = plan.treatments, self.rules.kind, {}
        for id, treatment in treatments.items():
            spec = specs[id]
            edges = spec.inputs
            if treatment is not _SERVE_OR_RUN or plan.advisory or id in forecast:
                edges = self._edges_to_wait_for(spec, treatment)
            present = [edge for edge in edges if edge.upstream in treatments]
            if plan.keys:  # A refresh is then a matter of each key.
                treatment = plan.keys.unforced.get(id, treatment)
            kind, lacks_inputs = kind_named(spec.kind), len(present) < len(edges)
            is_forecast = is_dry or id in forecast
            planned = make(PlannedNode, (spec, kind, treatment, is_forecast, lacks_inputs, ""))
            node = nodes[id] = Node(planned, epoch)
            for edge in present:
                self._join(node, edge, nodes[edge.upstream])
            if not spec.dimensions:
                node.steps[""] = unpartitioned[id] = Step(node, "", ())
            elif spec.options.batch:
                self._give_grouping(node, plan.groupings.get(id, spec.options.batch))
        if not is_dry and (found := self.journal.state(FOUND_DEPENDENCIES.name)):
            from barca.engine.deciding.found import add_found_dependencies

            add_found_dependencies(nodes, found, plan.narrowed)
        self._to_open.extend([node for node in nodes.values() if not node.waiting])
        for result in self.journal.current(list(unpartitioned)):
            if not result.key:
                unpartitioned[result.node].current = result
        self._give_pins()
        if plan.request.defer or any(plan.request.steering):
            from barca.engine.deciding.steering import steer

            steer(nodes.values(), plan.request, self.rules)

    def _edges_to_wait_for(self, spec: NodeSpec, treatment: Treatment) -> tuple[Edge, ...]:
        edges = () if treatment is Treatment.OVERRIDE else spec.inputs
        if treatment is Treatment.SERVE_PINNED or spec.id in self.plan.forecast:
            # It is not going to run, and a gate does not make it stale.
            edges = tuple(edge for edge in edges if edge.role != Role.GATES)
        return tuple(self.plan.waited_for(edges)) if self.plan.advisory else edges

    def _give_grouping(self, node: Node, grouping: Grouping) -> None:
        from barca.engine.partitioning.batched import Batched

        node.grouping = grouping
        self._has_to_lay_out |= grouping.is_strict
        is_counted = self.plan.request.dry_run
        self._batched = self._batched or Batched(
            self._driver.key_finder, self._driver.start, is_counted
        )

    def _join(self, node: Node, edge: Edge, upstream: Node) -> None:
        take = edge.take
        if take is _LAST:
            node.last_results = [*node.last_results, edge.parameter]
            return
        node.inputs.append(given := make(Input, (edge, upstream)))
        if take is _MAPPED:
            node.mapped = [*node.mapped, given]
            self._has_to_lay_out |= edge.mapping != SAME_KEY
        if upstream is not node:
            (upstream.keyed_consumers if take is _MAPPED else upstream.consumers).append(node)
            node.waiting += 1

    def _give_pins(self) -> None:
        pins: dict[str, dict[str, Result]] = {}
        for pin in self.journal.ledger.pinned():
            pins.setdefault(pin.node, {})[pin.key] = pin
        for id in pins.keys() & self.nodes.keys():
            self.nodes[id].pins = pins[id]

    def advance(self) -> None:
        """Decide all that can be decided. What has to run goes to the driver."""
        if self._has_to_lay_out:
            if not self.partitions.lay_out_early():
                return
            self._has_to_lay_out = False
        self._try_parked()
        while self._to_open or self._to_decide:
            if self._to_decide:
                node = self._to_decide.popleft()
                steps, node.undecided = node.undecided, []
                self._decide(node, steps)
            elif (node := self._to_open.popleft()).spec.dimensions:
                self._opened(node) if self.partitions.open(node) else self._parked.append(node)
            elif node.treatment is _OVERRIDE:
                self._driver.override(node)
                self._opened(node)
            else:
                node.unsettled = 1
                self._decide(node, (node.steps[""],))
        if self._batched and (failed := self._batched.start_calls()):
            for step in failed:
                self.settle(step, StepStatus.FAILED)
            self.advance()

    def _try_parked(self) -> None:
        self._to_open.extend(self._parked)
        self._parked = []

    def _opened(self, node: Node) -> None:
        """The node has its steps. Any that has a decision already is settled with that."""
        steps = [step for step in node.steps.values() if not step.status]
        node.unsettled, cached = len(steps), node.step_count - len(steps) if node.vouched else 0
        self.known_steps += node.step_count - 1
        self.settled_steps += cached
        self.cached_steps += 0 if node.is_forecast else cached
        if not self._followups_of(node):
            self._release(node.keyed_consumers)
        if not steps:
            return self._finish(node)
        decided = [step for step in steps if step.decision.status]
        ready = [step for step in steps if not (step.waiting or step.decision.status)]
        if node.grouping and self._batched:
            self._batched.expect(node, len(steps) - len(decided))
        for step in decided:
            step.waiting += 1  # So that the end of its inputs does not decide it again.
            self.settle(step, step.decision.status or StepStatus.FAILED)
        return self._decide(node, ready) if ready else None

    def _decide(self, node: Node, steps: Sequence[Step]) -> None:
        self.redecide(node, steps)
        start = self._driver.start
        if node.grouping and self._batched:
            start = self._batched.hold
            self._batched.decided(node, steps)
        if (grid := node.grid) and grid.axis.is_time and not node.is_forecast:
            steps = sorted(steps, key=lambda step: grid.axis.age(step.place))
        for step in steps:
            status, result = step.decision.status, step.result
            has_writes = result and result.writes_json and status is _CACHED
            if result and has_writes and self._evidence.tracker.has_to_put_back(result):
                self._driver.start(step)  # That is done under its lease: see `serve`.
            elif status:
                self.settle(step, status)
            elif node.is_forecast:
                self.settle(step, StepStatus.PENDING)
            else:
                start(step)

    def serve(self, step: Step, status: StepStatus) -> None:
        """Settle a step whose lease is held, with its outputs put back. If that fails, it runs."""
        if step.result and step.result.writes_json and status is _CACHED:
            if problem := self._evidence.tracker.put_back(step.result):
                cause, node = Cause(Reason.ARTIFACT_MISSING, problem), step.node
                if node.treatment is Treatment.SERVE_OR_RUN and step.key not in node.pins:
                    step.decision = step.decision._replace(status=None, result=None, cause=cause)
                    step.result = None
                    return
                step.decision = step.decision._replace(cause=cause)
        self.settle(step, status)

    def redecide(self, node: Node, steps: Sequence[Step]) -> None:
        """Give each step its decision. Their inputs are settled, and their current results read."""
        planned, pins, evidence, grid = node.planned, node.pins, self._evidence, node.grid
        shared, worst = shared_versions(node, self._driver.variable)
        executed, misses, forced = self._driver.executed, [], node.forced
        unfinished_in = grid.unfinished_in if grid and grid.is_unfinished else None
        for step in steps:
            key, current = step.key, step.current
            inputs = _, obstacle = inputs_of(step, shared, worst)
            pin = pins.get(key) if pins else None
            how = planned._replace(treatment=Treatment.RUN) if key in forced else planned
            if unfinished_in:
                key += unfinished_in(step.values)
            decision = step.decision = decide(how, key, inputs, current, pin, evidence)
            step.result = decision.result
            if executed and not (pin or obstacle) and self._adopt(step, executed.get(step.id)):
                continue
            if current and decision.status is None and how is planned:
                misses.append(step)
        if node.is_steered:
            self._steerer.reconsider(node, steps, partial(self._look_back, node))
        elif misses and node.treatment == Treatment.SERVE_OR_RUN:
            self._look_back(node, misses)

    def will_have_to_run(self, step: Step) -> bool:
        """Whatever the inputs that it waits for turn out to be."""
        node = step.node
        pin = node.pins.get(step.key)
        decision = decide(node.planned, step.key, _AWAITED, step.current, pin, self._evidence)
        executed = self._driver.executed
        return decision.status is None and not (executed and step.id in executed)

    def _adopt(self, step: Step, earlier: Step | None) -> bool:
        """When the run starts over, what it has already run is not run again."""
        if not earlier:
            return False
        is_same = earlier.decision.cache_key == step.decision.cache_key
        is_lost = earlier.result and self._evidence.lost(earlier.result)
        if not step.node.kind.acts and (is_lost or not is_same):
            return False
        step.decision = step.decision._replace(status=earlier.status, cause=earlier.decision.cause)
        step.result, step.outcome = earlier.result, earlier.outcome
        step.is_recorded = earlier.is_recorded
        step.attempts, step.elapsed = earlier.attempts, earlier.elapsed
        return True

    def _look_back(self, node: Node, steps: list[Step]) -> None:
        """Serve an earlier result where one fits, as after an edit has been undone."""
        if node.last_results and not node.trial:
            return  # What adds to its last result must not go back to an earlier one.
        self.journal.announce()  # So that gc leaves the files of what is found here.
        cache_keys = [step.decision.cache_key for step in steps]
        earlier: dict[str, list[Result]] = {}
        for result in self.journal.ledger.results(node.spec.id, cache_keys, MOST_EARLIER_RESULTS):
            if node.trial or not result.params_json:
                earlier.setdefault(result.cache_key, []).append(result)
        for step in steps:
            if found := earlier.get(step.decision.cache_key):
                step.decision = reconsider(node.planned, step.decision, found, self._evidence)
                step.result = step.decision.result

    def settle(self, step: Step, status: StepStatus) -> None:
        node, result = step.node, step.result
        step.status = status
        self.settled_steps += 1
        if status is not _CACHED:
            self._driver.settled(step)
        elif not node.is_forecast:
            self.cached_steps += 1
            if result and result is not step.current and step.key not in node.pins:
                if node.treatment == Treatment.SERVE_OR_RUN and node.may_become_current(step):
                    self.journal.changes.current.append(result)  # An earlier one is current again.
        for follower in step.followers or ():
            follower.waiting -= 1
            if not follower.waiting:
                if not follower.node.undecided:
                    self._to_decide.append(follower.node)
                follower.node.undecided.append(follower)
        step.followers = None
        node.unsettled -= 1
        if not node.unsettled:
            self._finish(node)

    def _finish(self, node: Node) -> None:
        if not node.spec.dimensions:
            node.status = node.steps[""].status
        else:
            if (node.consumers and not node.summarized_version) or self._followups_of(node):
                self.steps_of(node)
            node.status = node.worst.status if node.steps else _CACHED
        if self._followups and (followups := self._followups_of(node)):
            self._follow_up(node, followups)
        else:
            self._release(node.consumers)

    def _followups_of(self, node: Node) -> list[Followup]:
        return [] if node.is_forecast else [f for f in self._followups if f.concerns(node.spec)]

    def _follow_up(self, node: Node, followups: Sequence[Followup]) -> None:
        """One after another. The node's consumers wait, since they may read what those write."""
        from barca.engine.recording.report import node_report

        if followups:
            followups[0].start(node_report(node), lambda: self._follow_up(node, followups[1:]))
        else:
            self._release([*node.keyed_consumers, *node.consumers])

    def _release(self, consumers: Sequence[Node]) -> None:
        if self._parked:
            self._try_parked()
        for consumer in consumers:
            consumer.waiting -= 1
            if not consumer.waiting:
                self._to_open.append(consumer)
