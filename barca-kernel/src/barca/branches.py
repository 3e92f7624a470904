"""`parallel()`: fanning out from inside a step."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Iterable, Sequence
from functools import partial
from typing import Any

from barca import observe
from barca.errors import StepFailed


class ParallelError(Exception):
    """Stands in for the result of a branch that raised. `error` has the message and traceback."""

    def __init__(self, error: str) -> None:
        super().__init__(error)
        self.error = error


class BranchResultError(StepFailed):
    """Raised by `parallel()` if a branch returned something that cannot be passed back."""


def parallel_map(
    function: Callable[..., object], items: Iterable[object], /, **options: object
) -> list[Any]:
    """`function(item, **options)` for each item, in parallel. Results are in order."""
    return parallel(*[partial(function, item, **options) for item in items])


def parallel(*calls: Callable[[], object]) -> list[Any]:
    """Run calls such as `partial(f, x)` on the workers, and return their results in order."""
    if not all(map(callable, calls)):
        raise TypeError("parallel() takes calls that are not made yet, such as partial(f, x)")
    results = observe.observer.fan_out(calls) if observe.observer else None
    if results is None:
        results = _in_turn(calls)
    if any(type(result) is ParallelError for result in results):
        observe.single_use("a parallel() branch failed")
    return results


def _in_turn(calls: Sequence[Callable[[], object]]) -> list[object]:
    from inspect import iscoroutine
    from traceback import format_exc

    results = []
    for call in calls:
        try:
            returned = call()
            results.append(_await(returned) if iscoroutine(returned) else returned)
        except Exception as error:
            results.append(ParallelError(f"{type(error).__name__}: {error}\n{format_exc()}"))
    return results


def _await(coroutine: Coroutine[object, object, object]) -> object:
    """On a thread of its own, since this one may be running a loop."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()
