"""Finds a node's function, by importing its file."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from barca.errors import BarcaError
from barca.model import NodeSpec
from barca.nodes import DECLARED, LIVE, Declaration

if TYPE_CHECKING:
    from barca.runtime.step import Runtime


class Functions:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.broken: dict[str, BaseException] = {}  # Files whose import stopped half way.
        self.drifted: set[str] = set()  # Generated nodes that came out unlike what was hashed.
        self._generated: dict[str, dict[str, Declaration]] = {}
        self._closures: dict[int, str] = {}

    def failed(self, node: NodeSpec | None) -> bool:
        return node is not None and node.file in self.broken

    def of(self, node: NodeSpec) -> Callable[..., Any]:
        if node.in_process:
            return LIVE[node.definition].function
        if node.file in self.broken:
            raise self.broken[node.file]
        try:
            module = self.runtime.importer.enter(node.file)
        except BaseException as error:
            self.broken[node.file] = error
            raise
        if not node.generated:
            return getattr(module, node.name)  # type: ignore[no-any-return]
        function = self.declaration(node).function
        if self._closures[id(function)] != node.closure:
            self.drifted.add(node.id)
        return function

    def declaration(self, node: NodeSpec) -> Declaration:
        """What the decorator recorded. The node's file has been imported."""
        if node.in_process:
            return LIVE[node.definition]
        declared = DECLARED.get(self.runtime.layout.absolute(node.file), [])
        if not node.generated:
            return next(found for found in declared if found.line >= node.line)
        if node.file not in self._generated:
            from barca.index.functions import Describer
            from barca.index.imported import function_name

            # All at once, since running one of them may change what another closes over.
            describer = Describer(self.runtime.hash_value, self.runtime.layout)
            self._closures |= {id(d.function): describer.describe(d.function)[0] for d in declared}
            self._generated[node.file] = {
                found.options.get("name") or f"{node.file}:{function_name(found.function)}": found
                for found in declared
            }
        if node.id not in self._generated[node.file]:
            raise BarcaError(
                f"importing {node.file} again did not make this node",
                "Make the file produce the same nodes each time that it is imported.",
            )
        return self._generated[node.file][node.id]
