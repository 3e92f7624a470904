"""The worker's side of the indexer that imports the project."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence

from barca.errors import UsageError
from barca.model import NodeSpec
from barca.nodes import DECLARED, SINKS
from barca.records import Read
from barca_builtin.index import specs
from barca_builtin.index.declarations import Placed, build_all, layers
from barca_builtin.index.functions import Describer
from barca_builtin.layout import Layout
from barca_builtin.runtime.failures import import_error
from barca_builtin.runtime.inherited import all_import_reads
from barca_builtin.runtime.runtime import Runtime

# By file: the first line, last line and name of each function that its top level defines once.
Definitions = Mapping[str, Sequence[tuple[int, int, str]]]


def import_project(
    runtime: Runtime, _node: None, definitions: Definitions
) -> tuple[list[NodeSpec], list[UsageError], list[Read]]:
    layout, errors, placed = runtime.layout, [], []
    for file, defined in definitions.items():
        try:
            module = runtime.importer.enter(file)
        except BaseException as error:  # Including `sys.exit()`.
            errors.append(import_error(error, file, layout))
            continue
        by_line = {
            n: (first, name) for first, last, name in defined for n in range(first, last + 1)
        }
        for declaration in DECLARED.get(layout.absolute(file), []):
            if declaration.direct and declaration.line in by_line:
                line, name = by_line.pop(declaration.line)
                placed.append(
                    Placed(declaration, name, file, line, getattr(module, name, None) or name)
                )
            else:
                placed.append(Placed.generated(declaration, file))
    describer = Describer(runtime.steps.storing.hash_value, layout)
    nodes = list(build_all(placed, {}, describer, runtime.plugins, errors.append))
    return nodes, [*errors, *_stray_sinks(placed, layout)], all_import_reads(runtime.importer)


def _stray_sinks(placed: Sequence[Placed], layout: Layout) -> Iterator[UsageError]:
    used = {id(layer) for each in placed for layer in layers(each.declaration.function)}
    bound, paths = {id(each.bound) for each in placed}, {layout.absolute(p.file) for p in placed}
    for function in (declared.function for declared in SINKS.values()):
        code = getattr(inspect.unwrap(function), "__code__", None)
        if code and used.isdisjoint(map(id, layers(function))) and id(function) not in bound:
            if code.co_filename in paths:
                file = layout.relative(code.co_filename)
                yield specs.stray_sink(code.co_name).at(file, code.co_firstlineno)
