"""The engine as an object: one project, one set of plugins, one store and one executor."""

from __future__ import annotations

import os
import sys
import time
from _thread import RLock
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, Unpack

from barca.config import ENV_VARIABLE, FILE, Config
from barca.digests import digest
from barca.errors import BarcaError, NotFound, UsageError, unknown
from barca.plugins import Installed, Plugins
from barca.reads import World

if TYPE_CHECKING:
    from barca.api_types import (
        AcceptOptions,
        ChangeOptions,
        CompareOptions,
        Document,
        Path,
        PinOptions,
        RunOptions,
        Target,
        Targets,
    )
    from barca.jobs import Call, Context
    from barca.model import Graph, NodeSpec, SourceFile
    from barca.protocols import (
        ArtifactStore,
        Control,
        Executor,
        GraphLoader,
        Ledger,
        NodeSource,
        PythonInterface,
    )
    from barca.records import Result
    from barca.runs import Event, Plan, Request, RunReport
    from barca.values import Values

_COMMANDS = ("get", "run", "tick", "status")
# What the shell changes from one command to the next, and no step depends on.
_SHELL_STATE = ("_", "OLDPWD", "PYTEST_CURRENT_TEST")


class Kernel:
    """`store`, `artifacts` and `executor` are names of installed plugins' parts, or objects.

    With `tolerant`, a broken file takes out only the nodes that need it, and is in `Origin.errors`.
    A kernel may be used from several threads at once.
    """

    def __init__(
        self,
        root: Path | Config | None = None,
        *,
        plugins: Iterable[object] | Plugins = (),
        store: str | Ledger | None = None,
        artifacts: str | ArtifactStore | None = None,
        executor: str | Executor | None = None,
        env: str | None = None,
        overrides: Mapping[Any, object] | None = None,
        clock: Callable[[], float] = time.time,
        tolerant: bool = False,
    ) -> None:
        if isinstance(root, Config) and env not in (None, root.env):
            raise UsageError(
                f"env='{env}' is not the environment of the Config, '{root.env}'",
                "Give the environment to Config(root, env).",
            )
        self.config = config = root.copy() if isinstance(root, Config) else Config(root, env)
        if not isinstance(plugins, Plugins):
            plugins = Plugins.find(config.disabled, plugins, may_write=False)
        self.plugins = plugins
        self.installed = self.plugins.installed or Installed()
        self.overrides = dict(overrides or {})
        self.clock = clock
        self.tolerant = tolerant
        self._configure(store=store, artifacts=artifacts, executor=executor)
        if not config.is_scratch:  # Only the plugins can say whether it is.
            self.installed.allow_writes()
        self._lock = RLock()
        config.claimant = self._claimant
        self._given_ledger = None if isinstance(store, str) else store
        self._opened_ledger: Ledger | None = None
        self._artifacts = None if isinstance(artifacts, str) else artifacts
        self._executor = None if isinstance(executor, str) else executor
        self._listeners: list[Callable[[Event], None]] = []
        self._loader: GraphLoader = self.plugins.hook("barca_graph_loader")(kernel=self)

    def _configure(self, **parts: object) -> None:
        config = self.config
        known = [entry.name for entry in self.plugins.entries] + config.disabled
        for name in config.table.get("plugins", ()):
            if name not in known:
                raise unknown("plugin", name, known).at(FILE, None)
            if (schema := self.plugins.settings_of(name)) is not None:
                config.section(name, schema)
        config.given = {part for part, given in parts.items() if given}
        for part in config.given:
            setattr(config, part, parts[part] if isinstance(parts[part], str) else "")
        if self.overrides:
            config.given.add("overrides")
        if not self.plugins.implemented("barca_graph_loader"):
            raise BarcaError("no plugin can load a project", "Enable the 'builtin' plugin.")
        self.plugins.hook("barca_configure")(config=config)

    # The parts

    def _open_ledger(self, create: bool) -> Ledger | None:
        if self._given_ledger:
            return self._given_ledger
        with self._lock:
            if self._opened_ledger is None or not self._opened_ledger.is_attached():
                self._close_ledger()
                open_ledger = self.plugins.named("barca_ledgers", self.config.store)
                self._opened_ledger = open_ledger(self.config, create)
            return self._opened_ledger

    def _close_ledger(self) -> None:
        ledger, self._opened_ledger = self._opened_ledger, None
        if ledger:
            ledger.close()

    @property
    def ledger(self) -> Ledger:
        """The ledger, created if there is none."""
        ledger = self._open_ledger(create=True)
        assert ledger
        return ledger

    @property
    def reader(self) -> Ledger:
        """The ledger, or an empty stand-in if there is none, so that looking creates nothing."""
        return self._open_ledger(create=False) or self._empty_ledger

    @cached_property
    def _empty_ledger(self) -> Ledger:
        return self.plugins.named("barca_ledgers", self.config.scratch_store)(self.config, True)  # type: ignore[no-any-return]

    def _claimant(self) -> str:
        """Not the salt, which a copy or a restored backup has in common with its original."""
        from barca.protocols import RemoteLedger

        config, ledger = self.config, self.reader
        if isinstance(ledger, RemoteLedger):
            return digest(ledger.identity())
        if config.is_scratch or self._given_ledger:
            return digest(ledger.salt)  # Nothing says where it is kept.
        return digest(config.store, config.checkout(), os.path.realpath(config.state))

    @property
    def artifacts(self) -> ArtifactStore:
        with self._lock:
            if self._artifacts is None:
                hook, config = "barca_artifact_stores", self.config
                name = config.artifact_store(self.plugins.names(hook))
                self._artifacts = self.plugins.named(hook, name)(config)
            return self._artifacts

    @property
    def executor(self) -> Executor:
        with self._lock:
            if self._executor is None:
                self._executor = self._new_executor(self.config.executor)
            return self._executor

    def _new_executor(self, name: str) -> Executor:
        return self.plugins.named("barca_executors", name)(self.config)  # type: ignore[no-any-return]

    def executor_for(self, nodes: Iterable[NodeSpec]) -> Executor:
        """A node that exists only in this process has to run here."""
        if any(node.code.in_process for node in nodes) and not self.executor.in_process:
            return self._new_executor(self.config.in_process_executor)
        return self.executor

    @cached_property
    def values(self) -> Values:
        from barca.values import Values

        return Values(self.artifacts, self.plugins, self._formats)

    @cached_property
    def _formats(self) -> list[str]:
        first, last = self.config.first_formats, self.config.last_formats
        others = [n for n in self.plugins.names("barca_serializers") if n not in first + last]
        return first + others + last

    @property
    def outer_path(self) -> list[str]:
        """`sys.path`, beyond the project's own folders."""
        folders = dict.fromkeys(folder or os.getcwd() for folder in sys.path)
        return [folder for folder in folders if folder != self.config.root]

    @cached_property
    def libraries(self) -> list[str]:
        """Prefixes of the files that are not project code."""
        return self.installed.library_paths() + self.plugins.code_paths()

    def world(self, salt: str | None = None) -> World:
        """A fresh look at files, variables and packages, to hold reads against."""
        salt = self.reader.salt if salt is None else salt
        environ = ChainMap({ENV_VARIABLE: self.config.env}, os.environ)
        return World(self.plugins, self.config.root, salt, environ, self.installed.version)

    def close(self) -> None:
        """End the workers, and close the ledger if the kernel opened it."""
        with self._lock:
            if self._executor:
                self._executor.close()
            self._close_ledger()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # The graph

    def graph(self, paths: Sequence[Path] = (), expects_work: bool = False) -> Graph:
        """The current graph of the project, or of some of its files and folders."""
        self.installed.refresh()
        return self._loader.load([self.absolute(path) for path in paths], expects_work)

    def link(
        self, nodes: Sequence[NodeSpec], report: Callable[[UsageError], None]
    ) -> dict[str, NodeSpec]:
        """Indexed nodes as a graph holds them. One whose error `report` lets pass is left out."""
        from barca.linking import link

        return link(nodes, self.plugins, report)

    def sources(self, graph: Graph, nodes: Sequence[NodeSpec]) -> Mapping[str, NodeSource]:
        """By id, the source text of these nodes and of the helpers that they reach."""
        return self._loader.sources(graph, nodes)

    def save_caches(self) -> None:
        """Keep what indexing has found for the next process. Each run does this by itself."""
        self._loader.save()

    def source_files(self, paths: Sequence[Path] = (), suffix: str = ".py") -> list[str]:
        """The files that are looked at for nodes, as absolute paths. None is read."""
        return self._loader.files([self.absolute(path) for path in paths], suffix)

    def absolute(self, path: Path) -> str:
        """A relative path starts at the current folder, if that is in the project."""
        root, here = self.config.root, os.getcwd()
        inside = os.path.join(here, "").startswith(os.path.join(root, ""))
        whole = os.path.abspath(os.path.join(here if inside else root, path))
        return self._loader.canonical(whole)

    # The engine

    def prepare(self, request: Request) -> Plan:
        """Check a request against the current graph. Raises `UsageError`, and changes nothing."""
        if request.command not in _COMMANDS and not request.serve_only:
            raise unknown("command", request.command, _COMMANDS)
        if not request.is_dry and self._executor is None:
            self.plugins.require("barca_executors", self.config.executor)
        graph = request.graph or self.graph(request.paths, expects_work=not request.is_dry)
        if not graph.nodes and not request.targets and request.command == "get":
            raise UsageError(
                f"found no pipeline in {self.config.root}",
                "Import `asset` from `barca` and decorate a function with it, "
                "or run `barca init` for an example.",
            )
        if request.params or request.defer or request.retry_of:
            request = self.control.steer(graph, request)
        # Only now, so that a worker that indexing has started gets ready meanwhile.
        from barca.engine.plan import make_plan
        from barca.engine.stored import StoredResults

        stored = StoredResults(lambda: self.reader, lambda: self.artifacts)
        plan = make_plan(graph, request, self.plugins, stored, self._overrides_in(graph))
        if plan.selection:
            from barca.engine.partitioning.demand import refuse_undeclared_keys

            refuse_undeclared_keys(plan, self.plugins, self.clock())
        self.plugins.hook("barca_check_plan")(kernel=self, plan=plan)
        return plan

    def _overrides_in(self, graph: Graph) -> dict[str, object]:
        by_id = {}
        for target, value in self.overrides.items():
            try:
                by_id[self._python.identify(target, graph)] = value
            except NotFound:  # It may be in a part of the project that this request leaves out.
                if isinstance(target, str):
                    self.graph().find(target)
        return by_id

    def execute(self, request: Request) -> RunReport:
        """Carry out a request. A failed step does not raise: see `RunReport.check`."""
        if request.at is not None:
            return self.control.recall(request)
        if not request.retry_of or request.is_dry:
            return self._execute(request)
        with self.control.turn_to_retry(request):
            return self._execute(request)

    def _execute(self, request: Request) -> RunReport:
        plan = self.prepare(request)
        ledger = self.reader if request.is_dry else self.ledger
        from barca.engine.run import Run

        return Run(self, plan, ledger, self._listeners).execute()

    def context(
        self, sources: Mapping[str, SourceFile], born_after: float = 0.0, salt: str | None = None
    ) -> Context:
        """What a worker needs in order to run code from these sources."""
        from barca.jobs import Context

        environ, path = {**os.environ, ENV_VARIABLE: self.config.env}, self.outer_path
        salt = salt or self.reader.salt
        steady = [f"{name}={value}" for name, value in environ.items() if name not in _SHELL_STATE]
        setup = digest(salt, self.installed.state, *path, *steady)
        return Context(
            token=digest(repr(sources), setup),
            setup=setup,
            born_after=born_after,
            root=self.config.root,
            path=path,
            libraries=self.libraries,
            sources=sources,
            environ=environ,
            salt=salt,
            cache=self.config.cache,
            artifacts=self.artifacts,
            formats=self._formats,
            plugins=self.plugins.table,
            extra_plugins=self.plugins.extra,
            env=self.config.env,
            largest_outputs=self.config.largest_outputs,
            wants_fixed_hashes=bool(born_after) and any(s.makes_sets for s in sources.values()),
        )

    def call(self, graph: Graph, node: NodeSpec | None, call: Call) -> Any:
        """Make a call in a worker, outside any run, and return what it returns."""
        from barca.engine.running.calls import call_and_wait

        context = self.context(graph.origin.sources, graph.origin.imported_at)
        return call_and_wait(self.executor_for([node] if node else []), context, node, call)

    def path_of(self, result: Result) -> str:
        """A real file with a result's bytes, from the current folder if it is under that."""
        from barca.values import Lost

        try:
            path = self.values.path(result.blob)
        except Lost as lost:
            problem = f"the result of {result.node} {lost.problem}"
            raise BarcaError(problem, "Get it again.") from None
        return path.removeprefix(os.path.join(os.getcwd(), ""))

    def subscribe(self, listener: Callable[[Event], None]) -> Callable[[], None]:
        """Hear every event of every run. Returns the function that unsubscribes."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    @cached_property
    def control(self) -> Control:
        return self.plugins.hook("barca_control")(kernel=self)  # type: ignore[no-any-return]

    # The Python interface

    @cached_property
    def _python(self) -> PythonInterface:
        return self.plugins.hook("barca_python_interface")(kernel=self)  # type: ignore[no-any-return]

    def get(self, target: Targets = (), *files: Path, **options: Unpack[RunOptions]) -> Any:
        """Bring assets and sensors up to date, and return their values.

        The options are `refresh`, `refresh_all`, `cascade`, `partition`, `failed`, `batch`,
        `params`, `defer` and `at`.
        """
        return self._python.values("get", target, files, options)

    def run(self, target: Targets, *files: Path, **options: Unpack[RunOptions]) -> Any:
        """Run tasks, and return what they return. The options are those of `get`."""
        return self._python.values("run", target, files, options)

    def plan(self, target: Targets = (), *files: Path, **options: Unpack[RunOptions]) -> Document:
        """What `get` or `run` would do, step by step and why, as `--dry-run` prints it."""
        return self._python.plan(target, files, options)

    def status(self, target: Targets = (), *files: Path) -> Document:
        """Each node's state, and why."""
        return self._python.status(target, files)

    def history(self, limit: int | None = None) -> list[Document]:
        """Past runs, newest first."""
        return self._python.history(limit)

    def stats(self, target: str, *files: Path) -> Document:
        """How often and how long a node has run."""
        return self._python.stats(target, files)

    def tick(self, node: Target, *files: Path) -> RunReport:
        """One tick of a node: bring it and the nodes that follow it up to date."""
        return self._python.tick(node, files)

    def retry(self, run_id: str | None = None) -> Any:
        """Run what a run left undone, and return what its `get` or `run` would have."""
        return self._python.retry(run_id)

    def compare(self, target: Target, **options: Unpack[CompareOptions]) -> Document:
        """A node's results side by side. The options are `partition` and `limit`."""
        return self.control.compare(*self._python.locate(target), **options)

    def pin(self, target: Target, **options: Unpack[PinOptions]) -> Document:
        """Hold an asset at the results that it had in the run `at`, or at those that it has.

        This and the next three take `partition`, `reason` and `dry_run`.
        """
        return self.control.pin(*self._python.locate(target), **options)

    def unpin(self, target: Target, **options: Unpack[ChangeOptions]) -> Document:
        return self.control.unpin(*self._python.locate(target), **options)

    def accept(self, target: Target, **options: Unpack[AcceptOptions]) -> Document:
        """Keep a node's results through an edit, or with `from_id`, through a move or a rename."""
        return self.control.accept(*self._python.locate(target), **options)

    def forget(self, target: Target, **options: Unpack[ChangeOptions]) -> Document:
        """Drop all of a node's results."""
        return self.control.forget(*self._python.locate(target), **options)
