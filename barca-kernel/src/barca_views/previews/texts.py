"""Values as Python prints them, cut short."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum
from itertools import islice
from pathlib import PurePath
from pprint import pformat
from typing import Any

from barca_views import Document
from barca_views.previews import ROWS

_LONGEST_CELL, _LONGEST_TEXT = 200, 20_000
_MOST_ITEMS = 2000
_MORE_THAN_FIELDS = (Enum, dict, list, tuple, set, frozenset, str, bytes, int, float, Exception)


class _Verbatim:
    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


_MORE = _Verbatim("…")


def cut(text: str, limit: int = _LONGEST_CELL) -> str:
    return text if len(text) <= limit else text[:limit] + "…"


class Printer:
    """An old object's class may have gained fields, which its `repr` would then show.

    So `libraries`, the folders that are not the project's, are given for a result of earlier code.
    An object of the project's then shows what was stored of it.
    """

    def __init__(self, libraries: Sequence[str] | None) -> None:
        self._libraries = libraries

    def cell(self, item: Any) -> str | None:
        """As text, since a browser would round a large integer and has no NaN in JSON."""
        return None if item is None else cut(str(self._pruned(item, ROWS)))

    def as_text(self, value: Any) -> Document:
        if isinstance(value, str | PurePath):
            text = str(value)
        else:
            text = pformat(self._pruned(value, _MOST_ITEMS), width=88, sort_dicts=False)
        length = len(value) if type(value) in (dict, list, tuple, set) else None
        return {"shape": "text", "text": cut(text, _LONGEST_TEXT), "length": length}

    def _pruned(self, value: Any, room: int) -> Any:
        """With long collections cut short, since printing them whole would take long."""
        if (fields := self._stored_fields(value)) is not None:
            shown = self._pruned(fields, room).items() if fields else ()
            parts = ["…" if name is _MORE else f"{name}={item!r}" for name, item in shown]
            return _Verbatim(f"{type(value).__qualname__}({', '.join(parts)})")
        if type(value) not in (dict, list, tuple) or not value:
            return value
        count = min(len(value), ROWS, room)
        more, share = [_MORE] * (count < len(value)), room // (count + 1)
        if type(value) is dict:
            kept = {key: self._pruned(item, share) for key, item in islice(value.items(), count)}
            return kept | dict.fromkeys(more, _MORE)
        return type(value)([*(self._pruned(item, share) for item in value[:count]), *more])

    def _stored_fields(self, value: Any) -> dict[str, Any] | None:
        """Where they say more than the object's own `repr`, or are truer."""
        kind = type(value)
        has_repr = any("__repr__" in vars(base) for base in kind.__mro__[:-1])
        if has_repr and not self._may_have_changed(kind):
            return None
        if isinstance(value, _MORE_THAN_FIELDS):
            return None
        state: Any = object.__getstate__(value)
        own, slots = state if type(state) is tuple else (state, None)
        return {**(own or {}), **(slots or {})}

    def _may_have_changed(self, kind: type) -> bool:
        with suppress(TypeError, OSError):  # A class that is built in has no file.
            if self._libraries is not None:
                return not inspect.getfile(kind).startswith(tuple(self._libraries))
        return False
