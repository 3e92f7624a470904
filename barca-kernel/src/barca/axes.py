"""One dimension's keys in order, and sets of places among them.

Nothing here lists keys that it was not given, so ten years of hours cost no more than one.
"""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from functools import cached_property
from itertools import chain
from typing import overload

from barca.digests import digest
from barca.keys import KeyValue, tagged, text_of
from barca.tuples import NamedTuple

LATEST = "latest"


class Places:
    """A set of whole numbers, kept as ranges that are in order and do not touch."""

    __slots__ = ("ranges",)

    def __init__(self, *ranges: range) -> None:
        self.ranges: list[range] = []
        for part in sorted(filter(None, ranges), key=_start):
            if self.ranges and part.start <= (last := self.ranges[-1]).stop:
                self.ranges[-1] = range(last.start, max(last.stop, part.stop))
            else:
                self.ranges.append(part)

    @classmethod
    def of(cls, places: Iterable[int]) -> Places:
        found = set(places)
        starts = sorted([place for place in found if place - 1 not in found])
        stops = sorted([place + 1 for place in found if place + 1 not in found])
        return cls(*map(range, starts, stops))

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self.ranges)

    def __len__(self) -> int:
        return sum(map(len, self.ranges))

    def __contains__(self, place: int) -> bool:
        after = bisect(self.ranges, place, key=_start)
        return after > 0 and place in self.ranges[after - 1]

    def __or__(self, other: Places) -> Places:
        return Places(*self.ranges, *other.ranges)

    def __sub__(self, other: Places) -> Places:
        left, cuts = [], other.ranges
        for part in self.ranges:
            start, cut = part.start, bisect(cuts, part.start, key=lambda each: each.stop)
            while cut < len(cuts) and cuts[cut].start < part.stop:
                left.append(range(start, cuts[cut].start))
                start, cut = cuts[cut].stop, cut + 1
            left.append(range(start, part.stop))
        return Places(*left)

    def __and__(self, other: Places) -> Places:
        return self - (self - other)


def _start(part: range) -> int:
    return part.start


class Selected(NamedTuple):
    places: Places
    missing: list[str]  # The names that match no key.


class Axis(Sequence[KeyValue]):
    """A dimension's keys. A key space that can work out each by its place gives one of these."""

    is_time = False  # Its keys are dates or times.
    unfinished = 0  # So many of its last keys have results that hold only until they are finished.

    def key_at(self, place: int) -> KeyValue:
        raise NotImplementedError

    def place(self, key: KeyValue) -> int | None:
        raise NotImplementedError

    def identity(self, count: int) -> str:
        """Equal for two axes only if they have the same key at each of the first `count` places."""
        raise NotImplementedError

    def offset_in(self, other: Axis) -> int | None:
        """What to add to a key's place to get its place in the other, if that is one number."""
        count = min(len(self), len(other))
        return 0 if self is other or self.identity(count) == other.identity(count) else None

    def is_to_come(self, key: KeyValue) -> bool:
        """Whether time alone will make this one of its keys."""
        return False

    def age(self, place: int) -> int:
        """0 for the newest key."""
        return len(self) - 1 - place

    def newest(self, count: int) -> Places:
        return Places(range(max(0, len(self) - count), len(self)))

    @cached_property
    def _by_text(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, key in enumerate(self):
            places.setdefault(text_of(key), []).append(place)
        return places

    def named(self, text: str) -> Places:
        """The keys that a person means by this text."""
        return Places.of(self._by_text.get(text, ()))

    def between(self, first: str, last: str) -> Places:
        """The numbers or dates in a range whose ends need not be keys. An empty end is open."""
        ends, texts = [end for end in (first, last) if end], self._by_text
        if all(end.isdecimal() for end in ends) and not self.is_time:
            numbers = {text: int(text) for text in texts if text.isdecimal()}
            found = [t for t, n in numbers.items() if int(first or n) <= n <= int(last or n)]
        elif all(end[:4].isdecimal() for end in ends):
            found = [t for t in texts if first <= t and t[: len(last)] <= last]
        else:
            found = []
        return Places.of([place for text in found for place in texts[text]])

    def select(self, wanted: Sequence[str]) -> Selected:
        """The keys that `--partition` names."""
        chosen, missing = list[range](), []
        for text in wanted:
            # A key may itself hold a comma or two dots, so an exact match comes first.
            for part in [text] if self.named(text) else text.split(","):
                chosen += (found := self._one(part) or self._range(part)).ranges
                missing += [] if found else [part]
        return Selected(Places(*chosen), missing)

    def _one(self, text: str) -> Places:
        return self.named(text) or (self.newest(1) if text == LATEST else Places())

    def _range(self, text: str) -> Places:
        first, dots, last = text.partition("..")
        if not dots:
            return Places()
        low = self._one(first) if first else Places(range(min(1, len(self))))
        high = self._one(last) if last else Places(range(len(self))[-1:])
        is_open = not (first and last) or LATEST in (first, last)
        if low and high and not (is_open and self.is_time):  # Dates may be declared in any order.
            ends = (low | high).ranges
            return Places(range(ends[0].start, ends[-1].stop))
        newest = [text_of(self[place]) for place in self.newest(1)]
        first, last = (newest[0] if end == LATEST and newest else end for end in (first, last))
        return self.between(first, last)

    @overload
    def __getitem__(self, place: int) -> KeyValue: ...
    @overload
    def __getitem__(self, place: slice) -> Sequence[KeyValue]: ...
    def __getitem__(self, place: int | slice) -> KeyValue | Sequence[KeyValue]:
        if isinstance(place, slice):
            return list(map(self.key_at, range(len(self))[place]))
        return self.key_at(range(len(self))[place])

    def __iter__(self) -> Iterator[KeyValue]:
        return map(self.key_at, range(len(self)))


class Listed(Axis):
    """Keys that were given one by one."""

    def __init__(self, keys: Sequence[KeyValue]) -> None:
        self.keys = tuple(keys)
        self.is_time = bool(keys) and all(isinstance(key, date) for key in keys)
        self._identities: dict[int, str] = {}

    def __len__(self) -> int:
        return len(self.keys)

    def key_at(self, place: int) -> KeyValue:
        return self.keys[place]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {tagged(key): place for place, key in enumerate(self.keys)}

    def place(self, key: KeyValue) -> int | None:
        return self._places.get(tagged(key))

    def identity(self, count: int) -> str:
        if count not in self._identities:
            self._identities[count] = digest(repr(self.keys[:count]))
        return self._identities[count]

    @cached_property
    def _ages(self) -> dict[int, int]:
        """Of dates, by place, newest first."""
        moments = list(map(_moment, self.keys))
        places = sorted(range(len(moments)), key=moments.__getitem__, reverse=True)
        return {place: age for age, place in enumerate(places)}

    def age(self, place: int) -> int:
        return self._ages[place] if self.is_time else super().age(place)

    def newest(self, count: int) -> Places:
        return Places.of(list(self._ages)[:count]) if self.is_time else super().newest(count)


def _moment(key: KeyValue) -> float:
    """Python does not order dates, naive times and aware times among one another."""
    assert isinstance(key, date)
    if not isinstance(key, datetime):
        return key.toordinal() * 86400
    since = key.replace(tzinfo=None) - datetime.min
    return (
        86400
        + since.total_seconds()
        - (offset.total_seconds() if (offset := key.utcoffset()) else 0)
    )
