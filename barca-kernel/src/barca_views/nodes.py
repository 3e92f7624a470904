"""The graph, and each node's state and why."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING

from barca import keys
from barca.model import Graph, NodeSpec
from barca.records import LastFailure, Result, RunFilter, RunStatus
from barca.runs import Cause, NodeReport, RunReport, refresh_command
from barca_views import Document, control
from barca_views.outcome import warnings
from barca_views.snapshots import Snapshots, remark
from barca_views.states import (
    UP_TO_DATE,
    Blocker,
    Condition,
    Failures,
    State,
    blocker,
    failure_detail,
    last_failures,
    latest_key,
    newest_served,
    node_state,
    served,
    standing_failures,
)
from barca_views.steps import PREVIEW, causes_of, simply_cached
from barca_views.times import timestamp

if TYPE_CHECKING:
    from barca import Kernel
    from barca.protocols import Ledger

_MOST_CAUSES = 100
_MOST_STEPS_HELD = 200_000  # About 50 MB of records.


def describe(node: NodeSpec) -> Document:
    options = node.options
    entry: Document = {
        "id": node.id,
        "name": node.label,
        "kind": node.kind,
        "freshness": options.freshness.name,
        "inputs": node.upstreams,
        "env": list(options.env),
        "partitioned": bool(node.dimensions),
    }
    if options.description:
        entry["description"] = options.description
    if options.params:
        entry["params"] = list(options.params)
    if options.limits:
        entry["limits"] = list(options.limits)
    if options.is_advisory:
        entry["severity"] = "warn"
    if options.tags:
        entry["tags"] = options.tags
    return entry


def next_fire(kernel: Kernel, node: NodeSpec) -> datetime | None:
    """By this machine's clocks. A server may have been given another time zone."""
    policy, settings = node.options.freshness
    now = datetime.fromtimestamp(kernel.clock()).astimezone()
    return kernel.plugins.policy(policy).next_fire(settings, now)


def listing(kernel: Kernel, graph: Graph) -> Document:
    nodes = []
    for node in graph.nodes.values():
        nodes.append(entry := describe(node))
        if fire := next_fire(kernel, node):
            entry["schedule"] = node.options.freshness.settings.get("cron")
            if zone := node.options.freshness.settings.get("timezone"):
                entry["timezone"] = zone
            entry["next_fire"] = fire.strftime("%Y-%m-%d %H:%M:%S")
    return {"root": kernel.config.root, "nodes": nodes, "total": len(nodes), "truncated": False}


def list_of(kernel: Kernel, graph: Graph, groups: bool = False, inactive: bool = False) -> Document:
    """What `barca list` prints: the nodes, the groups, or the nodes that only history has."""
    if groups:
        from barca_views.groups import groups_of

        return {"groups": [group._asdict() for group in groups_of(graph).values()]}
    document = listing(kernel, graph)
    if inactive:
        known = kernel.reader.lineages().items()
        gone = [{"id": id, "location": at} for id, (_, at) in known if id not in graph.nodes]
        document["nodes"] = gone
        document["total"] = len(document["nodes"])
    return document


def materialization(result: Result) -> Document:
    entry: Document = {
        "status": "success",
        "created_at": timestamp(result.created),
        "run_id": result.run_id,
        "run_hash": result.cache_key,
        "content_hash": result.blob.digest,
        "format": result.blob.format,
        "size_bytes": result.blob.size,
        "elapsed_seconds": None,
    }
    if result.notes_json:
        entry["notes"] = result.notes
    return {**entry, "partition": keys.label(result.key)} if result.key else entry


def node_statuses(
    kernel: Kernel, report: RunReport, ids: Iterable[str], running: Mapping[str, str] = {}
) -> list[Document]:
    """These nodes' entries in `barca status`, from a `survey`.

    `running` adds to `running_nodes`, for a server that knows of its own steps before the ledger.
    """
    ledger, nodes = kernel.reader, [_with_steps_made(report.nodes[id]) for id in ids]
    failures = last_failures(ledger)
    entries = {node.spec.id: _node_status(ledger, report, node, failures) for node in nodes}
    snapshots = Snapshots(kernel, report)
    for node in nodes:
        entry = entries[node.spec.id]
        entry.update(snapshots.fields(node))
        if said := remark(entry):
            entry["why"] = "; ".join(filter(None, [entry.get("why"), said]))
    for id, marked in control.marks(ledger, entries).items():
        entry = entries[id] = {**entries[id], **marked}
        entry["why"] = "; ".join(filter(None, [*control.remarks(entry), entry.get("why")]))
    for id, run_id in {**running_nodes(ledger), **running}.items():
        if id in entries:
            entries[id].update(state=str(Condition.RUNNING), why="it is running", running=run_id)
    if kernel.plugins.implemented("barca_node_status"):
        specs = [node.spec for node in nodes]
        add_fields = kernel.plugins.hook("barca_node_status")
        for added in add_fields(kernel=kernel, nodes=specs, graph=report.plan.graph):
            for id in added.keys() & entries.keys():
                entries[id].update(added[id])
    return list(entries.values())


def _with_steps_made(node: NodeReport) -> NodeReport:
    """A report makes a step's record anew each time, and a status goes through them six times."""
    if node.spec.dimensions and len(node.steps) <= _MOST_STEPS_HELD:
        return node._replace(steps=dict(node.steps))
    return node


