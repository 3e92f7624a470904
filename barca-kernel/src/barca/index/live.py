"""Adds nodes that exist only in this process, as in a notebook, to a project's graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from barca.errors import UsageError
from barca.index.build import graph_digest
from barca.index.functions import Describer
from barca.index.imported import build_all, generated_node
from barca.index.link import link
from barca.layout import Layout
from barca.model import Graph, NodeSpec
from barca.nodes import LIVE, Declaration, Marker
from barca.targets import latest, locate

if TYPE_CHECKING:
    from barca.kernel import Kernel


def _raise(error: UsageError, _file: str = "") -> None:
    raise error


def _mentioned(declaration: Declaration) -> list[Any]:
    options = declaration.options
    given = [*(options.get("inputs") or {}).values(), *(options.get("partitions") or {}).values()]
    return [item.value if isinstance(item, Marker) else item for item in given]


def with_live_nodes(kernel: Kernel, graph: Graph, wanted: list[Declaration]) -> Graph:
    """`graph` with these declarations, and those of their inputs that it lacks."""
    placed: dict[str, tuple[Declaration, NodeSpec]] = {}
    functions: dict[int, NodeSpec] = {}
    pending = list(wanted)
    for declaration in pending:
        node = generated_node(declaration, "")
        node.in_process = True
        node = placed.setdefault(
            declaration.options.get("name") or node.location, (declaration, node)
        )[1]
        # An input whose cell was run again is an older function; its latest definition stands in.
        functions[id(declaration.function)] = node
        for source in _mentioned(declaration):
            if not (callable(source) or isinstance(source, str)) or id(source) in functions:
                continue
            found = locate(kernel, source, graph)
            if isinstance(found, NodeSpec):
                functions[id(source)] = found
            elif found not in pending:
                pending += [latest(found), found]
    layout = Layout(kernel.config.root, kernel.outer_path, kernel.libraries)
    hook = kernel.plugins.hook("barca_hash_value")
    describer = Describer(lambda value: hook(value=value), layout, live=True)
    live = list(build_all(placed.values(), functions, describer, kernel.plugins, _raise))
    # A script's own nodes take the place of the ones that were read from its file.
    replaced = {node.name for node in live}
    script = {
        id
        for id, node in graph.nodes.items()
        if node.name in replaced and layout.absolute(node.file) in graph.facts["scripts"]
    }
    gone = graph.below(script) | placed.keys()
    others = [NodeSpec(**vars(node)) for id, node in graph.nodes.items() if id not in gone]
    nodes = link(others + live, kernel.plugins, _raise)
    for node in live:
        node.definition = kernel.plugins.hook("barca_hash_definition")(node=node)
        LIVE[node.definition] = placed[node.id][0]
    return Graph(nodes, {**graph.facts, "digest": graph_digest(nodes)})
