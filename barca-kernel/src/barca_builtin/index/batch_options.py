"""Checks `batch=` and `lookback=`, which only a partitioned node can have."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from barca import keys
from barca.errors import UsageError
from barca.model import Grouping, NodeSpec
from barca.nodes import Marker

_ONE_KEY = r"(?:datetime\.|dt\.)?(?:str|int|float|bool|date|datetime)"


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 1


def grouping_of(given: Any) -> Grouping:
    helper = given.helper if type(given) is Marker else None
    if _is_count(given) or (type(given) is str and given == "all"):
        return Grouping(most=None if given == "all" else given)
    if helper == "batches":
        if type(strict := given.settings["strict"]) is not bool:
            raise UsageError(f"strict={strict!r} is not valid", "Make it True or False.")
        return Grouping(groups=_groups(given.value), is_strict=strict)
    if helper == "batches_by":
        most, function = given.settings["max_size"], given.settings["function"]
        if most is not None and not _is_count(most):
            raise UsageError(
                f"max_size={most!r} is not valid", "Make it a whole number, at least 1."
            )
        if not callable(function):
            raise UsageError(f"batches_by() got {function!r}", "Pass a function that takes a key.")
        return Grouping(most=most, is_labelled=True)
    raise UsageError(
        f"batch={given!r} is not valid",
        'Make it a whole number of at least 1, "all", batches([...]) or batches_by(function).',
    )


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _groups(given: Any) -> list[list[list[str]]]:
    """Each key as the text of its value in each dimension."""
    remedy = 'Give it lists of keys, as in batches([["a", "b"], ["c"]]).'
    if not _is_list(given):
        raise UsageError(f"batches() got {given!r}", remedy)
    groups, seen = [], set()
    for group in given:
        if not (listed := list(group) if _is_list(group) else []):
            raise UsageError(f"batches() got the group {group!r}", remedy)
        parts = [key if isinstance(key, tuple | list) else [key] for key in listed]
        groups.append([[keys.text_of(keys.checked([part])[0]) for part in key] for key in parts])
        for key in map(tuple, groups[-1]):
            if key in seen:
                raise UsageError(
                    f"batches() has the key {','.join(key)} twice", "Put it in one group."
                )
            seen.add(key)
    return groups


def check_keyed_options(node: NodeSpec) -> None:
    options = node.options
    for option, given in ("batch", options.batch), ("lookback", options.lookback):
        if given and not node.dimensions:
            remedy = "Give it partitions={...}, or leave that out."
            raise UsageError(f"{node.name}: {option}= needs partition keys", remedy, option=option)
    if options.lookback and options.max_age is None:
        raise UsageError(
            f"{node.name}: lookback= says which keys max_age applies to, and it has none",
            'Add max_age, as in max_age="1h".',
            option="lookback",
        )


def check_annotations(node: NodeSpec, annotations: Mapping[str, object]) -> None:
    """A batched function that says that it takes one key would be given a list."""
    for name in [dimension.name for dimension in node.dimensions]:
        given = annotations.get(name)
        text = given.__name__ if isinstance(given, type) else str(given).strip("'\"")
        if re.fullmatch(_ONE_KEY, text):
            raise UsageError(
                f"{node.name}: under batch=, '{name}' is a list of keys, not one {text}",
                f"Annotate it as `{name}: list[{text}]`, or leave batch= out.",
            )
