"""The graph, and each node's state and why."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING

from barca import keys
from barca.model import Graph, NodeSpec
from barca.records import LastFailure, Result
from barca.runs import NodeReport, RunReport
from barca_views import Document
from barca_views.outcome import warnings
from barca_views.states import UP_TO_DATE, State, last_failures, node_state
from barca_views.steps import PREVIEW, simply_cached
from barca_views.times import timestamp

if TYPE_CHECKING:
    from barca import Kernel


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
            entry["next_fire"] = fire.strftime("%Y-%m-%d %H:%M:%S")
    return {"root": kernel.config.root, "nodes": nodes, "total": len(nodes), "truncated": False}


def materialization(result: Result) -> Document:
    entry = {
        "status": "success",
        "created_at": timestamp(result.created),
        "run_id": result.run_id,
        "run_hash": result.cache_key,
        "content_hash": result.blob.digest,
        "format": result.blob.format,
        "size_bytes": result.blob.size,
        "elapsed_seconds": None,
    }
    return {**entry, "partition": keys.label(result.key)} if result.key else entry


def node_statuses(kernel: Kernel, report: RunReport, ids: Iterable[str]) -> list[Document]:
    """These nodes' entries in `barca status`, from the report of a dry run."""
    nodes, failures = [report.nodes[id] for id in ids], last_failures(kernel.reader)
    entries = {n.spec.id: _node_status(kernel, n, failures.get(n.spec.id, {})) for n in nodes}
    if kernel.plugins.implemented("barca_node_status"):
        specs = [node.spec for node in nodes]
        for added in kernel.plugins.hook("barca_node_status")(kernel=kernel, nodes=specs):
            for id in added.keys() & entries.keys():
                entries[id].update(added[id])
    return list(entries.values())


def node_status(kernel: Kernel, report: RunReport, id: str) -> Document:
    return node_statuses(kernel, report, [id])[0]


def _node_status(kernel: Kernel, node: NodeReport, last: Mapping[str, LastFailure]) -> Document:
    entry, cached = describe(node.spec), simply_cached(node)
    found = UP_TO_DATE if cached and node.kind.cached else node_state(node, last)
    entry["cache"] = {"state": str(found.state), "reason": found.reason, "detail": found.detail}
    entry["shape"] = None
    if not node.spec.dimensions:
        step = cached or node.steps[""]
        latest, entry["cache"]["run_hash"] = step.current, step.cache_key or None
    else:
        latest = next(iter(kernel.reader.history(node.spec.id, limit=1)), None)
        if node.has_keys:
            entry["partitions"] = {
                "total": node.step_count,
                "cached": node.step_count - len(found.missing),
                "missing": len(found.missing),
                "missing_keys": keys.labels(found.missing[:PREVIEW]),
            }
    if found.failures:
        failure = found.failures[key := found.latest_failed_key]
        entry["last_failure"] = {
            "error": failure.error,
            "run_id": failure.run_id,
            "created_at": timestamp(failure.at),
            "partition": keys.label(key) or None,
            "failed_steps": len(found.failures),
        }
    entry["last_materialization"] = materialization(latest) if latest else None
    return entry


def status(kernel: Kernel, report: RunReport) -> Document:
    nodes = node_statuses(kernel, report, report.nodes)
    summary = dict.fromkeys((*map(str, State), "unsynced"), 0)
    for entry in nodes:
        summary[entry["cache"]["state"]] += 1
    named = list(report.plan.named)
    return {
        "root": kernel.config.root,
        "target": ",".join(named) or None,
        "targets": named,
        "nodes": nodes,
        "summary": summary,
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
