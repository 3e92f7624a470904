"""What is behind `Kernel.get` and its kin."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any

from barca import Kernel, keys, observe
from barca.errors import NotFound, StepFailed, UsageError, unknown
from barca.model import Graph
from barca.nodes import Declaration
from barca.runs import Request, RunReport
from barca.values import Lost
from barca_builtin.layout import Layout
from barca_builtin.python.targets import declaration_of, from_cells, id_of, latest, locate

Path = str | os.PathLike[str]
_OPTIONS = (
    "refresh",
    "refresh_all",
    "cascade",
    "partition",
    "failed",
    "batch",
    "params",
    "defer",
    "at",
)


def _each(given: Any) -> list[Any]:
    if isinstance(given, str):
        return given.split(",")
    return [given] if callable(given) or isinstance(given, os.PathLike) else list(given or ())


class Interface:
    """A `barca.protocols.PythonInterface`."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def identify(self, target: Any, graph: Graph) -> str:
        return id_of(self._kernel, target, graph)

    def values(
        self, command: str, target: Any, files: Sequence[Path], options: Mapping[str, Any]
    ) -> Any:
        """One target gives its value. Several give a dict by name, as a partitioned one does by key."""
        if (observer := observe.observer) and observer.is_called_by_an_import():
            raise UsageError(
                f"barca.{command}() was called while a worker imported the project",
                'Move the call under `if __name__ == "__main__":`.',
            )
        # Inside a step, that step's result now depends on another graph's.
        observe.single_use(f"it calls barca.{command}(), in place of having inputs")
        with observe.untracked():
            return self._carry_out(self._request(command, target, files, options), target)

    def _carry_out(self, request: Request, target: Any) -> Any:
        while True:
            try:
                return self._values(self._kernel.execute(request).check(), target)
            except Lost as lost:
                if request.distrusted or request.command != "get":
                    raise StepFailed(
                        f"the result {lost.problem}",
                        "Return a value that this process can load, or choose another serializer=.",
                    ) from lost
                request = request._replace(distrusted={lost.digest: lost.problem})

    def retry(self, run_id: str | None) -> Any:
        request = self._kernel.control.retry_request(run_id)
        request = request._replace(graph=self._graph(request.targets, request.paths))
        return self._carry_out(request, None)

    def locate(self, target: Any) -> tuple[Graph, str]:
        graph = self._graph([target], self._own_files([target]), may_be_gone=True)
        return graph, target if isinstance(target, str) else self.identify(target, graph)

    def plan(
        self, target: Any, files: Sequence[Path], options: Mapping[str, Any]
    ) -> dict[str, Any]:
        from barca_views.outcome import forecast

        request = self._request("get", target, files, options)
        request = request._replace(dry_run=True, all_causes=True)
        if request.targets and request.graph:
            kind = self._kernel.plugins.kind(request.graph.find(request.targets[0]).kind)
            request = request._replace(command=kind.command)
        return forecast(self._kernel.execute(request).check())

    def status(self, target: Any, files: Sequence[Path]) -> dict[str, Any]:
        from barca_views.html import Status
        from barca_views.nodes import status
        from barca_views.states import survey

        request = self._request("status", target, files, {})
        assert request.graph
        report = survey(self._kernel, request.graph, request.targets)
        return Status(status(self._kernel, report))

    def history(self, limit: int | None) -> list[dict[str, Any]]:
        from barca_views.history import history

        if limit is not None and (type(limit) is not int or limit < 0):
            raise UsageError(f"limit={limit!r} is not valid", "Give a count, or None for all.")
        return history(self._kernel.reader, limit)["runs"]  # type: ignore[no-any-return]

    def stats(self, target: str, files: Sequence[Path]) -> dict[str, Any]:
        from barca_views.history import stats

        return stats(self._kernel.reader, self._kernel.graph(files).find(target).id)

    def tick(self, target: Any, files: Sequence[Path]) -> RunReport:
        request = self._request("tick", target, files, {})
        as_scheduled = request._replace(triggered_by="schedule", verify=False, every_key=True)
        return self._kernel.execute(as_scheduled)

    def _request(
        self, command: str, target: Any, files: Sequence[Path], options: Mapping[str, Any]
    ) -> Request:
        for option in options.keys() - _OPTIONS:
            raise unknown("option", option, _OPTIONS)
        for flag in options.keys() & ("refresh_all", "cascade", "failed"):
            if options[flag] not in (True, False):
                raise UsageError(f"{flag}={options[flag]!r} is not valid", "Give True or False.")
        targets, paths = _each(target), list(files)
        if targets and not callable(targets[0]) and os.fspath(targets[0]).endswith((".py", "/")):
            targets, paths = [], [target, *paths]
        graph = self._graph(targets, paths or self._own_files(targets), "at" in options)

        def name(item: Any) -> str:
            if isinstance(item, str):
                return item
            try:
                return graph.short_name(graph.nodes[self.identify(item, graph)])
            except NotFound as error:
                raise UsageError(error.error, error.remediation) from None

        given = {**options, "refresh": list(map(name, _each(options.get("refresh"))))}
        return Request(command, list(map(name, targets)), graph=graph, every_key=False, **given)

    def _own_files(self, targets: Sequence[Any]) -> list[Path]:
        """If all targets are functions of the project's files, those files are enough."""
        kernel = self._kernel
        files = [declaration_of(target).file for target in targets if callable(target)]
        paths = [kernel.absolute(file) for file in files if file.endswith(".py")]
        root = os.path.join(kernel.config.root, "")
        own = [p for p in paths if p.startswith(root) and not p.startswith(tuple(kernel.libraries))]
        return [*own] if len(own) == len(targets) else []

    def _graph(
        self, targets: Sequence[Any], paths: Sequence[Path], may_be_gone: bool = False
    ) -> Graph:
        """With `may_be_gone`, a name may be that of a node which only the ledger knows."""
        graph, found = self._kernel.graph(paths), []
        for target in targets:
            with suppress(NotFound) if may_be_gone else nullcontext():
                found.append(locate(self._kernel, target, graph))
        declarations = found if targets or paths else from_cells()
        if not (live := [latest(each) for each in declarations if isinstance(each, Declaration)]):
            return graph
        from barca_builtin.python.live import with_live_nodes

        return with_live_nodes(self._kernel, graph, live)

    def _values(self, report: RunReport, target: Any) -> Any:
        named = report.plan.named
        if len(named) > 1 or (named and isinstance(target, list | tuple)):
            return {name: self._value(report, node.id) for name, node in named.items()}
        return self._value(report, report.targets[-1]) if report.targets else None

    def _value(self, report: RunReport, id: str) -> Any:
        kernel, graph, results = self._kernel, report.plan.graph, report.results(id)
        blobs, spec = [result.blob for result in results.values()], report.nodes[id].spec
        if all(blob.format == "json" for blob in blobs):
            loaded = list(map(kernel.values.load, blobs))
        else:
            from barca_builtin.python.caller_imports import importing_as

            layout = Layout(kernel.config.root, kernel.outer_path, kernel.libraries)
            with importing_as(layout, spec.file, graph.origin.sources):
                loaded = list(map(kernel.values.load, blobs))
        if not spec.dimensions:
            return loaded[0]
        return dict(zip(keys.labels(results), loaded, strict=True))
