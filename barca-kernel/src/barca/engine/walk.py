"""One pass over the planned nodes: each step is decided as soon as its inputs are settled."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from barca.engine.decide import RUN, Decider
from barca.engine.plan import GIVEN, PINNED
from barca.engine.state import (
    BLOCKED,
    CACHED,
    FAILED,
    PENDING,
    SKIPPED,
    UNKNOWN,
    USABLE,
    NodeRun,
    Step,
)
from barca.model import ALIGNED

if TYPE_CHECKING:
    from barca.engine.partitions import Partitions
    from barca.engine.run import Run
    from barca.jobs import Outcome


class Restart(Exception):
    """What the walk has decided no longer stands, so it has to be decided again."""


class Walk:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.decider = Decider(run)
        self.nodes: dict[str, NodeRun] = {}
        self.known_steps = len(run.plan.modes)  # Grows as partitioned nodes find their keys.
        self.settled_steps = 0
        self._to_open: deque[NodeRun] = deque()
        self._to_decide: deque[NodeRun] = deque()
        self._partitions: Partitions | None = None
        self._build()

    @property
    def partitions(self) -> Partitions:
        if self._partitions is None:
            from barca.engine.partitions import Partitions

            self._partitions = Partitions(self)
        return self._partitions

    @property
    def has_work(self) -> bool:
        return bool(self._to_open or self._to_decide)

    def steps_of(self, node: NodeRun) -> dict[str, Step]:
        return self.partitions.unseal(node) if node.sealed else node.steps

    def _build(self) -> None:
        run, nodes = self.run, self.nodes
        plan, specs = run.plan, run.graph.nodes
        for id, mode in plan.modes.items():
            spec = specs[id]
            node = nodes[id] = NodeRun(spec, run.kernel.kind(spec.kind), mode)
            if run.is_dry or id in plan.forecast:
                node.forecast = True
            for parameter, source, how in spec.inputs if mode != GIVEN else ():
                if parameter is None and (mode == PINNED or id in plan.forecast):
                    continue  # It is not going to run, and a gate does not make it stale.
                if (upstream := nodes.get(source)) is None:
                    node.blind = True
                    continue
                node.edges.append((parameter, upstream, how))
                upstream.consumers.append((node, how == ALIGNED))
                if how == ALIGNED:
                    node.aligned = [*node.aligned, node.edges[-1]]
            node.waiting, node.epoch = len(node.edges), run.journal.epoch
            if not node.edges:
                self._to_open.append(node)
            if not spec.dimensions:
                node.steps[""] = Step(node, "", ())
        for head in run.journal.heads([id for id, node in nodes.items() if node.steps]):
            if not head.key:
                nodes[head.node].only.head = head

    def advance(self) -> None:
        """Decide all that can be decided. What has to run goes to the dispatcher."""
        while self._to_open or self._to_decide:
            if self._to_decide:
                node = self._to_decide.popleft()
                steps, node.undecided = node.undecided, []
                self.decide(node, steps)
            elif (node := self._to_open.popleft()).mode == GIVEN:
                from barca.engine.overrides import give

                give(self, node)
            elif node.spec.dimensions:
                self.partitions.open(node)
            else:
                node.unsettled = 1
                self.decide(node, (node.only,))

    def opened(self, node: NodeRun) -> None:
        """A partitioned node has its keys."""
        node.unsettled = len(node.steps)
        self.known_steps += node.count - 1
        if not self._exports(node):
            self._notify(node, key_by_key=True)
        if node.sealed:
            self.settled_steps += node.count
        if not node.steps:
            self._finish(node)
        elif steps := [
            step for step in node.steps.values() if not step.waiting and not step.status
        ]:
            self.decide(node, steps)

    def open_without_keys(
        self, node: NodeRun, cause: Step | None, failure: Outcome | None = None
    ) -> None:
        """One step stands for all of the keys that cannot be known."""
        step = node.steps[""] = Step(node, "", ())
        node.has_keys, node.unsettled = False, 1
        if not self._exports(node):
            self._notify(node, key_by_key=True)
        if cause is None:
            step.outcome, status = failure, FAILED
            step.reason, step.detail = (
                "failed",
                f"its keys cannot be found: {failure and failure.error}",
            )
        elif cause.status in (PENDING, UNKNOWN):
            step.reason, status = "partitions_unknown", UNKNOWN
            step.detail = f"its keys depend on what {cause.node.spec.label} returns"
        else:
            step.cause, status = (
                cause.cause or cause,
                BLOCKED if cause.status == BLOCKED else SKIPPED,
            )
            step.reason, step.detail = (
                "upstream_failed",
                f"{step.cause.node.spec.label} gave no keys",
            )
        self.settle(step, status)

    def decide(self, node: NodeRun, steps: Sequence[Step]) -> None:
        for step, verdict in zip(steps, self.decider.decide(node, steps), strict=True):
            if verdict != RUN:
                self.settle(step, verdict)
            elif node.forecast:
                self.settle(step, PENDING)
            else:
                self.run.dispatcher.add(step)

    def settle(self, step: Step, status: str) -> None:
        node, result = step.node, step.result
        step.status = status
        self.settled_steps += 1
        if status != CACHED:
            self.run.settled(step)
        elif result and result is not step.head and not node.forecast and node.mode != GIVEN:
            self.run.journal.changes.heads.append(result)  # An earlier result is current again.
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

    def _finish(self, node: NodeRun) -> None:
        if node.spec.dimensions:
            node.status = node.worst.status if node.steps else CACHED
            if node.status in USABLE and not (node.sealed or node.forecast or node.mode == PINNED):
                self.partitions.seal(node)
        else:
            node.status = node.only.status
        if self._exports(node):
            from barca.engine.sinks import update

            update(self.run, node, lambda: self._notify(node, key_by_key=None))
        else:
            self._notify(node, key_by_key=False)

    def _exports(self, node: NodeRun) -> bool:
        """Its consumers wait until its sinks are written, since they may read those."""
        return bool(node.spec.sinks) and not node.forecast and self.run.kernel.writes_sinks

    def _notify(self, node: NodeRun, key_by_key: bool | None) -> None:
        """Tell the consumers that wait for its keys, those that wait for all of it, or both."""
        for consumer, aligned in node.consumers:
            if key_by_key in (None, aligned):
                consumer.waiting -= 1
                if not consumer.waiting:
                    self._to_open.append(consumer)
