"""Has a worker do one piece of work outside any run, and waits for it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from barca.errors import BarcaError, StorageError, UsageError
from barca.jobs import LOST, OK, Batch, Context, Outcome
from barca.model import NodeSpec

if TYPE_CHECKING:
    from barca.protocols import Executor


class Unloadable(BarcaError):
    """A stored result cannot be read. `details` has its `digest`, and the `problem`."""


def call(
    executor: Executor,
    context: Context,
    node: NodeSpec | None,
    target: str,
    arguments: Sequence[Any],
) -> Any:
    batch = Batch(run_id=os.urandom(6).hex(), node=node, jobs=[(0, (), arguments)], call=target)
    session = executor.open(context)
    try:
        while not session.has_room(batch.weight):
            session.poll(0.02)
        session.submit(batch)
        while not (outcomes := [item for item in session.poll(1) if isinstance(item, Outcome)]):
            pass
    finally:
        session.close()
    outcome = outcomes[0]
    if outcome.status == OK:
        return outcome.value
    if outcome.status == LOST:
        problem = f"a stored result of {node.label if node else 'a node'} {outcome.error}"
        raise Unloadable(
            problem, "Get it again, with --refresh.", digest=outcome.value, problem=outcome.error
        )
    kind = {2: UsageError, 3: StorageError}.get(outcome.code, BarcaError)
    remedy = outcome.remediation or "Check that the project's files can be imported."
    raise kind(outcome.error, remedy, traceback=outcome.traceback)
