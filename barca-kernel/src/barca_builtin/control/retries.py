"""Finds what a run left undone. A run and all of its retries count as one."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from barca.errors import UsageError
from barca.records import RunFilter, RunStatus, StepStatus
from barca.runs import Request
from barca_builtin.control.past import is_stored, run_named
from barca_builtin.control.renames import former_ids
from barca_views.history import UNFINISHED, settled

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import Graph, NodeSpec
    from barca.protocols import Ledger
    from barca.records import Result, RunRecord, StepRecord

_COMMANDS = ("get", "run", "tick")
_MOST_RUNS_SEARCHED = 1000


def retry_request(kernel: Kernel, run_id: str | None, again: bool) -> Request:
    """With `again`, the run's request as it was, which repeats all of it."""
    run = _latest_undone(kernel.reader) if run_id is None else run_named(kernel.reader, run_id)
    if run.status in UNFINISHED:
        raise UsageError(f"run {run.run_id} has not ended", "Wait for it, or cancel it first.")
    if scheduled := run.detail.get("schedule_id"):
        request = Request("tick", [str(scheduled)], verify=False)
    elif run.command in _COMMANDS:
        asked: Any = run.detail.get("request", {})
        options = {name: value for name, value in asked.items() if name in Request._fields}
        paths = [os.path.join(kernel.config.root, path) for path in asked.get("paths", ())]
        targets = run.job.split(",") if run.target else []
        request = Request(run.command, targets)._replace(**{**options, "paths": paths})
    else:
        problem = f"{run.run_id} is the record of `barca {run.command}`, which runs no step"
        raise UsageError(problem, "Run `barca history` to see the runs.")
    return request._replace(retry_of="" if again else _original(run))


def _original(run: RunRecord) -> str:
    return str(run.detail.get("retry_of") or run.run_id)


def _latest_undone(ledger: Ledger) -> RunRecord:
    """The latest run that did not succeed, unless the same has succeeded since. Else the latest."""
    runs, succeeded = ledger.runs(RunFilter(command=_COMMANDS), _MOST_RUNS_SEARCHED), set()
    ended = [run for run in (settled(ledger, run) for run in runs) if run.status not in UNFINISHED]
    for run in ended:
        if run.status == RunStatus.SUCCESS:
            succeeded.add(run.job)
        elif run.job not in succeeded:
            return run
    if not ended:
        raise UsageError("there is no run to retry", "Run `barca history` to see the runs.")
    return ended[0]


def with_work_done(kernel: Kernel, graph: Graph, request: Request) -> Request:
    """Hold the tasks and the sensors that have succeeded, and count their refreshes as done."""
    ledger, nodes = kernel.reader, [graph.find(name) for name in request.targets]
    run_ids = {request.run_id}  # It has steps already if it was interrupted, and is resumed.
    if request.retry_of:
        job = ",".join(node.id for node in nodes) or "all"
        alike = ledger.runs(RunFilter(command=_COMMANDS, job=[job], since=_start(ledger, request)))
        run_ids |= {
            request.retry_of,
            *(r.run_id for r in alike if _original(r) == request.retry_of),
        }
    done: dict[str, dict[str, StepRecord]] = {}
    for run_id in sorted(filter(None, run_ids)):
        for step in ledger.steps_of_run(run_id):
            if step.status == StepStatus.RAN:
                done.setdefault(step.node, {})[step.key] = step
    for gone in sorted(done.keys() - graph.nodes.keys()):
        steps = done.pop(gone)
        if successor := _successor_of_task(kernel, graph, gone):
            done[successor] = {**steps, **done.get(successor, {})}
    held, refreshed = {}, {}
    for id, steps in done.items():
        node = graph.nodes[id]
        if (kind := kernel.plugins.kind(node.kind)).cached:
            refreshed[id] = steps.keys()
        elif kind.acts:
            held[id] = _task_results(kernel, node, steps)
        elif readings := _readings(kernel, node, steps):
            held[id] = readings
    return request._replace(
        targets=list(map(graph.short_name, nodes)),
        steering=request.steering._replace(held=held, refreshed=refreshed),
    )


def _successor_of_task(kernel: Kernel, graph: Graph, gone: str) -> str | None:
    """The id that a task has now. Under a new one, it would be taken for work that is undone."""
    ledger, kind = kernel.reader, kernel.plugins.kind
    tasks = [node for node in graph.nodes.values() if kind(node.kind).acts]
    last = next(iter(ledger.definitions(gone)), None)
    if not (last and ledger.has_results(gone) and any(task.kind == last.kind for task in tasks)):
        return None
    for task in tasks:
        if gone in former_ids(ledger, task.id):
            return task.id
    raise UsageError(
        f"{gone} has done work in that run, and the project no longer has it",
        f"If it was moved or renamed, `barca accept NEW_NAME --from {gone}` keeps that work from "
        f"being repeated. If it was deleted, use `barca forget {gone}`.",
    )


def _start(ledger: Ledger, request: Request) -> float | None:
    """A day is left for the clocks of other machines."""
    found = ledger.runs(RunFilter(run_id=[request.retry_of]))
    return found[0].started - 86400 if found else None


def _made_by(ledger: Ledger, id: str, steps: Mapping[str, StepRecord]) -> dict[str, Result]:
    """Some of the steps may have run under a former id."""
    cache_keys = [step.cache_key for step in steps.values()]
    return {
        result.key: result._replace(node=id)
        for id_then in {step.node for step in steps.values()}
        for result in ledger.results(id_then, cache_keys)
        if result.key in steps and result.run_id == steps[result.key].run_id
    }


def _task_results(
    kernel: Kernel, node: NodeSpec, steps: Mapping[str, StepRecord]
) -> dict[str, Result]:
    """Whatever has changed since, a task that has acted does not act again."""
    results = _made_by(kernel.reader, node.id, steps)
    for key, step in steps.items():
        if key not in results or not is_stored(kernel, results[key]):
            raise UsageError(
                f"what {node.label} returned in run {step.run_id} has been removed",
                "A retry would have to repeat it. If that is safe, use `barca run`.",
            )
    return results


def _readings(kernel: Kernel, node: NodeSpec, steps: Mapping[str, StepRecord]) -> dict[str, Result]:
    """What the run saw, or what a later one did: a retry must not take results back in time."""
    results = _made_by(kernel.reader, node.id, steps)
    for current in kernel.reader.current([node.id], list(steps)):
        own = results.get(current.key)
        if not own or (current.uid > own.uid and not own.params_json):
            results[current.key] = current
    return {
        key: result
        for key, result in results.items()
        if result.definition == node.definition and is_stored(kernel, result)
    }