def node_status(kernel: Kernel, report: RunReport, id: str) -> Document:
    return node_statuses(kernel, report, [id])[0]


def running_nodes(ledger: Ledger) -> dict[str, str]:
    """By node id, a run of any process in which one of its steps is running."""
    if not ledger.count_runs(RunFilter(status=[RunStatus.RUNNING])):
        return {}
    from barca_views.history import live_runs

    return {step.node: run.run_id for run in live_runs(ledger) for step in run.in_progress}


def _node_status(
    ledger: Ledger, report: RunReport, node: NodeReport, failures: Failures
) -> Document:
    entry, last, cached = describe(node.spec), failures.get(node.spec.id, {}), simply_cached(node)
    found = UP_TO_DATE if cached and node.kind.cached and not last else node_state(node, last)
    entry["state"] = state = str(found.state)
    entry["cache"] = {"state": state, "reason": found.reason, "detail": found.detail}
    entry["shape"] = None
    if not node.spec.dimensions:
        step = cached or node.steps[""]
        latest, entry["cache"]["run_hash"] = served(step), step.cache_key or None
    else:
        latest = newest_served(ledger, node)
        if node.has_keys:
            entry["partitions"] = {
                "total": node.step_count,
                "cached": node.step_count - len(found.missing),
                "missing": len(found.missing),
                "missing_keys": keys.labels(found.missing[:PREVIEW]),
            }
            if node.axes[node.lead].is_time:
                from barca_views.ranges import in_time

                entry["partitions"] |= in_time(node, found.missing, found.failures)
    entry["last_materialization"] = materialization(latest) if latest else None
    if found.telling and node.kind.cached:
        entry["why"], entry["cache"]["causes"] = found.detail, _causes(node, found.missing)
    if held := blocker(report, found.telling, failures):
        entry.update(_blocked(report.plan.graph, held))
    if last:
        entry.update(_failed(node, found.failures, last))
    return entry


def _causes(node: NodeReport, outdated: Iterable[str]) -> list[Document]:
    """Each cause once, with the first keys that it concerns."""
    concerned: dict[Cause, list[str]] = {}
    for key in outdated:
        for cause in dict.fromkeys(causes_of(node, node.steps[key])):
            concerned.setdefault(cause, []).append(key)
    return [
        {"reason": str(cause.reason), **concerning(cause.detail, some)}
        for cause, some in islice(concerned.items(), _MOST_CAUSES)
    ]


def concerning(detail: str, steps: Sequence[str]) -> Document:
    """A cause, given the keys of the steps that it concerns."""
    labels = [keys.label(key) for key in steps[:PREVIEW] if key]
    return {"detail": detail, "keys": labels, "steps": len(steps)}


def _blocked(graph: Graph, held: Blocker) -> Document:
    spec = graph.nodes[held.id.node]
    blocked_by = {
        "id": spec.id,
        "name": spec.label,
        "partition": keys.label(held.id.key) or None,
        "remedy": refresh_command(graph, spec) if held.is_pinned else None,
    }
    return {"state": str(Condition.BLOCKED), "why": held.detail, "blocked_by": blocked_by}


def _failed(
    node: NodeReport, open: Mapping[str, LastFailure], last: Mapping[str, LastFailure]
) -> Document:
    if not (failures := open or standing_failures(node, last)):
        return {}
    failure = failures[key := latest_key(failures)]
    last_failure = {
        "error": failure.error,
        "run_id": failure.run_id,
        "created_at": timestamp(failure.at),
        "partition": keys.label(key) or None,
        "failed_steps": len(failures),
        "undone": not open,
    }
    shown = {"state": str(Condition.FAILED), "why": failure_detail(key, failure)} if open else {}
    return {**shown, "last_failure": last_failure}


def status(kernel: Kernel, report: RunReport, nodes: list[Document] | None = None) -> Document:
    """`nodes` are the entries of the report's nodes, if the caller has made them."""
    nodes = node_statuses(kernel, report, report.nodes) if nodes is None else nodes
    conditions = dict.fromkeys(map(str, Condition), 0)
    summary = dict.fromkeys((*map(str, State), "unsynced"), 0)
    for entry in nodes:
        summary[entry["cache"]["state"]] += 1
        if entry["state"] in conditions:
            conditions[entry["state"]] += 1
    named = list(report.plan.named)
    return {
        "root": kernel.config.root,
        "target": ",".join(named) or None,
        "targets": named,
        "nodes": nodes,
        "summary": summary,
        "conditions": conditions,
        "total": len(nodes),
        "truncated": False,
    }


def plan(kernel: Kernel, report: RunReport) -> Document:
    """The steps by depth. Nothing waits for a phase: each step starts once its inputs are ready."""
    depths: dict[str, int] = {}
    phases: list[Document] = []
    weights = {}
    for id, node in report.nodes.items():
        depths[id] = depth = 1 + max((depths.get(up, -1) for up in node.spec.upstreams), default=-1)
        if depth == len(phases):
            phases.append({"steps": []})
        count = node.step_count if node.has_keys else None
        phases[depth]["steps"].append({"id": id, "keys": count})
        if node.spec.options.weight != 1:
            weights[id] = node.spec.options.weight
    return {
        "total_steps": report.record.steps_total,
        "pool_size": kernel.config.pool_size,
        "capacity": report.capacity,
        "weights": weights,
        "phases": phases,
        "warnings": warnings(report),
    }
