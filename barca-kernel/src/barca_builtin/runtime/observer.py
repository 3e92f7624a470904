"""Decides which reads and writes count, and passes them to the running recording."""

from __future__ import annotations

import os
from _thread import get_ident
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from barca import observe, reads
from barca.jobs import Context
from barca.observe import paused
from barca.reads import World
from barca.records import Read, Write
from barca_builtin.layout import Layout
from barca_builtin.runtime.patching import patch
from barca_builtin.runtime.recording import MODULE, Matches, Recording
from barca_builtin.runtime.shared import ImportReads
from barca_builtin.runtime.system_calls import SystemCalls, is_turned_off
from barca_builtin.tracking.searches import Search, pattern_name
from barca_builtin.watch import taps
from barca_builtin.watch.listener import Current, Listener, opening
from barca_builtin.watch.scope import Scope

if TYPE_CHECKING:
    from barca_builtin.isolation.tenancy import Tenancy
    from barca_builtin.runtime.following import Following

# These are noted of any kind of step, since they bear on what it may have written.
_ALWAYS_NOTED = (reads.DATABASE, reads.PROGRAM, reads.UNSEEN)


class Observer(Listener):
    paused = paused
    tenancy: Tenancy

    def __init__(self, context: Context, layout: Layout, world: World, owns_process: bool) -> None:
        self.layout, self.world, self.context = layout, world, context
        self.scope = Scope(layout.root, layout.libraries)
        self.fan_out: Callable[[Sequence[Callable[[], Any]]], list[Any] | None] = lambda _: None
        self.owns_process = owns_process
        self.must_retire = self.is_branch = False
        self.shared = ImportReads(layout)
        self.system_calls = SystemCalls(owns_process and not is_turned_off(world.environ))
        self._recording: Recording | None = None
        self._following: Following | None = None  # Once there is more to see than Python shows.
        self._has_native_code = self.system_calls.is_wanted and taps.has_native_code()
        self._database_names: dict[str, str | None] = {}  # By absolute path.

    def install(self, stack: ExitStack) -> None:
        patch(stack, observe, "observer", self)
        taps.install(stack, self, self.owns_process)
        stack.callback(self.close)

    def close(self) -> None:
        if following := self._following:
            self._following = self.journal = None
            self.is_supervised = False
            following.close()

    @property
    def recording(self) -> Recording | None:
        return self._recording

    @recording.setter
    def recording(self, recording: Recording | None) -> None:
        """All that has happened elsewhere until now belongs to the recording that it replaces."""
        if self._following:
            self._following.settle(self._recording)
        self._recording = recording
        if recording and (self._has_native_code or self.system_calls.is_supervised):
            self._watch_native_code()

    @property
    def is_active(self) -> bool:
        return self._recording is not None

    @property
    def is_importing(self) -> bool:
        return self.shared.importing

    def is_called_by_an_import(self) -> bool:
        """In a borrowed process, the other threads are the borrower's own."""
        return self.is_importing and (self.owns_process or self.shared.thread == get_ident())

    def is_lasting(self) -> bool:
        return self.is_importing or self.tenancy.memos.is_filling()

    def retire_worker(self) -> None:
        self.must_retire = True

    def watch_everything(self) -> None:
        if self._recording:
            self._recording.everything = True
            self._watch_native_code()

    def name(self, path: Any) -> str | None:
        """How a path is recorded, or None if it is Barca's, Python's or a library's."""
        with self.quiet():
            absolute = self.scope.counted(path)
        return None if absolute is None else self.world.files.name(absolute)

    # Reads

    def read(self, kind: str, name: str, seen: Read | None = None) -> None:
        """`seen` is the read as it was made, from a source that has already looked."""
        if type(Current.listener) is not Observer and kind == MODULE and Current.listener:
            Current.listener.read_path(reads.FILE, self.layout.absolute(name))  # In a fork.
        if (recording := self._recording) is None or paused.get():
            return
        self.has_env_file |= kind == reads.ENV_FILE
        places = self._following.places() if self._following else None
        if places is None:
            places = self.shared.places()
        self._note_for_memos(kind, name)
        if recording.everything or places or kind in _ALWAYS_NOTED:
            with self.quiet():
                recording.add(kind, name, seen)
            for place in places:
                recording.places.setdefault(place, set()).add((kind, name))
        elif kind == reads.FILE:
            recording.opened.add(name)

    def _note_for_memos(self, kind: str, name: str) -> None:
        if self.tenancy.memos.are_watched and not self.is_importing:
            is_from_elsewhere = bool(self._following and self._following.is_taking_in)
            self.tenancy.memos.note((kind, name), is_by_the_caller=not is_from_elsewhere)

    def read_path(self, kind: str, path: Any) -> None:
        if (recording := self._recording) is None or paused.get():
            return
        if (name := self.name(path)) is not None:
            self._catch_up(name)
            if source := recording.source_of(kind, name):
                name = self.name(source)
            if name is not None and recording.counts(kind, name):
                self.read(kind, name)

    def opened(self, path: Any, flags: int) -> None:
        effects = opening(flags, bool(flags & os.O_EXCL) and self._exists(path))
        if effects.reads:
            self.read_path(effects.reads, path)
        if effects.writes:
            self.wrote(path, effects.replaces, effects.appends)

    def _exists(self, path: Any) -> bool:
        with self.quiet():
            return os.path.lexists(path)

    def match(self, pattern: str) -> list[str]:
        """Note what a pattern matches, and return that."""
        if (recording := self._recording) is None or paused.get():
            return []
        name = pattern_name(self.layout.root, pattern)
        self._catch_up(name)
        if self.name(self.world.files.path(name)) is None or not recording.counts(reads.GLOB, name):
            return []
        self.read(reads.GLOB, name)
        with self.quiet():
            found = self.world.kind(reads.GLOB).entries(self.world, name) or []
        return list(map(self.world.files.path, found))

    def search(self, folder: Any, search: Search) -> Matches | None:
        """Note a search that starts in this folder. The caller reports each match that it takes."""
        name, recording = self.name(folder or "."), self._recording
        if name is None or not recording or not recording.counts(reads.GLOB, name):
            return None
        matches = Matches(search._replace(folder="" if name == "." else name))
        places = self.shared.places()
        self._note_for_memos(reads.GLOB, matches.search.name)
        if recording.everything or places:
            recording.searches.append((matches, places))
        return matches

    def track_objects(self, url: str, options: Mapping[str, Any]) -> None:
        if self._recording and self._recording.everything:
            with self.quiet():
                from barca_builtin.objects.seeing import track
            track(url, options)

    def unpickling(self, module: str) -> None:
        """That class's code is then an input too."""
        for file, loaded in list(self.shared.modules.items()):
            if loaded.__name__ == module:
                self.read(MODULE, file)

    def found_class(self, module: str, name: str) -> None:
        with self.quiet():
            self.tenancy.found_class(module, name)

    # Writes

    def write(self, write: Write) -> None:
        if self._recording:
            self._recording.written.reported.append(write)

    def wrote(
        self, path: Any, replaces: bool = True, appends: bool = False, before: str | None = None
    ) -> None:
        """The step is about to write to a path. With `replaces`, nothing that was there is left.

        A source that tells of it afterwards gives the stamp that the path had `before`, or "".
        """
        if (recording := self._recording) and (name := self.name(path)) is not None:
            if before is None:
                self._catch_up(name)
            with self.quiet():
                is_new = before == ""  # By now, a folder that it was about to make is there.
                before = recording.written.stamp(name) if before is None else before
                replaces = replaces and (is_new or not os.path.isdir(path))
                recording.written.add(name, replaces, appends, before)

    def linked(self, source: str, link: str) -> None:
        if self._recording and (name := self.name(link)):
            self._recording.written.links[name] = source

    def ensured_folder(self, path: Any) -> None:
        if self.is_importing and (name := self.name(path)):
            self.shared.ensured.add(name)

    def made_temporary(self, path: Any) -> None:
        if self._recording and (name := self.name(path)):
            self._recording.written.temporary.add(name)

    def moved(self, source: Any, target: Any) -> None:
        with self.quiet():
            is_folder = os.path.isdir(source) and not os.path.islink(source)
            inside = os.listdir(source) if is_folder else []
        self.read_path(reads.EXISTS, source)
        self.renamed(source, target)
        for entry in inside:
            self.moved(os.path.join(source, entry), os.path.join(target, entry))

    def renamed(
        self, source: Any, target: Any, stamps: Sequence[str | None] = (None, None)
    ) -> None:
        """One path, and not what is under it. `stamps` are as `before` is for `wrote`."""
        if recording := self._recording:
            ours = (name := self.name(source)) is None or recording.written.is_own(name)
            self.wrote(source, replaces=False, before=stamps[0])
            self.wrote(target, replaces=ours, before=stamps[1])
            recording.written.renamed_to.add(self.name(target) or "")

    # Databases

    def _database(self, path: Any) -> str | None:
        """Only what outlasts the step has to know how the file was: the tracker looks for itself."""
        if (name := self._database_name(path)) is not None:
            seen = None if self._reads_may_last else Read(reads.DATABASE, name)
            self.read(reads.DATABASE, name, seen)
        return name

    @property
    def _reads_may_last(self) -> bool:
        return self.shared.importing or self.tenancy.memos.are_watched

    def _database_name(self, path: Any) -> str | None:
        names = self._database_names
        if path not in names and (path := os.path.abspath(path)) not in names:
            names[path] = self.name(path)
        return names[path]

    def database(self, path: Any, writes: bool) -> None:
        if self._recording and (name := self._database(path)):
            with self.quiet():
                self._recording.written.database(name).add_any(writes)

    def sql(self, text: str, files: Mapping[str, str], searches_all: bool) -> None:
        """A loop that inserts rows runs one statement many times, and only the first is news."""
        if (recording := self._recording) and recording.last_sql != (text, files):
            names = {alias: name for alias, path in files.items() if (name := self._database(path))}
            with self.quiet():
                recording.written.ran_sql(text, names, searches_all)
            is_final = text and not (self._reads_may_last or paused.get())
            recording.last_sql = (text, dict(files)) if is_final else None

    def connecting_to_sqlite(self, path: str) -> None:
        """By a way that goes round the adapter, if that has not just told of the file."""
        recording = self._recording
        if recording and not paused.get():
            if self._database_name(path) not in recording.written.databases:
                self.database(path, writes=True)

    # Native code and other processes

    def _follow(self) -> Following:
        if not self._following:
            with self.quiet():
                from barca_builtin.runtime.following import Following

                self._following = Following(self, self.context)
        return self._following

    def _catch_up(self, name: str) -> None:
        if self._following and self._recording:
            self._following.catch_up(self._recording, name)

    def _watch_native_code(self) -> None:
        """Not while a library is imported, which the filter would only slow."""
        recording, calls = self._recording, self.system_calls
        is_needed = recording and recording.everything and self._has_native_code and calls.is_wanted
        if recording and (is_needed or calls.is_supervised):
            self._follow().watch(at_once=not self.is_importing)

    def watch_before_forking(self, starts_programs: bool) -> None:
        """For a process whose forks are to be workers, so that they share one supervisor."""
        if self._has_native_code or starts_programs:
            with self.quiet():
                self.system_calls.install()

    def loading_native_code(self) -> None:
        self._has_native_code = True
        if not paused.get():
            self._watch_native_code()

    def pause(self) -> None:
        if self._following:
            super().pause()
            self._following.statements.suspend()

    def resume(self) -> None:
        if self._following:
            super().resume()
        if self._has_native_code or self._following:
            self._watch_native_code()

    def before_program(self, name: str) -> bool:
        from barca_builtin.tracking.surroundings import program_name

        recording = self._recording
        assert recording
        if recording.everything:
            self._follow().watch(at_once=True)
        token = paused.set(False)
        try:
            with self.quiet():
                name = program_name(self.world, name)
            if not recording.written.is_own(os.path.normpath(name)) or os.sep not in name:
                self.read(reads.PROGRAM, name)
            if not (recording.everything or self.is_supervised):
                self.read(reads.UNSEEN, os.path.basename(name))
        finally:
            paused.reset(token)
        return recording.everything

    def forking(self) -> None:
        if self._recording and self._recording.everything:
            self._follow().watch(at_once=True)
        elif self._recording:
            self._follow()

    def after_fork(self) -> None:
        """A fork that a step has made reports to its worker. Any other is a worker in its own right."""
        following, self._following = self._following, None
        if following and self._recording:
            self._recording = None
            following.report_to_parent()
        elif following:
            self.journal, self.is_supervised = None, False
            following.close()

    # Recordings

    def finish(self, recording: Recording) -> list[Read]:
        if not (recording.first or recording.written or recording.opened or recording.searches):
            return recording.adopted
        with self.quiet():
            final = recording.finish()
        self.shared.keep(recording, final)
        return [*final.values(), *recording.adopted]

    @contextmanager
    def module_import(self) -> Iterator[None]:
        """An import has a recording of its own, so its reads go only to those who use them."""
        shared, was_paused = self.shared, paused.get()
        outer, nested, thread = self._recording, shared.importing, shared.thread
        recording = outer if nested and outer else Recording(self.world, everything=True)
        if was_paused:
            Listener.resume(self)
        if self._following:
            self._following.settle(outer)
        shared.importing, shared.thread, token = True, get_ident(), paused.set(False)
        self.recording = recording
        try:
            yield
        finally:
            if self._following:
                self._following.module_ended(recording, is_outermost=not nested)
            shared.importing, shared.thread = nested, thread
            self.recording = outer
            paused.reset(token)
            if was_paused:
                self.pause()
            if not nested:
                self.finish(recording)
                shared.note_footing(recording)


def watching() -> Observer | None:
    """The observer of this process, if it is this runtime's."""
    return observe.observer if type(observe.observer) is Observer else None


def _after_fork() -> None:
    if observer := watching():
        observer.after_fork()


os.register_at_fork(after_in_child=_after_fork)
