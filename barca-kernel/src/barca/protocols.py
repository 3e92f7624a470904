"""The parts that plugins supply. `barca.testing` has contract suites for them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, runtime_checkable

from barca.jobs import StepRuntime as StepRuntime
from barca.model import NodeSource as NodeSource
from barca.records import Effects as Effects
from barca.records import RunFilter, StateStore
from barca.tuples import NamedTuple
from barca.values import ArtifactStore as ArtifactStore
from barca.values import Serializer as Serializer

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace
    from contextlib import AbstractContextManager

    from barca.config import Config
    from barca.errors import UsageError
    from barca.jobs import Batch, Call, Context, Failure, Outcome, Output
    from barca.keys import SelectionText
    from barca.maintenance import Contents, Removal
    from barca.model import Graph, NodeSpec, SourceFile
    from barca.observe import StrPath
    from barca.plugins import Plugins
    from barca.reads import World
    from barca.records import (
        Changes,
        Definition,
        Json,
        LogBlock,
        Read,
        Result,
        RunRecord,
        StateTable,
        StepId,
        StepRecord,
    )
    from barca.runs import Cause, NodeReport, Plan, Request, RunReport
    from barca.values import Artifact

T = TypeVar("T")
_Kernel = TypeVar("_Kernel", contravariant=True)  # `barca.Kernel`, which is made of these parts.
_EVERY_RUN = RunFilter()


# Indexing


class GraphLoader(Protocol):
    """It may be called from several threads. `paths` are absolute; none means the whole project."""

    def load(self, paths: Sequence[str], expects_work: bool) -> Graph: ...
    def files(self, paths: Sequence[str], suffix: str) -> list[str]:
        """The files with this ending that are looked at for nodes."""

    def canonical(self, path: str) -> str:
        """The one path by which it knows a file or a folder."""

    def sources(self, graph: Graph, nodes: Sequence[NodeSpec]) -> Mapping[str, NodeSource]: ...
    def save(self) -> None:
        """Write its caches. That is a step of its own, so that a refused command writes nothing."""


class Project(Protocol):
    """What an indexer is given. The graph is cached until an answer from here would differ."""

    @property
    def config(self) -> Config: ...
    @property
    def plugins(self) -> Plugins: ...
    @property
    def root(self) -> str: ...
    @property
    def is_narrowed(self) -> bool:
        """Whether a command has named only some files and folders."""

    @property
    def outer_path(self) -> Sequence[str]:
        """`sys.path`, beyond the project's own folders."""

    @property
    def libraries(self) -> Sequence[str]:
        """Prefixes of the files that are not project code."""

    @property
    def kind_decorators(self) -> Mapping[str, bool]:
        """The decorator of each installed node kind, and whether the kind gates."""

    files: list[str]  # The pipeline files, from the root. An indexer adds its own.
    sources: dict[str, SourceFile]  # The code that workers are to run. The same goes for these.
    reads: list[Read]  # What importing the project has read.
    facts: dict[str, Json]  # They go to `Origin.facts`.
    memo: dict[str, object]  # For an indexer to keep what `barca_sources` will need.

    def find(self, suffix: str, everywhere: bool = False) -> list[str]:
        """The absolute paths of the files with this ending that discovery gives."""

    def read(self, path: str) -> bytes:
        """The content of a file, by its absolute path."""

    def exists(self, path: str) -> bool: ...

    def report(self, error: UsageError) -> None:
        """Raise the error, or under `barca serve` note it, so that the other nodes can go on."""

    def expect_work(self, warm_up: Call) -> None:
        """If steps are likely to run after this, have the executor get ready meanwhile."""

    def call(self, call: Call) -> Any:
        """Make a call in a new worker, which may import `sources`. The graph is then not cached."""

    def recall(self, name: str) -> Any:
        """Plain data that `remember` was given under this name, or None."""

    def remember(self, name: str, value: object) -> None: ...


# The ledger


class ResultStore(Protocol):
    def revision(self) -> int:
        """A number that goes up by one with each commit that changes a current result or a pin."""

    def current(self, nodes: Sequence[str], keys: Sequence[str] | None = None) -> list[Result]:
        """The current result of each step of these nodes: the one last computed or served."""

    def pinned(self) -> list[Result]:
        """Every pinned result. A pin is served in place of its step's current result."""

    def results(
        self, node: str, cache_keys: Sequence[str], most_each: int | None = None
    ) -> list[Result]:
        """The results with these cache keys, newest first, and at most so many for each."""

    def history(self, node: str, key: str | None = None, limit: int = 100) -> list[Result]:
        """A node's results, trials included, newest first."""

    def has_results(self, node: str) -> bool:
        """Whether any of its steps has a current result."""


