"""One run, and its steps as the timeline draws them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from barca.digests import digest
from barca.records import StepRecord
from barca_views import Document
from barca_views.history import run_entry, step_entry, unfinished_steps
from barca_views.steps import way_of_failing

if TYPE_CHECKING:
    from barca_serve.runner import Runner

MAX_STEPS = 2000


def timeline(runner: Runner, run_id: str) -> Document:
    """Failed steps come first, so they are there even if the list is cut short."""
    record = runner.record(run_id)
    steps = runner.kernel.reader.steps_of_run(run_id, MAX_STEPS + 1)
    return {
        "run": {**run_entry(record), "cancellable": run_id in runner.live},
        "steps": [*map(_entry, steps[:MAX_STEPS]), *unfinished_steps(record, steps)],
        "truncated": len(steps) > MAX_STEPS,
    }


def _entry(step: StepRecord) -> Document:
    """Steps that failed alike have the same `failure_group`."""
    group = digest(way_of_failing(step.node, step.error, step.traceback)) if step.error else None
    return {**step_entry(step), "failure_group": group}
