"""Gives a partitioned node a step for each key to be looked at, and each step those that it needs."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from barca import keys
from barca.axes import Listed, Places
from barca.engine.deciding.decide import Decision
from barca.engine.progress import Node, Restart, Step
from barca.errors import StepFailed, UsageError
from barca.records import LAST_FAILURES, LastFailure, StepStatus
from barca.runs import Cause, Reason, Treatment

if TYPE_CHECKING:
    from barca.engine.deciding.evidence import StoredEvidence
    from barca.engine.partitioning.demand import Wanted
    from barca.engine.partitioning.grid import Grid, Keys
    from barca.engine.partitioning.key_layout import KeyLayout
    from barca.engine.partitioning.summaries import Summaries
    from barca.engine.progress import Link
    from barca.engine.recording.journal import Journal
    from barca.runs import Plan


class Partitions:
    def __init__(
        self,
        plan: Plan,
        nodes: Iterable[Node],
        journal: Journal,
        evidence: StoredEvidence,
        layout: KeyLayout,
        summaries: Summaries,
    ) -> None:
        self.summaries = summaries
        self._plan, self._journal, self._evidence, self._layout = plan, journal, evidence, layout
        self._nodes = [node for node in nodes if node.spec.dimensions]
        self._early = deque(_known_before_any_step(self._nodes))
        # A selection passes from the targets up, so it needs those nodes' keys all at once.
        self._together = deque(_in_selection(self._nodes, plan))
        self._in_selection = list(self._together)
        self._wanted: dict[Node, Wanted] | None = None

    def lay_out_early(self) -> bool:
        """Find the keys that depend on no step, so that a mistake in them stops the run at its start."""
        if not self._layout.lay_out(self._early):
            return False
        if all(node.is_laid_out for node in self._together):
            self._pass_selection_up()
        return True

    def _pass_selection_up(self) -> dict[Node, Wanted]:
        if self._wanted is None and self._plan.keys:
            from barca.engine.partitioning.demand import demand

            self._wanted = demand(self._plan, self._in_selection)
        return self._wanted or {}

    def open(self, node: Node) -> bool:
        """Give the node its steps. False if its keys are not known yet."""
        is_selected = node.spec.id in self._plan.narrowed
        if not self._layout.lay_out(self._together if is_selected else deque([node])):
            return False
        if (grid := node.grid) is None or node.treatment is Treatment.OVERRIDE:
            return True
        wanted = self._selection_of(node)
        self._note_recent(node, grid)
        vouched = self.summaries.vouch(node, grid)
        if wanted:
            node.step_count = wanted.count(grid)
            node.vouched, to_look_at = vouched & wanted.every_place, wanted.listed(grid, vouched)
        else:
            node.vouched, to_look_at = vouched, grid.at(grid.everything - vouched)
        steps = self._make_steps(node, to_look_at, is_whole=not (wanted or vouched))
        for link in node.links:
            self._join(node, steps, link)
        return True

    def _selection_of(self, node: Node) -> Wanted | None:
        if node.spec.id in self._plan.narrowed:
            return self._pass_selection_up()[node]
        if self._plan.keys:
            from barca.engine.partitioning.demand import mark_selected

            mark_selected(self._plan, node)  # It is needed whole, and asked for in part.
        return None

    def _note_recent(self, node: Node, grid: Grid) -> None:
        if lookback := node.spec.options.lookback:
            self._evidence.recent[node.spec.id] = set(grid.at(grid.axis.newest(lookback)))

    def _make_steps(self, node: Node, found: Keys, is_whole: bool = False) -> list[Step]:
        made = {key: Step(node, key, values, place) for key, (place, values) in found.items()}
        if not node.steps:
            node.epoch = self._journal.epoch
        for result in self._journal.current([node.spec.id], None if is_whole else list(made)):
            if step := made.get(result.key):
                step.current = result
        node.steps |= made
        return list(made.values())

    def _load(self, node: Node, found: Keys) -> None:
        """Make the steps of keys that a summary has vouched for."""
        for step in self._make_steps(node, found):
            step.status, step.result = StepStatus.CACHED, step.current
            if not step.result or self._evidence.lost(step.result):
                raise Restart
        if found and not self.summaries.still_stands(node):
            raise Restart

    def load(self, node: Node, ids: Collection[str] | None = None) -> None:
        """See that the node has the steps of these keys, or of all that it has in the run."""
        if not ((grid := node.grid) and node.vouched) or len(node.steps) == node.step_count:
            return
        if ids is not None:
            found = grid.find([id for id in ids if id not in node.steps])
            self._load(node, {id: key for id, key in found.items() if key.place in node.vouched})
            if len(node.steps) < node.step_count:
                return
        # Once it has them all, they have to be in declared order.
        wanted = (self._wanted or {}).get(node)
        every = wanted.listed(grid) if wanted else grid.at(grid.everything)
        self._load(node, {id: key for id, key in every.items() if id not in node.steps})
        node.steps = {id: node.steps[id] for id in every}

    def selected_keys(self, node: Node) -> Collection[str] | None:
        """None if it has all of its keys in the run."""
        wanted = (self._wanted or {}).get(node)
        return wanted.listed(node.grid) if wanted and node.grid else None

    def _join(self, node: Node, steps: list[Step], link: Link) -> None:
        upstream, lookup = link.upstream, link.lookup
        needs = {}
        for step in steps:
            try:
                needs[step] = lookup(step.key, step.values)
            except StepFailed as error:
                needs[step] = ()
                self._fail_alone(step, error)
            except UsageError as error:
                raise error.at(node.spec.file, node.spec.line) from None
        if upstream.vouched:
            self.load(upstream, {id for ids in needs.values() for id in ids})
        theirs, earlier = upstream.steps, set[Step]()
        for step in steps:
            try:
                sources = [theirs[id] for id in needs.pop(step)]
            except KeyError as error:
                sources = []
                self._fail_alone(step, _lacking_key(step, link, error.args[0]))
            step.sources = (*step.sources, sources)
            if upstream is node:
                _check_earlier(step, sources, earlier)
            for source in sources:
                if not source.status:
                    step.waiting += 1
                    source.followers = source.followers or []
                    source.followers.append(step)

    def _fail_alone(self, step: Step, error: StepFailed) -> None:
        """A pinned key is served whatever its inputs are."""
        from barca.jobs import Failure, JobStatus, Outcome

        node = step.node
        is_pinned = node.treatment is Treatment.SERVE_PINNED and step.key not in node.forced
        if is_pinned or step.key in node.pins:
            return
        step.decision = Decision(StepStatus.FAILED, cause=Cause(Reason.FAILED, error.error))
        step.outcome = Outcome(0, JobStatus.FAILED, failure=Failure.of(error))
        if not (node.is_forecast or node.trial):
            failure = LastFailure(error.error, self._evidence.run_id, "", self._layout.finder.now)
            self._journal.put(LAST_FAILURES, f"{node.spec.id}\n{step.key}", failure)


def _known_before_any_step(nodes: Iterable[Node]) -> list[Node]:
    early: dict[str, Node] = {}
    for node in nodes:
        needs = [d.source for d in node.spec.dimensions if d.source]
        needs += [upstream.spec.id for _, upstream in node.mapped if upstream is not node]
        if node.treatment is Treatment.OVERRIDE or all(id in early for id in needs):
            early[node.spec.id] = node
    return list(early.values())


def _in_selection(nodes: list[Node], plan: Plan) -> list[Node]:
    """The narrowed nodes, and those whose keys they have to know."""
    found = {node for node in nodes if node.spec.id in plan.narrowed}
    for node in reversed(nodes):
        if node in found:
            sources = {dimension.source for dimension in node.spec.dimensions}
            found.update([up for edge, up in node.inputs if edge.mapping or up.spec.id in sources])
    return [node for node in nodes if node in found]


def _check_earlier(step: Step, sources: Iterable[Step], earlier: set[Step]) -> None:
    """Steps that waited for each other would wait for ever."""
    spec, vouched = step.node.spec, step.node.vouched or Places()
    for source in sources:
        if source not in earlier and source.place not in vouched:
            raise UsageError(
                f"{keys.step_name(spec.label, step.key)} takes its own key {keys.label(source.key)}",
                "A node can take only keys of its own that come earlier.",
            ).at(spec.file, spec.line)
    earlier.add(step)


def _lacking_key(step: Step, link: Link, key: str) -> StepFailed:
    """A key that time has left without its input fails alone. Any other is a mistake, and raises."""
    upstream = link.upstream
    spec, grid, name = step.node.spec, upstream.grid, upstream.spec.label
    if grid and (value := keys.values_of(key).get(grid.names[grid.lead])) is not None:
        if grid.axis.is_to_come(value):  # As in a zone further west.
            problem = f"it needs {keys.step_name(name, key)}, whose period has not ended"
            remedy = f"Give both the same periods, or give those of {name} partial=True."
            return StepFailed(problem, remedy)
        grows = not isinstance(step.node.axes[step.node.lead], Listed)
        if grows and link.span and link.span(step.place).start >= grid.length:
            problem = f"it needs {keys.step_name(name, key)}, which is after that node's end"
            return StepFailed(problem, "Give both the same end.")
    raise UsageError(
        f"{name} has no key {keys.label(key)}, which a node below it needs",
        f"Give both the same keys, for example with partitions_from({upstream.spec.name}).",
    ).at(spec.file, spec.line)
