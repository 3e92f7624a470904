"""A card is what every page says of a node: its entry in `barca status`, and how it is updated."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from barca.errors import UsageError
from barca.runs import reach
from barca.tuples import NamedTuple
from barca_serve.schedules import cron_of
from barca_views import Document
from barca_views.history import live_runs, unfinished_steps
from barca_views.nodes import describe, node_statuses
from barca_views.states import State, survey

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import Graph, NodeSpec
    from barca.records import Json
    from barca.runs import RunReport
    from barca_serve.service import Service

_MOST_IN_PROGRESS = 5


class Surveyed(NamedTuple):
    cards: dict[str, Document]  # By id.
    errors: list[Mapping[str, Json]]  # What is wrong with the project.
    report: RunReport | None  # None if an error stopped the survey.


def every_node(service: Service, graph: Graph) -> dict[str, NodeSpec]:
    """By id, with those that a broken file has taken out of the graph."""
    unloaded = {id: each.spec for id, each in service.source.unloaded.items()}
    return {**graph.nodes, **unloaded} if unloaded else dict(graph.nodes)


def cards_of(service: Service, graph: Graph, nodes: Sequence[NodeSpec]) -> Surveyed:
    """`nodes` are some of `every_node`."""
    kernel, errors, report = service.kernel, list(graph.origin.errors), None
    live = [node.id for node in nodes if node.id in graph.nodes]
    entries = [each.status for each in service.source.unloaded.values()]
    try:
        if live:
            report = survey(kernel, graph, live if len(live) < len(graph.nodes) else ())
            entries += node_statuses(kernel, report, live, service.runner.running_nodes())
    except UsageError as error:  # Keys that do not match their input's, say. Draw what is known.
        errors.append(error.envelope)
        entries += [_unknown(graph.nodes[id], error.error) for id in live]
    by_id, followed = {entry["id"]: entry for entry in entries}, _followed(kernel, graph)
    cards = {
        node.id: {**by_id[node.id], **_updates(kernel, node), "follows": followed.get(node.id, ())}
        for node in nodes
        if node.id in by_id  # Its file may have been mended just now.
    }
    if any("running" in entry for entry in entries):
        for id, steps in _reporting_steps(kernel).items():
            cards.get(id, {})["in_progress"] = steps[:_MOST_IN_PROGRESS]
    return Surveyed(cards, errors, report)


def _reporting_steps(kernel: Kernel) -> dict[str, list[Document]]:
    """By node id, the running steps that have told their progress."""
    found = defaultdict(list)
    for run in live_runs(kernel.reader):
        for step in unfinished_steps(run):
            if step["progress"]:
                found[step["node_id"]].append(step)
    return found


def _unknown(node: NodeSpec, why: str) -> Document:
    state = str(State.UNKNOWN)
    return {**describe(node), "state": state, "why": why, "cache": {"state": state, "detail": why}}


def _updates(kernel: Kernel, node: NodeSpec) -> Document:
    """Kinds and policies speak for themselves."""
    kind, policy = kernel.plugins.kind(node.kind), node.options.freshness.name
    return {
        "file": node.file,
        "command": kind.command,
        "cached": kind.cached,
        "pinnable": kind.cached and not kind.gates,
        "on_request": kind.cached and kernel.plugins.policy(policy).pinned,
        "cron": cron_of(node),
    }


def _followed(kernel: Kernel, graph: Graph) -> dict[str, list[str]]:
    """For each node, the scheduled nodes whose ticks bring it up to date."""
    now, found = datetime.fromtimestamp(kernel.clock(), UTC), defaultdict(list)
    for id, node in graph.nodes.items():
        policy, settings = node.options.freshness
        if kernel.plugins.policy(policy).next_fire(settings, now):
            for follower in reach(graph, kernel.plugins, id):
                found[follower].append(id)
    return found
