"""Finds the node, or the declaration in this process, that a name or a function stands for."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any

from barca import Kernel
from barca.errors import UsageError
from barca.model import Graph, NodeSpec
from barca.nodes import DECLARED, Declaration
from barca_builtin.facts import Facts


def scripts_of(graph: Graph) -> Sequence[str]:
    """The files whose nodes have to run in the script's own process, when it is the caller."""
    return graph.origin.facts.get("scripts", ())  # type: ignore[return-value]


def _name(declaration: Declaration) -> str:
    return str(declaration.options.get("name") or getattr(declaration.function, "__name__", ""))


def declaration_of(function: Any) -> Declaration:
    """What the decorator of a function, or of one that it wraps, recorded."""
    layer = function
    for _ in range(100):
        for declared in list(DECLARED.values()):
            for declaration in reversed(declared):
                if declaration.function is layer:
                    return declaration
        if (layer := getattr(layer, "__wrapped__", None)) is None:
            break
    name = getattr(function, "__name__", repr(function))
    raise UsageError(f"{name} is not a node", "Decorate it with @asset, @sensor or @task.")


def _is_from_a_cell(declaration: Declaration) -> bool:
    """And not from a module, even one whose file has been deleted since."""
    module = getattr(declaration.function, "__globals__", {})
    is_imported = module.get("__spec__") and module.get("__file__") == declaration.file
    return not is_imported and not os.path.isfile(declaration.file)


def from_cells() -> list[Declaration]:
    return [
        declaration
        for file, declared in list(DECLARED.items())
        if not os.path.isfile(file)
        for declaration in filter(_is_from_a_cell, declared)
    ]


def latest(declaration: Declaration) -> Declaration:
    """A cell that is run again replaces the nodes that it defined before."""
    if not _is_from_a_cell(declaration):
        return declaration
    return next(d for d in reversed([declaration, *from_cells()]) if _name(d) == _name(declaration))


def _from_script(graph: Graph) -> list[Declaration]:
    """The running script's nodes, if it has changed what they use in ways that no import would."""
    script = getattr(sys.modules["__main__"], "__file__", None) if scripts_of(graph) else None
    is_listed = script and os.path.realpath(script) in scripts_of(graph)
    return DECLARED.get(script, []) if script and is_listed else []


def locate(kernel: Kernel, target: Any, graph: Graph) -> NodeSpec | Declaration:
    """The node of the graph that a target stands for, or the declaration of one in this process."""
    if isinstance(target, str):
        cells = [
            found
            for found in _from_script(graph) + from_cells()
            if target in (_name(found), f"<cell>:{_name(found)}")
        ]
        return cells[-1] if cells else graph.find(target)
    declaration = declaration_of(target)
    if declaration in _from_script(graph):
        return declaration
    file = declaration.file and os.path.relpath(
        kernel.absolute(declaration.file), kernel.config.root
    )
    node = graph.nodes.get(declaration.options.get("name") or f"{file}:{_name(declaration)}")
    return (
        node
        if node and node.file == file and (declaration.direct or Facts.of(node).is_generated)
        else declaration
    )


def id_of(kernel: Kernel, target: Any, graph: Graph) -> str:
    found = locate(kernel, target, graph)
    return found.id if isinstance(found, NodeSpec) else graph.find(_name(found)).id