class DefinitionStore(Protocol):
    def lineages(self) -> dict[str, tuple[str, str]]:
        """The latest definition hash and location of every node that was ever recorded."""

    def definitions(self, node: str) -> list[Definition]:
        """A node's snapshots, newest first."""


class RunStore(Protocol):
    def runs(
        self, matching: RunFilter = _EVERY_RUN, limit: int | None = None, offset: int = 0
    ) -> list[RunRecord]:
        """Newest first."""

    def count_runs(self, matching: RunFilter = _EVERY_RUN) -> int: ...

    def steps_of_run(
        self, run_id: str, limit: int | None = None, after: int | None = None
    ) -> list[StepRecord]:
        """Failures first, then in order. With `after`, those whose `seq` is above it, in order."""

    def steps_of_node(self, node: str, limit: int | None = None) -> list[StepRecord]:
        """Newest first."""

    def logs(self, run_id: str, after: int = -1, limit: int | None = None) -> list[LogBlock]:
        """The blocks whose `seq` is above `after`, in order."""


class Leases(Protocol):
    """Names that one holder at a time can have. A lease ends with its holder's process."""

    def acquire(self, names: Sequence[str]) -> list[bool]:
        """Take the names that nobody holds, this ledger's other threads included. Never wait."""

    def release(self, names: Iterable[str]) -> None: ...

    def is_attached(self) -> bool:
        """False once the store was deleted, replaced or disconnected, and so its leases are gone.

        Runs ask often, and then stop. The kernel opens the store again for the next one.
        """


class Maintenance(Protocol):
    """What `gc`, `doctor`, `backup` and `restore` need. Runs go on meanwhile."""

    def contents(self, exclusive: bool = False) -> AbstractContextManager[Contents]:
        """All that the ledger holds at one moment, to be read before the block ends.

        With `exclusive`, nobody else can change it until then. This thread may ask it anything,
        and may end the block with one call of `remove` or `replace`. A `commit` before `remove` is
        part of the same transaction.
        """

    def remove(self, removal: Removal) -> None:
        """All of it or none. A result goes even if it is current or pinned.

        Its step then has no such result, its node has no summary, and the revision goes up by one.
        """

    def replace(self, contents: Contents) -> None:
        """Hold exactly this from now on, or fail and change nothing. Leases stay as they are."""

    def size(self) -> int:
        """The bytes that it takes up, or 0 if that is not known."""

    def check(self) -> None:
        """Look for damage that reading would not show, and raise `StorageError` if there is any."""

    def compact(self) -> None:
        """Give back the space of what was removed."""


class Ledger(ResultStore, DefinitionStore, RunStore, StateStore, Leases, Maintenance, Protocol):
    """All of the above, in one store. It is called from several threads at once."""

    salt: str  # Random; it hides the values of environment variables. `revision` brings it up to date.

    def commit(self, changes: Changes) -> int:
        """Apply all of the changes or none, and return the revision before them.

        Applying the same changes twice does no harm, so an interrupted commit can be retried.
        """

    def close(self) -> None: ...


# Values


@runtime_checkable
class RemoteStore(Protocol):
    """What an artifact store on another machine offers as well."""

    def options_for(self, url: str) -> Mapping[str, Any]:
        """Its fsspec options, if they fit that URL too."""

    def redact(self, text: str) -> str:
        """The text without its credentials."""

    def cached_in(self, folder: str) -> ArtifactStore:
        """The same store, with its local copies in another folder."""


class Export(Protocol):
    """One key's result, and the sink that it is to go to."""

    artifact: Artifact
    target: str  # Its file, or with a trailing "/" its folder. It may be a URL.
    dataset: str  # The folder of the whole dataset, or "".
    format: str  # A serializer's name or "jsonl"; "" if neither the sink nor its extension says.
    options: dict[str, Any]  # `partition_by`, `rows_per_file` and `escape_formulas`.
    dimensions: Sequence[str]  # These are in a dataset's path, and so not in its files.
    written: list[str]  # What `file` and `folder` have put in place.

    def file(self, target: str) -> AbstractContextManager[str]:
        """Yield a local path to write, which then takes the place of `target` in one step."""

    def folder(self) -> AbstractContextManager[str]:
        """Yield a local folder to fill. Its files take the place of this key's in the dataset."""


