"""Puts a wrapper in the place of one of Python's functions, so that it passes for the original."""

from __future__ import annotations

import gc
import os
import sys
from functools import update_wrapper
from types import FunctionType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import ExitStack
    from typing import Any

    Wrap = Callable[[Any], Any]  # Given a function, it returns the wrapper.

_ABILITIES = (
    os.supports_dir_fd,
    os.supports_fd,
    os.supports_follow_symlinks,
    os.supports_effective_ids,
)
# One wrapper for each function, for good: compiled code may have kept a bare pointer to it.
_made: dict[tuple[Wrap, Any], Any] = {}


class _Unbound(staticmethod):  # type: ignore[type-arg]
    """A built-in function stays as it is when a class holds it, and pickles by its name."""

    def __reduce__(self) -> str:
        return self.__name__

    def __get__(self, instance: object, owner: type | None = None) -> _Unbound:
        return self


def wrap_function(stack: ExitStack | None, module: Any, name: str, wrap: Wrap) -> None:
    """Until the stack ends, if there is one."""
    original = getattr(module, name)
    if (wrap, original) not in _made:
        wrapper = update_wrapper(wrap(original), original)
        wrapper.__module__ = module.__name__
        wrapper.__name__ = wrapper.__qualname__ = name
        _made[wrap, original] = wrapper if type(original) is FunctionType else _Unbound(wrapper)
        for able in _ABILITIES:
            if original in able:
                able.add(_made[wrap, original])
    setattr(module, name, _made[wrap, original])
    if stack:
        stack.callback(setattr, module, name, original)


def wrap_method(stack: ExitStack, owner: type, name: str, wrap: Wrap) -> None:
    """Of a built-in class too, which refuses `setattr`. A subclass would not be `type(value)`."""
    members = gc.get_referents(vars(owner))[0]
    original = members[name]
    if (wrap, original) not in _made:
        wrapper = update_wrapper(wrap(original), original)
        is_of_class = type(original) is type(vars(dict)["fromkeys"])
        _made[wrap, original] = classmethod(wrapper) if is_of_class else wrapper
    _put(members, name, _made[wrap, original])
    stack.callback(_put, members, name, original)


def _put(members: dict[str, Any], name: str, member: Any) -> None:
    members[name] = member
    # Python remembers where it found each attribute.
    if sys.version_info >= (3, 13):
        sys._clear_internal_caches()
    else:
        sys._clear_type_cache()
