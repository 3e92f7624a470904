"""The graph, and each node's state and why."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any

from barca import keys
from barca.engine.report import Report
from barca.engine.state import BLOCKED, CACHED, FAILED, UNKNOWN, NodeRun, Step
from barca.model import Graph, NodeSpec
from barca.records import Result
from barca.views.outcome import PREVIEW, Json, telling_step
from barca.views.times import precise, timestamp

if TYPE_CHECKING:
    from barca.kernel import Kernel

STATES = ("cached", "stale", "never_run", "partial", "unknown", "always_runs")
_UP_TO_DATE = {"state": "cached", "reason": "materialized", "detail": "its result is up to date"}


def describe(node: NodeSpec) -> Json:
    entry: Json = {
        "id": node.id,
        "name": node.label,
        "kind": node.kind,
        "freshness": node.freshness,
        "inputs": list(dict.fromkeys([upstream for _, upstream, _ in node.inputs])),
        "env": list(node.env),
        "partitioned": bool(node.dimensions),
    }
    if node.description:
        entry["description"] = node.description
    if node.tags:
        entry["tags"] = node.tags
    return entry


def _next_fire(kernel: Kernel, node: NodeSpec) -> datetime | None:
    """By this machine's clocks. A server may have been given another time zone."""
    if not node.freshness_settings:
        return None
    now = datetime.fromtimestamp(kernel.clock()).astimezone()
    return kernel.policy(node.freshness).next_fire(node.freshness_settings, now)


def _schedule(kernel: Kernel, node: NodeSpec, fire: datetime) -> Json:
    """What `barca serve` has noted of a scheduled node."""
    spaces = "schedule", "failures", "paused"
    ticks, failures, pause = (kernel.reader.notes(s, [node.id]).get(node.id, {}) for s in spaces)
    count, cap = failures.get("count", 0), node.freshness_settings.get("max_failures", 5)
    paused = bool(pause) and (pause["until"] is None or pause["until"] > kernel.clock())
    return {
        "cron": node.freshness_settings.get("cron"),
        "next_fire": precise(fire.timestamp()),
        "last_fired": precise(ticks["last_fired"]) if ticks.get("last_fired") else None,
        "last_status": ticks.get("last_status"),
        "skip_reason": ticks.get("skip_reason"),
        "failures": count,
        "max_failures": cap,
        "failing": count >= cap,
        "paused": paused,
        "paused_until": precise(pause["until"]) if paused and pause["until"] else None,
    }


def listing(kernel: Kernel, graph: Graph) -> Json:
    nodes = []
    for node in graph.nodes.values():
        nodes.append(entry := describe(node))
        if fire := _next_fire(kernel, node):
            entry["schedule"] = node.freshness_settings.get("cron")
            entry["next_fire"] = fire.strftime("%Y-%m-%d %H:%M:%S")
    return {"root": kernel.config.root, "nodes": nodes, "total": len(nodes), "truncated": False}


def materialization(result: Result) -> Json:
    entry = {
        "status": "success",
        "created_at": timestamp(result.created),
        "run_id": result.run_id,
        "run_hash": result.run_hash,
        "content_hash": result.digest,
        "format": result.format,
        "size_bytes": result.size,
        "elapsed_seconds": None,
    }
    return {**entry, "partition": keys.label(result.key)} if result.key else entry


def step_state(step: Step) -> str:
    if not step.node.kind.cached:
        return "always_runs"
    if step.status == CACHED:
        return "stale" if step.stale else "cached"
    if step.status in (UNKNOWN, FAILED) or (step.status == BLOCKED and step.cause and step.head):
        return "unknown"
    return "stale" if step.head else "never_run"


