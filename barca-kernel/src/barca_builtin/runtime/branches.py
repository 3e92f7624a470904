"""Sends the branches of `parallel()` to other workers."""

from __future__ import annotations

import os
import pickle
from _thread import RLock
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from barca import BranchResultError, ParallelError, observe
from barca import jobs as running
from barca.errors import StepFailed
from barca.jobs import Batch, Call, Outcome
from barca.model import NodeSpec
from barca.records import Blob
from barca.values import Values
from barca_builtin.runtime.recording import Recording

UNSTORABLE = "unstorable"  # The value of a failed branch that did return.
_one_at_a_time = RLock()  # A step's threads share its worker's channel.


def run_elsewhere(
    calls: Sequence[Callable[[], Any]],
    caller: tuple[str, NodeSpec | None],
    fan_out: Callable[[Batch], Sequence[Outcome]],
    recording: Recording | None,
    values: Values,
    load: Callable[[Blob], Any],
) -> list[Any]:
    """`caller` is the id of the run, and the node whose step this is."""
    run_id, node = caller
    attempt = running.attempt
    assert attempt
    is_tracked = bool(recording and recording.everything) and not observe.paused.get()
    with observe.untracked():
        function = "barca_builtin.runtime.runtime:run_branch"
        step = attempt.job._replace(node=node, arguments=(), follows=False)
        jobs = [
            step._replace(
                ticket=ticket, call=Call(function, (_packed(call, values), is_tracked), True)
            )
            for ticket, call in enumerate(calls)
        ]
        with _one_at_a_time:
            outcomes = fan_out(Batch(run_id, jobs)) if jobs else []
        results = []
        for outcome in outcomes:
            attempt.notes.update(outcome.notes or ())
            if recording and (outcome.reads or outcome.writes):
                recording.adopt(outcome.reads, outcome.writes)
            if not (failure := outcome.failure):
                assert outcome.blob
                results.append(load(outcome.blob))
            elif outcome.value == UNSTORABLE:
                problem = f"parallel() branch {outcome.ticket}: {failure.error}"
                raise BranchResultError(problem, failure.remediation)
            else:
                results.append(ParallelError(f"{failure.error}\n{failure.traceback}".strip()))
    return results


def _packed(call: Callable[[], Any], values: Values) -> bytes | Blob:
    """A call with large arguments goes through the artifact store, unless it holds a secret."""
    try:
        # Each class in a pickle is looked up and vetted as it is loaded, so `partial` is left out.
        parts = (call.func, call.args, call.keywords) if type(call) is partial else (call, (), {})
        pickled = _pickled(parts)
    except Exception as error:
        raise StepFailed(
            f"a parallel() branch cannot be sent to a worker: {error}",
            "Pass arguments that pickle, and open files and connections inside the branch.",
        ) from error
    if len(pickled) < 1 << 20 or any(os.fsencode(text) in pickled for text in running.secrets):
        return pickled
    return values.dump(pickled, "pickle")


def _pickled(call: object) -> bytes:
    with suppress(Exception):  # It has a lambda or a local function, which takes the slower way.
        return pickle.dumps(call, 5)
    import cloudpickle

    return cloudpickle.dumps(call)  # type: ignore[no-any-return]
