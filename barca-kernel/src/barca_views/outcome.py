"""A run's outcome, or a dry run's forecast."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, Literal

from barca.nodes import MAX_KEYS
from barca.records import Blob, Result, StepStatus
from barca.runs import NodeReport, RunReport, StepReport
from barca.tuples import NamedTuple
from barca_views import Document
from barca_views.steps import (
    PREVIEW,
    Tally,
    detail_of,
    every_detail,
    key_labels,
    reason_of,
    simply_cached,
)

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import Grouping, NodeSpec
    from barca.protocols import StepRuntime

# How to show results. None gives small values, and pointers to large ones.
Output = Literal["value", "path"] | None
# What to give of each target.
Show = Literal["value", "path", "preview"] | None
MANY_KEYS = 1000  # Past this, `final_output` is a count unless values were asked for.


class Printout(NamedTuple):
    """What a command is going to print."""

    output: Output  # For the outcome, which is what it prints if `show` is None.
    show: Show
    lists_cached: bool

    @property
    def most_keys_used(self) -> int:
        """Of a target that has more keys, it prints only their number."""
        return MAX_KEYS if self.output or self.show in ("value", "path") else MANY_KEYS


def outcome(kernel: Kernel, report: RunReport, output: Output = None) -> Document:
    plan, is_tick = report.plan, report.plan.request.is_tick
    if plan.request.is_dry:
        return forecast(report)
    found: Document = {
        "status": str(report.status),
        "run_id": report.run_id,
        "elapsed_seconds": report.record.elapsed,
        "steps_executed": report.steps_executed,
        "steps": [_ended(report, node) for node in report.nodes.values() if not node.is_forecast],
        "warnings": warnings(report),
        "phases": 1,  # No step waits for a phase, but scripts read this.
    }
    _add_selection(report, found, "status")
    for name in ("params", "retry_of"):
        if name in report.record.detail:
            found[name] = report.record.detail[name]
    if is_tick:
        found["targets"] = {id: _target_status(report, id) for id in plan.targets}
    elif len(plan.named) > 1:
        found["targets"] = {}
        for name, node in plan.named.items():
            target = found["targets"][name] = _target_status(report, node.id)
            if target["status"] == "success":
                target["final_output"] = final_output(kernel, report, node.id, output)
    elif not report.error:
        last = plan.targets[-1] if plan.targets else None
        found["final_output"] = last and final_output(kernel, report, last, output)
    if report.failures:
        found.update(_failure(report.failures[0]))
    elif report.error:
        found["error"] = report.error.error
    return found


def warnings(report: RunReport) -> list[Document]:
    return [note._asdict() for note in report.warnings]


def _add_selection(report: RunReport, found: Document, field: str) -> None:
    plan = report.plan
    if not plan.keys:
        return
    narrowed = [id for id in report.nodes if id in plan.narrowed]
    found["partition_selection"] = {
        "selection": plan.selection,
        "nodes": [{"id": id, "selected": report.nodes[id].step_count} for id in narrowed],
        "skipped_nodes": plan.left_out,
    }
    for id in plan.left_out:
        kind = plan.graph.nodes[id].kind
        entry = {"id": id, "kind": kind, field: "skipped", "reason": "partition_selection"}
        found["steps"].append(entry)


def _failure(step: StepReport) -> Document:
    from barca.keys import step_name

    error = step.failure.error if step.failure else detail_of(step)
    return {"failed_node": step_name(*step.id), "error": error}


def _target_status(report: RunReport, id: str) -> Document:
    status = report.target_status(id)
    if status in ("success", "cancelled"):
        return {"status": status}
    step = next((s for s in report.failures if s.id.node == id), None) or report.nodes[id].worst
    culprit = report.step(step.held_by) if step.held_by else step
    return {"status": status if status == StepStatus.BLOCKED else "failed", **_failure(culprit)}


def final_output(kernel: Kernel, report: RunReport, id: str, output: Output) -> Any:
    node = report.nodes[id]
    if node.step_count > MANY_KEYS and output is None and node.asked is None:
        total = node.step_count
        is_cached = node.status is StepStatus.CACHED
        computed = 0 if is_cached else Tally(node).by_status.get(StepStatus.RAN, 0)
        return {"_barca_partitions": dict(keys=total, computed=computed, cached=total - computed)}
    results = report.results(id)
    if output == "value" or (output is None and node.kind.acts):
        shown = _json_values(kernel, report, node.spec, [r.blob for r in results.values()])
    else:
        shown = [_small_value_or_pointer(kernel, result, output) for result in results.values()]
    return dict(zip(key_labels(results), shown, strict=True)) if node.spec.dimensions else shown[0]


def _small_value_or_pointer(kernel: Kernel, result: Result, output: Output) -> Any:
    blob = result.blob
    if output is None and blob.format == "json" and blob.data is not None:
        return json.loads(blob.data)
    pointer = {"path": kernel.path_of(result), "format": blob.format, "size_bytes": blob.size}
    return {"_barca_artifact": pointer}


def _json_values(kernel: Kernel, report: RunReport, node: NodeSpec, blobs: list[Blob]) -> list[Any]:
    """Any format but JSON is read by a worker, since loading it may run the project's code."""
    from_worker = iter(())
    if others := [blob for blob in blobs if blob.format != "json"]:
        from barca.jobs import Call

        call = Call(f"{__name__}:{load_as_json.__name__}", [others])
        from_worker = iter(kernel.call(report.plan.graph, node, call))

    def load(blob: Blob) -> Any:
        if blob.format != "json":
            return next(from_worker)
        return json.loads(blob.data) if blob.data else kernel.values.load(blob)

    return list(map(load, blobs))


