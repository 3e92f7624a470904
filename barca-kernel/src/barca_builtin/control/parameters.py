"""The types that a parameter can have, and turning text or JSON into a value of one."""

from __future__ import annotations

import json
import pickle
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from enum import Enum
from math import isfinite, isnan
from pathlib import Path, PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from barca.records import Json
from barca.tuples import NamedTuple


class Misfit(ValueError):
    """A value is not of the type."""


class Member(NamedTuple):
    """One of an enum's. Its class is the project's, so only a worker can unpickle it."""

    name: str
    value: Json
    pickled: bytes


class _MemberValue:
    """It unpickles as the member itself."""

    def __init__(self, member: Member) -> None:
        self.member = member

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.member.pickled,)


class Type(NamedTuple):
    name: str  # A key of `_SCALARS` or `_CONTAINERS`, or one of the names below.
    parts: Sequence[Type] = ()  # A union's types, or those of a container's items.
    choices: Sequence[Json | Member] = ()
    is_fixed: bool = False  # A tuple that has one item for each part.

    def __str__(self) -> str:
        if self.choices:
            return f"one of {', '.join(json.dumps(choice) for choice in self.labels)}"
        if self.name == UNION:
            return " or ".join(map(str, self.parts))
        inner = ", ".join(str(part) for part in self.parts if self.is_fixed or part != ANY)
        return f"{self.name}[{inner}]" if inner else self.name

    @property
    def labels(self) -> list[Json]:
        return [each.name if isinstance(each, Member) else each for each in self.choices]


CHOICE, UNION = "choice", "union"
ANY = Type("JSON")
_NAMES: dict[Any, str] = {
    NoneType: "None", bool: "bool", int: "int", float: "float", date: "date",
    datetime: "datetime", Path: "path", str: "str",
}  # fmt: skip
_ORDER = list(_NAMES.values())  # In a union, text goes to the first type that takes it.
_CONTAINERS: dict[str, Callable[[Any], Any]] = {
    "list": list, "tuple": tuple, "set": set, "frozenset": frozenset, "dict": dict,
}  # fmt: skip
_ABSTRACT = {"Sequence": "list", "Iterable": "list", "Collection": "list", "Mapping": "dict"}
_TRUTHS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}


