"""Indexing from start to end: ask the indexers, link the nodes, and hash them."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from barca.errors import BarcaError, Unresolved, UsageError
from barca.model import Graph, NodeSpec, Origin
from barca.reads import Files
from barca_builtin.loading.project import Project


def build_graph(
    paths: Sequence[str], new_project: Callable[[Sequence[str]], Project]
) -> tuple[Graph, Project]:
    project = first = new_project(paths)
    try:
        nodes = _index(project)
        is_unresolved = any(isinstance(error, Unresolved) for error in project.errors)
    except Unresolved:
        if not (is_unresolved := project.is_narrowed):
            raise
    if project.is_narrowed and is_unresolved:  # An `asset_ref` may name a node anywhere.
        project = new_project([*paths, project.root])
        nodes = _index(project)
        # The cached graph is checked against the paths that were named, and the whole project.
        for suffix, _ in project.answers.found:
            first.find(suffix)
            first.find(suffix, everywhere=True)
        project.answers.found.update(first.answers.found)
    if project.is_narrowed:
        nodes = _asked_for(first, nodes)
    name = Files(project.root).name
    read = {name(path): digest for path, (_, digest) in project.answers.read.items()}
    origin = Origin(
        paths=list(paths),
        files=first.files,
        sources=project.sources,
        errors=[error.envelope for error in project.errors],
        reads=project.reads,
        imported_at=project.imported_at,
        facts=project.facts,
        suffixes=sorted({suffix for suffix, _ in project.answers.found}),
        other_files={file: digest for file, digest in read.items() if file not in project.sources},
    )
    return Graph(nodes, origin), project


def _index(project: Project) -> dict[str, NodeSpec]:
    found = project.plugins.hook("barca_index")(project=project)
    if found is None:
        raise BarcaError("no indexer could read the project", "Enable the 'builtin' plugin.")
    return project.kernel.link(found, project.report)


def _asked_for(project: Project, nodes: dict[str, NodeSpec]) -> dict[str, NodeSpec]:
    """The nodes of the files that a command named, and all that those need."""
    asked = {
        path
        for (_, everywhere), found in project.answers.found.items()
        if not everywhere
        for path in found
    }
    for path in project.paths:
        if not os.path.isdir(path) and path not in asked:
            problem = f"{os.path.relpath(path)} is not a pipeline file or a folder"
            raise UsageError(problem, "Check the path.")
    files = {os.path.relpath(path, project.root) for path in asked}
    own = [id for id, node in nodes.items() if node.file in files]
    needed = Graph(nodes, Origin()).above(own)
    return {id: node for id, node in nodes.items() if id in needed}
