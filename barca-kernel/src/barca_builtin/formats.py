"""JSON for the values that it gives back exactly, and pickle for the rest."""

from __future__ import annotations

import json
from itertools import chain
from math import isfinite
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from barca.values import Artifact, Writer

_LEAVES = frozenset({str, int, float, bool, type(None)})
# orjson is several times faster, but importing it costs more than it saves on a small value.
_MANY_ITEMS, _MANY_BYTES = 5000, 200_000
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_decode = json.JSONDecoder().decode


def _measure(value: Any, allow_shared: bool) -> int | str:
    """How many items a value has, or what about it JSON would lose.

    It goes level by level, so that the loops over a large value run in C.
    """
    level, count = [value], 0
    for _ in range(100):
        count += len(level)
        kinds = set(map(type, level))
        by_kind: dict[type, list[Any]] = {
            k: level if len(kinds) == 1 else [x for x in level if type(x) is k]
            for k in kinds - {str}
        }
        if odd := kinds - _LEAVES - {list, dict}:
            return f"a {min(kind.__name__ for kind in odd)}"
        if int in kinds and not -(2**63) <= min(by_kind[int]) <= max(by_kind[int]) < 2**63:
            return "an integer beyond 64 bits"
        if float in kinds and not all(map(isfinite, by_kind[float])):
            return "NaN or an infinity"
        lists, dicts = by_kind.get(list, []), by_kind.get(dict, [])
        if not lists and not dicts:
            return count
        containers = lists + dicts
        if len(containers) > 1 and len(unique := set(map(id, containers))) < len(containers):
            if not allow_shared:
                return "one object in two places"
            if len(containers) > 1000 * len(unique) + 10**6:
                break
        if not set(map(type, chain.from_iterable(dicts))) <= {str}:
            return "a key that is not a string"
        level = [*chain.from_iterable(lists), *chain.from_iterable(map(dict.values, dicts))]
    return "a value that contains itself, or is over 100 levels deep"


def _small(value: Any) -> bool:
    """A quick yes for the commonest results: a scalar, or one short dict of them."""
    items = value.values() if type(value) is dict and len(value) < 50 else (value,)
    for item in items:
        kind = type(item)
        if not (-(2**63) <= item < 2**63 if kind is int or kind is float else kind in _LEAVES):
            return False
    return type(value) is not dict or set(map(type, value)) <= {str}


class Json:
    def __init__(self) -> None:
        self._accepted: tuple[int, int] | None = None  # Spares `dump` a second look.

    def accepts(self, value: Any) -> bool:
        count = 1 if _small(value) else _measure(value, allow_shared=False)
        self._accepted = (id(value), count) if isinstance(count, int) else None
        return self._accepted is not None

    def dump(self, value: Any, out: Writer) -> None:
        accepted, self._accepted = self._accepted, None
        count = accepted[1] if accepted and accepted[0] == id(value) else _measure(value, True)
        if isinstance(count, str):
            raise TypeError(f"JSON would not give back {count}")
        if count > _MANY_ITEMS:
            import orjson

            try:
                out.write(orjson.dumps(value))
                return
            except orjson.JSONEncodeError:  # A lone surrogate, which only an escape can carry.
                pass
        out.write(_encode(value).encode())

    def load(self, artifact: Artifact) -> Any:
        data = artifact.read()
        if len(data) > _MANY_BYTES and b"\\ud" not in data:
            import orjson

            return orjson.loads(data)
        return _decode(data.decode())


class Pickle:
    def accepts(self, value: Any) -> bool:
        return True

    def dump(self, value: Any, out: Writer) -> None:
        from pickle import PicklingError

        from barca_builtin.pickling import pickle_into

        try:
            pickle_into(value, out)
        except (PicklingError, AttributeError):  # It holds a lambda, or a local function or class.
            out.start_over()
            pickle_into(value, out, by_value=True)

    def load(self, artifact: Artifact) -> Any:
        import pickle

        return pickle.loads(artifact.read())
