"""Imports project modules: exactly the source that was hashed, once each, with imports noted."""

from __future__ import annotations

import builtins
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, FrameType, ModuleType
from typing import Any

from barca import reads
from barca.digests import digest_bytes
from barca.errors import BarcaError
from barca.files import content_of
from barca.jobs import Context
from barca.model import SourceFile
from barca.observe import paused, stand_in, untracked
from barca.plugins import Cache, Plugins
from barca.records import Read
from barca_builtin.declared import forget
from barca_builtin.isolation.ahead import ImportsAhead
from barca_builtin.isolation.footprint import Footprint
from barca_builtin.isolation.plot_settings import PLOTTERS, settings_files
from barca_builtin.pickling import ProjectModules, project_modules
from barca_builtin.runtime.bytecode import compiled
from barca_builtin.runtime.environment import Environment
from barca_builtin.runtime.observer import Observer
from barca_builtin.runtime.patching import patch
from barca_builtin.runtime.recording import MODULE

_adapted: set[str] = set()  # An adapter patches its library for the life of the process.


class Importer:
    def __init__(self, context: Context, observer: Observer, plugins: Plugins) -> None:
        self.sources = context.sources
        self.cache = Cache(context.cache)
        self.observer = observer
        self.layout = observer.layout
        self.plugins = plugins
        self.adapters = set(plugins.names("barca_library_adapters"))
        self.modules = observer.shared.modules
        self.loaded: dict[str, Read] = {}  # Each file's content, as it was run.
        self.imports: dict[str, dict[str, None]] = {}  # The files that each one imports.
        self.current: str | None = None
        self.environment: Environment
        self.footprint: Footprint | None = None  # In a process that may yet be forked.
        self.ahead = ImportsAhead()
        self._search: list[str] = []
        self._in_library = False
        self._out_of_reach: tuple[object, dict[str, ModuleType]] = None, {}

    def install(self, stack: ExitStack) -> None:
        run, get_code = SourceFileLoader.exec_module, SourceFileLoader.get_code
        plain_import, import_module = builtins.__import__, importlib.import_module

        def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
            if self.layout.is_project(path := os.path.abspath(loader.path)):
                self._run_project(path, module, lambda: run(loader, module))
            else:
                self._run_library(module, lambda: run(loader, module))

        def code_of(loader: SourceFileLoader, name: str) -> CodeType | None:
            path = os.path.abspath(loader.path)
            return self._code(path) if self.layout.is_project(path) else get_code(loader, name)

        def noting_import(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            frame = sys._getframe().f_back  # None on a native library's own thread.
            if self._in_library or frame is None or type(name) is not str:
                return plain_import(name, globals, locals, fromlist, level)
            code = frame.f_code
            dynamic = "__import__" in code.co_names
            if not (dynamic or self.layout.is_project(code.co_filename)):
                return plain_import(name, globals, locals, fromlist, level)
            full = name
            if level and globals and globals.get("__package__"):
                full = importlib.util.resolve_name("." * level + name, globals["__package__"])
            try:
                return plain_import(name, globals, locals, fromlist, level)
            finally:
                self._note(frame, full, fromlist or (), dynamic)

        def noting_import_module(name: str, package: str | None = None) -> ModuleType:
            try:
                return import_module(name, package)
            finally:
                caller = sys._getframe().f_back
                if caller and not self._in_library and (package or not name.startswith(".")):
                    self._note(caller, importlib.util.resolve_name(name, package), (), True)

        def noting_find_spec(name: str, package: str | None = None) -> ModuleSpec | None:
            if not self._in_library and not paused.get():
                self._note_search(sys._getframe(1), importlib.util.resolve_name(name, package))
            return find_spec(name, package)

        find_spec = importlib.util.find_spec
        patch(
            stack,
            importlib.util,
            "find_spec",
            stand_in(importlib.util, "find_spec", noting_find_spec),
        )
        patch(stack, SourceFileLoader, "exec_module", exec_module)
        patch(stack, SourceFileLoader, "get_code", code_of)
        patch(stack, builtins, "__import__", stand_in(builtins, "__import__", noting_import))
        replacement = stand_in(importlib, "import_module", noting_import_module)
        patch(stack, importlib, "import_module", replacement)
        patch(stack, sys, "path", list(sys.path))
        stack.callback(project_modules.set, project_modules.get())
        project_modules.set(ProjectModules(self.module_in, self.out_of_reach))
        self.environment, self.current, self._search = Environment(), None, list(sys.path)
        for name in self.adapters.intersection(sys.modules):
            self._adapt(name)

    def _adapt(self, name: str) -> None:
        if name not in _adapted:
            _adapted.add(name)
            self.plugins.named("barca_library_adapters", name)(sys.modules[name])

    def _run_library(self, module: ModuleType, run: Callable[[], None]) -> None:
        """What a library reads while it is imported is its own business."""
        name = module.__name__
        if self._in_library and paused.get():
            run()
        else:
            outer, self._in_library = self._in_library, True
            try:
                excusing = self.footprint.importing_a_library() if self.footprint else nullcontext()
                with untracked(), self.environment.importing(None), excusing:
                    run()
            finally:
                self._in_library = outer
        if name in self.adapters:
            with untracked():
                self._adapt(name)

    def _run_project(self, path: str, module: ModuleType, run: Callable[[], None]) -> None:
        file = self.layout.relative(path)
        by_import = getattr(module.__spec__, "_initializing", False)
        if by_import and file in self.modules:  # One module for each file, whatever its name.
            sys.modules[module.__name__] = self.modules[file]
            return
        if by_import:
            self.modules[file] = module
            forget(path)
        if file not in self.sources:
            self.observer.shared.unhashed.add(file)
        outer = self._search, self._in_library
        self._in_library = False
        if file in self.sources and self.sources[file].is_pipeline:
            self._use_path(self.layout.search_path(path))
        try:
            with self.observer.module_import(), self.environment.importing(file):
                run()
        except BaseException:
            if by_import:
                del self.modules[file]
            raise
        finally:
            self._use_path(outer[0])
            self._in_library = outer[1]
        if not by_import:
            self.observer.read(MODULE, file)

    def _code(self, path: str) -> CodeType:
        file = self.layout.relative(path)
        with untracked():
            source = content_of(path)
            content = digest_bytes(source)
            hashed, _, skipped, *_ = self.sources.get(file) or SourceFile(content)
            if content != hashed:
                raise BarcaError(f"{file} changed after the run was planned", "Run it again.")
            self.loaded[file] = Read(reads.FILE, self.observer.world.files.name(path), content, "")
            return compiled(path, source, skipped, self.cache)

    def file_of(self, name: str) -> str | None:
        """The project file of an imported module."""
        path = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        file = self.layout.relative(os.path.abspath(path)) if isinstance(path, str) else None
        return file if file in self.loaded else None

    def _note(self, frame: FrameType, name: str, members: Iterable[str], dynamic: bool) -> None:
        path = frame.f_code.co_filename
        ours = self.layout.is_project(path) and not path.startswith("<frozen")
        if not ours and not (dynamic and self.file_of(name)):
            return
        caller = self.layout.relative(path) if path.startswith(os.sep) else ""
        parts = name.split(".")
        self.ahead.claim(parts[0])
        names = [".".join(parts[:end]) for end in range(1, len(parts) + 1)]
        files = [f for n in names + [f"{name}.{m}" for m in members] if (f := self.file_of(n))]
        unseen = dynamic or caller not in self.sources  # The static slice has not followed it.
        if frame.f_code.co_name == "<module>" and not dynamic:
            self.imports.setdefault(caller, {}).update(dict.fromkeys(files))
        for file in files:
            if unseen or file not in self.sources:
                self.observer.read(MODULE, file)
        may_have_loaded_it = self.observer.is_importing and "matplotlib" in sys.modules
        if not files and (parts[0] in PLOTTERS or may_have_loaded_it):
            for settings in settings_files(self.layout.root):
                self.observer.read_path(reads.FILE, settings)
        if files and self.environment.by_module:
            self.environment.add(list(self.closure(files)))
        if unseen and parts[0] not in (*sys.stdlib_module_names, "barca", ""):
            if name not in sys.modules:  # It may appear later.
                self._note_places(path, name)
            if not files:
                self.observer.read(reads.PACKAGE, parts[0])

    def _note_search(self, frame: FrameType, name: str) -> None:
        """The project asks whether a module is there, without importing it."""
        path, top = frame.f_code.co_filename, name.partition(".")[0]
        if self.observer.scope.is_project_code(path) and top not in sys.stdlib_module_names:
            self._note_places(path, name)
            self.observer.read(reads.PACKAGE, top)

    def _note_places(self, caller: str, name: str) -> None:
        for folder in {self.layout.root, os.path.dirname(caller) or self.layout.root}:
            for end in (".py", ""):
                self.observer.read_path(reads.EXISTS, os.path.join(folder, *name.split(".")) + end)

    def closure(self, files: Iterable[str]) -> Iterator[str]:
        """These files and all that importing them imports."""
        pending = list(files)
        seen = set(pending)
        for file in pending:
            yield file
            package = os.path.join(
                os.path.dirname(file.removesuffix("/__init__.py")), "__init__.py"
            )
            fresh = {*self.imports.get(file, ()), *({package} & self.modules.keys())} - seen
            seen |= fresh
            pending += fresh

    def _use_path(self, search: list[str]) -> None:
        """Switch to a pipeline's `sys.path`, where a name such as `helpers` may be another file."""
        if search == self._search:
            return
        added = [folder for folder in sys.path if folder not in self._search + search]
        sys.path[:], self._search = added + search, search
        # This hash is the address. Each call of `id` would also go through the audit hook.
        ours = set(map(object.__hash__, self.modules.values()))
        with untracked():
            for name in [name for name in list(sys.modules) if "." not in name]:
                if object.__hash__(sys.modules.get(name)) not in ours:
                    continue
                found = self.layout.find(name, search)
                if found and self.layout.relative(found) != self.file_of(name):
                    for inner in [n for n in sys.modules if n == name or n.startswith(name + ".")]:
                        del sys.modules[inner]

    def look_from(self, file: str) -> None:
        """Resolve imports as this pipeline file does."""
        self.current = None
        with untracked():
            self._use_path(self.layout.search_path(self.layout.absolute(file or "cell.py")))

    @contextmanager
    def searching_from(self, file: str) -> Iterator[None]:
        """Resolve imports for a while as another file does."""
        own = self._search
        with untracked():
            self._use_path(self.layout.search_path(self.layout.absolute(file)))
        try:
            yield
        finally:
            self._use_path(own)

    def module_in(self, file: str, name: str) -> ModuleType:
        if file not in self.modules:
            with self.searching_from(file):
                importlib.import_module(name)
        return self.modules[file]

    def out_of_reach(self) -> dict[str, ModuleType]:
        """By file, the project's modules that their own names do not find from the current file."""
        question = tuple(self._search), len(self.modules)
        if question != self._out_of_reach[0]:
            with untracked():
                found = {f: m for f, m in self.modules.items() if not self._finds(m.__name__, f)}
            self._out_of_reach = question, found
        return self._out_of_reach[1]

    def _finds(self, name: str, file: str) -> bool:
        top, path = name.partition(".")[0], self.layout.absolute(file)
        if found := self.layout.find(top, self._search):
            return found == path or path.startswith(found.removesuffix("/__init__.py") + os.sep)
        # Unless another file's own folder has it, it came by some other way that is still open.
        return not self.layout.find(top, self.layout.search_path(path))

    def enter(self, file: str) -> ModuleType:
        """Import a pipeline file, and leave the process as a new worker would be after that."""
        if file != self.current:
            self.look_from(file)
            self.environment.use(list(self.closure([file])))
            if file not in self.modules:
                # Each file may import the one before it, and each import is several frames deep.
                limit = sys.getrecursionlimit()
                sys.setrecursionlimit(raised := limit + 12 * len(self.sources))
                try:
                    self._import(self.layout.absolute(file))
                finally:
                    if sys.getrecursionlimit() == raised:
                        sys.setrecursionlimit(limit)
            self.environment.keep()
            self.current = file
            os.chdir(self.layout.root)
        return self.modules[file]

    def _import(self, path: str) -> None:
        name, importable = self.layout.module_name(path)
        top = name.partition(".")[0]
        folder = getattr(sys.modules.get(top), "__file__", None)
        if importable and (not folder or self.file_of(top)):
            importlib.__import__(name)
        if (file := self.layout.relative(path)) not in self.modules:
            spec = importlib.util.spec_from_file_location(name, path)
            assert spec
            assert spec.loader
            spec._initializing = True  # type: ignore[attr-defined]
            sys.modules[name] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            spec._initializing = False  # type: ignore[attr-defined]
        assert file in self.modules

    def reads_of(self, files: Iterable[str]) -> Iterator[Read]:
        """All that modules outside the slice stand for: their source, and what they read."""
        pending, seen = list(files), set[str]()
        for start in pending:
            for file in set(self.closure([start])) - seen:
                seen.add(file)
                if file in self.loaded:
                    yield self.loaded[file]
                for read in self.observer.shared.in_file(file):
                    if read.kind == MODULE:
                        pending.append(read.name)
                    else:
                        yield read
