"""In a step's Python child, forked or started anew: writes what the taps see to the journal."""

from __future__ import annotations

import os
import sys
import time
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from importlib import import_module
from importlib.machinery import SourceFileLoader

from . import kinds, taps
from .folders import names_in
from .journal import Journal, moves, status_of
from .linux import messages
from .listener import Current, Listener, caller, package_of
from .scope import Scope

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import CodeType, ModuleType
    from typing import Any

    from .journal import Briefing

_CHECK_EVERY = 1000  # Entries, after which it looks whether the worker is still there.
_POOLS = ("multiprocessing", "loky")
_IMPORT_SYSTEM = ("importlib", "_frozen_importlib", "_frozen_importlib_external")
_ADAPTING = "barca_builtin.runtime.children"


class Child(Listener):
    has_env_file = True  # Its worker may have loaded one.

    def __init__(self, journal: Journal, scope: Scope, paused: ContextVar[bool]) -> None:
        self.journal, self.scope, self.paused = journal, scope, paused
        self._entries = 0

    @property
    def is_active(self) -> bool:
        return self.journal is not None

    def note(self, name: str, *details: object) -> None:
        self._entries += 1
        if (journal := self.journal) and not journal.is_open():
            self.journal = None  # So that opening it again is not noted.
            self.journal = Journal.at(journal.address)
        elif journal and not self._entries % _CHECK_EVERY and not journal.has_reader():
            self.journal = None
        super().note(name, *details)

    def counts(self) -> bool:
        return not self.paused.get()

    def _counted(self, path: Any) -> str | None:
        with self.quiet():
            return self.scope.counted(path)

    def read(self, kind: str, name: str) -> None:
        if kind == kinds.DATE and self.counts():
            self.note("asked_the_date", name, time.time())
        elif self.counts():
            self.note("read", kind, name)

    def read_path(self, kind: str, path: Any) -> None:
        if self.counts() and (absolute := self._counted(path)):
            with self.quiet():
                if kind == kinds.LISTING:
                    self.note("listed", None, absolute, names_in(absolute))
                else:
                    self.note("asked", kind, absolute, status_of(absolute))

    def opened(self, path: Any, flags: int) -> None:
        is_writing = flags & (os.O_WRONLY | os.O_RDWR)
        if (is_writing or self.counts()) and (absolute := self._counted(path)):
            flags = flags if self.counts() else flags & ~os.O_RDWR | os.O_WRONLY
            self.note("opened", None, absolute, flags, status_of(absolute))

    def wrote(self, path: Any, replaces: bool = True, appends: bool = False) -> None:
        if absolute := self._counted(path):
            self.note("wrote", absolute, replaces, appends, status_of(absolute))

    def moved(self, source: Any, target: Any) -> None:
        with self.quiet(), suppress(TypeError):
            for old, new in moves(*[os.path.abspath(os.fsdecode(p)) for p in (source, target)]):
                if self.scope.counted(old) or self.scope.counted(new):
                    self.note("moved", old, new, status_of(old), status_of(new))

    def made_temporary(self, path: Any) -> None:
        if absolute := self._counted(path):
            self.note("made_temporary", absolute)

    def connecting_to_sqlite(self, path: str) -> None:
        if not self.is_supervised:
            self.opened(path, os.O_RDWR)

    def loading_native_code(self) -> None:
        """The filter was installed before this process began, if it can be."""

    def before_program(self, name: str) -> bool:
        self.note("read", kinds.PROGRAM, name)
        return True

    def forking(self) -> None:
        """A fork of this process goes on writing to the same journal."""


