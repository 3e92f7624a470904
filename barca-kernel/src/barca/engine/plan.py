"""Which nodes a request needs, and how each one is to be treated."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from barca import keys
from barca.engine.request import Request
from barca.errors import NotFound, UsageError, did_you_mean, unknown
from barca.model import ALIGNED, COLLECT, Graph, NodeSpec
from barca.records import artifact_name

if TYPE_CHECKING:
    from barca.kernel import Kernel

CURRENT = "current"  # Serve a valid result, or run.
FORCE = "force"  # Run.
CHANGED = "changed"  # Run unless its last success had this run hash.
PINNED = "pinned"  # Serve its current result, valid or not. With none, it is blocked.
AS_IS = "as_is"  # The same, but with none, run.
GIVEN = "given"  # Its value is an override.

# How much of a node is needed: only a forecast (to say if a pin is stale), its keys, or its result.
_FORECAST, _KEYS, _RESULT = range(3)


def reach(kernel: Kernel, graph: Graph, scheduled: str) -> list[str]:
    """What a tick of this node brings up to date: itself, and the nodes below that follow."""
    known: dict[str, list[str]] = graph.reaches
    if scheduled not in known:
        seen, pending, found = {scheduled}, [scheduled], {scheduled}
        for id in pending:
            for consumer in set(graph.consumers[id]) - seen:
                seen.add(consumer)
                policy = kernel.policy(graph.nodes[consumer].freshness)
                if policy.follows:
                    found.add(consumer)
                if policy.passes:
                    pending.append(consumer)
        known[scheduled] = [id for id in graph.nodes if id in found]
    return known[scheduled]


class Plan:
    """Building one checks the request, and changes nothing."""

    def __init__(
        self, kernel: Kernel, graph: Graph, request: Request, has_results: Callable[[str], bool]
    ) -> None:
        self.kernel = kernel
        self.graph = graph
        self.request = request
        self.has_results = has_results
        self.is_tick = request.command == "tick"
        self.named = {name: graph.find(name) for name in request.targets}
        self.targets = self._targets()
        self.overrides: dict[str, object] = {}
        for node, value in kernel.overrides.items():
            from barca.targets import id_of

            try:
                self.overrides[id_of(kernel, node, graph)] = value
            except NotFound:  # It may be in a part of the project that this request leaves out.
                if isinstance(node, str):
                    kernel.graph().find(node)
        self.selection = keys.parse_selection(request.partition)
        self.narrowed: set[str] = set()  # These run only the selected keys.
        self.left_out: list[str] = []  # These need keys that are not selected.
        self._target_set = set(self.targets)
        self._above = graph.above(n.id for n in self.named.values()) if self.is_tick else set()
        self.forced = self._forced()
        self.modes: dict[str, str] = {}
        self.forecast: set[str] = set()  # Decided, but never run.
        self.optional: set[str] = set()  # Run, but no target fails with them.
        self._gather()
        if self.selection:
            self._narrow()
        if not self.is_tick and request.command != "status":
            self._check_pins()

    def _targets(self) -> list[str]:
        command, kind = self.request.command, self.kernel.kind
        ids = list(dict.fromkeys(node.id for node in self.named.values()))
        if self.is_tick:
            return reach(self.kernel, self.graph, ids[0])
        for name, node in self.named.items() if command != "status" else ():
            if kind(node.kind).command != command:
                remedy = f"Use `barca {kind(node.kind).command} {name}`."
                raise UsageError(
                    f"`barca {command}` does not take the {node.kind} '{name}'", remedy
                )
        if ids:
            return ids
        if command == "run":
            raise UsageError(
                "`barca run` needs the name of a task", "Run `barca list` to see them."
            )
        if not self.graph.nodes and command != "status":
            raise UsageError(
                f"found no pipeline in {self.kernel.config.root}",
                "Decorate a function with @asset, or run `barca init` for an example.",
            )
        nodes = self.graph.nodes.values()
        return [node.id for node in nodes if command in ("status", kind(node.kind).command)]

    def _forced(self) -> set[str]:
        request, graph, kernel = self.request, self.graph, self.kernel
        if not (request.refresh or request.refresh_all):
            return set()
        cone = graph.above(self.targets)
        if request.refresh_all:
            return cone
        named = set()
        for name in request.refresh:
            try:
                node = graph.find(name)
            except NotFound as error:
                raise UsageError(f"--refresh: {error.error}", error.remediation) from None
            if node.id not in cone or kernel.kind(node.kind).acts:
                assets = [
                    graph.nodes[id].label for id in cone if kernel.kind(graph.nodes[id].kind).cached
                ]
                raise UsageError(
                    f"--refresh: '{name}' is not an asset that the targets need",
                    f"{did_you_mean(name, assets)}Choose from: {', '.join(sorted(assets)[:20])}.",
                )
            named.add(node.id)
        below = graph.made_from(named) & cone if request.cascade else set()
        return named | {id for id in below if not kernel.policy(graph.nodes[id].freshness).pinned}

    def _mode(self, node: NodeSpec) -> str:
        kind, policy = self.kernel.kind(node.kind), self.kernel.policy(node.freshness)
        if node.id in self.overrides:
            return GIVEN
        if kind.polled or node.id in self.forced:
            return FORCE
        if not self.is_tick:
            if not kind.cached:
                return FORCE
            unpinned = self.request.unpin and node.id in self._target_set
            return PINNED if policy.pinned and not unpinned else CURRENT
        if policy.pinned:
            return PINNED
        if kind.cached:
            return CURRENT if policy.follows or node.id in self._target_set else AS_IS
        if node.id in self._above:
            return FORCE
        return CHANGED if node.id in self._target_set else PINNED

    def _gather(self) -> None:
        """Go up from the targets. What is only above a pinned node does not have to run."""
        nodes, modes = self.graph.nodes, {}
        needs = dict.fromkeys([*self.targets, *self.forced], _RESULT)
        for id in reversed(nodes):
            if (need := needs.get(id)) is None:
                continue
            node = nodes[id]
            mode = modes[id] = self._mode(node)
            if need < _RESULT:
                (self.optional if self.kernel.kind(node.kind).polled else self.forecast).add(id)
            settled = mode == PINNED or (mode == AS_IS and self._can_be_served(node))
            runs = need == _RESULT and not settled
            for _, upstream, _ in node.inputs if mode != GIVEN else ():
                if runs:
                    needs[upstream] = _RESULT
                elif need and any(source == upstream for _, _, source in node.dimensions):
                    wanted = _KEYS if nodes[upstream].dimensions else _RESULT
                    needs[upstream] = max(wanted, needs.get(upstream, 0))
                elif not self.is_tick:
                    needs.setdefault(upstream, _FORECAST)
        self.modes = dict(reversed(modes.items()))

    def _can_be_served(self, node: NodeSpec) -> bool:
        """Whether it has a result, and the bytes of it. Keys are known only once the run is on."""
        heads = [] if node.dimensions else self.kernel.reader.heads([node.id], [""])
        return any(
            head.data is not None or self.kernel.artifacts.has(artifact_name(head.blob), head.size)
            for head in heads
        )

    def _narrow(self) -> None:
        nodes = self.graph.nodes
        names = {name for id in self.modes for name, _, _ in nodes[id].dimensions}
        for name in self.selection:
            if name not in names:
                raise unknown("partition dimension", name, names)
        dropped: set[str] = set()
        for id, mode in self.modes.items():
            node = nodes[id]
            if any(
                up in dropped or (up in self.narrowed and how == COLLECT)
                for _, up, how in node.inputs
            ):
                dropped.add(id)
            elif (
                mode != GIVEN and any(name in self.selection for name, _, _ in node.dimensions)
            ) or any(up in self.narrowed and how == ALIGNED for _, up, how in node.inputs):
                self.narrowed.add(id)
        for name, node in self.named.items():
            if node.id in dropped:
                raise UsageError(
                    f"'{name}' needs every key of a node that --partition narrows",
                    f"Name the partitioned node as the target, then get {name} without --partition.",
                )
        self.left_out = [id for id in self.modes if id in dropped]
        self.modes = {id: mode for id, mode in self.modes.items() if id not in dropped}
        self.targets = [id for id in self.targets if id not in dropped]

    def _check_pins(self) -> None:
        for id, mode in self.modes.items():
            node = self.graph.nodes[id]
            if mode == PINNED and id not in self.forecast and not self.has_results(id):
                if not any(known == () for _, known, _ in node.dimensions):
                    raise refresh_needed(self.graph, node, "has never been computed")


def short_name(graph: Graph, node: NodeSpec) -> str:
    """The shortest name that selects the node."""
    try:
        return node.label if graph.find(node.label) is node else node.id
    except UsageError:
        return node.id


def refresh_command(graph: Graph, node: NodeSpec, key: str = "") -> str:
    from shlex import quote

    name = quote(short_name(graph, node))
    selection = "".join(f" --partition {quote(part)}" for part in keys.label_parts(key))
    return f"barca get {name} --refresh {name}{selection}"


def refresh_needed(graph: Graph, node: NodeSpec, problem: str, key: str = "") -> UsageError:
    return UsageError(
        f"{keys.step_name(node.label, key)} is {node.freshness.title()} and {problem}",
        f"Compute it with `{refresh_command(graph, node, key)}`.",
    )
