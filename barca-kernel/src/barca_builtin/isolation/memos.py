"""Has each key of a node inherit the reads behind what an earlier key has loaded."""

from __future__ import annotations

import gc
import sys
import weakref
from _thread import get_ident
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import _lru_cache_wrapper
from itertools import count
from types import CodeType, FrameType, FunctionType
from typing import TYPE_CHECKING, Any

from barca import reads
from barca.records import Read
from barca.tuples import NamedTuple

if TYPE_CHECKING:
    from barca_builtin.runtime.recording import Key

_Reads = dict[str, Read]  # By their text. Two reads of one database may be of different tables.


class Memo(NamedTuple):
    """A function that keeps what it returns."""

    function: object
    code: CodeType  # It runs only when there is nothing kept.
    counts: Callable[[], tuple[Any, ...]]  # They begin with the numbers of hits and of misses.

    @classmethod
    def in_variable(cls, function: FunctionType, name: str) -> Memo:
        """Nothing counts its hits, so once it is filled there always seem to be more."""
        hits, namespace = count(1), function.__globals__
        return cls(
            function,
            function.__code__,
            lambda: (0, 0) if namespace.get(name) is None else (next(hits), 1),
        )


class _Kept:
    """What one memoised function has read in this process."""

    def __init__(self, memo: Memo, at_import: Iterable[Read]) -> None:
        self.memo = memo
        self.reads: _Reads = {repr(read): read for read in at_import}
        self.made: set[Key] = set()  # By the running step.
        self.counts: tuple[Any, ...] = ()  # As that step began.


class Memos:
    def __init__(
        self, watches_objects: bool, read_at_import: Callable[[CodeType], Iterable[Read]]
    ) -> None:
        """With `watches_objects`, keys share a library's objects even if nothing is memoised."""
        self._watches_objects, self._read_at_import = watches_objects, read_at_import
        self._kept: dict[object, _Kept] = {}  # By function.
        self._by_code: dict[CodeType, list[_Kept]] = {}  # Those that the running step can call.
        self._is_compared: Callable[[object], bool] | None = None  # While a step runs.
        self._thread = 0
        self._unplaced: set[Key] = set()  # Made by other threads, native code or programs.
        self._by_object: list[tuple[weakref.ref[object], Key]] = []
        self._held_elsewhere: _Reads = {}  # By objects that last, or a library's memos.
        self.were_used = self.have_grown = False  # By the step that has just ended.

    @property
    def are_watched(self) -> bool:
        return bool(self._by_code or (self._watches_objects and self._is_compared))

    @property
    def reads(self) -> list[Read]:
        kept = [read for each in self._kept.values() for read in each.reads.values()]
        return [*kept, *self._held_elsewhere.values()]

    def begin(self, is_compared: Callable[[object], bool]) -> None:
        """`is_compared` says of an object that a change in it will be noticed in any case."""
        self._is_compared, self._thread = is_compared, get_ident()
        self.were_used = self.have_grown = False

    def watch(self, memos: Iterable[Memo]) -> None:
        for memo in memos:
            if not (kept := self._kept.get(memo.function)):
                kept = self._kept[memo.function] = _Kept(memo, self._read_at_import(memo.code))
            # The functions that a factory makes have the same code.
            alike = self._by_code.setdefault(memo.code, [])
            if kept not in alike:
                kept.counts = kept.memo.counts()
                alike.append(kept)

    def is_filling(self) -> bool:
        """Whether the caller is at work for a memoised function."""
        return bool(self._by_code) and any(frame.f_code in self._by_code for frame in _frames())

    def note(self, key: Key, is_by_the_caller: bool) -> None:
        """The running step has made a read."""
        if not is_by_the_caller or get_ident() != self._thread:
            self._unplaced.add(key)
            return
        for frame in _frames():
            for kept in self._by_code.get(frame.f_code, ()):
                kept.made.add(key)
            if frame.f_code not in self._by_code and (holder := self._holder(frame)) is not None:
                with suppress(TypeError):
                    self._by_object.append((weakref.ref(holder), key))

    def _holder(self, frame: FrameType) -> object:
        """What may keep the frame's result: its `self`, or a library's own memoised function."""
        code, package = frame.f_code, str(frame.f_globals.get("__name__")).partition(".")[0]
        is_standard = package in sys.stdlib_module_names and package != "configparser"
        if is_standard or package.startswith("barca") or frame.f_back is None:
            return None
        if code.co_varnames[:1] == ("self",):
            owner = frame.f_locals.get("self")
            return None if self._is_compared and self._is_compared(owner) else owner
        wrapper = frame.f_globals.get(code.co_name)
        return wrapper if type(wrapper) is _lru_cache_wrapper else None

    def finish(self, own: Sequence[Read]) -> list[Read]:
        """Keep what later keys may rest on, and return what this one does."""
        watched = [kept for alike in self._by_code.values() for kept in alike]
        inherited_reads, grown = dict(self._held_elsewhere), []
        for kept in watched:
            hits, misses, *_ = now = kept.memo.counts()
            if hits != kept.counts[0]:
                inherited_reads |= kept.reads
            if misses != kept.counts[1]:
                grown.append(kept)
            self.were_used |= now != kept.counts
        self.have_grown = bool(grown)
        for kept in grown:  # It may have been made from what the others gave.
            kept.reads = inherited_reads | _chosen(own, kept.made | self._unplaced) | kept.reads
            kept.made = set()
        if self._by_object and (self.were_used or self._watches_objects):
            self._held_elsewhere = _chosen(own, self._lasting()) | self._held_elsewhere
        self._by_code, self._is_compared, self._unplaced, self._by_object = {}, None, set(), []
        return list(inherited_reads.values())

    def _lasting(self) -> set[Key]:
        if any(holder() is not None for holder, _ in self._by_object):
            gc.collect()
        return {key for holder, key in self._by_object if holder() is not None}


def _chosen(found: Sequence[Read], keys: set[Key]) -> _Reads:
    """A search that was not taken to its end is recorded under another name than it began with."""
    names = {read[:2] for read in found}
    is_renamed = any(key[0] == reads.GLOB and key not in names for key in keys)
    return {
        repr(read): read
        for read in found
        if read[:2] in keys or (is_renamed and read.kind == reads.GLOB)
    }


def _frames() -> Iterable[FrameType]:
    """The callers, up to where the step was started."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__") != "barca_builtin.runtime.attempts":
        yield frame
        frame = frame.f_back
