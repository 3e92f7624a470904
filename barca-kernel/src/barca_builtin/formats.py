"""JSON for the values that it gives back exactly, and pickle for the rest."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, chain
from math import isfinite
from typing import TYPE_CHECKING, Any

from barca.tuples import NamedTuple
from barca.values import Unsuited

if TYPE_CHECKING:
    from barca.values import Artifact, Writer

_LEAVES = frozenset({str, int, float, bool, type(None)})
# orjson is several times faster, but importing it costs more than it saves on a small value.
_MANY_ITEMS, _MANY_BYTES = 5000, 200_000
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_decode = json.JSONDecoder().raw_decode  # What is stored has no white space around it.


class _Inexact(Unsuited):
    def __init__(self, what: str) -> None:
        super().__init__(f"JSON would not give back {what}")


class _Level(NamedTuple):
    """The containers at one depth of a value. Loops over a whole level run in C."""

    lists: list[list[Any]]
    dicts: list[dict[Any, Any]]

    def items(self) -> Iterator[Any]:
        return chain.from_iterable(chain(self.lists, map(dict.values, self.dicts)))

    def only(self, kind: type) -> list[Any]:
        return [item for item in self.items() if type(item) is kind]


def _levels(value: Any, allow_shared: bool) -> list[_Level]:
    """Raises unless the value is a tree of JSON's own types."""
    levels = [_Level([[value]], [])]
    while len(levels) <= 100:
        kinds = set(map(type, levels[-1].items()))
        if odd := kinds - _LEAVES - {list, dict}:
            raise _Inexact(f"a {min(kind.__name__ for kind in odd)}")
        if kinds <= _LEAVES:
            return levels
        lists, dicts = [levels[-1].only(kind) if kind in kinds else [] for kind in (list, dict)]
        # This hash is the address. Each call of `id` would also go through the audit hook.
        unique = len(set(map(object.__hash__, chain(lists, dicts))))
        if (count := len(lists) + len(dicts)) > unique and not allow_shared:
            raise _Inexact("one object in two places")
        if count > 1000 * unique + 10**6:
            break
        levels.append(_Level(lists, dicts))
    raise _Inexact("a value that contains itself, or is over 100 levels deep")


def _check_floats(levels: list[_Level]) -> None:
    if not all(all(map(isfinite, level.only(float))) for level in levels):
        raise _Inexact("NaN or an infinity")


def _encoded(value: Any, allow_shared: bool) -> bytes:
    if _small(value):
        return (repr(value) if type(value) is int else _encode(value)).encode()
    levels = _levels(value, allow_shared)
    sizes = (len(container) for level in levels for container in chain(*level))
    if any(total > _MANY_ITEMS for total in accumulate(sizes)):
        import orjson

        # It refuses other keys, larger integers, and lone surrogates, which an escape can carry.
        with suppress(orjson.JSONEncodeError):
            data = orjson.dumps(value)
            if b"null" in data:  # That is also how it writes NaN and the infinities.
                _check_floats(levels)
            return data
    _check_floats(levels)
    for level in levels:
        if not -(2**63) <= min(whole := [0, *level.only(int)]) <= max(whole) < 2**63:
            raise _Inexact("an integer beyond 64 bits")
        if not set(map(type, chain.from_iterable(level.dicts))) <= {str}:
            raise _Inexact("a key that is not a string")
    return _encode(value).encode()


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
        self._accepted: tuple[Any, bytes] | None = None  # Spares `dump` a second look.

    def accepts(self, value: Any) -> bool:
        self._accepted = None
        try:
            self._accepted = value, _encoded(value, allow_shared=False)
        except _Inexact:
            return False
        return True

    def dump(self, value: Any, out: Writer) -> None:
        accepted, self._accepted = self._accepted, None
        if accepted and accepted[0] is value:
            out.write(accepted[1])
        else:
            out.write(_encoded(value, allow_shared=True))

    def load(self, artifact: Artifact) -> Any:
        data = artifact.read()
        if len(data) > _MANY_BYTES:
            import orjson

            with suppress(orjson.JSONDecodeError):  # It refuses a lone surrogate.
                return orjson.loads(data)
        return _decode(data.decode())[0]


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
