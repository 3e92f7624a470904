"""`typing.NamedTuple`, except that a class costs almost nothing until it is called often.

Every command defines dozens of records and makes few of each. The standard class compiles each
field's annotation and a constructor at once, which takes a sixth of a cached `barca get`.
"""

from collections import namedtuple
from collections.abc import Iterable, Iterator
from itertools import count
from typing import TYPE_CHECKING, Any

_MOST_FIELDS = 32
_WORTH_COMPILING = 50  # So many calls lose as much time as compiling a constructor takes.
_Widest = namedtuple("_Widest", [f"field{place}" for place in range(_MOST_FIELDS)])  # type: ignore[misc]
_GETTERS = [getattr(_Widest, f"field{place}") for place in range(_MOST_FIELDS)]


class _Record(tuple[Any, ...]):
    __slots__ = ()
    _fields: tuple[str, ...]
    _field_defaults: dict[str, Any]
    _calls: Iterator[int]

    def __new__(cls, /, *values: Any, **named: Any) -> Any:
        """It gives way to the standard constructor, which is faster and explains a wrong call."""
        rest, given = cls._fields[len(values) :], cls._field_defaults | named
        fits = len(values) <= len(cls._fields) and named.keys() <= set(rest) <= given.keys()
        if fits and next(cls._calls) < _WORTH_COMPILING:
            return tuple.__new__(cls, (*values, *map(given.get, rest)))
        standard = namedtuple(cls.__name__, cls._fields, defaults=cls._field_defaults.values())  # type: ignore[misc]
        cls.__new__ = staticmethod(standard.__new__)  # type: ignore[method-assign]
        return cls(*values, **named)

    @classmethod
    def _make(cls, values: Iterable[Any]) -> Any:
        return cls(*values)

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def _replace(self, /, **changes: Any) -> Any:
        changed = tuple.__new__(type(self), map(changes.pop, self._fields, self))
        if changes:
            raise TypeError(f"{type(self).__name__} has no field {min(changes)}")
        return changed

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._asdict().items())
        return f"{type(self).__name__}({fields})"


class _Declaring(type):
    def __new__(cls, name: str, _bases: tuple[type, ...], body: dict[str, Any]) -> type:
        if "__annotate_func__" in body:  # Python 3.14 would hide the fields.
            raise TypeError(f"{name}'s module needs `from __future__ import annotations`")
        fields = tuple(body.get("__annotations__", ()))
        defaults = {field: body[field] for field in fields if field in body}
        if defaults and not defaults.keys() >= set(fields[-len(defaults) :]):
            raise TypeError(f"in {name}, a field with no default follows one that has a default")
        getters = dict(zip(fields, _GETTERS[: len(fields)], strict=True))
        about = dict(__slots__=(), __match_args__=fields, _fields=fields, _field_defaults=defaults)
        return type(name, (_Record,), {**body, **getters, **about, "_calls": count()})


if TYPE_CHECKING:
    from typing import NamedTuple
else:
    NamedTuple = type.__new__(_Declaring, "NamedTuple", (), {})

__all__ = ["NamedTuple"]
