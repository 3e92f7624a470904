"""What is gathered while a statement is read: its tokens, and the names that it mentions."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from barca.digests import digest
from barca_builtin.index.syntax.forms import IMPORTED
from barca_builtin.index.syntax.scopes import (
    CALL,
    CLASS_BODY,
    FUNCTION,
    KEEP,
    LATER,
    MODULE,
    NOW,
    PEEK,
    STORE,
    USE,
    WRAPPER,
    Api,
    Scope,
)


class Tally:
    special: ClassVar[dict[type, Callable[[Any, Any], None]]]  # How to read some kinds of node.

    def __init__(self, api: Api) -> None:
        self.api = api
        self.out: list[str] = []  # The statement's tokens, for its digest.
        self.facts: dict[str, Any] = {}
        self.scope = self.module = Scope(MODULE, None)
        self.when = NOW
        self.mutates: set[int] = set()

    def _finish(self) -> dict[str, Any]:
        facts, module = self.facts, self.module
        facts["digest"] = digest(*self.out)
        if module.bound:
            facts["binds"] = tuple(module.bound)
        if module.imports:
            facts["imports"] = tuple(module.imports)
        if self.mutates:
            facts.update(mutates=True, mutates_now=NOW in self.mutates)
        if not module.mentions:
            return facts

        def chains(kind: str, latest: int) -> tuple[str, ...]:
            found = {
                chain for how, chain, when in module.mentions if how == kind and when <= latest
            }
            return tuple(sorted(found))

        for how in (USE, CALL):
            facts[how], facts[f"{how}_now"] = chains(how, WRAPPER), chains(how, NOW)
        facts[STORE] = chains(STORE, WRAPPER)
        if peeked := chains(PEEK, WRAPPER):
            counts = Counter([mention[:2] for mention in module.mentions])
            facts[PEEK] = tuple(c for c in peeked if counts[PEEK, c] == counts[USE, c])
        if any(when == WRAPPER for _, _, when in module.mentions):
            early = bool(self.mutates - {WRAPPER})
            facts["setup"] = chains(USE, LATER), chains(CALL, LATER), early
        if any(self.api.target(chain) in self.api.decorators for chain in facts[USE]):
            facts["declares"] = True
        return facts

    def visit(self, node: Any) -> None:
        if special := self.special.get(type(node)):
            special(self, node)
        else:
            self._fields(node)

    def _fields(self, node: ast.AST) -> None:
        out = self.out
        out.append(type(node).__name__)
        for field in node._fields:
            value = getattr(node, field, None)
            if type(value) is list:
                if value:
                    out.append(field)
                    for item in value:
                        self.visit(item) if isinstance(item, ast.AST) else out.append(repr(item))
            elif isinstance(value, ast.AST):
                if field != "ctx":
                    out.append(field)
                    self.visit(value)
            elif value is not None:
                out.append(repr(value))
        out.append(")")

    def _each(self, nodes: Iterable[ast.AST | None]) -> None:
        for node in nodes:
            self.visit(node) if node else self.out.append("-")
        self.out.append(")")

    def _add(self, fact: str, *items: str) -> None:
        self.facts[fact] = (*self.facts.get(fact, ()), *items)

    def _mention(self, how: str, chain: str) -> None:
        self.scope.mentions.append((how, chain, self.when))

    def _bind(self, name: str, scope: Scope) -> None:
        if name not in scope.declared:
            scope.bound[name] = None

    def _leave(self) -> None:
        """Pass the names that a scope does not bind on to the scope around it."""
        scope = self.scope
        assert scope.outer
        if scope.functions:  # One that is handed on takes this scope's variables with it.
            counts = Counter([mention[:2] for mention in scope.mentions])
            if self.facts.get("declares") or any(
                counts[USE, f] > counts[CALL, f] for f in scope.functions
            ):
                scope.stateful += tuple(
                    {c.partition(".")[0] for how, c in scope.inner if how == KEEP}
                )
        self.scope = outer = scope.outer
        for mention in scope.mentions:
            how, chain, when = mention
            root, dot, rest = chain.partition(".")
            if root not in scope.bound or scope.kind == CLASS_BODY:
                outer.mentions.append(mention)
                if scope.kind == FUNCTION:
                    outer.inner.append((how, chain))
            elif how == KEEP and root in scope.stateful:
                self.facts["creates"] = True
            if root in scope.bound:
                targets = [target for name, target in scope.imports if name == root]
                outer.mentions += [(how, IMPORTED + t + dot + rest, when) for t in targets]
                if how == CALL and not targets:
                    self.mutates.add(when)