# Running steps


class Executor(Protocol):
    """Runs batches, for any number of sessions at once."""

    @property
    def size(self) -> int:
        """How many batches can run at a time."""

    @property
    def in_process(self) -> bool:
        """Whether steps run in the calling process."""

    @property
    def mixes_nodes(self) -> bool:
        """Whether one batch may hold the jobs of several nodes."""

    def prepare(self, warm_up: Call) -> None:
        """A hint that steps will run soon.

        An idle worker may call `warm_up`, with its arguments alone, and go through the iterator
        that it returns for as long as there is nothing else to do.
        """

    def open(self, context: Context) -> Session: ...

    def close(self) -> None: ...


class Session(Protocol):
    """One run's use of an executor, from one thread."""

    def has_room(self, weight: int) -> bool:
        """Whether a batch of this weight can start now. True holds until `submit` or `poll`."""

    def submit(self, batch: Batch) -> None: ...

    def poll(self, timeout: float) -> list[Outcome | Output]:
        """Wait for news. Every job gets one `Outcome`, after all of its `Output`."""

    def close(self) -> None:
        """End the jobs that are still running, and their child processes."""


# Taking part in a run


class State(StateStore, Protocol):
    """The ledger's state tables with one run's own changes, which are committed with its results."""

    def put(self, table: StateTable[T], key: str, entry: T | None) -> None: ...


class RunContext(Protocol):
    """What a run offers the plugins that take part in it. All of it is for the run's own thread."""

    @property
    def run_id(self) -> str: ...
    @property
    def plan(self) -> Plan: ...
    @property
    def config(self) -> Config: ...
    @property
    def ledger(self) -> Ledger: ...
    @property
    def state(self) -> State: ...
    @property
    def world(self) -> World: ...
    @property
    def artifacts(self) -> ArtifactStore: ...
    @property
    def is_busy(self) -> bool:
        """Whether any job is running."""

    @property
    def now(self) -> Callable[[], float]:
        """The kernel's clock."""

    def warn(self, kind: str, node: str, message: str) -> None:
        """A run keeps one warning of a kind for each node."""

    def call(self, step: StepId, call: Call, then: Callable[[Outcome], None], /) -> None:
        """Have a worker make a call, which may load that step's result and may write files."""

    def fail(self, step: StepId, failure: Failure, /) -> None:
        """Fail the run for something that followed a step. Its result stands."""


class Followup(Protocol):
    """Work that follows a node's steps, and that its consumers wait for. Sinks are written so."""

    def concerns(self, node: NodeSpec) -> bool: ...

    def start(self, node: NodeReport, done: Callable[[], None]) -> None:
        """Its steps are all settled. Call `done` once, now or from `RunContext.call`'s `then`."""


class Admission(Protocol):
    """Makes batches wait for something other than a free worker. Other nodes pass those that wait."""

    def admit(self, node: NodeSpec) -> bool:
        """Whether a batch of this node may start now. It is asked again until it says yes."""

    def release(self, node: NodeSpec) -> None:
        """A batch that it admitted has ended."""

    def concerns(self, node: NodeSpec) -> bool: ...

    def close(self) -> None:
        """The run has ended: give up all that is still held."""


class Wanted(NamedTuple):
    """A step that has no result to be served."""

    cache_key: str
    basis: str
    cache_key_with: Callable[[Callable[[str], str]], str]  # Given other digests of variables.
    takes_any: bool  # It is pinned, so a stale result will do.
    takes_trials: bool


class Fallback(Protocol):
    """Results from elsewhere, for one run."""

    def find(
        self,
        node: NodeSpec,
        wanted: Mapping[str, Wanted],
        stands: Callable[[Result], bool],
        is_kept: bool,
    ) -> Mapping[str, Result]:
        """By key, as this ledger would have them. With `is_kept`, their files are here too."""

    def close(self) -> None: ...


