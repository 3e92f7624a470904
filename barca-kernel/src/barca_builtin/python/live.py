"""Adds nodes that exist only in this process, as in a notebook, to a project's graph."""

from __future__ import annotations

from typing import Any, NoReturn

from barca import Kernel
from barca.errors import UsageError
from barca.model import Graph, NodeSpec
from barca.nodes import Declaration, Marker
from barca_builtin.declared import LIVE
from barca_builtin.index.declarations import Placed, build_all
from barca_builtin.index.functions import Describer
from barca_builtin.layout import Layout
from barca_builtin.python.targets import latest, locate, scripts_of


def _raise(error: UsageError) -> NoReturn:
    raise error


def _mentioned(declaration: Declaration) -> list[Any]:
    options = declaration.options
    given = [*(options.get("inputs") or {}).values(), *(options.get("partitions") or {}).values()]
    return [item.value if isinstance(item, Marker) else item for item in given]


def with_live_nodes(kernel: Kernel, graph: Graph, wanted: list[Declaration]) -> Graph:
    """`graph` with these declarations, and those of their inputs that it lacks."""
    placed: dict[str, Placed] = {}
    ids: dict[int, str] = {}  # Of the node that each function stands for.
    pending = list(wanted)
    for declaration in pending:
        each = Placed.generated(declaration, "")
        # An input whose cell was run again is an older function; its latest definition stands in.
        ids[id(declaration.function)] = placed.setdefault(each.id, each).id
        for source in _mentioned(declaration):
            if not (callable(source) or isinstance(source, str)) or id(source) in ids:
                continue
            found = locate(kernel, source, graph)
            if isinstance(found, NodeSpec):
                ids[id(source)] = found.id
            elif found not in pending:
                pending += [latest(found), found]
    layout = Layout(kernel.config.root, kernel.outer_path, kernel.libraries)
    describer = Describer(kernel.plugins.hook("barca_hash_value"), layout, live=True)
    live = list(build_all(list(placed.values()), ids, describer, kernel.plugins, _raise))

    # A script's own nodes take the place of the ones that were read from its file.
    names, scripts = {node.name for node in live}, scripts_of(graph)
    replaced = [
        id
        for id, n in graph.nodes.items()
        if n.name in names and layout.absolute(n.file) in scripts
    ]
    gone = graph.below(replaced) | placed.keys()
    nodes = kernel.link([n for id, n in graph.nodes.items() if id not in gone] + live, _raise)
    LIVE.update({nodes[id].definition: each.declaration for id, each in placed.items()})
    return Graph(nodes, graph.origin)
