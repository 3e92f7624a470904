"""Keeps a slow tick from acting on a sensor's old value once another run has seen a newer one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from barca.engine.state import NodeRun

if TYPE_CHECKING:
    from barca.engine.run import Run

MOST_CATCH_UPS = 3  # Or a sensor that never rests could keep a tick from ending.


def catch_up(run: Run, task: NodeRun) -> bool:
    """Take on the newer values of the sensors above a task. If any, the walk must start over."""
    if run.catch_ups == MOST_CATCH_UPS:
        return False
    above = run.graph.above([task.spec.id])
    nodes = run.walk.nodes
    sensors = [
        id for id in above if id in nodes and nodes[id].kind.polled and "" in nodes[id].steps
    ]
    found = False
    for head in run.journal.heads(sensors, [""]):
        poll = nodes[head.node].only
        if (held := poll.result) and head.run_hash == held.run_hash:
            if head.uid > held.uid and head.version != held.version:
                poll.result, found = head, True
    run.catch_ups += found
    return found
