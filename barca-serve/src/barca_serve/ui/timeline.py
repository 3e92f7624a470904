"""The steps of one run, as the timeline draws them."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from barca_views import Document
from barca_views.history import run_entry, step_entry

if TYPE_CHECKING:
    from barca_serve.runner import Runner

MAX_STEPS = 2000


def timeline(runner: Runner, run_id: str) -> Document:
    """Failed steps come first, so they are there even if the list is cut short."""
    record, live = runner.record(run_id), runner.live.get(run_id)
    steps = runner.kernel.reader.steps_of_run(run_id, MAX_STEPS + 1)
    running = [
        {
            "node_id": node,
            "partition_key": key or None,
            "status": "running",
            "started": started,
            "elapsed_seconds": time.time() - started,
        }
        for (node, key), started in (dict(live.steps) if live else {}).items()
    ]
    return {
        "run": {**run_entry(record), "cancellable": live is not None},
        "steps": [*map(step_entry, steps[:MAX_STEPS]), *running],
        "truncated": len(steps) > MAX_STEPS,
    }
