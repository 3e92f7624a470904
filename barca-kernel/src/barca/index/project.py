"""What an indexer is given: the pipeline files, parsed, and a way to run code in a worker."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from barca.digests import digest
from barca.errors import UsageError
from barca.index.codebase import Codebase
from barca.index.discovery import imports_any
from barca.index.effects import Effects
from barca.index.modules import Module
from barca.index.slices import Slice, Slices
from barca.index.statement import Statement
from barca.index.syntax import vocabulary as words
from barca.model import NodeSpec, Site, Sources
from barca.plugins import Plugins
from barca.records import Read


class Project:
    """`files` are the pipeline files, by their path from the root."""

    # Calls `module:function` in a new worker with (runtime, None, *arguments).
    call: Callable[..., Any]

    def __init__(
        self, code: Codebase, paths: Sequence[str], plugins: Plugins, tolerant: bool
    ) -> None:
        self.code = code
        self.root = code.layout.root
        self.plugins = plugins
        self.tolerant = tolerant
        self.errors: list[dict[str, Any]] = []
        self.reads: list[Read] = []  # What an indexer that imports saw the project read.
        self.premature: list[tuple[Statement, str]] = []  # Nodes named above their definition.
        self.asked = code.entries = self._pipeline_files(paths)
        self.modules = code.closure(self.asked)
        self._by_file = {module.file: module for module in self.modules}
        broken = [module for module in self.modules if module.error]
        for module in broken:
            assert module.error
            self.report(module.error, module.file)
        self.effects = Effects(code, self.modules)
        self.slices = Slices(self.effects)
        declaring = self.effects.declaring
        self.pipelines = [m for m in self.modules if m.has_nodes or m in declaring]
        if broken:
            self.pipelines = [
                module
                for module in self.pipelines
                if not any(other.error for other in self.effects.timeline(module)[0])
            ]
        self.files = [module.file for module in self.pipelines]
        self.sources: Sources = {
            module.file: (
                code.seen[module.path][1],
                module.has_nodes or module in self.asked,
                sorted(s.last_line for s in self.effects.drivers if s.module is module),
            )
            for module in self.modules
            if module.path in code.seen
        }

    def report(self, error: UsageError, file: str) -> None:
        """Raise the error, or under `barca serve` note it and go on without what it concerns."""
        error = error.at(file, None)
        if not self.tolerant:
            raise error
        self.errors.append(error.envelope)

    def _pipeline_files(self, paths: Sequence[str]) -> list[Module]:
        code = self.code
        packages = {name.partition(".")[0] for name in code.decorators}
        direct = [code.module(path) for path in paths if imports_any(code.read(path), packages)]
        found = [m for m in direct if m.has_nodes or (m.error and _names_api(m, code))]
        # A file can also make nodes with a factory or a decorator that another file exports.
        exporters = [m for m in direct if _exports(m)]
        rest = [path for path in paths if code.modules.get(path) not in found]
        while rest and (exporters or len(paths) == 1):
            names = {_stem(module.path) for module in exporters}
            users = [
                code.module(p) for p in rest if len(paths) == 1 or imports_any(code.read(p), names)
            ]
            rest = [path for path in rest if code.modules.get(path) not in users]
            code.entries = found + users
            declaring = Effects(code, users).declaring
            found += [m for m in users if m in declaring and not _only_drives(m, code)]
            exporters = users
        return sorted(found, key=lambda module: module.file)

    def users_of(self, packages: set[str], paths: Sequence[str]) -> list[str]:
        """The files that import one of these packages, or a factory that is built on one."""
        code, found = self.code, dict[str, Module]()
        while packages:
            rest = [path for path in paths if path not in found and os.access(path, os.R_OK)]
            users = {p: code.module(p) for p in rest if imports_any(code.read(p), packages)}
            found.update(users)
            packages = {_stem(path) for path, module in users.items() if _exports(module)}
        return list(found)

    def module(self, file: str) -> Module:
        return self._by_file.get(file) or self.code.module(self.code.layout.absolute(file))

    def statement(self, node: NodeSpec) -> Statement | None:
        """The definition of a node that is a function at a module's top level."""
        if node.generated:
            return None
        found = self.module(node.file).binders.get(node.name)
        return found[-1] if found else None

    def slice(self, node: NodeSpec) -> Slice:
        if statement := self.statement(node):
            return self.slices.of_function(statement)
        roots = tuple((self.module(file or node.file), chain) for file, chain in node.roots)
        return self.slices.of(self.module(node.file), roots)

    def attach_code(self, node: NodeSpec) -> None:
        """Give a node the digests of its code, and what else follows from its slice."""
        statement, reached = self.statement(node), self.slice(node)
        module = statement.module if statement else self.module(node.file)
        node.helpers, sites = reached.digest, reached.sites
        if statement:
            node.body = statement.digest
            if site := reached.site(statement):
                sites += (site,)
        else:  # Its factory may hold a memoised helper, which is in no slice.
            sites += self._factory_sites(node, reached)
        if reached.seeds:
            node.seeds = reached.seeds
        if reflection := reached.reflection(statement, module, node.name):
            node.body = digest(node.body, reflection)
        if sites:
            node.sites = sites
        if reached.packages:
            node.packages = tuple(sorted({*node.packages, *reached.packages}))
        if reached.conflicts:
            node.conflicts = reached.conflicts

    def _factory_sites(self, node: NodeSpec, reached: Slice) -> tuple[Site, ...]:
        factories = [
            s
            for file, line in node.places
            for s in self.keepers
            if s.module.file == file and s.first_line <= line <= s.last_line
        ]
        return tuple(site for s in dict.fromkeys(factories) if (site := reached.site(s)))

    @cached_property
    def keepers(self) -> list[Statement]:
        return [s for module in self.modules for s in module.statements if s.keeps]


def _exports(module: Module) -> bool:
    return not module.has_nodes or any(statement.declares for statement in module.statements)


def _stem(path: str) -> str:
    return os.path.basename(path.removesuffix("/__init__.py").removesuffix(".py"))


def _names_api(module: Module, code: Codebase) -> bool:
    """For a file that does not parse: whether it may be a pipeline, rather than a script."""
    source = code.read(module.path)
    return any(name.rpartition(".")[2].encode() in source for name in code.decorators)


def _only_drives(module: Module, code: Codebase) -> bool:
    uses = (chain for statement in module.statements for chain in statement.uses)
    return any(target in words.DRIVERS for chain in uses for target in code.resolve(module, chain))
