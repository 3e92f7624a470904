"""Has a worker do one piece of work outside any run, and waits for it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from barca.errors import BarcaError, StepFailed, Unloadable
from barca.jobs import Batch, Call, Context, Job, JobStatus, Outcome

if TYPE_CHECKING:
    from barca.model import NodeSpec
    from barca.protocols import Executor

_NO_WEIGHT = 0  # Someone is waiting, so an executor may give the call a spare worker.


def call_and_wait(executor: Executor, context: Context, node: NodeSpec | None, call: Call) -> Any:
    batch = Batch(os.urandom(6).hex(), [Job(0, node, call=call)])
    session = executor.open(context)
    try:
        while not session.has_room(_NO_WEIGHT):
            session.poll(0.02)
        session.submit(batch)
        while not (outcomes := [item for item in session.poll(1) if isinstance(item, Outcome)]):
            pass
    finally:
        session.close()
    [outcome] = outcomes
    if not (failure := outcome.failure):
        return outcome.value
    if outcome.status == JobStatus.LOST:
        raise Unloadable(
            f"a stored result of {node.label if node else 'a node'} {failure.error}",
            "Get it again, with --refresh.",
            digest=failure.digest,
            problem=failure.error,
        )
    error_type = BarcaError if failure.error_type is StepFailed else failure.error_type
    remedy = failure.remediation or "Check that the project's files can be imported."
    raise error_type(failure.error, remedy, traceback=failure.traceback)
