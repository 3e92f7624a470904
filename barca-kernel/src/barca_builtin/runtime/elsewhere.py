"""Takes in what a step's native code and other processes have done, from the journal.

That is after the fact, so each entry says how its path was just before the call.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any, Protocol

from barca import reads
from barca.digests import stamp
from barca.files import content_of, is_database
from barca.reads import ABSENT, World
from barca.records import Json, Read, Write
from barca.tuples import NamedTuple
from barca_builtin.runtime.recording import Recording
from barca_builtin.runtime.system_calls import SystemCalls
from barca_builtin.tracking.listings import listed
from barca_builtin.tracking.surroundings import day_read, program_name
from barca_builtin.watch import kinds, network, programs
from barca_builtin.watch.journal import Journal, status_of
from barca_builtin.watch.listener import Quiet, opening

FlatStatus = tuple[int, int, int, int, int] | None
_CHANGED = "changed since"  # The fingerprint of a file whose content at the time is lost.
_MOST_AWAITED = 100  # Children that have been started, and may yet make their first call.


class Status(NamedTuple):
    st_mode: int
    st_size: int
    st_mtime_ns: int
    st_ctime_ns: int
    st_ino: int


def _stamp(flat: FlatStatus) -> str:
    return stamp(Status(*flat)) if flat else ""  # type: ignore[arg-type]


def _content_stamp(flat: FlatStatus) -> Status | None:
    """A program may link a file, or change its mode, and that is no change of content."""
    return Status(*flat)._replace(st_mode=0, st_ctime_ns=0) if flat else None


class Taker(Protocol):
    """The observer."""

    world: World

    def name(self, path: Any) -> str | None: ...
    def read(self, kind: str, name: str, seen: Read | None = None) -> None: ...
    def wrote(self, path: Any, replaces: bool, appends: bool, before: str | None) -> None: ...
    def renamed(self, source: str, target: str, stamps: tuple[str, str]) -> None: ...
    def made_temporary(self, path: Any) -> None: ...
    def quiet(self) -> Quiet: ...


class Muting:
    """Whose reads do not count: Python's own calls, `untracked` code, and what that has started."""

    def __init__(self) -> None:
        self._announced: dict[int, str] = {}  # By thread.
        self._paused: dict[int, int] = {}  # The process of each thread.
        self._wholly_paused: set[int] = set()
        self._starting: dict[int, dict[int, bool]] = {}  # By process and thread: whether it counts.
        self._started: dict[int, bool] = {}
        self._muted: set[int] = set()

    def announced(self, pid: int, tid: int, given: str) -> None:
        self._announced[tid] = given

    def paused(self, pid: int, tid: int, is_only_thread: bool) -> None:
        self._paused[tid] = pid
        self._wholly_paused.update([pid] * is_only_thread)

    def resumed(self, pid: int, tid: int) -> None:
        self._paused.pop(tid, None)
        self._wholly_paused.discard(pid)

    def starting(self, pid: int, tid: int, counts: bool) -> None:
        self._starting.setdefault(pid, {})[tid] = counts

    def started(self, pid: int, tid: int, counts: bool, child: int) -> None:
        self._starting.get(pid, {}).pop(tid, None)
        if len(self._started) > _MOST_AWAITED:
            self._started.clear()
        self._started[child] = counts

    def forked(self, pid: int, parent: int) -> None:
        """Its first call may come before or after its parent has said what it has started."""
        under_way = self._starting.get(parent, {}).values()
        counts = any(under_way) if under_way else parent not in self._wholly_paused
        is_muted = parent in self._muted or not self._started.pop(pid, counts)
        self._muted.add(pid) if is_muted else self._muted.discard(pid)

    def is_announced(self, tid: int, given: str | None) -> bool:
        return (
            given is not None
            and self._announced.get(tid) == given
            and bool(self._announced.pop(tid))
        )

    def counts(self, pid: int, tid: int) -> bool:
        return not (pid in self._muted or pid in self._wholly_paused or tid in self._paused)