class Tracker(Protocol):
    """Judges, for one run, what steps have read and written."""

    def problems(self, node: NodeSpec, result: Result) -> Iterator[Cause]:
        """Each reason why the result no longer stands."""

    def summarize(
        self, node: NodeSpec, results: Sequence[Result], earlier: Sequence[Read]
    ) -> Sequence[Read] | None:
        """Reads that stand for these results and an earlier summary; None if each needs a check."""

    def summary_holds(self, node: NodeSpec, reads: Sequence[Read]) -> bool: ...

    def has_to_put_back(self, result: Result) -> bool:
        """The result is about to be served. Whether anything that its step wrote is out of place."""

    def put_back(self, result: Result) -> str:
        """The step's lease is held now. Returns why it could not be done, or ""."""

    def before_attempts(self, steps: Mapping[StepId, Result | None]) -> bool:
        """These steps, with these current results, start when it returns.

        False says that a step above them has to run first, and the run is to decide all again.
        """

    def record(self, step: StepId, outcome: Outcome, overlapped: bool) -> Effects:
        """Take in an attempt, even a failed one. `overlapped` says that other jobs ran beside it."""

    def overtaken(self) -> Collection[StepId]:
        """Every step is settled. These have to be decided again, for what was written since."""

    def commit(self) -> None:
        """The run's results are about to be committed."""

    def close(self) -> None: ...

    def advice(self, current: Result) -> str:
        """A remedy for a failed attempt at a step that has this result, if it knows one."""

    def world_changed(self) -> None:
        """A job has run, and may have written anything."""


# Interfaces


class Command(Protocol[_Kernel]):
    help: str

    def configure(self, parser: ArgumentParser) -> None:
        """Add arguments. `--json`, `--pretty`, `--env`, `--store` and the like are there."""

    def run(self, kernel: _Kernel, arguments: Namespace) -> int:
        """Return the exit code, or raise `BarcaError`. `arguments.json` says how to print."""


class Control(Protocol):
    """Parameters, retries, deferring, and going back. `docs/control.md` has the options."""

    def steer(self, graph: Graph, request: Request) -> Request:
        """Check `params`, `defer` and `retry_of`, and give the request its `steering`."""

    def turn_to_retry(self, request: Request) -> AbstractContextManager[None]:
        """Wait for any other retry of the same run, since both would find the same work undone."""

    def fallback(self, run: RunContext) -> Fallback: ...
    def retry_request(self, run_id: str | None = None, again: bool = False) -> Request:
        """For what a run left undone. With `again`, for all of it."""

    def recall(self, request: Request) -> RunReport:
        """Carry out a request that has `at`."""

    def results_at(
        self, id: str, run_id: str, partition: SelectionText = None
    ) -> dict[str, Result]:
        """By key, the results of a node that a run had."""

    def parameters(self, graph: Graph, name: str) -> list[dict[str, Any]]: ...
    def compare(
        self, graph: Graph, name: str, partition: SelectionText = None, limit: int = 10
    ) -> dict[str, Any]: ...
    def pin(
        self, graph: Graph, name: str, at: str | None = None, **options: Any
    ) -> dict[str, Any]: ...
    def unpin(self, graph: Graph, name: str, **options: Any) -> dict[str, Any]: ...
    def accept(
        self, graph: Graph, name: str, from_id: str | None = None, **options: Any
    ) -> dict[str, Any]: ...
    def forget(self, graph: Graph, name: str, **options: Any) -> dict[str, Any]: ...


class PythonInterface(Protocol):
    """What is behind the methods of `Kernel` that take functions and give values or documents."""

    def values(
        self, command: str, target: Any, files: Sequence[StrPath], options: Mapping[str, Any]
    ) -> Any: ...
    def plan(
        self, target: Any, files: Sequence[StrPath], options: Mapping[str, Any]
    ) -> dict[str, Any]: ...
    def status(self, target: Any, files: Sequence[StrPath]) -> dict[str, Any]: ...
    def history(self, limit: int | None) -> list[dict[str, Any]]: ...
    def stats(self, target: str, files: Sequence[StrPath]) -> dict[str, Any]: ...
    def tick(self, target: Any, files: Sequence[StrPath]) -> RunReport: ...
    def retry(self, run_id: str | None) -> Any: ...
    def locate(self, target: Any) -> tuple[Graph, str]:
        """A graph that has the node, and its name there."""

    def identify(self, target: Any, graph: Graph) -> str:
        """The id of the node that a name or a function stands for."""
