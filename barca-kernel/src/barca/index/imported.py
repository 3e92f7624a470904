"""The indexer that imports the project, in a worker, and reads what the decorators recorded."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from barca.errors import UsageError
from barca.index import specs
from barca.index.functions import Describer
from barca.layout import Layout
from barca.model import NodeSpec
from barca.nodes import DECLARED, SINKS, Declaration
from barca.plugins import Plugins
from barca.records import Read
from barca.runtime.failures import import_error

if TYPE_CHECKING:
    from barca.index.project import Project
    from barca.runtime.step import Runtime

# For each file: (first line, last line, name) of the functions that its top level defines once.
Plain = dict[str, list[tuple[int, int, str]]]


def index(project: Project) -> list[NodeSpec]:
    from barca.index.static import set_signature

    plain: Plain = {
        module.file: [
            (s.first_line, s.last_line, s.binds[0])
            for s in module.statements
            if s.form == "def" and len(module.binders[s.binds[0]]) == 1
        ]
        for module in project.pipelines
    }
    found, errors, project.reads = project.call(f"{__name__}:import_project", plain)
    for error in errors:
        project.report(error, "")
    for node in found:
        if statement := project.statement(node):
            set_signature(node, statement)
    return list(found)


def import_project(
    runtime: Runtime, _node: None, plain: Plain
) -> tuple[list[NodeSpec], list[UsageError], list[Read]]:
    """Runs in the worker."""
    layout, errors = runtime.layout, []
    placed: list[tuple[Declaration, NodeSpec]] = []
    functions: dict[int, NodeSpec] = {}
    for file, definitions in plain.items():
        try:
            module = runtime.importer.enter(file)
        except BaseException as error:  # Including `sys.exit()`.
            errors.append(import_error(error, file, layout))
            continue
        declarations = DECLARED.get(layout.absolute(file), [])
        by_line = {line: found for found in definitions for line in range(found[0], found[1] + 1)}
        for declaration in declarations:
            if declaration.direct and declaration.line in by_line:
                line, _, name = by_line.pop(declaration.line)
                node = NodeSpec(name=name, file=file, line=line)
                functions.setdefault(id(getattr(module, name, node)), node)
            else:
                node = generated_node(declaration, file)
            placed.append((declaration, node))
    describer = Describer(runtime.hash_value, layout)
    nodes = list(build_all(placed, functions, describer, runtime.plugins, errors.append))
    return nodes, errors + list(_stray_sinks(placed, functions, layout)), runtime.shared_reads()


def _stray_sinks(
    placed: list[tuple[Declaration, NodeSpec]], functions: dict[int, NodeSpec], layout: Layout
) -> Iterator[UsageError]:
    used = {id(layer) for declaration, _ in placed for layer in layers(declaration.function)}
    for function, _ in SINKS.values():
        code = getattr(inspect.unwrap(function), "__code__", None)
        if code and used.isdisjoint(map(id, layers(function))) and id(function) not in functions:
            if any(code.co_filename == layout.absolute(node.file) for _, node in placed):
                yield specs.stray_sink(code.co_name).at(
                    layout.relative(code.co_filename), code.co_firstlineno
                )


def function_name(function: Any) -> str:
    while not hasattr(function, "__name__") and hasattr(function, "func"):  # A `partial`.
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def generated_node(declaration: Declaration, file: str) -> NodeSpec:
    function = declaration.function
    node = NodeSpec(name=function_name(function), file=file, line=declaration.line, generated=True)
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Some built-in functions have none.
        node.takes_any = True
        return node
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    node.parameters = tuple(p.name for p in named)
    wrapped = hasattr(function, "__wrapped__")
    node.takes_any = wrapped or any(p.kind is p.VAR_KEYWORD for p in parameters)
    node.required = () if wrapped else tuple(p.name for p in named if p.default is p.empty)
    return node


def layers(function: Any) -> Iterator[Any]:
    """A function and those that it wraps."""
    for _ in range(100):
        yield function
        if (function := getattr(function, "__wrapped__", None)) is None:
            return


def build_all(
    placed: Iterable[tuple[Declaration, NodeSpec]],
    functions: dict[int, NodeSpec],
    describer: Describer,
    plugins: Plugins,
    report: Callable[[UsageError], None],
) -> Iterator[NodeSpec]:
    """Finish the specs. `functions` has the nodes that other objects than their own stand for."""
    ids: dict[int, set[str]] = {}
    for declaration, node in placed:
        node.id = str(declaration.options.get("name") or node.location)
        ids.setdefault(id(declaration.function), set()).add(node.id)

    def reference(value: Any) -> str | None:
        for layer in layers(value):
            if len(found := ids.get(id(layer), ())) > 1:
                raise UsageError(
                    f"{function_name(value)} is the function of several nodes",
                    f'Name the one you mean, as in asset_ref("{min(found)}").',
                )
            if found or id(layer) in functions:
                return min(found) if found else functions[id(layer)].id
        return None

    outer = {id(node): key for key, node in functions.items()}
    for declaration, node in placed:
        keys = dict.fromkeys([outer.get(id(node), 0), *map(id, layers(declaration.function))])
        sinks = [sink for key in keys if key in SINKS for sink in SINKS[key][1]]
        try:
            specs.build(node, declaration, sinks, reference, plugins)
        except UsageError as error:
            report(error.at(node.file or "<cell>", node.line))
            continue
        if node.generated:
            node.body, node.roots, node.packages = describer.describe(declaration.function)
            node.places = tuple(describer.places)
            node.closure, node.source = node.body, _source(declaration.function)
        yield node


def _source(function: Any) -> str:
    try:
        return sys.intern(inspect.getsource(getattr(function, "func", function)))
    except (OSError, TypeError, SyntaxError):
        return ""
