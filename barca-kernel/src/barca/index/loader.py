"""Gives the current graph: from the cache if no source has changed, else by indexing."""

from __future__ import annotations

import os
from _thread import RLock
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import barca
from barca.cache import Cache
from barca.digests import digest
from barca.index.discovery import candidates
from barca.installed import modified
from barca.model import Graph, NodeSpec
from barca.reads import Probe

if TYPE_CHECKING:
    from barca.index.project import Project
    from barca.jobs import Context
    from barca.kernel import Kernel


class Loader:
    def __init__(self, kernel: Kernel, cache: Cache, tolerant: bool) -> None:
        self.kernel = kernel
        self.cache = cache
        self.tolerant = tolerant
        folders = [os.path.dirname(__file__) + part for part in ("", "/syntax")]
        # Cached facts are only as good as the code that found them.
        self.version = digest(
            barca.__version__, *map(str, map(modified, folders)), kernel.plugins.digest()
        )
        self.lock = RLock()
        self._loading = RLock()  # One load at a time, even while `call` lets go of the lock.
        self._probe = Probe(kernel.config.root, "", {})
        self._graphs: dict[str, Graph] = {}
        self._projects: dict[str, Project] = {}
        self._unsaved: dict[str, Graph] = {}

    def load(self, paths: Sequence[str], expect_work: bool = False) -> Graph:
        """`paths` are absolute files and folders; none means the whole project."""
        name = f"graph {list(paths)} {self.tolerant}"
        with self._loading, self.lock:
            files = candidates(self.kernel.config, paths)
            others = candidates(self.kernel.config, []) if paths and self.gate_packages() else []
            graph = self._graphs.get(name) or self._cached(name)
            if graph is None or not self._is_current(graph, files + others):
                if expect_work:
                    self.kernel.executor.prepare(files)
                from barca.index.build import build_graph

                graph, self._projects[name] = build_graph(self, files, bool(paths), others)
                graph.facts.update(name=name, candidates=files + others, setting=self._setting())
                if not graph.imported_at and not self.kernel.plugins.extra:
                    self._unsaved[name] = graph
            self._graphs[name] = graph
            return graph

    def call(self, context: Context, target: str, *arguments: Any) -> Any:
        """Ask a worker during a load. A run may have every worker, and need the lock to go on."""
        self.lock.release()
        try:
            return self.kernel.call(context, None, target, *arguments)
        finally:
            self.lock.acquire()

    def gate_packages(self) -> set[str]:
        """The packages whose nodes count even in files that a command does not name."""
        return {name.partition(".")[0] for name, gates in self.decorators.items() if gates}

    @cached_property
    def decorators(self) -> dict[str, bool]:
        """Whether each kind gates, by its decorator. Cached, so that no unused kind is imported."""
        kernel = self.kernel
        cached = not kernel.plugins.extra and kernel.installed.load("decorators")
        if cached and cached[0] == self.version:
            return dict(cached[1])
        kinds = map(kernel.kind, kernel.plugins.names("barca_node_kinds"))
        found = {kind.decorator: kind.gates for kind in kinds}
        if not kernel.plugins.extra:
            kernel.installed.save("decorators", (self.version, found))
        return found

    def project(self, graph: Graph) -> Project:
        """The parsed source behind a graph, which a cached graph does not come with."""
        from barca.index.build import read_project

        with self.lock:
            name = graph.facts["name"]
            if name not in self._projects or self._projects[name].sources != graph.sources:
                self._projects[name] = read_project(self, graph.facts["read"])
            return self._projects[name]

    def save(self) -> None:
        """Write the caches. It is a step of its own, so that a refused command writes nothing."""
        with self.lock:
            if (self._unsaved or self._projects) and os.path.isdir(self.kernel.config.home):
                for project in self._projects.values():
                    project.code.save()
                for name, graph in self._unsaved.items():
                    self.cache.save(name, (graph.facts, [vars(n) for n in graph.nodes.values()]))
                self._unsaved = {}

    def _setting(self) -> list[Any]:
        kernel = self.kernel
        return [self.version, kernel.config.root, kernel.installed.state, kernel.outer_path]

    def _cached(self, name: str) -> Graph | None:
        if self.kernel.plugins.extra or not (cached := self.cache.load(name)):
            return None
        return Graph({fields["id"]: NodeSpec.of(fields) for fields in cached[1]}, cached[0])

    def _is_current(self, graph: Graph, files: list[str]) -> bool:
        facts = graph.facts
        if graph.imported_at or facts["candidates"] != files or facts["setting"] != self._setting():
            return False
        seen: dict[str, tuple[str, str]] = facts["seen"]
        for path, known in seen.items():
            seen[path] = self._probe.file(path, known)
            if seen[path][1] != known[1]:
                seen[path] = known
                return False
        return all(os.path.exists(path) == existed for path, existed in facts["probed"].items())
