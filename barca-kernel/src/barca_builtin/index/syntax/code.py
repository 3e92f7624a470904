"""Reads names, calls and blocks: what code uses, and what it may change."""

from __future__ import annotations

import ast
from typing import Any

from barca.digests import digest
from barca_builtin.index.syntax import vocabulary as words
from barca_builtin.index.syntax.expressions import chain_of
from barca_builtin.index.syntax.scopes import (
    CALL,
    CLASS_BODY,
    COMPREHENSION,
    KEEP,
    MODULE,
    NOW,
    PEEK,
    STORE,
    USE,
    Scope,
)
from barca_builtin.index.syntax.tally import Tally


class CodeReader(Tally):
    # Names

    def _constant(self, node: ast.Constant) -> None:
        self.out.append(hex(node.value) if type(node.value) is int else repr(node.value))
        if type(node.value) is str and (" " in node.value or "@" in node.value):
            for chain in words.names_in_text(node.value):
                self._mention(USE, chain)

    def _name(self, node: ast.Name) -> None:
        self.out.append(node.id)
        if type(node.ctx) is ast.Load:
            self.scope.mentions.append((USE, node.id, self.when))
            if node.id in words.WILD_NAMES:
                self.facts["wild"] = True
            elif node.id in words.REFLECTIONS:
                self._add("reflects", words.REFLECTIONS[node.id])
        else:
            self._bind(node.id, self.scope)

    def _attribute(self, node: ast.Attribute) -> None:
        if type(node.ctx) is not ast.Load:
            self._store_into(node)
        if chain := chain_of(node):
            self.out.append(chain)
            self._mention(USE, chain)
        else:
            self._fields(node)
        for attribute in chain.split(".") if chain else [node.attr]:
            if attribute in words.WILD_ATTRIBUTES:
                self.facts["wild"] = True
            elif attribute in words.REFLECTIONS:
                self._add("reflects", words.REFLECTIONS[attribute])

    def _subscript(self, node: ast.Subscript) -> None:
        if type(node.ctx) is not ast.Load:
            self._store_into(node)
        elif chain := chain_of(node.value):
            self._mention(PEEK, chain)
        self.out.append("[")
        self.visit(node.value)
        self.visit(node.slice)

    def _store_into(self, node: ast.expr) -> None:
        self.mutates.add(self.when)
        while not (chain := chain_of(node)) and isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        self._mention(STORE, chain or "cls")  # As in `type(self).count = 1`.
        self._mention(KEEP, "cls" if "__class__" in chain else chain or "cls")
        if "environ" in chain.split("."):
            self.facts["ambient"] = True
        if self.when == NOW and self.scope.kind == MODULE:
            self._add("bare", chain)

    def _augmented(self, node: ast.AugAssign) -> None:
        self.mutates.add(self.when)
        if type(node.target) is ast.Name:
            self._mention(USE, node.target.id)
        self._fields(node)

    def _declare(self, node: ast.Global | ast.Nonlocal) -> None:
        self._fields(node)
        self.scope.declared += tuple(node.names)
        self.mutates.add(self.when)
        self.facts["creates"] = True
        if type(node) is ast.Global:
            self.module.bound.update(dict.fromkeys(node.names))
            self.module.mentions += [(USE, name, self.when) for name in node.names]

    def _named(self, node: Any) -> None:
        """`except ... as name`, and the patterns of `match`."""
        if name := getattr(node, "name", None) or getattr(node, "rest", None):
            self._bind(name, self.scope)
        self._fields(node)

    def _walrus(self, node: ast.NamedExpr) -> None:
        scope = self.scope
        while scope.kind == COMPREHENSION and scope.outer:
            scope = scope.outer
        self._bind(node.target.id, scope)
        self._fields(node)

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        self._fields(node)
        for alias in node.names:
            name, target = alias.asname or alias.name, alias.name
            if isinstance(node, ast.ImportFrom):
                base = "." * node.level + (node.module or "")
                joint = "." if node.module else ""
                loaded = target = base if alias.name == "*" else base + joint + alias.name
            else:
                loaded = target
                if not alias.asname:
                    name = target = name.partition(".")[0]
            if name != "*":
                self._bind(name, self.scope)
            scope = self.module if name in self.scope.declared else self.scope
            scope.imports.append((name, target))
            self._add("loads" if self.when == NOW else "lazy_loads", loaded)

    # Calls and new objects

    def _call(self, node: ast.Call) -> None:
        callee = chain_of(node.func)
        method = node.func.attr if type(node.func) is ast.Attribute else ""
        name = method or callee
        if method in words.PURE_METHODS or (not method and callee in words.PURE_FUNCTIONS):
            self._mention(PEEK, callee)
            self._mention(CALL, callee + "?")  # Pure, unless the project has such a function.
        elif callee:
            self._mention(CALL, callee)
        elif method not in words.FROZEN_RESULTS:
            self.mutates.add(self.when)
        if method in words.STORERS and callee:
            self._mention(KEEP, callee)
        elif callee == "setattr" and node.args:
            self._mention(KEEP, chain_of(node.args[0]))
        if self.api.target(callee) in words.DRIVERS and self.scope.outer in (None, self.module):
            self.facts["drives"] = True
        if words.is_ambient(name) or (method in words.MUTATORS and "environ" in callee):
            self.facts["ambient"] = True
        if callee in words.WILD_WITHOUT_ARGUMENTS and not node.args and self.when == NOW:
            self.facts["wild"] = True
        if self.when == NOW:
            if self.scope.kind != CLASS_BODY or name in words.CONTAINERS:
                lookup = name == "get" and "environ" in callee
                if name not in words.FROZEN_RESULTS and not lookup:
                    self.facts["creates"] = True
        if name in words.LOGGER_FACTORIES and [chain_of(a) for a in node.args] == ["__name__"]:
            self._each([node.func])
        else:
            self._fields(node)

    def _expression(self, node: ast.Expr) -> None:
        if type(node.value) is not ast.Constant:
            if self.when == NOW and self.scope.kind == MODULE:
                self._add("bare", chain_of(getattr(node.value, "func", node.value)))
            self._fields(node)
        elif isinstance(node.value.value, str):
            self.facts["doc"] = digest(self.facts.get("doc", ""), node.value.value)

    def _display(self, node: ast.AST) -> None:
        if self.when == NOW:
            self.facts["creates"] = True
        self._fields(node)

    def _comprehension(self, node: Any) -> None:
        self.visit(node.generators[0].iter)  # Evaluated outside, where its targets do not shadow.
        if type(node) is ast.GeneratorExp:
            self.facts["defers"] = True
        self.scope = Scope(COMPREHENSION, self.scope)
        self._display(node)
        self._leave()

    def _block(self, node: ast.With | ast.For) -> None:
        """Inside a top-level `with ... as f` or `for f in`, `f` is not any other statement's."""
        heads = node.items if isinstance(node, ast.With) else [node.iter, node.target]
        self.out.append(type(node).__name__)
        self._each(heads)
        mentions, start = self.scope.mentions, len(self.scope.mentions)
        self._each(node.body)
        if self.scope.kind == MODULE:
            targets = (
                [node.target]
                if isinstance(node, ast.For)
                else [i.optional_vars for i in node.items]
            )
            own = {chain_of(name) for t in targets if t for name in getattr(t, "elts", [t])}
            mentions[start:] = [
                (how, chain, when)
                for how, chain, when in mentions[start:]
                if how != USE or when != NOW or chain.partition(".")[0] not in own
            ]
        self._each(getattr(node, "orelse", ()))

    def _if(self, node: ast.If) -> None:
        if is_main_guard(node):
            self._each(node.orelse)
        else:
            self._fields(node)


def is_main_guard(node: ast.stmt) -> bool:
    if not (type(node) is ast.If and type(node.test) is ast.Compare):
        return False
    return ast.unparse(node.test) in ("__name__ == '__main__'", "'__main__' == __name__")
