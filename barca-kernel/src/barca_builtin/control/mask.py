"""Finds secrets in text and in streams, in the forms that programs print them in."""

from __future__ import annotations

import json
import os
import re
from base64 import b64encode
from collections.abc import Hashable, Iterable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "***"
_TELLING = 8  # A shorter piece of a secret, such as a line with one brace, could be any text.


def _forms(value: str) -> set[bytes]:
    """How a value looks in a `repr`, in JSON, in a URL and in a header, and each of its lines."""
    raw = os.fsencode(value)
    escaped = [repr(value)[1:-1], repr(raw)[2:-1], json.dumps(value)[1:-1]]
    texts = [value, value.strip(), *escaped, quote(raw), quote(raw, safe=""), quote_plus(raw)]
    pieces = [*map(str.strip, value.splitlines()), *_in_base64(raw)]
    return set(map(os.fsencode, texts + [p for p in pieces if len(p) >= _TELLING])) - {b""}


def _in_base64(raw: bytes) -> list[str]:
    """By itself, and at each of the three offsets in a longer text, such as `user:secret`."""
    forms = [b64encode(raw).decode().rstrip("=")]
    for offset in range(3):
        # A character holds six bits. Those at either end may hold some of the text around it.
        first, end = -(-offset * 8 // 6), (offset + len(raw)) * 8 // 6
        forms.append(b64encode(bytes(offset) + raw).decode()[first:end])
    return forms


class Mask:
    """Takes secrets out of text, and out of streams that may cut one anywhere."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values: set[str] = set()
        self._forms: list[bytes] = []  # Longest first, since one may hold another.
        self._pattern = re.compile(b"(?!)")
        self._held: dict[Hashable, bytes] = {}
        for value in values:
            self.add(value)

    def add(self, value: str) -> None:
        if value not in self._values:
            self._values.add(value)
            self._forms = sorted({*self._forms, *_forms(value)}, key=len, reverse=True)
            self._pattern = re.compile(b"|".join(map(re.escape, self._forms)) or b"(?!)")

    def text(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(os.fsdecode(form), MASK)
        return text

    def within(self, value: Any) -> Any:
        """JSON, with each of its texts masked."""
        if isinstance(value, Mapping):
            return {self.text(name): self.within(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.within(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def betrays(self, text: str) -> bool:
        """Whether a secret is in the text, and not by chance."""
        return any(len(form) >= _TELLING and os.fsdecode(form) in text for form in self._forms)

    def is_in(self, blocks: Iterable[bytes]) -> bool:
        """The same, for the bytes of a file."""
        forms, end = [form for form in self._forms if len(form) >= _TELLING], b""
        for block in blocks if forms else ():
            data = end + block
            if any(form in data for form in forms):
                return True
            end = data[-len(forms[0]) :]
        return False

    def feed(self, stream: Hashable, data: bytes) -> bytes:
        """What can be shown so far. An end that may be the start of a secret waits for more."""
        data = self._held.pop(stream, b"") + data
        cut = min([_unfinished(data, form) for form in self._forms], default=len(data))
        if cut < len(data):
            starts = (found.start() for found in self._pattern.finditer(data) if found.end() > cut)
            cut = min(cut, next(starts, cut))
            self._held[stream] = data[cut:]
        return self._pattern.sub(MASK.encode(), data[:cut])

    def rest(self, stream: Hashable) -> bytes:
        """What was still waiting when the stream ended."""
        return self._pattern.sub(MASK.encode(), self._held.pop(stream, b""))


def _unfinished(data: bytes, form: bytes) -> int:
    """Where the longest end of `data` begins that is a start of `form`."""
    place = data.find(form[:1], max(0, len(data) - len(form) + 1))
    while place >= 0 and not form.startswith(data[place:]):
        place = data.find(form[:1], place + 1)
    return len(data) if place < 0 else place
