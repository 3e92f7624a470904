"""From what the decorators recorded in this process to node specs."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from barca.errors import UsageError
from barca.model import Code, NodeSpec, Signature
from barca.nodes import SINKS, Declaration
from barca.plugins import Plugins
from barca.tuples import NamedTuple
from barca_builtin.facts import Facts
from barca_builtin.index import specs
from barca_builtin.index.functions import Describer


class Placed(NamedTuple):
    """A declaration, and the name and place of its node."""

    declaration: Declaration
    name: str
    file: str
    line: int
    # What the module binds that name to, which may be a wrapper. None for a generated node.
    bound: object = None

    @classmethod
    def generated(cls, declaration: Declaration, file: str) -> Placed:
        return cls(declaration, function_name(declaration.function), file, declaration.line)

    @property
    def id(self) -> str:
        return str(self.declaration.options.get("name") or f"{self.file or '<cell>'}:{self.name}")


def function_name(function: Any) -> str:
    while not hasattr(function, "__name__") and hasattr(function, "func"):  # A `partial`.
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def layers(function: Any) -> Iterator[Any]:
    """A function and those that it wraps."""
    for _ in range(100):
        yield function
        if (function := getattr(function, "__wrapped__", None)) is None:
            return


def build_all(
    placed: Sequence[Placed],
    others: Mapping[int, str],
    describer: Describer,
    plugins: Plugins,
    report: Callable[[UsageError], None],
) -> Iterator[NodeSpec]:
    """`others` has the ids of the nodes that further objects stand for, by their identity."""
    own: dict[int, set[str]] = {}
    for each in placed:
        own.setdefault(id(each.declaration.function), set()).add(each.id)
    aliases = {**{id(each.bound): each.id for each in reversed(placed) if each.bound}, **others}

    def reference(value: Any) -> str | None:
        for layer in layers(value):
            if len(found := own.get(id(layer), ())) > 1:
                raise UsageError(
                    f"{function_name(value)} is the function of several nodes",
                    f'Name the one you mean, as in asset_ref("{min(found)}").',
                )
            if found or id(layer) in aliases:
                return min(found) if found else aliases[id(layer)]
        return None

    for declaration, name, file, line, bound in placed:
        function = declaration.function
        identities = dict.fromkeys([id(bound), *map(id, layers(function))])
        sinks = [sink for key in identities if key in SINKS for sink in SINKS[key].sinks]
        try:
            node = specs.build(
                NodeSpec("", name, "", file, line), declaration, sinks, reference, plugins
            )
            if node.options.batch:
                from barca_builtin.index.batch_options import check_annotations

                check_annotations(node, getattr(function, "__annotations__", {}))
        except UsageError as error:
            report(error.at(file or "<cell>", line))
            continue
        if bound is None:
            node = node._replace(signature=_signature(function), code=_code(function, describer))
        yield node


def _signature(function: Any) -> Signature:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Some built-in functions have none.
        return Signature(takes_any=True)
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    names = tuple(p.name for p in named)
    if hasattr(function, "__wrapped__"):
        return Signature(names, (), True)
    required = tuple(p.name for p in named if p.default is p.empty)
    return Signature(names, required, any(p.kind is p.VAR_KEYWORD for p in parameters))


def _code(function: Any, describer: Describer) -> Code:
    body, roots, packages = describer.describe(function)
    facts = Facts(closure=body, roots=roots, is_generated=True)
    try:
        source = sys.intern(inspect.getsource(getattr(function, "func", function)))
    except (OSError, TypeError, SyntaxError):
        source = ""
    return Code(body, "", packages, source, describer.live, facts=facts.flatten())
