"""The project's modules, and what each name in them stands for."""

from __future__ import annotations

import builtins
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from barca_builtin.index.modules import Module, Statement
from barca_builtin.index.syntax.forms import IMPORT, IMPORTED, OTHER, VARIABLE
from barca_builtin.layout import Layout

if TYPE_CHECKING:
    from barca.protocols import Project

# A statement of the project, or the dotted name of something in a library.
Target = Statement | str


class Codebase:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.layout = Layout(project.root, project.outer_path, project.libraries, self.exists)
        self.decorators = frozenset(project.kind_decorators)
        self.read = project.read
        self.modules: dict[str, Module] = {}
        self.entries: dict[Module, None] = {}  # The pipeline files.
        self.probed: dict[str, bool] = {}  # Whether each path that was looked for is there.
        self._found: dict[tuple[str, str], str | None] = {}  # By name, and the folder that asks.
        self._resolved: dict[tuple[Module, str], list[Target]] = {}
        self._loaded: dict[tuple[Module, str], list[Module]] = {}
        self._imported_from: dict[Module, Module] = {}

    @property
    def extent(self) -> int:
        """It grows whenever a module is found, or it is settled which pipeline file imports one."""
        return len(self.modules) + len(self._imported_from)

    def exists(self, path: str) -> bool:
        self.probed[path] = found = self.project.exists(path)
        return found

    def module(self, path: str) -> Module:
        if path not in self.modules:
            self.modules[path] = module = Module(path, self.layout.relative(path))
            if path.endswith(".py"):
                known = self.project.recall(f"statements {path}") or {}
                module.parse(self.read(path), self.decorators, known)
                # What was read of a broken file would pass for all of it, and hide its error.
                if not module.error and known.keys() != module.chunks.keys():
                    self.project.remember(f"statements {path}", module.chunks)
        return self.modules[path]

    def is_group(self, statement: Statement) -> bool:
        """Whether it is `NAME = group(...)`."""
        if not statement.value or statement.value[0] != "call":
            return False
        return self.resolve(statement.module, statement.value[1]) == ["barca.group"]

    def packages_of(self, module: Module) -> list[Module]:
        """The `__init__` files that run before a module does, outermost first."""
        found: list[Module] = []
        folder = os.path.dirname(module.package_folder or module.path)
        while self.layout.exists(path := folder + "/__init__.py") and folder != self.layout.root:
            found.insert(0, self.module(path))
            folder = os.path.dirname(folder)
        return found

    def closure(self, entries: Iterable[Module]) -> list[Module]:
        """These modules, and all that they may import."""
        found = dict.fromkeys(entries)
        pending = list(found)
        for module in pending:
            names = [name for s in module.statements for name in s.loads + s.lazy_loads]
            loaded = [other for name in names for other in self.loaded_by(module, name)]
            for other in self.packages_of(module) + loaded:
                if other not in found:
                    found[other] = None
                    pending.append(other)
        return pending

    def _start(self, module: Module, dotted: str) -> tuple[Module | None, list[str]]:
        """The project module that an import starts at, and the rest of its name."""
        name = dotted.lstrip(".")
        parts = name.split(".") if name else []
        if level := len(dotted) - len(name):
            folder = module.path
            for _ in range(level):
                folder = os.path.dirname(folder)
            path = self.layout.inside(*os.path.split(folder))
            return self.module(path if path and path != folder + ".py" else folder), parts
        # A helper sees the `sys.path` of the pipeline file that imports it.
        is_entry = module in self.entries or module.has_nodes
        entry = module if is_entry else self._imported_from.get(module, module)
        if (question := (parts[0], entry.path.rpartition("/")[0])) not in self._found:
            self._found[question] = self.layout.find(parts[0], self.layout.search_path(entry.path))
        start = self.module(path) if (path := self._found[question]) else None
        if start:
            self._imported_from.setdefault(start, entry)
        return start, parts[1:]

    def _submodule(self, package: Module, name: str) -> Module | None:
        folder = package.package_folder
        if not (path := folder and self.layout.inside(folder, name)):
            return None
        module = self.module(path)
        self._imported_from.setdefault(module, self._imported_from.get(package, package))
        return module

    def loaded_by(self, module: Module, dotted: str) -> list[Module]:
        """The project modules that importing this name runs, in order."""
        if (module, dotted) not in self._loaded:
            current, parts = self._start(module, dotted)
            found = [current] if current else []
            for part in parts:
                if current := current and self._submodule(current, part):
                    found.append(current)
            self._loaded[module, dotted] = found
        return self._loaded[module, dotted]

    def resolve(self, module: Module, chain: str) -> list[Target]:
        """All that a name may stand for. A module that is used whole stands for all of its own."""
        if (module, chain) not in self._resolved:
            name = chain.rstrip("?").removesuffix(VARIABLE)
            found = list(dict.fromkeys(self._name(module, name, set())))
            if chain.endswith(VARIABLE):
                found = [
                    t
                    for t in found
                    if isinstance(t, Statement) and t.form == OTHER and name in t.binds
                ]
            self._resolved[module, chain] = found
        return self._resolved[module, chain]

    def _name(self, module: Module, chain: str, seen: set[tuple[Module, str]]) -> Iterator[Target]:
        if (module, chain) in seen or len(chain) > 1000:  # Imports can be circular.
            return
        seen.add((module, chain))
        if chain.startswith(IMPORTED):
            yield from self._imported(module, chain[1:], seen)
            return
        root, dot, rest = chain.partition(".")
        for statement in module.binders.get(root, ()):
            if statement.form != IMPORT or len(module.binders[root]) > 1:
                yield statement
            for name, target in statement.imports:
                if name == root:
                    yield from self._imported(module, target + dot + rest, seen)
        for target in module.stars:
            if loaded := self.loaded_by(module, target):
                yield from self._name(loaded[-1], chain, seen)
            elif root not in module.binders and not hasattr(builtins, root):
                yield f"{target}.{chain}"

    def _imported(
        self, module: Module, dotted: str, seen: set[tuple[Module, str]]
    ) -> Iterator[Target]:
        current, parts = self._start(module, dotted)
        if current is None:
            yield dotted
            return
        for place, part in enumerate(parts):
            yield from self._name(current, ".".join(parts[place:]), seen)
            if inner := self._submodule(current, part):
                current = inner
            elif part in current.binders or (current.stars and not part.startswith("__")):
                return
            else:  # Set from outside, served by `__getattr__`, or `__dict__` itself.
                break
        yield from self.whole(current, seen)

    def whole(self, module: Module, seen: set[tuple[Module, str]]) -> Iterator[Target]:
        if (module, "") in seen:
            return
        seen.add((module, ""))
        yield from (statement for statement in module.statements if statement.form != IMPORT)
        for statement in module.statements:
            for _, target in statement.imports:
                yield from self._imported(module, target, seen)
        if folder := module.package_folder:
            for path in sorted(self.modules):
                if os.path.dirname(path.removesuffix("/__init__.py")) == folder:
                    yield from self.whole(self.modules[path], seen)