def _cache(report: Report, node: NodeRun) -> Json:
    kind = node.spec.kind
    if not node.kind.cached:
        return {"state": "always_runs", "reason": kind, "detail": f"a {kind} is never cached"}
    if (step := telling_step(node)) is None:
        return dict(_UP_TO_DATE)
    state, detail = step_state(step), report.run.why(step)
    if step.status == BLOCKED and not step.cause and not step.head:
        detail = f"it is {node.spec.freshness.title()} and {detail}"
    if len(node.steps) > 1:
        states = set(map(step_state, node.steps.values()))
        state = "partial" if "cached" in states else "stale" if "stale" in states else state
        detail = f"{keys.label(step.key)}: {detail}"
    reason = "no_record" if step.reason == "not_materialized" else step.reason
    return {"state": state, "reason": reason, "detail": detail}


def step_failure(report: Report, step: Step) -> Json | None:
    """The step's last failure, if the step is still as it was then and has no valid result."""
    node = step.node
    failure: Json | None = report.run.journal.notes("failed").get(f"{node.spec.id}\n{step.key}")
    if failure and node.kind.cached:
        if failure["run_hash"] != step.run_hash or (step.status == CACHED and not step.stale):
            return None
    return failure


def _last_failure(report: Report, node: NodeRun) -> Json | None:
    steps = node.steps.values() if report.run.journal.notes("failed") else ()
    found = [(failure, step) for step in steps if (failure := step_failure(report, step))]
    if not found:
        return None
    failure, step = max(found, key=lambda pair: pair[0]["at"])
    return {
        "error": failure["error"],
        "run_id": failure["run_id"],
        "created_at": timestamp(failure["at"]),
        "partition": keys.label(step.key) or None,
        "failed_steps": len(found),
    }


def node_status(report: Report, node: NodeRun) -> Json:
    entry = describe(node.spec)
    entry.update(cache=_cache(report, node), shape=None)
    if not node.spec.dimensions:
        head = node.only.head
        entry["cache"]["run_hash"] = node.only.run_hash or None
    else:
        head = next(iter(report.run.journal.ledger.materializations(node.spec.id, limit=1)), None)
        if node.has_keys:
            missing = [key for key, s in node.steps.items() if s.status != CACHED or s.stale]
            entry["partitions"] = {
                "total": node.count,
                "cached": node.count - len(missing),
                "missing": len(missing),
                "missing_keys": keys.labels(missing[:PREVIEW]),
            }
    if failure := _last_failure(report, node):
        entry["last_failure"] = failure
        if node.kind.cached and entry["cache"]["state"] != "cached":
            where = f"{failure['partition']}: " if failure["partition"] else ""
            detail = f"{where}its last attempt failed: {failure['error']}"
            entry["cache"].update(reason="failed", detail=detail)
    if fire := _next_fire(report.run.kernel, node.spec):
        entry["schedule"] = _schedule(report.run.kernel, node.spec, fire)
    entry["last_materialization"] = materialization(head) if head else None
    return entry


def status(report: Report) -> Json:
    nodes = [node_status(report, node) for node in report.nodes.values()]
    summary: dict[str, Any] = dict.fromkeys((*STATES, "unsynced"), 0)
    for entry in nodes:
        summary[entry["cache"]["state"]] += 1
    named = list(report.run.plan.named)
    return {
        "root": report.run.kernel.config.root,
        "target": ",".join(named) or None,
        "targets": named,
        "nodes": nodes,
        "summary": summary,
        "total": len(nodes),
        "truncated": False,
    }


def plan(report: Report) -> Json:
    """The steps by depth. Nothing waits for a phase: each step starts once its inputs are ready."""
    depths: dict[str, int] = {}
    phases: list[Json] = []
    for id, node in report.nodes.items():
        depths[id] = depth = 1 + max((depths[up.spec.id] for _, up, _ in node.edges), default=-1)
        if depth == len(phases):
            phases.append({"steps": []})
        phases[depth]["steps"].append({"id": id, "keys": node.count if node.has_keys else None})
    config = report.run.kernel.config
    return {
        "total_steps": report.run.walk.known_steps,
        "pool_size": config.pool_size,
        "capacity": config.capacity,
        "weights": {id: n.spec.weight for id, n in report.nodes.items() if n.spec.weight != 1},
        "phases": phases,
        "warnings": report.warnings,
    }
