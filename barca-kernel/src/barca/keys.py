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
SelectionText = str | Mapping[str, object] | Sequence[str] | None
_INTEGER, _DATE, _ESCAPED, _SEPARATOR = "\x01", "\x02", "\x03", "\x1f"
_READABLE = str.maketrans(_SEPARATOR, ",", _INTEGER + _DATE + _ESCAPED)


def checked(keys: Sequence[Any]) -> tuple[KeyValue, ...]:
    """The keys as plain strings, integers and dates, in order, each once."""
    _check_count(len(keys))
    if not set(map(type, keys)) <= {str, int, date}:
        # Python takes the two readings of a repeated hour for equal, and so one moment's in two zones.
        return tuple({_tagged(key): key for key in map(_plain, keys)}.values())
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


def _check_count(count: int) -> None:
    if count > MAX_KEYS:
        raise UsageError(
            f"a node has more than {MAX_KEYS:,} partition keys",
            "Use coarser keys, or split the node.",
        )


def _tagged(key: KeyValue) -> str:
    if isinstance(key, str):
        return key if key.isprintable() else _ESCAPED + ascii(key)
    if isinstance(key, int):
        return f"{_INTEGER}{key}"
    # With no zone, nothing else tells the second reading of an hour from the first.
    is_repeated = isinstance(key, datetime) and key.fold == 1 and not key.tzinfo
    return _DATE + key.isoformat() + _DATE * is_repeated


def key_id(names: Sequence[str], values: Sequence[KeyValue]) -> str:
    pairs = sorted(zip(names, values, strict=True))
    return _SEPARATOR.join([f"{name}={_tagged(value)}" for name, value in pairs])


def combine(
    names: Sequence[str], axes: Sequence[Sequence[KeyValue]]
) -> dict[str, tuple[KeyValue, ...]]:
    """Every combination of the dimensions' keys, by id, in declared order."""
    _check_count(prod(map(len, axes)))
    if len(names) == 1:
        prefix = names[0] + "="
        return {prefix + _tagged(key): (key,) for key in axes[0]}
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


def parse_selection(given: SelectionText) -> Selection:
    """Read `dim=a,b`, `dim=FIRST..LAST`, a JSON object, a mapping, or a list of those texts."""
    if not given:
        return {}
    if isinstance(given, Mapping):
        return {
            name: [text_of(key) for key in keys]
            if isinstance(keys, list | tuple)
            else [text_of(keys)]
            for name, keys in given.items()
        }
    if not isinstance(given, str):
        merged: dict[str, list[str]] = {}
        for part in given:
            for name, keys in parse_selection(part).items():
                merged.setdefault(name, []).extend(keys)
        return merged
    remedy = 'Write dim=a,b or dim=FIRST..LAST, or JSON such as {"dim": ["a", "b"]}.'
    if given.lstrip().startswith("{"):
        try:
            return parse_selection(json.loads(given))
        except ValueError as error:
            raise UsageError(f"the partition selection is not JSON: {error}", remedy) from None
    name, equals, wanted = given.partition("=")
    if not (name and equals):
        raise UsageError(f"the partition selection '{given}' names no dimension", remedy)
    return {name: [wanted]}


def text_of(key: object) -> str:
    return key.isoformat() if isinstance(key, date) else str(key)


def select(keys: Sequence[KeyValue], wanted: Sequence[str]) -> tuple[list[KeyValue], list[str]]:
    """The keys that `wanted` names, in declared order, and the names that match none."""
    places: dict[str, list[int]] = {}
    for place, key in enumerate(keys):
        places.setdefault(text_of(key), []).append(place)
    chosen: set[int] = set()
    missing = []
    for text in wanted:
        # A key may itself hold a comma or two dots, so an exact match comes first.
        for part in [text] if text in places else text.split(","):
            first, dots, last = part.partition("..")
            if part in places:
                chosen.update(places[part])
            elif dots and first in places and last in places:
                low, high = sorted((places[first][0], places[last][-1]))
                chosen.update(range(low, high + 1))
            elif between := dots and _between(keys, first, last):
                chosen.update(between)
            else:
                missing.append(part)
    return [keys[place] for place in sorted(chosen)], missing


def _between(keys: Sequence[KeyValue], first: str, last: str) -> list[int]:
    """The places of the numbers or dates in a range whose ends need not be keys themselves."""
    if first.isdecimal() and last.isdecimal():
        texts = enumerate(map(text_of, keys))
        return [n for n, text in texts if text.isdecimal() and int(first) <= int(text) <= int(last)]
    dated = first[:4].isdecimal() and last[:4].isdecimal()
    return [n for n, key in enumerate(keys) if dated and first <= text_of(key)[: len(last)] <= last]


def no_such_key(name: str, text: str, keys: Sequence[KeyValue]) -> UsageError:
    texts = [text_of(key) for key in keys[:1000]]
    return UsageError(
        f"the dimension '{name}' has no key '{text}'",
        f"{did_you_mean(text, texts)}Its keys begin: {', '.join(texts[:5]) or '(none)'}.",
    )