class _NewPython(Child):
    """A child that has imported nothing yet, and has no Barca to run its imports."""

    def __init__(self, journal: Journal, briefing: Briefing) -> None:
        prefixes = {sys.prefix, sys.base_prefix} - {"/usr", "/usr/local", briefing.root}
        packages = [folder for folder in sys.path if folder.endswith("-packages")]
        own = [*prefixes, *packages, os.path.dirname(os.__file__), os.path.dirname(__file__)]
        scope = Scope(briefing.root, briefing.libraries, [folder + os.sep for folder in own])
        super().__init__(journal, scope, ContextVar("paused", default=False))
        self.briefing = briefing
        self.is_program = not any(pool in " ".join(sys.orig_argv[1:4]) for pool in _POOLS)
        self.is_beside_barca = briefing.prefix == sys.prefix
        self.packages = packages
        self._hashed = frozenset(briefing.hashed)

    def counts(self) -> bool:
        """A pool imports the step's modules again. The worker has seen what that reads, and for whom."""
        if self.paused.get() or self.is_program:
            return not self.paused.get()
        code = self._outermost_project_code()
        return not (code and code.co_name == "<module>" and code.co_filename in self._hashed)

    def watch_imports(self) -> None:
        run, get_code = SourceFileLoader.exec_module, SourceFileLoader.get_code

        def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
            if Current.listener is not self or self.scope.is_project_code(loader.path):
                return run(loader, module)
            with (
                ExitStack() as stack
            ):  # What a library reads as it is imported is its own business.
                if not self.paused.get():
                    self._importing_a_library(module.__name__.partition(".")[0])
                    self.pause()
                    stack.callback(self.resume)
                    stack.enter_context(self.quiet())
                run(loader, module)
                return self._adapt(module)

        def code_of(loader: SourceFileLoader, name: str) -> CodeType | None:
            path = os.path.abspath(loader.path)
            if Current.listener is not self or not self.scope.is_project_code(path):
                return get_code(loader, name)
            if self.is_program or path not in self._hashed or self._outermost_project_code():
                self.read_path(kinds.FILE, path)
            with self.quiet():
                if _may_have_stale_bytecode(path):
                    return loader.source_to_code(loader.get_data(path), path)
                return get_code(loader, name)

        SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign, assignment]
        SourceFileLoader.get_code = code_of  # type: ignore[method-assign, assignment]
        if self.is_program:
            sys.meta_path.append(_LastFinder(self))
        for name in taps.ADAPTERS.keys() & sys.modules.keys():
            self._adapt(sys.modules[name])

    def _outermost_project_code(self) -> CodeType | None:
        frame, outermost = caller(), None
        while frame:
            file = frame.f_code.co_filename
            if file.startswith(os.sep) and self.scope.is_project_code(file):
                outermost = frame.f_code
            frame = frame.f_back
        return outermost

    def _importing_a_library(self, name: str) -> None:
        if name in sys.stdlib_module_names or name.startswith(("barca", "_")):
            return
        if self.is_beside_barca:
            self.read(kinds.PACKAGE, name)
        for folder in () if self.is_beside_barca else self.packages:
            self.read(kinds.PROGRAM, folder)

    def _adapt(self, module: ModuleType) -> None:
        """Barca itself is imported only once a library needs one of its adapters."""
        name = module.__name__
        if name in taps.ADAPTERS:
            taps.ADAPTERS[name](module)
        elif self.is_beside_barca and name == "barca.observe":
            vars(module).update(paused=self.paused)
            vars(module).update(observer=import_module(_ADAPTING).ChildObserver(self))
        elif self.is_beside_barca and name in self.briefing.adapted:
            import_module("barca.observe")
            import_module(_ADAPTING).adapt(module, self.briefing.plugins)


class _LastFinder:
    """Python asks it for the modules that nothing else has found. The project may add them later."""

    def __init__(self, child: Child) -> None:
        self._child = child

    def find_spec(self, name: str, folders: Sequence[str] | None, target: object = None) -> None:
        child, frame = self._child, caller()
        while frame and package_of(frame) in _IMPORT_SYSTEM:
            frame = frame.f_back
        if not (frame and child.scope.is_project_code(frame.f_code.co_filename)):
            return
        for folder in map(os.path.abspath, sys.path if folders is None else folders):
            if child.scope.is_inside(folder):
                for ending in "", ".py":
                    path = os.path.join(folder, name.rpartition(".")[2] + ending)
                    child.read_path(kinds.EXISTS, path)


def _may_have_stale_bytecode(path: str) -> bool:
    """Python goes by a file's size and whole seconds, and so can miss an edit."""
    from importlib._bootstrap_external import cache_from_source

    source, compiled = status_of(path), status_of(cache_from_source(path))
    return bool(source and compiled and 0 <= source[2] - compiled[2] < 2_000_000_000)


def start(address: str) -> None:
    if not (journal := Journal.at(address)):
        return
    child = _NewPython(journal, journal.briefing())
    child.is_supervised = sys.platform == "linux" and messages.tell(messages.PYTHON)
    child.note("python_started")
    if os.path.basename(sys.argv[0]) == "barca" or sys.orig_argv[1:3] == ["-m", "barca_cli"]:
        child.read(kinds.ONCE, "it runs `barca`, in place of having inputs")
        return
    taps.install(ExitStack(), child, owns_process=child.is_supervised)
    child.watch_imports()
