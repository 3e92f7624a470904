"""A run's outcome, or a dry run's forecast."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection
from typing import Any

from barca import keys
from barca.engine.report import Report
from barca.engine.state import BLOCKED, CACHED, FAILED, PENDING, RAN, UNKNOWN, NodeRun, Step
from barca.records import Result

Json = dict[str, Any]
PREVIEW = 20  # How many keys are listed.
MANY_KEYS = 1000  # Past this, `final_output` is a count unless values were asked for.


def outcome(report: Report, output: str | None = None) -> Json:
    """`output` is "value", "path", or None for small values and pointers to large ones."""
    if report.run.is_dry:
        return forecast(report)
    plan = report.run.plan
    found: Json = {
        "status": report.status,
        "run_id": report.run_id,
        "elapsed_seconds": report.elapsed,
        "steps_executed": report.steps_executed,
        "steps": [step_entry(report, node) for node in report.nodes.values() if not node.forecast],
        "warnings": report.warnings,
        "phases": 1,  # No step waits for a phase, but scripts read this.
    }
    _add_selection(report, found, "status")
    if len(plan.named) > 1 or plan.is_tick:
        named = (
            {id: id for id in plan.targets}
            if plan.is_tick
            else {n: s.id for n, s in plan.named.items()}
        )
        found["targets"] = {name: _target(report, id, output) for name, id in named.items()}
    elif not report.error:
        found["final_output"] = (
            final_output(report, plan.targets[-1], output) if plan.targets else None
        )
    if report.failures:
        found.update(_failure(report.failures[0]))
    elif report.error:
        found["error"] = report.error.error
    return found


def _add_selection(report: Report, found: Json, field: str) -> None:
    plan = report.run.plan
    if plan.selection:
        narrowed = [
            {"id": id, "selected": n.count} for id, n in report.nodes.items() if id in plan.narrowed
        ]
        found["partition_selection"] = dict(
            selection=plan.selection, nodes=narrowed, skipped_nodes=plan.left_out
        )
        found["steps"] += [
            {
                "id": id,
                "kind": plan.graph.nodes[id].kind,
                field: "skipped",
                "reason": "partition_selection",
            }
            for id in plan.left_out
        ]


def _failure(step: Step) -> Json:
    return {
        "failed_node": keys.step_name(step.node.spec.id, step.key),
        "error": step.outcome.error if step.outcome else step.detail,
    }


def _target(report: Report, id: str, output: str | None) -> Json:
    status, node = report.target_status(id), report.nodes[id]
    if status == "success":
        shown = (
            {} if report.run.plan.is_tick else {"final_output": final_output(report, id, output)}
        )
        return {"status": status, **shown}
    if status == "cancelled":
        return {"status": status}
    late = [step for step in report.failures if step.node is node]
    step = late[0] if late else node.worst
    return {"status": BLOCKED if status == BLOCKED else FAILED, **_failure(step.cause or step)}


def final_output(report: Report, id: str, output: str | None) -> Any:
    node, kernel = report.nodes[id], report.run.kernel
    if node.count > MANY_KEYS and output is None and not report.run.plan.selection:
        computed = sum(step.status == RAN for step in node.steps.values())
        return {
            "_barca_partitions": dict(
                keys=node.count, computed=computed, cached=node.count - computed
            )
        }
    results = report.results(id)
    if output == "value" or (output is None and node.kind.acts):
        shown = json_values(report, node, list(results.values()))
    else:
        shown = [
            json.loads(result.data)
            if output is None and result.format == "json" and result.data is not None
            else {
                "_barca_artifact": {
                    "path": kernel.path_of(result),
                    "format": result.format,
                    "size_bytes": result.size,
                }
            }
            for result in results.values()
        ]
    return dict(zip(keys.labels(results), shown, strict=True)) if node.spec.dimensions else shown[0]


def json_values(report: Report, node: NodeRun, results: list[Result]) -> list[Any]:
    """Any format but JSON is read by a worker, since loading it may run the project's code."""
    run = report.run
    others = [result.blob for result in results if result.format != "json"]
    read = iter(
        run.kernel.call(run.context(), node.spec, "barca.runtime.calls:as_json", others)
        if others
        else ()
    )
    return [
        next(read)
        if r.format != "json"
        else json.loads(r.data)
        if r.data
        else run.kernel.values.load(r.blob)
        for r in results
    ]


