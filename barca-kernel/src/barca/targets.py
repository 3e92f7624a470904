"""The Python interface's side of a run: from names and functions to a request, and back to values."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from barca import keys, observe, reads
from barca.engine.report import Report
from barca.engine.request import Request
from barca.errors import NotFound, StepFailed, UsageError, unknown
from barca.layout import Layout
from barca.model import Graph, NodeSpec
from barca.nodes import DECLARED, Declaration

if TYPE_CHECKING:
    from barca.kernel import Kernel, Path

Target = str | Callable[..., Any]
Targets = Target | Sequence[Target]
_OPTIONS = ("refresh", "refresh_all", "cascade", "partition")


def _each(given: Targets | None) -> list[Any]:
    if isinstance(given, str):
        return given.split(",")
    return [given] if callable(given) or isinstance(given, os.PathLike) else list(given or ())


def _name(declaration: Declaration) -> str:
    return str(declaration.options.get("name") or getattr(declaration.function, "__name__", ""))


def _declaration(function: Any) -> Declaration:
    """What the decorator of a function, or of one that it wraps, recorded."""
    layer = function
    for _ in range(100):
        for declared in list(DECLARED.values()):
            for declaration in reversed(declared):
                if declaration.function is layer:
                    return declaration
        if (layer := getattr(layer, "__wrapped__", None)) is None:
            break
    name = getattr(function, "__name__", repr(function))
    raise UsageError(f"{name} is not a node", "Decorate it with @asset, @sensor or @task.")


def _from_cells() -> list[Declaration]:
    return [d for file, found in list(DECLARED.items()) if not os.path.isfile(file) for d in found]


def latest(declaration: Declaration) -> Declaration:
    """A cell that is run again replaces the nodes that it defined before."""
    if os.path.isfile(declaration.file):
        return declaration
    return next(
        d for d in reversed([declaration, *_from_cells()]) if _name(d) == _name(declaration)
    )


def _from_script(graph: Graph) -> list[Declaration]:
    """The running script's nodes, if it has changed what they use in ways that no import would."""
    script = getattr(sys.modules["__main__"], "__file__", None) if graph.facts["scripts"] else None
    return (
        DECLARED.get(script, [])
        if script and os.path.realpath(script) in graph.facts["scripts"]
        else []
    )


def locate(kernel: Kernel, target: Any, graph: Graph) -> NodeSpec | Declaration:
    """The node of the graph that a target stands for, or the declaration of one in this process."""
    if isinstance(target, str):
        cells = [
            found
            for found in _from_script(graph) + _from_cells()
            if target in (_name(found), f"<cell>:{_name(found)}")
        ]
        return cells[-1] if cells else graph.find(target)
    declaration = _declaration(target)
    if declaration in _from_script(graph):
        return declaration
    file = declaration.file and os.path.relpath(
        kernel.absolute(declaration.file), kernel.config.root
    )
    node = graph.nodes.get(declaration.options.get("name") or f"{file}:{_name(declaration)}")
    return (
        node
        if node and node.file == file and (declaration.direct or node.generated)
        else declaration
    )


def id_of(kernel: Kernel, target: Any, graph: Graph) -> str:
    found = locate(kernel, target, graph)
    return found.id if isinstance(found, NodeSpec) else graph.find(_name(found)).id


def request_for(
    kernel: Kernel, command: str, target: Targets, files: Sequence[Path], options: dict[str, Any]
) -> Request:
    targets, paths = _each(target), list(files)
    if targets and not callable(targets[0]) and os.fspath(targets[0]).endswith((".py", "/")):
        targets, paths = [], [target, *paths]  # type: ignore[list-item]
    refresh = _each(options.pop("refresh", None))
    homes = [_declaration(t).file for t in targets if callable(t)]
    if not paths and homes and len(homes) == len(targets):  # Their own files are enough.
        layout = Layout(kernel.config.root, (), kernel.libraries)
        inside = os.path.join(kernel.config.root, "")
        paths = [kernel.absolute(home) for home in homes if home.endswith(".py")]
        paths = [p for p in map(str, paths) if p.startswith(inside) and layout.is_project(p)]
        paths *= len(paths) == len(homes)
    graph = kernel.graph(paths)
    found = [locate(kernel, item, graph) for item in targets]
    live = [latest(item) for item in found if isinstance(item, Declaration)]
    if live := live if targets or paths else list(map(latest, _from_cells())):
        from barca.index.live import with_live_nodes

        graph = with_live_nodes(kernel, graph, live)

    def name(item: Any) -> str:
        try:
            return item if isinstance(item, str) else _short(graph, id_of(kernel, item, graph))
        except NotFound as error:
            raise UsageError(error.error, error.remediation) from None

    names, forced = list(map(name, targets)), list(map(name, refresh))
    return Request(command=command, targets=names, refresh=forced, graph=graph, **options)


def _short(graph: Graph, id: str) -> str:
    from barca.engine.plan import short_name

    return short_name(graph, graph.nodes[id])


def check_options(options: dict[str, Any]) -> None:
    for option in options.keys() - _OPTIONS:
        raise unknown("option", option, _OPTIONS)


def values(
    kernel: Kernel, command: str, target: Targets, files: Sequence[Path], options: dict[str, Any]
) -> Any:
    """One target gives its value. Several give a dict by name, as a partitioned one does by key."""
    check_options(options)
    if observe.observer and observe.observer.importing:
        raise UsageError(
            f"barca.{command}() was called while a worker imported the project",
            'Move the call under `if __name__ == "__main__":`.',
        )
    if observe.observer:  # Inside a step, whose result now depends on another graph's.
        observe.observer.note(reads.ONCE, f"it calls barca.{command}(), in place of having inputs")
    with observe.untracked():
        return _values(kernel, request_for(kernel, command, target, files, options), target)


def _values(kernel: Kernel, request: Request, target: Targets) -> Any:
    from barca.runtime.values import Lost

    while True:
        report = kernel.execute(request).check()
        try:
            named = report.run.plan.named
            if len(named) > 1 or (named and isinstance(target, list | tuple)):
                return {name: _value(report, node.id) for name, node in named.items()}
            return _value(report, report.targets[-1]) if report.targets else None
        except Lost as lost:
            digest, problem = lost.args
            if request.distrusted or request.command != "get":
                remedy = "Return a value that this process can load, or choose another serializer=."
                raise StepFailed(f"the result {problem}", remedy) from lost
            request.distrusted = {digest: problem}


def _value(report: Report, id: str) -> Any:
    kernel, spec, results = report.run.kernel, report.nodes[id].spec, report.results(id)
    if all(result.format == "json" for result in results.values()):
        loaded = [kernel.values.load(result.blob) for result in results.values()]
    else:
        from barca.caller_imports import importing_as

        layout = Layout(kernel.config.root, kernel.outer_path, kernel.libraries)
        with importing_as(layout, spec.file, report.run.graph.sources):
            loaded = [kernel.values.load(result.blob) for result in results.values()]
    return dict(zip(keys.labels(results), loaded, strict=True)) if spec.dimensions else loaded[0]
