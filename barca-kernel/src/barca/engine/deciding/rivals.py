"""Decides again when a rival, which is another run on the same ledger, has committed meanwhile."""

from __future__ import annotations

from typing import TYPE_CHECKING

from barca.runs import Treatment

if TYPE_CHECKING:
    from barca.engine.deciding.evidence import StoredEvidence
    from barca.engine.deciding.walk import Walk
    from barca.engine.progress import Node, Step
    from barca.engine.recording.journal import Journal

MOST_CATCH_UPS = 3  # Or a sensor that never rests could keep a tick from ending.


class Rivals:
    def __init__(self, journal: Journal, evidence: StoredEvidence) -> None:
        self._journal, self._evidence = journal, evidence
        self._catch_ups = 0

    def redecide(self, walk: Walk, node: Node, steps: list[Step]) -> None:
        """Decide again those steps whose current result is no longer the one that they had."""
        epoch = self._journal.epoch
        if not node.replaces_current:  # Another trial's work changes no current result.
            self._evidence.world_changed()
            walk.redecide(node, steps)
            return
        if not (old := [step for step in steps if max(step.epoch, node.epoch) != epoch]):
            return
        results = self._journal.current([node.spec.id], [step.key for step in old])
        current = {result.key: result for result in results}
        moved = [step for step in old if current.get(step.key) != step.current]
        for step in old:
            step.epoch, step.current = epoch, current.get(step.key)
        self._evidence.world_changed()
        walk.redecide(node, moved)

    def catch_up(self, walk: Walk, task: Node) -> bool:
        """Keep a slow tick from acting on a sensor's old value once another run has a newer one.

        If it takes on any newer value, the walk has to start over.
        """
        if task.treatment != Treatment.RUN_IF_CHANGED or self._catch_ups == MOST_CATCH_UPS:
            return False
        above = [walk.nodes[id] for id in walk.plan.graph.above([task.spec.id]) & walk.nodes.keys()]
        polls = {node.spec.id: node.only for node in above if node.kind.polled and "" in node.steps}
        is_overtaken = False
        for latest in self._journal.current(list(polls), [""]):
            poll = polls[latest.node]
            if (held := poll.result) and latest.cache_key == held.cache_key:
                if latest.uid > held.uid and latest.version != held.version:
                    poll.result, is_overtaken = latest, True
        self._catch_ups += is_overtaken
        return is_overtaken
