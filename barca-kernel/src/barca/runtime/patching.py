"""Puts a function of Barca's in the place of a library's, so that callers cannot tell."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import update_wrapper
from types import FunctionType, ModuleType
from typing import Any


def patch(stack: ExitStack, owner: object, name: str, replacement: object) -> None:
    """Set an attribute until the stack ends."""
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, replacement)


class _Builtin(staticmethod):  # type: ignore[type-arg]
    """Like a built-in function, it does not become a method when a class holds it."""

    def __get__(self, instance: object, owner: type | None = None) -> _Builtin:
        return self

    def __reduce__(self) -> str:
        return self.__name__


def stand_in(module: ModuleType, name: str, wrapper: Callable[..., Any]) -> Any:
    """The wrapper, with the name, signature and documentation of the module's function.

    It pickles by that name, so another process gets its own version of the function.
    """
    original = getattr(module, name)
    update_wrapper(wrapper, original)
    wrapper.__module__, wrapper.__name__, wrapper.__qualname__ = module.__name__, name, name
    return wrapper if isinstance(original, FunctionType) else _Builtin(wrapper)
