"""Calls a user's function, whatever its signature, and runs it to its end if it is `async`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from inspect import CO_VARARGS, signature
from types import CoroutineType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asyncio import Runner


class Caller:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._loop: Runner | None = None

    def call(self, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        code = getattr(function, "__code__", None)
        if arguments and (not code or code.co_posonlyargcount or code.co_flags & CO_VARARGS):
            returned = function(*_positional_only(function, arguments), **arguments)
        else:
            returned = function(**arguments)
        if type(returned) is not CoroutineType:
            return returned
        from asyncio import Runner

        from barca_builtin.runtime.coroutines import finish

        if self._loop is None:
            self._loop = Runner()
            self._stack.callback(self._loop.close)
        return finish(returned, self._loop)


def _positional_only(function: Callable[..., Any], arguments: dict[str, Any]) -> list[Any]:
    """Take out of `arguments` those that the function refuses by name."""
    try:
        parameters = signature(function).parameters.values()
    except ValueError:  # Some built-in functions have no signature.
        return []
    unnamed = [p for p in parameters if p.kind is p.POSITIONAL_ONLY]
    while unnamed and unnamed[-1].name not in arguments:
        unnamed.pop()
    return [arguments.pop(p.name, p.default) for p in unnamed]
