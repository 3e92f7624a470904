"""The engine as an object: one project, one set of plugins, one store and one executor."""

from __future__ import annotations

import os
import sys
import time
from _thread import RLock
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from barca.cache import Cache, user_cache
from barca.config import Config
from barca.digests import digest
from barca.engine.plan import Plan
from barca.engine.report import Report
from barca.engine.request import Request
from barca.engine.run import Run
from barca.errors import BarcaError, UsageError, unknown
from barca.index.discovery import candidates, discovered_name
from barca.index.loader import Loader
from barca.installed import Installed
from barca.model import Graph, NodeSpec, Sources
from barca.plugins import Plugins
from barca.records import Event, Result
from barca.rules import FreshnessPolicy, NodeKind

if TYPE_CHECKING:
    from barca.jobs import Context
    from barca.protocols import ArtifactStore, Executor, Ledger
    from barca.runtime.values import Values
    from barca.targets import Targets

Path = str | os.PathLike[str]
# What the shell changes from one command to the next, and no step depends on.
_SHELL_STATE = ("_", "OLDPWD", "PYTEST_CURRENT_TEST")


class Kernel:
    """`store`, `artifacts` and `executor` are names of installed plugins' parts, or objects.

    With `tolerant`, a broken file takes out only the nodes that need it, and is in `Graph.errors`.
    A kernel may be used from several threads at once.
    """

    def __init__(
        self,
        root: Path | Config | None = None,
        *,
        plugins: Iterable[Any] | Plugins = (),
        store: str | Ledger | None = None,
        artifacts: str | ArtifactStore | None = None,
        executor: str | Executor | None = None,
        env: str | None = None,
        overrides: Mapping[Any, Any] | None = None,
        clock: Callable[[], float] = time.time,
        tolerant: bool = False,
    ) -> None:
        if isinstance(root, Config) and env not in (None, root.env):
            raise UsageError(
                f"env='{env}' is not the environment of the Config, '{root.env}'",
                "Give the environment to Config(root, env).",
            )
        self.config = config = root if isinstance(root, Config) else Config(root, env)
        self.overrides = dict(overrides or {})
        if self.overrides and store not in (None, "memory"):
            raise UsageError("overrides would end up in a real store", 'Use store="memory".')
        self.clock = clock
        self.listeners: list[Callable[[Event], None]] = []
        self._store = store or ("memory" if self.overrides else config.store)
        self._artifacts = artifacts or (config.artifacts if self._store != "memory" else "")
        self._executor = executor or ("inline" if self._store == "memory" else config.executor)
        self.on_disk = self.writes_sinks = self._store != "memory"
        self._lock = RLock()
        self._ledger: Ledger | None = None
        self._nothing: Ledger | None = None
        self._values: Values | None = None
        self._libraries: list[str] | None = None
        if not isinstance(plugins, Plugins):
            plugins = Plugins.find(Installed(user_cache(self.on_disk)), config.disabled, plugins)
        self.plugins, self.installed = plugins, plugins.installed
        known = [entry["name"] for entry in self.plugins.entries] + config.disabled
        for name in config.table.get("plugins", ()):
            if name not in known:
                raise unknown("plugin", name, known).at("barca.toml", None)
        self._cache = os.path.join(config.home, "cache") if self.on_disk else None
        self.loader = Loader(self, Cache(self._cache), tolerant)

    # The parts

    def kind(self, name: str) -> NodeKind:
        return self.plugins.named("barca_node_kinds", name)  # type: ignore[no-any-return]

    def policy(self, name: str) -> FreshnessPolicy:
        return self.plugins.named("barca_freshness_policies", name)  # type: ignore[no-any-return]

    def _open_ledger(self, create: bool) -> Ledger | None:
        with self._lock:
            if self._ledger is None or not self._ledger.is_attached():
                if self._ledger:
                    self._ledger.close()
                store = self._store
                if not isinstance(store, str):
                    return store
                self._ledger = self.plugins.named("barca_ledgers", store)(self.config, create)
            return self._ledger

    @property
    def ledger(self) -> Ledger:
        """The ledger, created if there is none."""
        ledger = self._open_ledger(create=True)
        assert ledger
        return ledger

    @property
    def reader(self) -> Ledger:
        """The ledger, or an empty stand-in if there is none, so that looking creates nothing."""
        if ledger := self._open_ledger(create=False):
            return ledger
        self._nothing = self._nothing or self.plugins.named("barca_ledgers", "memory")(
            self.config, True
        )
        return self._nothing

    @property
    def artifacts(self) -> ArtifactStore:
        with self._lock:
            if isinstance(name := self._artifacts, str):
                hook = "barca_artifact_stores"
                default = self._store if self._store in self.plugins.names(hook) else "local"
                self._artifacts = self.plugins.named(hook, name or str(default))(self.config)
            return self._artifacts  # type: ignore[return-value]

    @property
    def executor(self) -> Executor:
        with self._lock:
            if isinstance(self._executor, str):
                self._executor = self.plugins.named("barca_executors", self._executor)(self.config)
            return self._executor

    def inline_executor(self) -> Executor:
        """For nodes that exist only in this process."""
        if getattr(self._executor, "in_process", False):
            return self.executor
        return self.plugins.named("barca_executors", "inline")(self.config)  # type: ignore[no-any-return]

    @property
    def values(self) -> Values:
        if self._values is None:
            from barca.runtime.values import Values

            self._values = Values(self.artifacts, self.plugins)
        return self._values

    @property
    def outer_path(self) -> list[str]:
        """`sys.path`, beyond the project's own folders."""
        folders = dict.fromkeys(folder or os.getcwd() for folder in sys.path)
        return [folder for folder in folders if folder != self.config.root]

    @property
    def libraries(self) -> list[str]:
        if self._libraries is None:
            self._libraries = self.installed.library_paths() + self.plugins.code_paths()
        return self._libraries

    def close(self) -> None:
        """End the workers, and close the ledger if the kernel opened it."""
        with self._lock:
            if not isinstance(self._executor, str):
                self._executor.close()
            if self._ledger:
                self._ledger.close()
            self._ledger = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # The engine

    def graph(self, paths: Sequence[Path] = (), expect_work: bool = False) -> Graph:
        """The current graph of the project, or of some of its files and folders."""
        self.installed.refresh()
        return self.loader.load([self.absolute(path) for path in paths], expect_work)

    def source_files(self, paths: Sequence[Path] = ()) -> list[str]:
        """The Python files that are looked at for nodes, as absolute paths. None is read."""
        return candidates(self.config, [self.absolute(path) for path in paths])

    def absolute(self, path: Path) -> str:
        """A relative path starts at the current folder, if that is in the project."""
        root, here = self.config.root, os.getcwd()
        inside = os.path.join(here, "").startswith(os.path.join(root, ""))
        whole = os.path.abspath(os.path.join(here if inside else root, path))
        return discovered_name(self.config, whole)

    def prepare(self, request: Request) -> Plan:
        """Check a request against the current graph. Raises `UsageError`, and changes nothing."""
        runs = not request.dry_run and request.command != "status"
        if runs and isinstance(self._executor, str):
            self.plugins.require("barca_executors", self._executor)
        graph = request.graph or self.graph(request.paths, expect_work=runs)
        plan = Plan(self, graph, request, lambda id: self.reader.has_results(id))
        exporting = {id for id in plan.modes if graph.nodes[id].sinks} - plan.forecast
        if exporting and request.command != "status":
            from barca.engine.sinks import check

            check(self, graph, exporting, plan.is_tick)
        return plan

    def execute(self, request: Request) -> Report:
        """Carry out a request. A failed step does not raise: see `Report.check`."""
        plan = self.prepare(request)
        dry = request.dry_run or request.command == "status"
        return Run(self, plan.graph, request, plan, self.reader if dry else self.ledger).execute()

    def context(
        self, sources: Sources, born_after: float = 0.0, salt: str | None = None
    ) -> Context:
        from barca.jobs import Context

        environ, path = dict(os.environ), self.outer_path
        salt = salt or self.reader.salt
        steady = [f"{name}={value}" for name, value in environ.items() if name not in _SHELL_STATE]
        return Context(
            token=digest(repr(sources), salt, self.installed.state, *path, *steady),
            born_after=born_after,
            root=self.config.root,
            path=path,
            libraries=self.libraries,
            sources=sources,
            environ=environ,
            salt=salt,
            cache=self._cache,
            artifacts=self.artifacts,
            plugins=self.plugins.table,
            extra_plugins=self.plugins.extra,
        )

    def call(self, context: Context, node: NodeSpec | None, target: str, *arguments: Any) -> Any:
        """What `module:function` returns in a worker, given (runtime, node, *arguments)."""
        from barca.engine.calls import call

        executor = self.inline_executor() if node and node.in_process else self.executor
        return call(executor, context, node, target, arguments)

    def path_of(self, result: Result) -> str:
        """A real file with a result's bytes, from the current folder if it is under that."""
        from barca.runtime.values import Lost

        try:
            path = self.values.path(result.blob)
        except Lost as lost:
            raise BarcaError(
                f"the result of {result.node} {lost.args[1]}", "Get it again."
            ) from None
        return path.removeprefix(os.path.join(os.getcwd(), ""))

    def subscribe(self, listener: Callable[[Event], None]) -> Callable[[], None]:
        """Hear every event of every run. Returns the function that unsubscribes."""
        self.listeners.append(listener)
        return lambda: self.listeners.remove(listener)

    def broadcast(self, event: Event) -> None:
        for listener in self.listeners[:]:
            listener(event)
        if self.plugins.implemented("barca_event"):
            self.plugins.hook("barca_event")(event=event)

    # For people

    def get(self, target: Targets = (), *files: Path, **options: Any) -> Any:
        """Bring assets and sensors up to date, and return their values.

        The options are `refresh`, `refresh_all`, `cascade` and `partition`.
        """
        from barca.targets import values

        return values(self, "get", target, files, options)

    def run(self, target: Targets, *files: Path, **options: Any) -> Any:
        """Run tasks, and return what they return. The options are those of `get`."""
        from barca.targets import values

        return values(self, "run", target, files, options)

    def _request(
        self, command: str, target: Targets, files: Sequence[Path], **options: Any
    ) -> Request:
        from barca.targets import request_for

        return request_for(self, command, target, files, options)

    def plan(self, target: Targets = (), *files: Path, **options: Any) -> dict[str, Any]:
        """What `get` or `run` would do, step by step and why, as `--dry-run` prints it."""
        from barca.targets import check_options
        from barca.views.outcome import forecast

        check_options(options)
        request = self._request("get", target, files, dry_run=True, **options)
        if request.targets and request.graph:
            request.command = self.kind(request.graph.find(request.targets[0]).kind).command
        return forecast(self.execute(request).check())

    def status(self, target: Targets = (), *files: Path) -> dict[str, Any]:
        """Each node's state, and why."""
        from barca.views.html import Status
        from barca.views.nodes import status

        return Status(status(self.execute(self._request("status", target, files))))

    def history(self, limit: int | None = None) -> list[dict[str, Any]]:
        """Past runs, newest first."""
        from barca.views.history import history

        return history(self.reader, limit)["runs"]  # type: ignore[no-any-return]

    def tick(self, node: Any, *files: Path) -> Report:
        """One tick of a node: bring it and the nodes that follow it up to date."""
        return self.execute(
            self._request("tick", node, files, triggered_by="schedule", verify=False)
        )