def type_of_annotation(annotation: Any) -> Type:
    """Raises `Misfit` for a class that cannot be written as text or JSON."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if annotation in (Any, object):
        return ANY
    if origin is Annotated:
        return type_of_annotation(arguments[0])
    if origin in (Union, UnionType):
        return union(*map(type_of_annotation, arguments))
    if origin is Literal:
        return Type(CHOICE, choices=[_member(a) if isinstance(a, Enum) else a for a in arguments])
    if isinstance(origin, type) and issubclass(origin, Enum):
        return Type(CHOICE, choices=list(map(_member, origin)))
    if origin is None or origin in list(_NAMES):
        return Type(_NAMES[origin or NoneType])
    if isinstance(origin, type) and issubclass(origin, PurePath):
        return Type("path")
    name = getattr(origin, "__name__", str(origin))
    if (name := _ABSTRACT.get(name, name)) not in _CONTAINERS:
        raise Misfit(name)
    if name == "tuple" and arguments and arguments[-1] is not Ellipsis:
        return Type(name, list(map(type_of_annotation, arguments)), is_fixed=True)
    item = arguments[-1 if name == "dict" else 0] if arguments else Any
    return Type(name, [type_of_annotation(item)])


def type_of_default(default: Any) -> Type:
    if default is None:
        return ANY
    if type(default) in (list, tuple, set, frozenset) and len(set(map(type, default))) == 1:
        return Type(type(default).__name__, [type_of_default(next(iter(default)))])
    # NumPy's float, which is one of Python's.
    return type_of_annotation(float if isinstance(default, float) else type(default))


def union(*types: Type) -> Type:
    parts = [part for each in types for part in (each.parts if each.name == UNION else [each])]
    distinct = [part for place, part in enumerate(parts) if part not in parts[:place]]
    return ANY if ANY in parts else distinct[0] if len(distinct) == 1 else Type(UNION, distinct)


def _member(member: Enum) -> Member:
    value = member.value if type(member.value) in (str, int) else None
    return Member(member.name, value, pickle.dumps(member))


def from_text(wanted: Type, text: str) -> Any:
    """As a person would write it: `0.5`, `true`, `2026-03-01`, `a,b`, or JSON."""
    name, word = wanted.name, text.strip()
    try:
        if name == UNION:
            return _first_fit(wanted, from_text, text)
        if name == CHOICE:
            return _chosen(wanted, lambda label: word in (str(label), json.dumps(label)))
        if wanted == ANY:
            with suppress(ValueError):
                return from_value(ANY, json.loads(text))
            return text
        if name in _CONTAINERS:
            if name == "dict" or word.startswith("["):
                return from_value(wanted, json.loads(text))
            items = [item.strip() for item in word.split(",")] if word else []
            return _CONTAINERS[name](_each(wanted, from_text, items))
        if name == "None":
            return {"none": None, "null": None}[word.lower()]
        if name == "bool":
            return _TRUTHS[word.lower()]
        if name in ("int", "float"):
            return from_value(wanted, int(word) if name == "int" else float(word))
        return from_value(wanted, text)
    except (KeyError, ValueError, TypeError, RecursionError):
        raise Misfit from None


def from_value(wanted: Type, value: Any) -> Any:
    """A value of the type itself, or as JSON has to write one: a date is text there."""
    name = wanted.name
    if type(value).__module__ == "numpy":  # What a sweep over `np.linspace` gives.
        value = value.tolist()
    try:
        if name == UNION:
            return _first_fit(wanted, from_value, value)
        if name == CHOICE:
            given = value.name if isinstance(value, Enum) else value
            return _chosen(wanted, lambda label: (type(label), label) == (type(given), given))
        if wanted == ANY:
            return json.loads(json.dumps(value, allow_nan=False))
        if name == "dict" and isinstance(value, Mapping) and set(map(type, value)) <= {str}:
            return dict(zip(value, _each(wanted, from_value, [*value.values()]), strict=True))
        if name in _CONTAINERS:
            if name == "dict" or not isinstance(value, list | tuple | set | frozenset):
                raise Misfit
            return _CONTAINERS[name](_each(wanted, from_value, list(value)))
        return _scalar(name, value)
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise Misfit from None


def _scalar(name: str, value: Any) -> Any:
    if name == "float" and (type(value) in (int, float) or value in ("inf", "-inf")):
        if not isnan(number := float(value)):
            return number
    elif name == "path" and isinstance(value, str | PurePath):
        return Path(value)
    elif name in ("date", "datetime") and type(value) is str:
        return (date if name == "date" else datetime).fromisoformat(value.strip())
    elif _NAMES.get(type(value)) == name:
        return value
    raise Misfit


def _first_fit(wanted: Type, convert: Callable[[Type, Any], Any], given: Any) -> Any:
    def rank(part: Type) -> float:
        return _ORDER.index(part.name) if part.name in _ORDER else _ORDER.index("path") - 0.5

    parts = sorted(wanted.parts, key=rank)
    if given in ("0", "1"):  # These are numbers before they are truths.
        parts.sort(key=lambda part: part.name == "bool")
    for part in parts:
        with suppress(Misfit):
            return convert(part, given)
    raise Misfit


def _chosen(wanted: Type, is_meant: Callable[[Json], bool]) -> Any:
    for choice, label in zip(wanted.choices, wanted.labels, strict=True):
        if is_meant(label):
            return _MemberValue(choice) if isinstance(choice, Member) else choice
    for choice in wanted.choices:
        if isinstance(choice, Member) and choice.value is not None and is_meant(choice.value):
            return _MemberValue(choice)
    raise Misfit


def _each(wanted: Type, convert: Callable[[Type, Any], Any], items: list[Any]) -> list[Any]:
    types = wanted.parts if wanted.is_fixed else [wanted.parts[0]] * len(items)
    return [convert(part, item) for part, item in zip(types, items, strict=True)]


def as_json(value: Any) -> Json:
    """What `from_value` has given, in a form that it takes again. Equal values have one form."""
    if isinstance(value, dict):
        return {name: as_json(item) for name, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(as_json, value), key=repr)
    if isinstance(value, list | tuple):
        return list(map(as_json, value))
    if isinstance(value, _MemberValue):
        return value.member.name
    if isinstance(value, date):
        return value.isoformat()
    is_text = isinstance(value, PurePath) or (isinstance(value, float) and not isfinite(value))
    return str(value) if is_text else value
