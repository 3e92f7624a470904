"""The state of each of a node's keys, without listing those that are simply up to date."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

from barca_views.history import live_runs
from barca_views.states import Condition, State, last_failures, open_failures, step_state

if TYPE_CHECKING:
    from barca.protocols import Ledger
    from barca.runs import NodeReport


class KeyStates:
    """`node` is from a `survey`."""

    def __init__(self, ledger: Ledger, node: NodeReport) -> None:
        id = node.spec.id
        self.failures = open_failures(node, last_failures(ledger).get(id, {}))
        self.running = {
            step.key: run.run_id
            for run in live_runs(ledger)
            for step in run.in_progress
            if step.node == id
        }
        states = {
            **{key: str(step_state(node, step)) for key, step in node.steps.items()},
            **dict.fromkeys(self.failures, str(Condition.FAILED)),
            **dict.fromkeys(self.running, str(Condition.RUNNING)),
        }
        # By key id. Every other key is cached.
        self.others = {key: state for key, state in states.items() if state != State.CACHED}

    def of(self, key: str) -> str:
        return self.others.get(key, str(State.CACHED))


def with_cached(others: Mapping[str, int], total: int) -> Counter[str]:
    """How many of `total` keys are in each state, given the counts of all but the cached."""
    return +Counter({**others, str(State.CACHED): total - sum(others.values())})
