"""Reads whole statements, with the functions and classes in them."""

from __future__ import annotations

import ast
import re
from typing import Any

from barca_builtin.index.syntax import vocabulary as words
from barca_builtin.index.syntax.code import CodeReader
from barca_builtin.index.syntax.expressions import chain_of, encode
from barca_builtin.index.syntax.forms import CLASS, DEF, IMPORT
from barca_builtin.index.syntax.scopes import (
    CALL,
    CLASS_BODY,
    FUNCTION,
    LATER,
    NOW,
    USE,
    WRAPPER,
    Scope,
)

Function = ast.FunctionDef | ast.AsyncFunctionDef
_FUNCTION_COMES_AS = {"barca.select": 2, "barca.batches_by": 1}  # The last of so many arguments.


class Reader(CodeReader):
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
            if top_level:
                start = min(self.facts["start"], node.lineno)
                self.facts.update(wrapped=True, creates=True, start=start)

    def _keys(self, callee: str, node: ast.Call) -> Any:
        """Partition keys may be any expression: a worker computes those that are not literal.

        So may a function that chooses or groups keys, since only a worker calls it.
        """
        target = self.api.target(callee)
        if len(node.args) == _FUNCTION_COMES_AS.get(target):
            return self._with_function(callee, node)
        if target != "barca.partitions" or len(node.args) != 1 or node.keywords:
            return None
        reader = Reader(self.api)
        reader.visit(node.args[0])
        return "keys", encode(node.args[0]), reader._finish()

    def _with_function(self, callee: str, node: ast.Call) -> Any:
        if not isinstance(node.args[-1], ast.Lambda | ast.Name | ast.Attribute | ast.Call):
            return None
        arguments = [*[encode(each, self._keys) for each in node.args[:-1]], ("function",)]
        keywords = [(word.arg, encode(word.value), word.lineno) for word in node.keywords]
        return "call", callee, arguments, keywords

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
                if _is_batched(node):
                    annotated = [(a.arg, ast.unparse(a.annotation)) for a in named if a.annotation]
                    self.facts["annotations"] = tuple(annotated)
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


def _is_batched(node: Function) -> bool:
    calls = [each for each in node.decorator_list if type(each) is ast.Call]
    return any(word.arg == "batch" for call in calls for word in call.keywords)


Reader.special = {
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
