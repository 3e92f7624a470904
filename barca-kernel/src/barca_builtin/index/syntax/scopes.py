"""What the source reader knows about names as it goes: Barca's own, and each scope's."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import barca
from barca_builtin.index.syntax.forms import IMPORTED

MODULE, FUNCTION, CLASS_BODY, COMPREHENSION = range(4)
# How a name is mentioned. A peek only looks inside it, as `X[key]` does; each is also a use.
USE, PEEK, CALL, STORE, KEEP = "uses", "peeks", "calls", "stores", "keeps"
NOW, LATER, WRAPPER = range(3)  # When a piece of code runs, relative to the import.


class Api:
    """The names by which a module knows Barca, as of the statement being read."""

    def __init__(self, decorators: Iterable[str]) -> None:
        self.decorators = frozenset(decorators)
        self.packages = {name.partition(".")[0] for name in self.decorators}
        self.aliases: dict[str, str] = {}
        self.state = repr(sorted(self.decorators))

    def target(self, chain: str) -> str:
        if chain.startswith(IMPORTED):
            return chain[1:]
        root, dot, rest = chain.partition(".")
        return self.aliases[root] + dot + rest if root in self.aliases else ""

    def update(self, facts: dict[str, Any]) -> None:
        imports = facts.get("imports", ())
        if not imports and self.aliases.keys().isdisjoint(facts.get("binds", ())):
            return
        for name in facts.get("binds", ()):
            self.aliases.pop(name, None)
        for name, target in imports:
            if target == "barca" and name == "*":
                self.aliases.update({name: f"barca.{name}" for name in barca.__all__})
            elif target.partition(".")[0] in self.packages:
                self.aliases[name] = target
        self.state = repr((sorted(self.decorators), sorted(self.aliases.items())))


class Scope:
    __slots__ = (
        "bound",
        "declared",
        "functions",
        "imports",
        "inner",
        "kind",
        "mentions",
        "outer",
        "stateful",
    )

    def __init__(self, kind: int, outer: Scope | None) -> None:
        self.kind = kind
        self.outer = outer
        self.bound: dict[str, None] = {}
        self.declared: tuple[str, ...] = ()  # By `global` or `nonlocal`.
        self.stateful: tuple[str, ...] = ()  # Parameters whose object outlives the call.
        self.imports: list[tuple[str, str]] = []
        self.functions: list[str] = []  # Those defined inside a function.
        self.inner: list[tuple[str, str]] = []  # (how, chain) of what they mention of its names.
        self.mentions: list[tuple[str, str, int]] = []  # (how, chain, when).
