"""Indexing from start to end: read the files, ask the indexers, link, and hash."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from barca.digests import digest
from barca.errors import BarcaError, UsageError
from barca.index.codebase import Codebase
from barca.index.discovery import candidates
from barca.index.link import link
from barca.index.project import Project
from barca.index.scripts import has_own_state
from barca.layout import Layout
from barca.model import Graph, NodeSpec, ancestors

if TYPE_CHECKING:
    from barca.index.loader import Loader


def read_project(loader: Loader, files: list[str]) -> Project:
    kernel = loader.kernel
    # A file that calls `group()` is imported like one with a factory, and is refused then.
    decorators = [*loader.decorators, "barca.group"]
    layout = Layout(kernel.config.root, kernel.outer_path, kernel.libraries)
    code = Codebase(layout, decorators, loader.cache, loader.version)
    return Project(code, files, kernel.plugins, loader.tolerant)


def build_graph(
    loader: Loader, files: list[str], narrowed: bool, others: list[str]
) -> tuple[Graph, Project]:
    """`others` are the files to search for gates, which the asked ones need not import."""
    project = read_project(loader, files)
    asked = [module.file for module in project.asked]
    searched = project.code.seen
    if others and (gates := project.users_of(loader.gate_packages(), others)):
        known = [module.path for module in project.modules if module.path in searched]
        if not set(gates) <= set(known):
            files = list(dict.fromkeys(files + known + gates))
            project = read_project(loader, files)
    try:
        nodes, imported_at = _index(loader, project)
        unresolved = any(error.get("unresolved") for error in project.errors)
    except UsageError as error:
        if not (unresolved := narrowed and bool(error.details.get("unresolved"))):
            raise
    if narrowed and unresolved:  # An `asset_ref` may name a node anywhere in the project.
        files = list(dict.fromkeys(files + candidates(loader.kernel.config, [])))
        project = read_project(loader, files)
        nodes, imported_at = _index(loader, project)
    if narrowed and len(asked) < len(project.files):
        wanted = set(asked)
        needed = ancestors(nodes, [id for id, node in nodes.items() if node.file in wanted])
        nodes = {id: node for id, node in nodes.items() if id in needed}
    hash_definition = project.plugins.hook("barca_hash_definition")
    for node in nodes.values():
        project.attach_code(node)
        node.definition = hash_definition(node=node)
    facts = {
        "digest": graph_digest(nodes),
        "files": asked,
        "read": files,
        "sources": project.sources,
        "scripts": _stateful_scripts(project, nodes),
        "reads": project.reads,
        "errors": project.errors,
        "imported_at": imported_at,
        "seen": {**searched, **project.code.seen},
        "probed": project.code.layout.probed,
    }
    return Graph(nodes, facts), project


def _stateful_scripts(project: Project, nodes: dict[str, NodeSpec]) -> list[str]:
    """The files whose nodes have to run in the script's own process, when it is the caller."""
    scripts = [m for m in project.pipelines if m.guards or project.sources[m.file][2]]
    return [
        m.path
        for m in scripts
        if has_own_state(project, m, [n for n in nodes.values() if n.file == m.file])
    ]


def graph_digest(nodes: dict[str, NodeSpec]) -> str:
    return digest(
        *[f"{id} {node.file} {node.name} {node.definition}" for id, node in nodes.items()]
    )


def _index(loader: Loader, project: Project) -> tuple[dict[str, NodeSpec], float]:
    imported_at = 0.0

    def call(target: str, *arguments: Any) -> Any:
        nonlocal imported_at
        imported_at = imported_at or time.monotonic()
        context = loader.kernel.context(project.sources, imported_at)
        return loader.call(context, target, *arguments)

    project.call = call
    found = project.plugins.hook("barca_index")(project=project)
    if found is None:
        raise BarcaError("no indexer could read the project", "Enable the 'builtin' plugin.")
    nodes = link(found, project.plugins, project.report)
    for statement, name in () if imported_at else project.premature:
        error = UsageError(
            f"'{name}' is used above its definition",
            f'Move {name} above this node, or write asset_ref("{name}").',
        )
        project.report(error.at(statement.module.file, statement.first_line), "")
    return nodes, imported_at
