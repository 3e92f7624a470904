"""Which nodes a request needs, and how each one is to be treated."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from enum import IntEnum
from typing import TYPE_CHECKING, Protocol

from barca.errors import NotFound, UsageError, did_you_mean
from barca.model import Graph, NodeSpec
from barca.runs import Plan, Request, Treatment, reach, refresh_command

if TYPE_CHECKING:
    from barca.rules import FreshnessPolicy, Rules

    class Stored(Protocol):
        """What planning has to know of the store."""

        def has_results(self, node: str) -> bool: ...
        def can_be_served(self, node: str) -> bool:
            """Whether an unpartitioned node has a current result, and its bytes are there."""

        def namesakes(self, node: NodeSpec) -> Collection[str]:
            """The ids that have results, and whose function last had the same name as its."""

        def pinned_nodes(self) -> Collection[str]: ...
        def failed_keys(self) -> Mapping[str, Mapping[str, bool]]:
            """By node: the keys whose last attempt failed, and whether that was a refresh."""

        def is_overwritten_by_a_trial(self, node: str) -> bool: ...


class _Need(IntEnum):
    FORECAST = 0  # Only to say whether a pinned node below it is stale.
    KEYS = 1
    RESULT = 2


def make_plan(
    graph: Graph, request: Request, rules: Rules, stored: Stored, overrides: Mapping[str, object]
) -> Plan:
    """Raises `UsageError` if the request cannot be carried out."""
    planner = _Planner(graph, request, rules, stored, overrides)
    failed = stored.failed_keys() if request.failed else None
    repeated = planner.repeat_refreshes(failed) if failed else {}
    plan = planner.plan()
    if request.partition or request.failed:
        from barca.engine.narrowing import narrow

        plan = narrow(plan, failed, planner.unforced(), repeated)
    batch = request.batch
    if batch is None and request.is_tick:
        freshness = graph.find(request.targets[0]).options.freshness
        batch = rules.policy(freshness.name).batch(freshness.settings)
    if batch is not None:
        from barca.engine.partitioning.grouping import groupings_asked

        plan = plan._replace(groupings=groupings_asked(graph, batch))
    if request.command in ("get", "run") and not (request.skip_blocked or request.defer):
        _check_pins(plan, stored)
    return plan


class _Planner:
    def __init__(
        self,
        graph: Graph,
        request: Request,
        rules: Rules,
        stored: Stored,
        overrides: Mapping[str, object],
    ) -> None:
        self.graph, self.request, self.rules = graph, request, rules
        self.stored, self.overrides = stored, overrides
        self.is_tick = request.is_tick
        self.named = {name: graph.find(name) for name in request.targets}
        self.targets = dict.fromkeys(self._targets())
        # A node that is given parameter values has to follow them, whatever else holds it.
        self.with_values = {id for id, trial in request.steering.trials.items() if trial.version}
        self.pinned = {
            id
            for id in {*stored.pinned_nodes()} - self.with_values | request.steering.held.keys()
            if id in graph.nodes and not graph.nodes[id].dimensions
        }
        if request.serve_only:
            self.pinned.update(self.targets)
        self.forced = self._forced()
        named_ids = [node.id for node in self.named.values()]
        self.above_scheduled = graph.above(named_ids) if self.is_tick else set()

    def _policy(self, node: NodeSpec) -> FreshnessPolicy:
        return self.rules.policy(node.options.freshness.name)

    def _targets(self) -> list[str]:
        command, kind = self.request.command, self.rules.kind
        ids = [node.id for node in self.named.values()]
        if self.is_tick:
            return reach(self.graph, self.rules, ids[0])
        for name, node in self.named.items() if command in ("get", "run") else ():
            if (its_command := kind(node.kind).command) != command:
                raise UsageError(
                    f"`barca {command}` does not take the {node.kind} '{name}'",
                    f"Use `barca {its_command} {name}`.",
                )
        if ids:
            return ids
        if command == "run":
            remedy = "Run `barca list` to see them."
            raise UsageError("`barca run` needs the name of a task", remedy)
        nodes = self.graph.nodes.values()
        return [node.id for node in nodes if command in ("status", kind(node.kind).command)]

    def _forced(self) -> set[str]:
        request, graph, kind = self.request, self.graph, self.rules.kind
        if not (request.refresh or request.refresh_all):
            return set()
        needed = graph.above(self.targets)
        if request.refresh_all:
            return needed
        named = set()
        for name in request.refresh:
            try:
                node = graph.find(name)
            except NotFound as error:
                raise UsageError(f"--refresh: {error.error}", error.remediation) from None
            if node.id not in needed or kind(node.kind).acts:
                specs = map(graph.nodes.__getitem__, needed)
                assets = sorted(spec.label for spec in specs if kind(spec.kind).cached)
                raise UsageError(
                    f"--refresh: '{name}' is not an asset that the targets need",
                    f"{did_you_mean(name, assets)}Choose from: {', '.join(assets[:20])}.",
                )
            named.add(node.id)
        below = graph.made_from(named) & needed if request.cascade else set()
        return named | {id for id in below if not self._policy(graph.nodes[id]).pinned}

    def repeat_refreshes(self, failed: Mapping[str, Mapping[str, bool]]) -> dict[str, set[str]]:
        """Force the keys whose refresh has failed, since their old results would be served."""
        needed = self.graph.above(self.targets) - self.forced
        repeated = {
            id: keys
            for id in failed.keys() & needed
            if (keys := {key for key, was_refresh in failed[id].items() if was_refresh})
        }
        self.forced |= repeated.keys()
        return repeated

    def unforced(self) -> dict[str, Treatment]:
        """How each node that is refreshed would be treated otherwise."""
        return {id: self._treatment(self.graph.nodes[id], is_forced=False) for id in self.forced}

    def _treatment(self, node: NodeSpec, is_forced: bool) -> Treatment:
        id, kind = node.id, self.rules.kind(node.kind)
        policy = self.rules.policy(node.options.freshness.name)
        if id in self.overrides:
            return Treatment.OVERRIDE
        if id in self.pinned:
            return Treatment.SERVE_PINNED
        if kind.polled or is_forced or not (kind.cached or self.is_tick):
            return Treatment.RUN
        if policy.pinned and not (self.request.unpin and id in self.targets):
            if id not in self.with_values:
                return Treatment.SERVE_PINNED
        if kind.cached:
            is_due = not self.is_tick or policy.follows or id in self.targets
            if is_due or self.stored.is_overwritten_by_a_trial(id):
                return Treatment.SERVE_OR_RUN
            return Treatment.SERVE_ANY
        if id in self.above_scheduled:
            return Treatment.RUN
        return Treatment.RUN_IF_CHANGED if id in self.targets else Treatment.SERVE_PINNED

    def plan(self) -> Plan:
        """Go up from the targets. What is only above a pinned node does not have to run."""
        nodes, treatments = self.graph.nodes, {}
        forecast, optional, advisory = set[str](), set[str](), set[str]()
        result, usual = _Need.RESULT, Treatment.SERVE_OR_RUN
        needs = dict.fromkeys([*self.targets, *self.forced], result)
        for id in reversed(list(nodes)):
            if (need := needs.get(id)) is None:
                continue
            node = nodes[id]
            treatment = treatments[id] = self._treatment(node, id in self.forced)
            if node.options.is_advisory:
                advisory.add(id)
            if need < result:
                (optional if self.rules.kind(node.kind).polled else forecast).add(id)
            if need == result and (treatment is usual or self._may_run(node, treatment)):
                for edge in node.inputs:
                    needs[edge.upstream] = result
            elif treatment != Treatment.OVERRIDE:
                self._need_without_running(node, need, needs)
        in_order = dict(reversed(treatments.items()))
        targets = list(self.targets)
        if self.request.serve_only:
            forecast, optional = in_order.keys() - self.targets, set()
        if advisory:
            optional |= advisory - {node.id for node in self.named.values()}
            targets.sort(key=lambda id: id not in advisory)  # The last one has to give a value.
        plan = Plan(self.graph, self.request, self.named, targets, in_order, forecast, optional)
        return plan._replace(overrides=self.overrides, advisory=advisory)

    def _may_run(self, node: NodeSpec, treatment: Treatment) -> bool:
        if treatment == Treatment.SERVE_ANY:  # Keys are known only once the run is on.
            return bool(node.dimensions) or not self.stored.can_be_served(node.id)
        return treatment not in (Treatment.SERVE_PINNED, Treatment.OVERRIDE)

    def _need_without_running(self, node: NodeSpec, need: _Need, needs: dict[str, _Need]) -> None:
        key_sources = {dimension.source for dimension in node.dimensions}
        for upstream in node.upstreams:
            if need and upstream in key_sources:
                wanted = _Need.KEYS if self.graph.nodes[upstream].dimensions else _Need.RESULT
                needs[upstream] = max(wanted, needs.get(upstream, wanted))
            elif not self.is_tick:
                needs.setdefault(upstream, _Need.FORECAST)


def _check_pins(plan: Plan, stored: Stored) -> None:
    pinned = Treatment.SERVE_PINNED
    for id, treatment in plan.treatments.items():
        if treatment is pinned and id not in plan.forecast and not stored.has_results(id):
            node = plan.graph.nodes[id]
            trials, held, _ = plan.request.steering
            may_have_one = id in trials or id in held or id in stored.pinned_nodes()
            if not (may_have_one or any(dimension.keys == () for dimension in node.dimensions)):
                raise _never_computed(plan.graph, node, stored)


def _never_computed(graph: Graph, node: NodeSpec, stored: Stored) -> UsageError:
    """It may be costly or impossible to make again what only a move has left behind."""
    error = refresh_needed(graph, node, "has never been computed")
    if gone := [id for id in stored.namesakes(node) if id not in graph.nodes]:
        keep = f"barca accept {graph.short_name(node)} --from {gone[0]}"
        hint = f" If it has only moved, `{keep}` keeps its result."
        return UsageError(error.error, error.remediation + hint)
    return error


def refresh_needed(graph: Graph, node: NodeSpec, problem: str, key: str = "") -> UsageError:
    from barca.keys import step_name

    return UsageError(
        f"{step_name(node.label, key)} is {node.options.freshness.name.title()} and {problem}",
        f"Compute it with `{refresh_command(graph, node, key)}`.",
    )