def telling_step(node: NodeRun) -> Step | None:
    """The step whose reason stands for the node's."""
    settled = [step for step in node.steps.values() if step.status]
    if len(settled) < len(node.steps) or not settled:
        return None
    if node.status == CACHED:
        return next((step for step in settled if step.reason), None)
    return node.worst if len(settled) > 1 else settled[0]


def _common(report: Report, node: NodeRun) -> Json:
    entry: Json = {"id": node.spec.id, "kind": node.spec.kind}
    if (step := telling_step(node)) and step.reason:
        entry.update(reason=step.reason, detail=report.run.why(step))
    if not node.spec.dimensions:
        entry["run_hash"] = node.only.run_hash or None
    elif node.has_keys:
        moving = [key for key, step in node.steps.items() if step.status != CACHED]
        entry["partitions"] = {
            "total": node.count,
            "cached": node.count - len(moving),
            "will_run": len(moving),
            "will_run_keys": keys.labels(moving[:PREVIEW]),
        }
    return entry


def step_entry(report: Report, node: NodeRun) -> Json:
    entry = _common(report, node)
    entry["status"] = FAILED if node.late_failure else node.status or "cancelled"
    if entry["status"] == RAN and entry.get("partitions", {}).get("cached"):
        entry["status"] = "partial"
    if node.status != CACHED and (ran := [s for s in node.steps.values() if s.attempts]):
        entry["attempts"] = max(step.attempts for step in ran)
        entry["elapsed_seconds"] = sum(step.elapsed for step in ran)
    if failed := entry["status"] == FAILED and [s for s in report.failures if s.node is node]:
        entry["error"] = _failure(failed[0])["error"]
        if "partitions" in entry:
            entry["partitions"]["failed_keys"] = keys.labels(
                [step.key for step in failed[:PREVIEW]]
            )
    return entry


def _expected(node: NodeRun) -> Counter[str]:
    """How many of a node's steps will run, are cached, or cannot be told yet."""
    if node.sealed:
        return Counter(cached=node.count)
    if node.kind.polled and node.has_keys:
        return Counter(will_run=node.count)
    words = {PENDING: "will_run", CACHED: "cached"}
    return Counter([words.get(step.status, UNKNOWN) for step in node.steps.values()])


def forecast(report: Report) -> Json:
    plan, steps = report.run.plan, []
    expected = {id: _expected(node) for id, node in report.nodes.items() if id not in plan.forecast}
    for id, counts in expected.items():
        runs = counts["will_run"] and ("partial" if counts["cached"] else "run")
        action = "unknown" if counts[UNKNOWN] else runs or "cached"
        steps.append({**_common(report, report.nodes[id]), "action": action})

    def summary(ids: Collection[str]) -> Json:
        chosen = [counts for id, counts in expected.items() if id in ids]
        return {word: sum(c[word] for c in chosen) for word in ("will_run", "cached", UNKNOWN)}

    found: Json = {
        "dry_run": True,
        "command": report.run.request.command,
        "target": ",".join(plan.named) or None,
        "capacity": report.run.kernel.config.capacity,
        "steps": steps,
        "summary": summary(expected),
        "warnings": report.warnings,
    }
    if len(plan.named) > 1:
        cones = {name: plan.graph.above([node.id]) for name, node in plan.named.items()}
        found["targets"] = {name: {"summary": summary(cone)} for name, cone in cones.items()}
    _add_selection(report, found, "action")
    return found