class Elsewhere:
    """A public method is an entry of the journal. Each starts with its process and its thread."""

    def __init__(self, taker: Taker, calls: SystemCalls) -> None:
        self._calls = calls
        self._taker, self._files, self._pid = taker, taker.world.files, os.getpid()
        self._muting = muting = Muting()
        self._recording: Recording
        # Python searches `sys.path` as it starts, before it can say that this is what it is doing.
        self._starting_python: dict[int, list[Callable[[], None]]] = {}
        self._awaited: list[str] = []  # Python programs that have not yet said that they report.
        self._named: dict[str, FlatStatus] = {}  # Files that an unseen program may write.
        self._adapted = {self._pid}  # The processes that report their SQL.
        self._is_python = cache(programs.is_python)
        about_muting = "announced", "paused", "resumed", "starting", "started", "forked"
        self._at_any_time = {name: getattr(muting, name) for name in about_muting}

    def take(self, journal: Journal, recording: Recording | None) -> None:
        """What happens between steps is nobody's."""
        if recording:
            self._recording = recording
        for name, *details in journal.read():
            if name in self._at_any_time:
                self._at_any_time[name](*details)
            elif recording:
                getattr(self, name)(*details)

    def settle(self) -> None:
        """Take in what was waiting for later entries."""
        while self._starting_python:
            self._release(next(iter(self._starting_python)))
        while self._awaited:
            self._taker.read(reads.UNSEEN, self._awaited.pop())
        for name in list(self._named):
            self.look_for_writes(name)
        self._named.clear()

    def _release(self, pid: int) -> None:
        for held in self._starting_python.pop(pid, ()):
            held()

    def _unless_python_starts(self, pid: int, take: Callable[[], None]) -> None:
        self._starting_python[pid].append(take) if pid in self._starting_python else take()

    def _counted(self, kind: str, path: str) -> str | None:
        name = self._taker.name(path)
        if name is not None and (source := self._recording.source_of(kind, name)):
            name = self._taker.name(source)
        return name if name is not None and self._recording.counts(kind, name) else None

    # Reads

    def read(self, pid: int, tid: int, kind: str, name: str, *seen: Any) -> None:
        if kind == reads.PROGRAM:
            with self._taker.quiet():
                name = program_name(self._taker.world, name)
        self._taker.read(kind, name, Read(kind, name, *seen) if seen else None)

    def asked_the_date(self, pid: int, tid: int, zone: str, moment: float) -> None:
        self._taker.read(reads.DATE, zone, day_read(zone, moment))

    def asked(self, pid: int, tid: int, kind: str, path: str, then: FlatStatus) -> None:
        if (name := self._counted(kind, path)) is None:
            return
        recording, seen = self._recording, None
        if kind == reads.FILE and pid != self._pid:
            recording.written.opened_by_programs.add(name)
        if (kind, name) not in recording.first and recording.everything:
            with self._taker.quiet():
                seen = self._as_it_was(kind, name, then)
            if kind == reads.FILE and pid != self._pid and name.endswith(".sh"):
                self._read_variables_of(name)
        self._taker.read(kind, name, seen)

    def _read_variables_of(self, script: str) -> None:
        """No system call shows which variables a shell looks up, so its script's text has to."""
        path, variables = self._files.path(script), set[str]()
        with self._taker.quiet(), suppress(OSError):
            if not os.path.isabs(script) and os.path.isfile(path):
                from barca_builtin.watch.commands import variables_in_script

                variables = variables_in_script(os.fsdecode(content_of(path)))
        for variable in variables:
            self._taker.read(reads.VARIABLE, variable)

    def _as_it_was(self, kind: str, name: str, then: FlatStatus) -> Read:
        path = self._files.path(name)
        if kind == reads.FILE and then and _is_database(path, then):
            return Read(kind, name, _CHANGED)  # It counts by its tables, so it is not digested.
        now = self._taker.world.look(kind, name)
        has_changed = _has_changed(kind, then, status_of(path))
        return Read(kind, name, _CHANGED if then else ABSENT) if has_changed else now

    def opened(
        self, pid: int, tid: int, given: str | None, path: str, flags: int, then: FlatStatus
    ) -> None:
        if self._muting.is_announced(tid, given) or (name := self._taker.name(path)) is None:
            return
        written = self._recording.written
        if pid in self._adapted and written.belongs_to_a_database(name):  # Its SQL is seen.
            return
        if pid != self._pid:
            written.opened_by_programs.add(name)
        effects = opening(flags, bool(then))
        if effects.reads and self._muting.counts(pid, tid):
            self.asked(pid, tid, effects.reads, path, then)
        if effects.writes:
            self._taker.wrote(path, effects.replaces, effects.appends, _stamp(then))

    def looked(self, pid: int, tid: int, kind: str, path: str, then: FlatStatus) -> None:
        """Which part of a `stat` a program used is not known, so a file's size and time both count."""
        if self._muting.counts(pid, tid):
            is_file = then and stat.S_ISREG(then[0])
            asked = [reads.EXISTS] if kind == reads.TIME and not is_file else [kind]
            for each in asked + [reads.SIZE] * (asked == [reads.TIME]):
                self._unless_python_starts(pid, partial(self._glance, pid, each, path, then))

    def _glance(self, pid: int, kind: str, path: str, then: FlatStatus) -> None:
        name, recording = self._counted(kind, path), self._recording
        if name not in (None, ".") and (key := (kind, name or "")) not in recording.first:
            self.asked(pid, 0, kind, path, then)
            recording.glances.add(key)

    def listed(
        self, pid: int, tid: int, given: str | None, path: str, names: list[str] | None
    ) -> None:
        if not self._muting.is_announced(tid, given) and self._muting.counts(pid, tid):
            self._unless_python_starts(pid, partial(self._list, given is not None, path, names))

    def _list(self, by_a_library: bool, path: str, names: list[str] | None) -> None:
        if (name := self._counted(reads.LISTING, path)) is None:
            return
        if by_a_library and self._recording.has_searched(name):  # Its adapter knows what for.
            return
        prefix = "" if name == "." else os.path.join(name, "")
        found: Json = names and listed([prefix + entry for entry in names])
        self._taker.read(reads.LISTING, name, Read(reads.LISTING, name, "", found))

    # Writes

    def wrote(
        self, pid: int, tid: int, path: str, replaces: bool, appends: bool, then: FlatStatus
    ) -> None:
        self._taker.wrote(path, replaces, appends, _stamp(then))

    def moved(
        self, pid: int, tid: int, source: str, target: str, was: FlatStatus, replaced: FlatStatus
    ) -> None:
        if self._muting.counts(pid, tid):
            self.asked(pid, tid, reads.EXISTS, source, was)
        self._taker.renamed(source, target, (_stamp(was), _stamp(replaced)))

    def linked(self, pid: int, tid: int, source: str, link: str) -> None:
        if name := self._taker.name(link):
            self._recording.written.links[name] = source

    def sql(self, pid: int, tid: int, text: str, paths: dict[str, str], searches_all: bool) -> None:
        self._adapted.add(pid)
        names = {alias: name for alias, path in paths.items() if (name := self._taker.name(path))}
        for name in names.values():
            self._taker.read(reads.DATABASE, name, Read(reads.DATABASE, name))
        with self._taker.quiet():
            self._recording.written.ran_sql(text, names, searches_all)

    def made_temporary(self, pid: int, tid: int, path: str) -> None:
        self._taker.made_temporary(path)

    def reported(self, pid: int, tid: int, *write: Any) -> None:
        self._recording.written.reported.append(Write(*write))

    # Programs and servers

    def executed(self, pid: int, tid: int, path: str, then: FlatStatus, is_setuid: bool) -> None:
        self._release(pid)
        self._adapted.discard(pid)
        with self._taker.quiet():
            if self._is_python(path):
                self._starting_python[pid] = []
        if is_setuid:
            self._calls.setuid_program = path
        name = self._files.name(path := os.path.normpath(path))
        if self._muting.counts(pid, 0) and not self._recording.written.is_own(name):
            self._recording.programs.add(name)
            self.read(pid, tid, reads.PROGRAM, path)
            if os.path.basename(path) == "date":
                self.read(pid, tid, reads.DATE, kinds.LOCAL)

    def python_started(self, pid: int, tid: int) -> None:
        self._starting_python.pop(pid, None)
        del self._awaited[-1:]

    def connected(self, pid: int, tid: int, given: str, host: str, port: int) -> None:
        if not self._muting.is_announced(tid, given) and self._muting.counts(pid, tid):
            if network.is_a_server(host):
                self._taker.read(
                    reads.HOST, host, Read(reads.HOST, host, "", port if pid == self._pid else None)
                )

    def unseen(self, pid: int, tid: int, program: str) -> None:
        if self._muting.counts(pid, tid):
            self._taker.read(reads.UNSEEN, os.path.basename(program) or "a program")

    # With no supervisor

    def unsupervised(self, pid: int, tid: int, program: str, will_report: bool) -> None:
        self._awaited.append(program) if will_report else self.unseen(pid, tid, program)

    def named(self, pid: int, tid: int, path: str, then: FlatStatus) -> None:
        """A command line names this path. The program may read it, and may write it."""
        if (name := self._taker.name(path)) is None:
            return
        self._compare(name, then)
        self._named[name] = then
        if then and stat.S_ISREG(then[0]):
            self.asked(0, tid, reads.FILE, path, then)
        else:
            self._glance(pid, reads.EXISTS, path, then)

    def _compare(self, name: str, now: FlatStatus) -> None:
        if name in self._named and _content_stamp(then := self._named[name]) != _content_stamp(now):
            self._taker.wrote(self._files.path(name), not then, False, _stamp(then))

    def look_for_writes(self, name: str) -> None:
        """Whether a program that was given this path has written to it, or into it, by now."""
        if name not in self._named:
            return
        self._compare(name, now := status_of(path := self._files.path(name)))
        self._named[name] = now
        with self._taker.quiet():
            inside = [os.path.join(folder, n) for folder, _, names in os.walk(path) for n in names]
        for file in inside:
            if self._files.name(file) not in self._named:
                self._taker.wrote(file, True, False, "")


def _is_database(path: str, then: tuple[int, ...]) -> bool:
    is_whole_pages = stat.S_ISREG(then[0]) and not then[1] % 512
    return is_whole_pages and is_database(path)


def _has_changed(kind: str, then: FlatStatus, now: FlatStatus) -> bool:
    if then == now or not (then and now):
        return then != now
    if kind == reads.EXISTS or not stat.S_ISREG(then[0]):
        return stat.S_IFMT(then[0]) != stat.S_IFMT(now[0])
    return then[1] != now[1] if kind == reads.SIZE else _content_stamp(then) != _content_stamp(now)
