"""A type-tagged hash of a value that is the same for equal values, in any process."""

from __future__ import annotations

import copyreg
from collections.abc import Callable
from pickle import PickleBuffer
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from barca.digests import digest, digest_bytes

SCALARS = frozenset({str, int, float, bool, type(None)})  # Hashing one runs no other code.
ValueHook = Callable[..., str | None]  # Called as `barca_hash_value` is.


class Canonical:
    """Objects are hashed as pickle would take them apart, unless `hook` knows their type."""

    def __init__(self, hook: ValueHook) -> None:
        self.hook = hook
        self.modules: set[str] = set()  # Of the classes and functions that were met.
        self._open: dict[int, int] = {}  # The depth of each object being hashed, to see cycles.

    def digest(self, value: Any) -> str:
        return digest(self.text(value))

    def _inner_digest(self, value: Any) -> str:
        """For a plugin. It depends on the value alone, and not on what that was found in."""
        return Canonical(self.hook).digest(value)

    def text(self, value: Any) -> str:
        kind = type(value)
        if kind is str:
            return f"s{len(value)}:{value}"
        if kind is int:
            return f"i{value:x}"
        if value is None or kind is bool or kind is float or kind is complex:
            return repr(value)
        if kind in (bytes, bytearray, PickleBuffer):
            return kind.__name__ + digest_bytes(memoryview(value).tobytes())
        if id(value) in self._open:
            return f"cycle{len(self._open) - self._open[id(value)]}"
        self._open[id(value)] = len(self._open)
        try:
            return f"{kind.__name__}({self._contents(value)})"
        finally:
            del self._open[id(value)]

    def _contents(self, value: Any) -> str:
        kind, text = type(value), self.text
        if kind is list or kind is tuple:
            return ",".join(map(text, value))
        if kind is dict:
            return ",".join(sorted([f"{text(key)}={text(item)}" for key, item in value.items()]))
        if kind is set or kind is frozenset:
            return ",".join(sorted(map(text, value)))
        if isinstance(value, type | FunctionType | ModuleType):
            return self.named(value)
        if isinstance(value, set | frozenset):
            return text([kind, set(value), getattr(value, "__dict__", None)])
        if known := self.hook(value=value, digest=self._inner_digest):
            return known
        try:
            reducer = copyreg.dispatch_table.get(kind)
            parts: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception as error:
            return self.opaque(value, error)
        if isinstance(parts, str):
            by_name = isinstance(value, BuiltinFunctionType) or hasattr(value, "__wrapped__")
            return self.named(value) if by_name else parts
        maker, arguments, state, items, pairs = (*parts, None, None, None)[:5]
        if pairs is not None:  # Only an OrderedDict's order is part of its value.
            pairs = list(pairs) if hasattr(value, "move_to_end") else dict(pairs)
        return text([maker, arguments, state, items and list(items), pairs])

    def named(self, value: Any) -> str:
        """A class, function or module."""
        module = getattr(value, "__module__", None) or ""
        self.modules.add(module)
        return f"{module}.{getattr(value, '__qualname__', value.__name__)}"

    def opaque(self, value: Any, error: Exception) -> str:
        """An object that cannot be taken apart."""
        raise error
