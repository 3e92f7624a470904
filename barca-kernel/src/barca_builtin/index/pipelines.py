"""The project's Python pipeline files, parsed, and the code that each of their nodes can reach."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import barca
from barca.digests import digest, digest_bytes
from barca.errors import UsageError, did_you_mean, unknown
from barca.model import NO_CODE, Code, NodeSource, NodeSpec, SourceFile
from barca_builtin.facts import Facts
from barca_builtin.index.codebase import Codebase
from barca_builtin.index.effects import Effects
from barca_builtin.index.files import facts_of
from barca_builtin.index.import_order import ImportOrder
from barca_builtin.index.memory import Memory, Topic
from barca_builtin.index.modules import Module, Statement, searchable
from barca_builtin.index.slices import Slice, Slices, site_of
from barca_builtin.index.syntax import vocabulary as words

if TYPE_CHECKING:
    from barca.protocols import Project

SCRIPTS = "scripts"  # In `Origin.facts`: files whose nodes run in the script's own process.
_READ = "python files"  # Those that indexing started from.

_SIGNS_OF_A_SET = (
    " set(",
    "(set(",
    "*set(",
    "=set(",
    "frozenset(",
    "list({",
    "tuple({",
    "enumerate({",
)


class Pipelines:
    """`asked` are the files that a command named, and `pipelines` also has those that they import."""

    @classmethod
    def of(cls, project: Project) -> Pipelines:
        """Made once for each project. It tells the project of its files."""
        if not isinstance(known := project.memo.get(__name__), Pipelines):
            known = project.memo[__name__] = cls._read(project)
        return known

    @classmethod
    def _read(cls, project: Project) -> Pipelines:
        if paths := project.facts.get(_READ):  # The graph came from the cache.
            return cls(project, paths)  # type: ignore[arg-type]
        found = cls(project, files := project.find(".py"))
        project.files += [module.file for module in found.asked]
        gating = {
            name.partition(".")[0] for name, gates in project.kind_decorators.items() if gates
        }
        if project.is_narrowed and gating:  # A gate counts even in a file that nobody imports.
            known = [module.path for module in found.modules if module.path.endswith(".py")]
            gates = found.users_of(gating, project.find(".py", everywhere=True))
            if not set(gates) <= set(known):
                found = cls(project, files := list(dict.fromkeys(files + known + gates)))
        project.facts[_READ] = files
        project.sources.update(found.sources)
        for module in found.modules:
            if module.error:
                project.report(module.error)
        return found

    def __init__(self, project: Project, paths: Sequence[str]) -> None:
        self.project = project
        self.code = code = Codebase(project)
        self.asked = code.entries = dict.fromkeys(self._pipeline_files(paths))
        self.modules = code.closure(self.asked)
        self._by_file = {module.file: module for module in self.modules}
        self.effects = Effects(code, self.modules)
        self.slices = Slices(self.effects)
        self.pipelines = [m for m in self.modules if m.has_nodes or m in self.effects.declaring]
        if any(module.error for module in self.modules):
            self.pipelines = [
                module
                for module in self.pipelines
                if not any(other.error for other in self.effects.timeline(module)[0])
            ]
        order = ImportOrder(self.effects, self.modules)
        entries = {*self.asked, *self.pipelines}
        self.sources = {
            module.file: SourceFile(
                digest_bytes(code.read(module.path)),
                module.has_nodes or module in self.asked,
                sorted(s.last_line for s in self.effects.drivers if s.module is module),
                facts_of(module, self.effects, order, module in entries).flatten(),
                any(sign in module.text for sign in _SIGNS_OF_A_SET),
            )
            for module in self.modules
            if module.path.endswith(".py")
        }

    @cached_property
    def memory(self) -> Memory:
        return Memory(self.effects)

    def _pipeline_files(self, paths: Sequence[str]) -> list[Module]:
        code = self.code
        packages = {name.partition(".")[0] for name in code.decorators}
        direct = [code.module(path) for path in paths if imports_any(code.read(path), packages)]
        found = [m for m in direct if m.has_nodes or (m.error and _names_api(m, code))]
        for module in [m for m in direct if not m.has_nodes]:
            if error := _misspelt_decorator(module, code):
                module.error = error
                found.append(module)
        found += [m for m in direct if not m.has_nodes and any(map(code.is_group, m.statements))]
        # A file can also make nodes with a factory or a decorator that another file exports.
        exporters = [m for m in direct if _exports(m)]
        rest = _other_than(found, paths)
        while rest and (exporters or len(paths) == 1):
            names = {_stem(module.path) for module in exporters}
            users = [
                code.module(p) for p in rest if len(paths) == 1 or imports_any(code.read(p), names)
            ]
            rest = _other_than(users, rest)
            code.entries = dict.fromkeys(found + users)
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
        if node.code.facts and Facts.of(node).is_generated:
            return None
        found = self.module(node.file).binders.get(node.name)
        return found[-1] if found else None

    def slice(self, node: NodeSpec) -> Slice:
        if statement := self.statement(node):
            return self.slices.of_function(statement)
        roots = Facts.of(node).roots
        start = tuple((self.module(file or node.file), chain) for file, chain in roots)
        return self.slices.of(self.module(node.file), start)

    def with_code(self, nodes: Sequence[NodeSpec]) -> list[NodeSpec]:
        """The nodes, with the digests of their code if that is in a Python file."""
        memory = self.memory
        nodes = [n.with_code(self._code(n)) if n.file.endswith(".py") else n for n in nodes]
        scripts = [m for m in self.pipelines if m.guards or self.sources[m.file].skipped_lines]
        by_file: dict[str, list[NodeSpec]] = {module.file: [] for module in scripts}
        for node in nodes if scripts else ():
            by_file.get(node.file, []).append(node)
        stateful = [m.path for m in scripts if self._has_own_state(m, by_file[m.file])]
        self.project.facts[SCRIPTS] = stateful
        if self.effects.groups:
            from barca_builtin.index.groups import note_groups

            note_groups(self.project, self.code, self.effects.groups, nodes)
        memory.keep()
        return nodes

    def _has_own_state(self, module: Module, nodes: Sequence[NodeSpec]) -> bool:
        from barca_builtin.index.script_state import has_own_state

        own = [(self.slice(n), self.statement(n)) for n in nodes]
        return has_own_state(self.effects, module, own)

    def _code(self, node: NodeSpec) -> Code:
        if not (statement := self.statement(node)) or node.code != NO_CODE:
            return self._digested(node, statement, self.slice(node))
        if known := self.memory.recall(Topic.CODE, statement):
            return Code(*known)
        code = self._digested(node, statement, reached := self.slices.of_function(statement))
        self.memory.note(Topic.CODE, statement, reached.statements, tuple(code))
        return code

    def _digested(self, node: NodeSpec, statement: Statement | None, reached: Slice) -> Code:
        code = node.code
        body, sites, packages = code.body, reached.sites, code.packages
        if statement:
            body = statement.digest
            if site := site_of(statement):
                sites += (site,)
        module = statement.module if statement else self.module(node.file)
        if reflection := reached.reflection(statement, module, node.name):
            body = digest(body, reflection)
        if reached.packages:
            packages = tuple(sorted({*packages, *reached.packages}))
        facts = code.facts
        if sites or reached.seeds:
            facts = Facts.of(node)._replace(sites=sites, seeds=reached.seeds).flatten()
        return Code(body, reached.digest, packages, code.source, False, code.steady_keys, facts)

    def sources_of(self, nodes: Sequence[NodeSpec]) -> dict[str, NodeSource]:
        found = {}
        for node in nodes:
            if node.file.endswith(".py"):
                statement = self.statement(node)
                text = statement.source if statement else node.code.source
                found[node.id] = NodeSource(text, partial(self._helpers, node))
        return found

    def _helpers(self, node: NodeSpec) -> Mapping[str, tuple[str, str]]:
        return {
            label: (digest(*[s.digest for s in parts]), "\n".join(s.source for s in parts))
            for label, parts in self.slice(node).parts().items()
        }


def _other_than(modules: Sequence[Module], paths: Sequence[str]) -> list[str]:
    taken = {module.path for module in modules}
    return [path for path in paths if path not in taken]


def _exports(module: Module) -> bool:
    return not module.has_nodes or any(statement.declares for statement in module.statements)


def _stem(path: str) -> str:
    return os.path.basename(path.removesuffix("/__init__.py").removesuffix(".py"))


def _names_api(module: Module, code: Codebase) -> bool:
    """For a file that does not parse: whether it may be a pipeline, rather than a script."""
    source = searchable(code.read(module.path))
    return any(name.rpartition(".")[2].encode() in source for name in code.decorators)


def _misspelt_decorator(module: Module, code: Codebase) -> UsageError | None:
    """No worker imports a file that has no nodes, so Python would never say what is wrong."""
    names = [name.removeprefix("barca.") for name in code.decorators if name.startswith("barca.")]
    own = {f"barca.{name}" for name in barca.__all__}
    for statement in filter(lambda each: each.wrapped, module.statements):
        for chain in statement.calls_now:
            match code.resolve(module, chain):
                case [str(target)] if target.startswith("barca.") and target not in own:
                    name = target.removeprefix("barca.")
                    if "." not in name and did_you_mean(name.lower(), names):
                        error = unknown("decorator", name, names)
                        return error.at(module.file, statement.first_line)
    return None


def _only_drives(module: Module, code: Codebase) -> bool:
    uses = (chain for statement in module.statements for chain in statement.uses)
    return any(target in words.DRIVERS for chain in uses for target in code.resolve(module, chain))


def imports_any(source: bytes, names: set[str]) -> bool:
    """A quick test for an import of one of these modules, which spares parsing most files."""
    source = searchable(source)
    present = [re.escape(name).encode() for name in names if name.encode() in source]
    pattern = rb"\b(from|import)\b[^\n#]*\b(" + b"|".join(present) + rb")\b"
    return bool(present) and (b"from barca " in source or bool(re.search(pattern, source)))
