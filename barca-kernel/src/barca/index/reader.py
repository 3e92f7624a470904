"""Reads the syntax tree of one top-level statement into a `Statement`, in a single pass."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from barca.digests import digest
from barca.index import vocabulary as words
from barca.index.expressions import chain_of, encode
from barca.index.scopes import (
    CALL,
    CLASS_BODY,
    COMPREHENSION,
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
from barca.index.statement import CLASS, DEF, IMPORT, IMPORTED

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Reader:
    def __init__(self, api: Api) -> None:
        self.api = api
        self.out: list[str] = []  # The statement's tokens, for its digest.
        self.facts: dict[str, Any] = {}
        self.scope = self.module = Scope(MODULE, None)
        self.when = NOW
        self.mutates: set[int] = set()
        self.shares = False  # A class has a container that its instances share.

    def statement(self, node: ast.stmt) -> dict[str, Any]:
        facts = self.facts
        facts.update(top=node.lineno, start=node.lineno, end=node.end_lineno)
        if isinstance(node, Function):
            facts["form"] = DEF
            self._function(node, top_level=True)
        else:
            self.visit(node)
            if isinstance(node, ast.ClassDef):
                facts["form"] = CLASS
                lines = [decorator.lineno for decorator in node.decorator_list]
                facts["top"] = facts["start"] = min([node.lineno, *lines])
            elif isinstance(node, ast.Import | ast.ImportFrom):
                facts["form"] = IMPORT
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                if node.value and all(type(target) is ast.Name for target in targets):
                    facts["value"] = encode(node.value, self._keys)
        return self._finish()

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
        if kept := {chain for how, chain, when in module.mentions if how == KEEP and when != NOW}:
            facts["keeps_in"] = tuple(sorted(kept))
        if any(self.api.target(chain) in self.api.decorators for chain in facts[USE]):
            facts["declares"] = True
        return facts

    def visit(self, node: Any) -> None:
        if special := _SPECIAL.get(type(node)):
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
                self.facts["keeps_in_instance" if root == "self" else "keeps"] = True
                self.facts["creates"] = True
            if root in scope.bound:
                targets = [target for name, target in scope.imports if name == root]
                outer.mentions += [(how, IMPORTED + t + dot + rest, when) for t in targets]
                if how == CALL and not targets:
                    self.mutates.add(when)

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
        self.facts.update(keeps=True, creates=True)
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
            self.shares |= self.scope.kind == CLASS_BODY and name in words.CONTAINERS
            if words.is_memoiser(name):
                self.facts["keeps"] = True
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
            self.shares |= self.scope.kind == CLASS_BODY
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

    # Functions and classes

    def _annotation(self, node: ast.expr | None) -> None:
        if node is None:
            return
        when, self.when = self.when, max(self.when, LATER)
        self._each([node])
        for part in ast.walk(node):
            if isinstance(part, ast.Constant) and isinstance(part.value, str):
                for chain in re.findall(r"[^\W\d][\w.]*", part.value):
                    self._mention(USE, chain)
        self.when = when

    def _annotated(self, node: ast.AnnAssign) -> None:
        self._each([node.target, node.value])
        self._annotation(node.annotation)

    def _decorators(self, decorators: list[ast.expr], top_level: bool) -> None:
        for node in decorators:
            callee = chain_of(node.func if type(node) is ast.Call else node)
            target = self.api.target(callee)
            if target in self.api.decorators or target == "barca.sink":
                if top_level:
                    self._add("decorators", (node.lineno, encode(node, self._keys)))  # type: ignore[arg-type]
                else:
                    self.facts["declares"] = True
                continue
            self._each([node])
            self._mention(CALL, callee)
            if words.is_memoiser(callee):
                self.facts["keeps_in_instance" if "property" in callee else "keeps"] = True
            if top_level:
                start = min(self.facts["start"], node.lineno)
                self.facts.update(wrapped=True, creates=True, start=start)

    def _keys(self, callee: str, node: ast.Call) -> Any:
        """Partition keys may be any expression: a worker computes those that are not literal."""
        if self.api.target(callee) != "barca.partitions" or len(node.args) != 1 or node.keywords:
            return None
        reader = Reader(self.api)
        reader.visit(node.args[0])
        return "keys", encode(node.args[0]), reader._finish()

    def _function(self, node: Function | ast.Lambda, top_level: bool = False) -> None:
        arguments, when = node.args, self.when
        positional = arguments.posonlyargs + arguments.args
        named = positional + arguments.kwonlyargs
        every = [*named, *filter(None, (arguments.vararg, arguments.kwarg))]
        names = [argument.arg for argument in every]
        shape = len(arguments.posonlyargs), len(positional), len(named), not arguments.vararg
        self.out.append(f"{type(node).__name__}{names}{shape}")
        defaults: dict[str, ast.expr | None] = {}
        if arguments.defaults or arguments.kw_defaults:
            values = [*arguments.defaults, *arguments.kw_defaults]
            defaults = dict(zip(names[len(named) - len(values) :], values, strict=False))
            self._each(values)
        for argument in every:
            if argument.annotation:
                self.out.append(argument.arg)
                self._annotation(argument.annotation)
        if not isinstance(node, ast.Lambda):
            self._bind(node.name, self.scope)
            self._decorators(node.decorator_list, top_level)
            self._annotation(node.returns)
            self.when = WRAPPER if when != NOW and arguments.vararg else max(when, LATER)
            if top_level:
                required = tuple([a.arg for a in named if not defaults.get(a.arg)])
                self.facts["signature"] = (
                    tuple(names[: len(named)]),
                    required,
                    bool(arguments.kwarg),
                )
                if node.decorator_list:
                    self.facts["top"] = node.decorator_list[0].lineno
            else:
                self.out.append(node.name)
        if not top_level:
            self.facts["defers"] = True
        in_class = self.scope.kind == CLASS_BODY
        self.scope = scope = Scope(FUNCTION, self.scope)
        scope.bound = dict.fromkeys(names)
        if defaults:
            made = ast.Dict | ast.List | ast.Set | ast.Call
            scope.stateful = tuple(
                n for n, default in defaults.items() if isinstance(default, made)
            )
        if in_class and getattr(node, "name", "") not in ("__init__", "__post_init__"):
            scope.stateful += tuple(names[:1])
        elif scope.outer and scope.outer.kind == FUNCTION and not isinstance(node, ast.Lambda):
            scope.outer.functions.append(node.name)
        self._each([node.body] if isinstance(node, ast.Lambda) else node.body)
        self._leave()
        self.when = when

    def _class(self, node: ast.ClassDef) -> None:
        self.out.append(f"class {node.name}")
        self._bind(node.name, self.scope)
        creates = self.facts.get("creates", False)  # `@dataclass(...)` makes nothing that changes.
        self._decorators(node.decorator_list, top_level=False)
        self.facts["creates"] = creates
        bases = {chain_of(base).rpartition(".")[2] for base in node.bases}
        if not bases.isdisjoint(words.DOCUMENTED_BASES):
            self.out.append(ast.get_docstring(node) or "")
        self._each([*node.bases, *node.keywords])
        for base in [*node.bases, *(word.value for word in node.keywords)]:
            self._mention(CALL, chain_of(base))  # `__init_subclass__` and metaclasses run now.
        if node.keywords:
            self.facts["creates"] = True
        self.scope = Scope(CLASS_BODY, self.scope)
        self._each(node.body)
        self._leave()
        if self.shares and self.facts.get("keeps_in_instance"):
            self.facts["keeps"] = True


def is_main_guard(node: ast.stmt) -> bool:
    if not (type(node) is ast.If and type(node.test) is ast.Compare):
        return False
    return ast.unparse(node.test) in ("__name__ == '__main__'", "'__main__' == __name__")


_SPECIAL: dict[type, Callable[[Reader, Any], None]] = {
    ast.Constant: Reader._constant,
    ast.Name: Reader._name,
    ast.Attribute: Reader._attribute,
    ast.Subscript: Reader._subscript,
    ast.AugAssign: Reader._augmented,
    ast.AnnAssign: Reader._annotated,
    ast.NamedExpr: Reader._walrus,
    ast.Call: Reader._call,
    ast.Expr: Reader._expression,
    ast.If: Reader._if,
    ast.With: Reader._block,
    ast.For: Reader._block,
    ast.ClassDef: Reader._class,
    **dict.fromkeys((ast.Global, ast.Nonlocal), Reader._declare),
    **dict.fromkeys((ast.Import, ast.ImportFrom), Reader._import),
    **dict.fromkeys((ast.List, ast.Dict, ast.Set), Reader._display),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda), Reader._function),
    **dict.fromkeys(
        (ast.ExceptHandler, ast.MatchAs, ast.MatchStar, ast.MatchMapping), Reader._named
    ),
    **dict.fromkeys(
        (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), Reader._comprehension
    ),
}
