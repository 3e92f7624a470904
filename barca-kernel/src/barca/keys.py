"""Partition keys: checking them, naming them, and selecting some.

A key's id is its label (`day=2026-03-01,region=emea`) with control characters that mark types
and separators, so that `1` and `"1"`, or a comma inside a key, never make two keys one.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from itertools import product
from math import prod
from typing import Any

from barca.errors import UsageError, did_you_mean
from barca.nodes import MAX_KEYS
from barca.records import Json

KeyValue = str | int | date  # A key in one dimension.
Selection = Mapping[str, Sequence[str]]  # By dimension: keys and ranges, as text.
SelectionText = str | Mapping[str, object] | Sequence[str | Mapping[str, object]] | None
_INTEGER, _DATE, _ESCAPED, _SEPARATOR = "\x01", "\x02", "\x03", "\x1f"
_READABLE = str.maketrans(_SEPARATOR, ",", _INTEGER + _DATE + _ESCAPED)


def checked(keys: Sequence[Any]) -> tuple[KeyValue, ...]:
    """The keys as plain strings, integers and dates, in order, each once."""
    check_count(len(keys))
    if not set(map(type, keys)) <= {str, int, date}:
        # Python takes the two readings of a repeated hour for equal, and so one moment's in two zones.
        return tuple({tagged(key): key for key in map(_plain, keys)}.values())
    return tuple(dict.fromkeys(keys))


def _plain(key: Any) -> KeyValue:
    if not isinstance(key, bool):
        if isinstance(key, str):
            return str.__str__(key)
        if getattr(key, "nanosecond", 0):
            raise UsageError(
                f"the partition key {key} has nanoseconds", "Round it to microseconds, or use text."
            )
        if isinstance(key, datetime):
            return datetime.combine(key.date(), key.timetz())
        if isinstance(key, date):
            return date(key.year, key.month, key.day)
        if hasattr(key, "__index__"):
            return int(key.__index__())
    raise UsageError(
        f"the partition key {key!r} is a {type(key).__name__}",
        "Use strings, integers or dates as keys.",
    )


def check_count(count: int) -> None:
    if count > MAX_KEYS:
        raise UsageError(
            f"a node has more than {MAX_KEYS:,} partition keys",
            "Use coarser keys, or split the node.",
        )


def tagged(key: KeyValue) -> str:
    """A key in one dimension as its id has it: equal only for keys that are the same."""
    if isinstance(key, str):
        return key if key.isprintable() else _ESCAPED + ascii(key)
    if isinstance(key, int):
        return f"{_INTEGER}{key}"
    # With no zone, nothing else tells the second reading of an hour from the first.
    is_repeated = isinstance(key, datetime) and key.fold == 1 and not key.tzinfo
    return _DATE + key.isoformat() + _DATE * is_repeated


def key_id(names: Sequence[str], values: Sequence[KeyValue]) -> str:
    pairs = sorted(zip(names, values, strict=True))
    return _SEPARATOR.join([f"{name}={tagged(value)}" for name, value in pairs])


def values_of(key: str) -> dict[str, KeyValue]:
    """What a key's id holds, by dimension. An aware time has its offset, but not its zone's name."""
    pairs = [part.partition("=") for part in key.split(_SEPARATOR) if part]
    return {name: _untagged(text) for name, _, text in pairs}


def _untagged(text: str) -> KeyValue:
    if text.startswith(_INTEGER):
        return int(text[1:])
    if text.startswith(_DATE):
        return _date_from_json(text.strip(_DATE), fold=int(text.endswith(_DATE)))
    if text.startswith(_ESCAPED):
        from ast import literal_eval

        return str(literal_eval(text[1:]))
    return text


def combine(
    names: Sequence[str], axes: Sequence[Sequence[KeyValue]]
) -> dict[str, tuple[KeyValue, ...]]:
    """Every combination of the dimensions' keys, by id, in declared order."""
    check_count(prod(map(len, axes)))
    if len(names) == 1:
        prefix = names[0] + "="
        return {prefix + tagged(key): (key,) for key in axes[0]}
    return {key_id(names, values): values for values in product(*axes)}


