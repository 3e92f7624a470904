"""What a terminal shows when a run has ended, whichever process carried it out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from barca.errors import BarcaError, Cancelled, StepFailed
from barca.records import RunRecord, RunStatus, StepStatus
from barca.runs import RunReport, StepReport, step_error
from barca_views import Document
from barca_views.outcome import MANY_KEYS, Printout, Show, final_output
from barca_views.steps import PREVIEW, key_labels, way_of_failing

if TYPE_CHECKING:
    from barca import Kernel

_MOST_GROUPS = 10
_MOST_ROWS = 10
_LARGEST_LOADED = 1 << 20  # Bytes. Nobody wants to wait for a preview.
_ERRORS = {RunStatus.FAILED: StepFailed, RunStatus.CANCELLED: Cancelled}


def counts_of(record: RunRecord) -> Document:
    if (
        "interruptions" in record.detail
    ):  # Few runs are resumed, and the rest are spared the import.
        from barca_views.history import whole

        record = whole(record)
    return {
        "elapsed_seconds": record.elapsed or 0.0,
        "total": record.steps_total or 0,
        "executed": record.steps_executed or 0,
        "cached": record.steps_cached or 0,
    }


def ending_of_record(record: RunRecord, error: BarcaError | None = None) -> Document:
    """For a run that left no report."""
    if not error and record.status != RunStatus.SUCCESS:
        problem = record.error or f"the run was {record.status}"
        remedy = f"`barca history {record.run_id}` lists its steps, and `barca retry` finishes it."
        error = _ERRORS.get(record.status, BarcaError)(problem, remedy)
    return {
        "status": str(record.status),
        "run_id": record.run_id,
        "is_trial": "params" in record.detail,
        **counts_of(record),
        "executed_in_vain": 0,
        "failed": 0,
        "skipped": 0,
        "error": error.envelope if error else None,
        "failures": [],
        "warnings": [],
        "cached_nodes": [],
        "shown": {},
    }


def ending(kernel: Kernel, report: RunReport, printout: Printout) -> Document:
    _, show, lists_cached = printout
    found = ending_of_record(report.record, report.error)
    found["warnings"] = [note.message for note in report.warnings]
    if report.failures:
        found["executed_in_vain"] = sum(bool(step.attempts) for step in report.failures)
        found["failed"], found["failures"] = len(report.failures), _failure_groups(report)
        found["skipped"] = sum(node.status is StepStatus.SKIPPED for node in report.nodes.values())
    if lists_cached:
        found["cached_nodes"] = [
            id
            for id, node in report.nodes.items()
            if node.status is StepStatus.CACHED and not node.is_forecast
        ]
    if show == "preview" or (show and not report.error):
        found["shown"] = {
            name: _shown(kernel, report, id, show)
            for name, id in _targets(report).items()
            if report.target_status(id) == "success"
        }
    return found


def _targets(report: RunReport) -> dict[str, str]:
    """The ids of the targets to show, by name. If none was named, that is the last one."""
    named = {name: node.id for name, node in report.plan.named.items()}
    return named or {report.nodes[id].spec.label: id for id in report.targets[-1:]}


def _shown(kernel: Kernel, report: RunReport, id: str, show: Show) -> Any:
    if show == "value":
        return final_output(kernel, report, id, "value")
    if show == "path":
        return [kernel.path_of(result) for result in report.results(id).values()]
    return _preview(kernel, report, id)


def _preview(kernel: Kernel, report: RunReport, id: str) -> Document:
    """Some of: how many `keys`, the final `output`, a `table`'s first rows, a small value's `text`."""
    node = report.nodes[id]
    if node.returned_count > MANY_KEYS:
        return {"keys": node.returned_count}
    output = final_output(kernel, report, id, None)
    if node.spec.dimensions:
        return {"keys": node.returned_count, "output": output}
    [result] = report.results(id).values()
    is_pointer = isinstance(output, dict) and "_barca_artifact" in output
    # The format of last resort holds any object, whose libraries may take seconds to import.
    is_costly = result.blob.data is None and result.blob.format in kernel.config.last_formats
    if is_costly or not is_pointer:
        return {"output": output}
    from barca_views.previews import preview

    found = preview(kernel, report.plan.graph, node.spec, result, _LARGEST_LOADED)
    if found["shape"] == "table":
        return {"output": output, "table": {**found, "rows": found["rows"][:_MOST_ROWS]}}
    if found["shape"] == "text" and result.blob.data is not None:
        return {"text": found["text"]}
    return {"output": output}


def _failure_groups(report: RunReport) -> list[Document]:
    groups: dict[str, list[StepReport]] = {}
    for step in report.failures:
        assert step.failure
        way = way_of_failing(step.id.node, step.failure.error, step.failure.traceback)
        groups.setdefault(way, []).append(step)
    return [
        {
            "error": step_error(first, report.run_id).error,
            "others": len(others),
            "other_keys": key_labels(step.id.key for step in others[:PREVIEW]),
        }
        for first, *others in list(groups.values())[:_MOST_GROUPS]
    ]
