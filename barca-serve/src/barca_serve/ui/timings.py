"""How long a node took in each of its latest runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from barca.records import StepRecord
from barca.runs import SEVERITY
from barca_views import Document
from barca_views.history import step_entry

if TYPE_CHECKING:
    from barca.protocols import Ledger

RUNS = 60


def timings(ledger: Ledger, id: str, most_steps: int) -> Document:
    """A run may have a step for each key, so steps are read in growing lots until there are enough."""
    limit = min(RUNS + 1, most_steps)
    while True:
        steps, by_run = ledger.steps_of_node(id, limit), dict[str, list[StepRecord]]()
        for step in steps:
            by_run.setdefault(step.run_id, []).append(step)
        if len(by_run) > RUNS or len(steps) < limit or limit == most_steps:
            break
        limit = min(limit * 16, most_steps)
    is_cut = len(by_run) <= RUNS and len(steps) == limit  # Then the oldest run may have more steps.
    return {"runs": list(map(_run, list(by_run.values())[:RUNS])), "truncated": is_cut}


def _run(steps: Sequence[StepRecord]) -> Document:
    """Its worst step, or else its slowest, with the sums of them all."""
    telling = max(steps, key=lambda step: (SEVERITY[step.status], step.elapsed))
    times = [step.elapsed for step in steps if step.attempts]
    return {
        **step_entry(telling),
        "started": min(step.started for step in steps),
        "counts": Counter(str(step.status) for step in steps),
        "total_seconds": sum(times) if times else None,
        "import_seconds": sum(step.import_seconds for step in steps),
        "slowest_seconds": max(times, default=None),
    }
