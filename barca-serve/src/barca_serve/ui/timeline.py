"""The steps of one run, as the timeline draws them."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from barca.views.history import run_entry, step_entry

if TYPE_CHECKING:
    from barca_serve.runner import Runner

MAX_STEPS = 2000


def timeline(runner: Runner, run_id: str) -> dict[str, Any]:
    """Failed steps come first, so they are there even if the list is cut short."""
    row, live = runner.row(run_id), runner.live.get(run_id)
    rows = runner.kernel.reader.steps(run_id=run_id, limit=MAX_STEPS + 1)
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
        "run": {**run_entry(row), "cancellable": live is not None},
        "steps": [*map(step_entry, rows[:MAX_STEPS]), *running],
        "truncated": len(rows) > MAX_STEPS,
    }