def load_as_json(runtime: StepRuntime, node: NodeSpec, blobs: Sequence[Blob]) -> list[Any]:
    """Runs in a worker."""
    from barca_views.jsonable import jsonable, long_integers

    with long_integers():
        return [jsonable(runtime.load(node, blob)) for blob in blobs]


def _entry(node: NodeReport, tally: Tally) -> Document:
    """What an outcome and a forecast both say of a node."""
    spec, step = node.spec, tally.telling
    entry: Document = {"id": spec.id, "kind": spec.kind}
    if step and step.cause:
        entry["reason"], entry["detail"] = reason_of(node, step), every_detail(node, step)
    if not spec.dimensions:
        entry["run_hash"] = (step or node.steps[""]).cache_key or None
    elif node.has_keys:
        entry["partitions"] = {
            "total": node.step_count,
            "cached": node.step_count - len(tally.not_cached),
            "will_run": len(tally.not_cached),
            "will_run_keys": key_labels(tally.not_cached[:PREVIEW]),
        }
        if node.grouping and tally.not_cached:
            count, calls = len(tally.not_cached), node.calls
            entry["batch"] = {"grouping": _as_written(node.grouping), "keys": count, "calls": calls}
    return entry


def _as_written(grouping: Grouping) -> str:
    if grouping.is_labelled:
        return "batches_by"
    return "batches" if grouping.groups is not None else str(grouping.most or "all")


def _ended(report: RunReport, node: NodeReport) -> Document:
    spec = node.spec
    if (step := simply_cached(node)) and not node.followup_failed:
        cache_key = step.cache_key or None
        return {"id": spec.id, "kind": spec.kind, "run_hash": cache_key, "status": "cached"}
    tally = Tally(node)
    entry = _entry(node, tally)
    status = StepStatus.FAILED if node.followup_failed else node.status
    entry["status"] = str(status or "cancelled")
    if status is StepStatus.RAN and entry.get("partitions", {}).get("cached"):
        entry["status"] = "partial"
    if tally.attempts:
        entry["attempts"], entry["elapsed_seconds"] = tally.attempts, tally.elapsed
    if status is StepStatus.FAILED:
        if failed := [step for step in report.failures if step.id.node == spec.id]:
            entry["error"] = _failure(failed[0])["error"]
            if "partitions" in entry:
                entry["partitions"]["failed_keys"] = key_labels(s.id.key for s in failed[:PREVIEW])
    return entry


class _Expected:
    """How many of a node's steps will run, are cached, or cannot be told yet."""

    __slots__ = ("cached", "unknown", "will_run")

    def __init__(self, will_run: int = 0, cached: int = 0, unknown: int = 0) -> None:
        self.will_run, self.cached, self.unknown = will_run, cached, unknown


_ONE_CACHED = _Expected(cached=1)


def _expected(node: NodeReport, tally: Tally) -> _Expected:
    if node.kind.polled and node.has_keys:
        return _Expected(will_run=node.step_count)
    will_run, others = tally.by_status.get(StepStatus.PENDING, 0), len(tally.not_cached)
    return _Expected(will_run, cached=node.step_count - others, unknown=others - will_run)


def forecast(report: RunReport) -> Document:
    plan, steps, expected = report.plan, [], {}
    for id, node in report.nodes.items():
        if id in plan.forecast:
            continue
        if (step := simply_cached(node)) and not node.kind.polled:
            expected[id], kind, cache_key = _ONE_CACHED, node.spec.kind, step.cache_key or None
            steps.append({"id": id, "kind": kind, "run_hash": cache_key, "action": "cached"})
            continue
        tally = Tally(node)
        counts = expected[id] = _expected(node, tally)
        runs = counts.will_run and ("partial" if counts.cached else "run")
        action = "unknown" if counts.unknown else runs or "cached"
        steps.append({**_entry(node, tally), "action": action})

    def summary(ids: Collection[str]) -> Document:
        chosen = [counts for id, counts in expected.items() if id in ids]
        return {
            "will_run": sum([counts.will_run for counts in chosen]),
            "cached": sum([counts.cached for counts in chosen]),
            "unknown": sum([counts.unknown for counts in chosen]),
        }

    found: Document = {
        "dry_run": True,
        "command": plan.request.command,
        "target": ",".join(plan.named) or None,
        "capacity": report.capacity,
        "steps": steps,
        "summary": summary(expected),
        "warnings": warnings(report),
    }
    if len(plan.named) > 1:
        cones = {name: plan.graph.above([node.id]) for name, node in plan.named.items()}
        found["targets"] = {name: {"summary": summary(cone)} for name, cone in cones.items()}
    _add_selection(report, found, "action")
    return found
