"""Follows a worker's native code and its other processes: the journal, the filter, and when to read."""

from __future__ import annotations

import pickle
import sys
from _thread import allocate_lock, get_ident
from typing import TYPE_CHECKING, Protocol

from barca import observe
from barca.observe import paused
from barca_builtin.runtime.children import ChildObserver
from barca_builtin.runtime.elsewhere import Elsewhere, Taker
from barca_builtin.runtime.statements import Statements
from barca_builtin.watch import taps
from barca_builtin.watch.child import Child
from barca_builtin.watch.journal import Briefing, Journal
from barca_builtin.watch.linux import messages
from barca_builtin.watch.listener import Current

if TYPE_CHECKING:
    from barca.jobs import Context
    from barca_builtin.layout import Layout
    from barca_builtin.runtime.recording import Place, Recording
    from barca_builtin.runtime.system_calls import SystemCalls
    from barca_builtin.watch.scope import Scope

# A child has these from the taps, or does without: their adapters need the worker's own observer.
_NOT_FOR_CHILDREN = {"glob", "pathlib", "fsspec", *taps.ADAPTERS}
_briefings: dict[
    str, Briefing
] = {}  # By the context's token. A worker's forks need not make it again.


class Followed(Taker, Protocol):
    """The observer."""

    layout: Layout
    scope: Scope
    system_calls: SystemCalls
    journal: Journal | None
    is_supervised: bool

    @property
    def recording(self) -> Recording | None: ...
    @property
    def is_importing(self) -> bool: ...


def _briefing(context: Context, layout: Layout) -> Briefing:
    if context.token not in _briefings:
        hook = "barca_library_adapters"
        adapted = {name for entry in context.plugins for name in entry.hooks.get(hook, ())}
        _briefings.clear()
        _briefings[context.token] = Briefing(
            context.root,
            list(context.libraries),
            list(map(layout.absolute, context.sources)),
            sys.prefix,
            sorted(adapted - _NOT_FOR_CHILDREN),
            pickle.dumps([entry for entry in context.plugins if hook in entry.hooks]),
        )
    return _briefings[context.token]


class Following:
    def __init__(self, observer: Followed, context: Context) -> None:
        self._observer, self._calls = observer, observer.system_calls
        self._briefing = _briefing(context, observer.layout)
        self._journal = observer.journal = Journal.create(self._briefing)
        self._elsewhere = Elsewhere(observer, self._calls)
        self.statements = Statements(observer.scope.is_project_code, self._between_lines)
        self._lock = allocate_lock()
        self._reader: int | None = None  # The thread that is taking entries in.
        self._is_busy = False  # With installing the filter.

    def close(self) -> None:
        self.statements.stop()
        self._journal.close()

    def watch(self, at_once: bool) -> None:
        """Put the process under the filter: at once, or before the import's next statement."""
        observer = self._observer
        if observer.is_importing and not (
            self.statements.follow() and self.statements.is_at_an_import()
        ):
            at_once = True
        if at_once and not observer.is_supervised and not self._is_busy:
            self._is_busy, listener, Current.listener = True, Current.listener, None
            token = paused.set(True)
            try:
                if self._calls.install(observer.is_importing):
                    observer.is_supervised = messages.tell(messages.JOURNAL + self._journal.address)
            finally:
                paused.reset(token)
                self._is_busy, Current.listener = False, listener

    def _between_lines(self, is_an_import: bool) -> None:
        self.settle(self._observer.recording)
        if not (is_an_import or self._observer.is_supervised) and self._calls.is_wanted:
            self.watch(at_once=True)

    def module_ended(self, recording: Recording, is_outermost: bool) -> None:
        self.settle(recording)
        self.statements.stop() if is_outermost else self.statements.module_ended()

    @property
    def is_taking_in(self) -> bool:
        """Then a read is not made by the code that is on the stack."""
        return self._reader == get_ident()

    def places(self) -> list[Place] | None:
        """For a read that is being taken in during an import: the lines that may have made it."""
        if not self.is_taking_in or not (ran := self.statements.lines()):
            return None
        file, lines = ran
        return [(self._observer.layout.relative(file), line, True) for line in lines]

    def catch_up(self, recording: Recording, name: str) -> None:
        """Python is about to use this file, which another process may have just written.

        If another thread is at it, this one does not wait.
        """
        if self._lock.acquire(blocking=False):
            self._take(recording, name)

    def settle(self, recording: Recording | None) -> None:
        """Take in all that has happened, for a recording or a statement that is ending."""
        if self._reader != get_ident() and self._lock.acquire():
            self._take(recording, None)

    def _take(self, recording: Recording | None, name: str | None) -> None:
        self._reader, token = get_ident(), paused.set(False)
        try:
            self._elsewhere.take(self._journal, recording)
            if recording:
                self._elsewhere.settle() if name is None else self._elsewhere.look_for_writes(name)
        finally:
            paused.reset(token)
            self._reader = None
            self._lock.release()

    def report_to_parent(self) -> None:
        self.statements.stop()
        Current.listener = child = Child(self._journal, self._observer.scope, paused)
        child.is_supervised = self._observer.is_supervised
        observe.observer = ChildObserver(child)