def to_json(keys: Sequence[KeyValue]) -> list[Json]:
    return [_date_to_json(key) if isinstance(key, date) else key for key in keys]


def _date_to_json(key: date) -> list[Json]:
    zone, fold = getattr(getattr(key, "tzinfo", None), "key", None), getattr(key, "fold", 0)
    return [key.isoformat(), zone, fold] if zone or fold else [key.isoformat()]


def from_json(keys: Sequence[Any]) -> tuple[KeyValue, ...]:
    return tuple([_date_from_json(*key) if type(key) is list else key for key in keys])


def _date_from_json(text: str, zone: str | None = None, fold: int = 0) -> date:
    if "T" not in text:
        return date.fromisoformat(text)
    moment = datetime.fromisoformat(text).replace(fold=fold)
    if not zone:
        return moment
    from zoneinfo import ZoneInfo

    return moment.replace(tzinfo=ZoneInfo(zone))


def label(key: str) -> str:
    """A key's id as people read it."""
    return key.translate(_READABLE)


def label_parts(key: str) -> list[str]:
    """`dim=key` for each dimension."""
    return [label(part) for part in key.split(_SEPARATOR) if part]


def labels(keys: Iterable[str]) -> list[str]:
    """Labels that are all different: where two would be equal, the later one gains a suffix."""
    found: dict[str, None] = {}
    for key in keys:
        text = label(key)
        while text in found:
            text += "'"
        found[text] = None
    return list(found)


def step_name(node: str, key: str) -> str:
    return f"{node}[{label(key)}]" if key else node


def parse_selections(given: SelectionText) -> list[Selection]:
    """Read `dim=a,b`, `dim=FIRST..LAST`, JSON, a mapping, or a list of those.

    A key is selected if any of the selections has it. Texts make one together, and each mapping
    in a list is one by itself.
    """
    if not given:
        return []
    if isinstance(given, Mapping):
        return [{name: _texts(keys) for name, keys in given.items()}]
    texts, exact = list[Selection](), list[Selection]()
    for part in [given] if isinstance(given, str) else given:
        if isinstance(part, Mapping):
            exact += parse_selections(part)
        elif isinstance(read := _read_selection(part), list):
            exact += parse_selections(read)
        else:
            texts += parse_selections(read)
    common = merged(texts)
    return [{**common, **each} for each in exact] or ([common] if common else [])


def _texts(keys: object) -> list[str]:
    is_many = isinstance(keys, list | tuple | set | frozenset | range)
    return list(map(text_of, keys)) if is_many else [text_of(keys)]  # type: ignore[call-overload]


def _read_selection(text: object) -> Mapping[str, object] | list[Mapping[str, object]]:
    remedy = 'Write dim=a,b or dim=FIRST..LAST, or JSON such as {"dim": ["a", "b"]}.'
    if isinstance(text, str) and text.lstrip().startswith(("{", "[")):
        try:
            return json.loads(text)  # type: ignore[no-any-return]
        except ValueError as error:
            raise UsageError(f"the partition selection is not JSON: {error}", remedy) from None
    name, equals, wanted = str(text).partition("=")
    if not (name and equals):
        raise UsageError(f"the partition selection '{text}' names no dimension", remedy)
    return {name: wanted}


def merged(selections: Iterable[Selection]) -> Selection:
    """All that any of them names, by dimension."""
    found: dict[str, dict[str, None]] = {}
    for selection in selections:
        for name, texts in selection.items():
            found.setdefault(name, {}).update(dict.fromkeys(texts))
    return {name: list(texts) for name, texts in found.items()}


def text_of(key: object) -> str:
    return key.isoformat() if isinstance(key, date) else str(key)


def no_such_key(name: str, text: str, keys: Sequence[KeyValue]) -> UsageError:
    texts = [text_of(key) for key in keys[:1000]]
    remedy = f"{did_you_mean(text, texts)}Its keys begin: {', '.join(texts[:5]) or '(none)'}."
    if keys and isinstance(keys[0], date):
        remedy = f"Its keys go from {texts[0]} to {text_of(keys[-1])}."
    return UsageError(f"the dimension '{name}' has no key '{text}'", remedy)
