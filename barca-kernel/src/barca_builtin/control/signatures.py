"""Finds the type and the default of each parameter that a node lets a run set."""

from __future__ import annotations

import ast
import inspect
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, Optional

from barca import jobs, reads
from barca.errors import UsageError
from barca.jobs import Call
from barca.tuples import NamedTuple
from barca_builtin.control import parameters
from barca_builtin.control.mask import Mask
from barca_builtin.control.parameters import Misfit, Type
from barca_builtin.facts import Facts

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import Graph, NodeSpec
    from barca.records import Json
    from barca_builtin.runtime.runtime import Runtime

_EMPTY = inspect.Parameter.empty
_KNOWN_NAMES: dict[str, Any] = {
    **{kind.__name__: kind for kind in (bool, int, float, str, list, tuple, set, dict)},
    "Literal": Literal,
    "Optional": Optional,
    "__builtins__": {},
}
_PLAIN_SYNTAX = ast.Name, ast.Load, ast.Constant, ast.Subscript, ast.Tuple, ast.BinOp, ast.BitOr


class Parameter(NamedTuple):
    name: str
    type: Type | None  # None if no value can be given from outside.
    default: Json  # If it is not of the type, its `repr`.
    is_default_typed: bool = False
    problem: str = ""  # Why it has no type.
    default_may_vary: bool = False  # The same code may have had another, from a file or a variable.


def parameters_of(kernel: Kernel, graph: Graph, node: NodeSpec) -> list[Parameter]:
    """From the source if that is plain enough, which spares importing the project."""
    if not node.options.params:
        return []
    if not Facts.of(node).is_generated:
        with suppress(ValueError, TypeError, SyntaxError, LookupError, NameError):
            return _from_source(kernel.sources(graph, [node])[node.id].text, node)
    found: list[Parameter] = kernel.call(graph, node, Call(f"{__name__}:{from_function.__name__}"))
    return found


def _from_source(source: str, node: NodeSpec) -> list[Parameter]:
    [function] = ast.parse(source).body
    if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
        raise ValueError
    given = function.args
    positional = [*given.posonlyargs, *given.args][::-1]
    pairs = [
        *zip(positional, given.defaults[::-1], strict=False),
        *zip(given.kwonlyargs, given.kw_defaults, strict=True),
    ]
    written = {
        argument.arg: (argument.annotation, default) for argument, default in pairs if default
    }
    found = []
    for name in node.options.params:
        annotation, default = written[name]
        found.append(_parameter(name, _evaluated(annotation), ast.literal_eval(default)))
    return found


def _evaluated(annotation: ast.expr | None) -> Any:
    if annotation is None:
        return _EMPTY
    is_quoted = isinstance(annotation, ast.Constant)
    if is_quoted or not all(isinstance(part, _PLAIN_SYNTAX) for part in ast.walk(annotation)):
        raise ValueError
    return eval(ast.unparse(annotation), dict(_KNOWN_NAMES))


def from_function(runtime: Runtime, node: NodeSpec) -> list[Parameter]:
    """In a worker."""
    from barca_builtin.runtime.hints import resolved
    from barca_builtin.runtime.inherited import inherited_reads

    function = runtime.steps.function(node)
    declared, found = inspect.signature(function).parameters, []
    annotated = inspect.unwrap(getattr(function, "func", function))
    for name in node.options.params:
        if name not in declared or declared[name].default is _EMPTY:
            problem = f"{node.label} has no parameter '{name}' with a default"
            raise UsageError(problem, "Give it one, or take it out of params=.")
        annotation = declared[name].annotation
        if annotation is not _EMPTY and name in getattr(annotated, "__annotations__", ()):
            annotation = resolved(annotated, name)
        found.append(_parameter(name, annotation, declared[name].default))
    may_vary = any(read.kind != reads.PACKAGE for read in inherited_reads(runtime.importer, node))
    return [_without_secret(each._replace(default_may_vary=may_vary)) for each in found]


def _without_secret(parameter: Parameter) -> Parameter:
    """Its default is shown by `compare` and in the UI's form."""
    if (masked := Mask(jobs.secrets).within(parameter.default)) == parameter.default:
        return parameter
    return parameter._replace(default=masked, is_default_typed=False)


def _parameter(name: str, annotation: Any, default: Any) -> Parameter:
    try:
        if annotation is _EMPTY:
            wanted = parameters.type_of_default(default)
        else:
            wanted = parameters.type_of_annotation(annotation)
    except Misfit as misfit:
        return Parameter(name, None, repr(default), problem=f"its type is {misfit}")
    if default is None:
        wanted = parameters.union(wanted, parameters.type_of_annotation(None))
    try:
        typed = parameters.as_json(parameters.from_value(wanted, default))
    except Misfit:
        return Parameter(name, wanted, repr(default))
    return Parameter(name, wanted, typed, is_default_typed=True)
