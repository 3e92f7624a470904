"""`parallel()`: fanning out from inside a step."""

from __future__ import annotations

from _thread import RLock
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from barca import observe, reads
from barca.errors import StepFailed
from barca.jobs import OK, Batch, Outcome
from barca.model import NodeSpec
from barca.records import Blob

if TYPE_CHECKING:
    from barca.runtime.step import Runtime

_one_at_a_time = RLock()  # A step's threads share its worker's channel.


class ParallelError(Exception):
    """Stands in for the result of a branch that raised. `error` has the message and traceback."""

    def __init__(self, error: str) -> None:
        super().__init__(error)
        self.error = error


class BranchResultError(StepFailed):
    """Raised by `parallel()` if a branch returned something that cannot be passed back."""


def parallel_map(
    function: Callable[..., Any], items: Iterable[Any], /, **options: Any
) -> list[Any]:
    """`function(item, **options)` for each item, in parallel. Results are in order."""
    return parallel(*[partial(function, item, **options) for item in items])


def parallel(*calls: Callable[[], Any]) -> list[Any]:
    """Run calls such as `partial(f, x)` on the workers, and return their results in order."""
    if not all(map(callable, calls)):
        raise TypeError("parallel() takes calls that are not made yet, such as partial(f, x)")
    from barca.runtime import step

    runtime = step.active
    if not (runtime and runtime.batch and runtime.fan_out) or runtime.observer.importing:
        results = [_here(call) for call in calls]
    else:
        results = _on_workers(runtime, runtime.batch, calls)
    if observe.observer and any(type(result) is ParallelError for result in results):
        observe.observer.note(reads.ONCE, "a parallel() branch failed")
    return results


def _here(call: Callable[[], Any]) -> Any:
    from inspect import iscoroutine
    from traceback import format_exc

    try:
        if iscoroutine(returned := call()):
            from barca.runtime.coroutines import finish

            return finish(returned)
    except Exception as error:
        return ParallelError(f"{type(error).__name__}: {error}\n{format_exc()}")
    return returned


def _on_workers(runtime: Runtime, caller: Batch, calls: Iterable[Callable[[], Any]]) -> list[Any]:
    assert runtime.fan_out
    recording = runtime.observer.recording
    tracked = bool(recording and recording.everything) and not observe.paused.get()
    with observe.untracked():
        import cloudpickle

        try:
            jobs = [
                (n, (), (_packed(runtime, cloudpickle.dumps(call)), tracked))
                for n, call in enumerate(calls)
            ]
        except Exception as error:
            raise StepFailed(
                f"a parallel() branch cannot be sent to a worker: {error}",
                "Pass arguments that pickle, and open files and connections inside the branch.",
            ) from error
        batch = Batch(
            run_id=caller.run_id, node=caller.node, jobs=jobs, call=f"{__name__}:run_branch"
        )
        with _one_at_a_time:
            outcomes = runtime.fan_out(batch) if jobs else []
        results = []
        for outcome in outcomes:
            if recording:
                recording.adopt(outcome.reads)
            if outcome.status == OK:
                results.append(runtime.inputs.value(outcome.blob))
            elif outcome.value == "unstorable":
                raise BranchResultError(
                    f"parallel() branch {outcome.ticket}: {outcome.error}", outcome.remediation
                )
            else:
                results.append(ParallelError(f"{outcome.error}\n{outcome.traceback}".strip()))
    return results


def _packed(runtime: Runtime, call: bytes) -> bytes | Blob:
    """A call with large arguments goes through the artifact store, as a large value does."""
    return call if len(call) < 1 << 20 else runtime.values.dump(call, "pickle")


def run_branch(runtime: Runtime, node: NodeSpec, packed: bytes | Blob, tracked: bool) -> Outcome:
    from pickle import loads

    runtime.functions.of(node)
    pickled = packed if isinstance(packed, bytes) else runtime.values.load(packed)
    returned = False

    def work() -> Outcome:
        nonlocal returned
        value = runtime.call(loads(pickled), {})
        returned = True
        return Outcome(blob=runtime.values.dump(value))

    outcome = runtime.observed(node, tracked, work)
    if returned and outcome.status != OK:
        outcome.value = "unstorable"
    return outcome
