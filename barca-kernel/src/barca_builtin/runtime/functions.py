"""Finds a node's function, by importing its file."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from barca.errors import BarcaError
from barca.model import NodeSpec
from barca.nodes import DECLARED, Declaration
from barca_builtin.declared import LIVE
from barca_builtin.facts import Facts
from barca_builtin.runtime.importer import Importer


class Functions:
    def __init__(self, importer: Importer, hash_value: Callable[..., str | None]) -> None:
        self.broken: dict[str, BaseException] = {}  # Files whose import stopped half way.
        self.drifted: set[str] = set()  # Generated nodes that came out unlike what was hashed.
        self._importer, self._hash_value = importer, hash_value
        self._generated: dict[str, dict[str, Declaration]] = {}
        self._closures: dict[int, str] = {}

    def of(self, node: NodeSpec) -> Callable[..., Any]:
        if node.code.in_process:
            return LIVE[node.definition].function
        if node.file in self.broken:
            raise self.broken[node.file]
        try:
            module = self._importer.enter(node.file)
        except BaseException as error:
            self.broken[node.file] = error
            raise
        if not (facts := Facts.of(node)).is_generated:
            return getattr(module, node.name)  # type: ignore[no-any-return]
        function = self.declaration(node).function
        if self._closures[id(function)] != facts.closure:
            self.drifted.add(node.id)
        return function

    def declaration(self, node: NodeSpec) -> Declaration:
        """What the decorator recorded. The node's file has been imported."""
        if node.code.in_process:
            return LIVE[node.definition]
        layout = self._importer.layout
        declared = DECLARED.get(layout.absolute(node.file), [])
        if not Facts.of(node).is_generated:
            return next(found for found in declared if found.line >= node.line)
        if node.file not in self._generated:
            from barca_builtin.index.declarations import Placed
            from barca_builtin.index.functions import Describer

            # All at once, since running one of them may change what another closes over.
            describer = Describer(self._hash_value, layout)
            self._closures |= {id(d.function): describer.describe(d.function)[0] for d in declared}
            self._generated[node.file] = {Placed.generated(d, node.file).id: d for d in declared}
        if node.id not in self._generated[node.file]:
            raise BarcaError(
                f"importing {node.file} again did not make this node",
                "Make the file produce the same nodes each time that it is imported.",
            )
        return self._generated[node.file][node.id]
