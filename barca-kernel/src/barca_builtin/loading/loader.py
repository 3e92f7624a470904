"""Gives the current graph: from the cache if no source has changed, else by indexing."""

from __future__ import annotations

import marshal
import os
from _thread import RLock
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import barca
from barca.digests import digest
from barca.model import (
    Graph,
    NodeSource,
    NodeSpec,
    Origin,
    SourceFile,
    flatten_node,
    unflatten_node,
)
from barca.plugins import Cache
from barca.reads import Files
from barca.tuples import NamedTuple
from barca_builtin.loading.discovery import candidates, discovered_name
from barca_builtin.loading.project import Answers, Misremembered, Project

if TYPE_CHECKING:
    from barca import Kernel


class _Loaded(NamedTuple):
    graph: Graph
    answers: Answers
    setting: str  # A digest of all else that the graph depends on.


class Loader:
    """A `barca.protocols.GraphLoader`."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._cache = Cache(kernel.config.cache)
        self._tolerant = kernel.tolerant
        # What is cached is only as good as the code that found it.
        self._version = digest(barca.__version__, kernel.plugins.digest())
        self._files = Files(kernel.config.root)
        # A load may wait for a worker, and a run that has every worker may need the rest of this.
        self._loading = RLock()
        self._lock = RLock()
        self._loaded: dict[str, _Loaded] = {}
        self._projects: dict[str, Project] = {}  # The latest of each name, for `sources`.
        self._unsaved: dict[str, _Loaded] = {}

    def _name(self, paths: Sequence[str]) -> str:
        return f"packed graph {list(paths)} {self._tolerant} {self._version}"

    def _project(
        self, paths: Sequence[str], expects_work: bool = False, recalls: bool = True
    ) -> Project:
        parts = self._kernel, self._cache if recalls else Cache(None), self._version, paths
        return Project(*parts, tolerant=self._tolerant, expects_work=expects_work)

    def canonical(self, path: str) -> str:
        return discovered_name(self._kernel.config, path)

    def files(self, paths: Sequence[str], suffix: str) -> list[str]:
        return candidates(self._kernel.config, paths, suffix)

    def load(self, paths: Sequence[str], expects_work: bool = False) -> Graph:
        """`paths` are absolute files and folders; none means the whole project."""
        kernel, name = self._kernel, self._name(paths)
        setting = digest(kernel.config.root, kernel.installed.state, *kernel.outer_path)
        with self._loading:
            if known := self._unchanged(name, paths, setting):
                self._loaded[name] = known
                return known.graph
            from barca_builtin.loading.build import build_graph

            try:
                graph, project = build_graph(paths, lambda some: self._project(some, expects_work))
            except Misremembered:
                graph, project = build_graph(paths, lambda some: self._project(some, recalls=False))
            if graph.origin.errors:
                from barca_builtin.loading.gates import with_stand_ins

                graph = with_stand_ins(kernel, graph)
            with self._lock:
                self._loaded[name] = _Loaded(graph, project.answers, setting)
                self._projects[name] = project
                if not (graph.origin.imported_at or graph.origin.errors or kernel.plugins.extra):
                    self._unsaved[name] = self._loaded[name]
            return graph

    def _unchanged(self, name: str, paths: Sequence[str], setting: str) -> _Loaded | None:
        """The graph that this loader or the cache has, if indexing would give the same again."""

        def is_current(answers: Answers, was: str) -> bool:
            return was == setting and answers.still_hold(self._kernel.config, paths, self._files)

        if known := self._loaded.get(name):
            is_static = not known.graph.origin.imported_at
            return known if is_static and is_current(known.answers, known.setting) else None
        if self._kernel.plugins.extra or not (cached := self._cache.load(name)):
            return None
        flat_answers, was, packed = cached
        answers = Answers(*flat_answers)
        return _Loaded(_unpack(packed), answers, setting) if is_current(answers, was) else None

    def sources(self, graph: Graph, nodes: Sequence[NodeSpec]) -> Mapping[str, NodeSource]:
        """The source text of these nodes, which a cached graph does not come with."""
        origin = graph.origin
        with self._lock:
            project = self._projects.get(name := self._name(origin.paths))
            if not project or project.sources != origin.sources:
                project = self._projects[name] = self._project(origin.paths)
                project.sources, project.facts = dict(origin.sources), dict(origin.facts)
            found = {node.id: NodeSource(node.code.source) for node in nodes}
            for answer in self._kernel.plugins.hook("barca_sources")(project=project, nodes=nodes):
                found.update(answer)
            return found

    def save(self) -> None:
        """Write the caches. It is a step of its own, so that a refused command writes nothing."""
        with self._lock:
            if self._projects and os.path.isdir(self._kernel.config.home):
                for project in self._projects.values():
                    while project.unsaved:
                        self._cache.save(*project.unsaved.popitem())
                while self._unsaved:
                    name, (graph, answers, setting) = self._unsaved.popitem()
                    with suppress(ValueError):  # Some option is not plain data.
                        self._cache.save(name, (tuple(answers), setting, _pack(graph)))


def _pack(graph: Graph) -> bytes:
    """As bytes of its own, so that after an edit the old graph is never built."""
    sources = {file: tuple(source) for file, source in graph.origin.sources.items()}
    origin = {**graph.origin._asdict(), "sources": sources}
    nodes = list(map(flatten_node, graph.nodes.values()))
    return marshal.dumps((nodes, origin, graph.digest))


def _unpack(packed: bytes) -> Graph:
    flat_nodes, origin, graph_digest = marshal.loads(packed)
    origin["sources"] = {file: SourceFile(*flat) for file, flat in origin["sources"].items()}
    nodes = {node.id: node for node in map(unflatten_node, flat_nodes)}
    return Graph(nodes, Origin(**origin), graph_digest)
