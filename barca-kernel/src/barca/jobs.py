"""What passes between the engine, an executor and the step runtime."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Protocol

from barca.errors import BarcaError, StepFailed, StorageError, UsageError
from barca.plugins import Plugins
from barca.tuples import NamedTuple

if TYPE_CHECKING:
    from barca.keys import KeyValue
    from barca.model import NodeSpec, SourceFile
    from barca.plugins import PluginEntry
    from barca.records import Blob, Json, Read, Write
    from barca.values import ArtifactStore, Values

INSIDE_STEP = "BARCA_INSIDE_STEP"  # Set in workers, and so in any command that a step starts.
# Set in a step that holds slots of named limits, so that a `barca` command which it starts can use
# those and not wait for them. It is JSON that names each slot, by project root and limit.
HELD_LIMITS = "BARCA_HELD_LIMITS"
# The streams of `Host.report`.
SECRET = "secret"  # Each item has values that are to be masked, with NULs between them.
# The inode and the path of a pipe on which a step's children write such values.
SECRETS_PIPE = "BARCA_SECRETS_PIPE"
PROGRESS = "progress"  # Each is JSON for `[done, total]`.


class Context(NamedTuple):
    """All that a worker needs to know about the project. It pickles."""

    token: str  # A worker that has run under another token must not be used.
    born_after: float  # Nor one that was given its project before this `time.monotonic()`.
    root: str
    path: Sequence[str]  # The caller's `sys.path`.
    libraries: Sequence[str]  # Prefixes of the files that are not project code.
    sources: Mapping[str, SourceFile]
    environ: Mapping[str, str]
    salt: str
    cache: str | None  # A folder for files that only save time.
    artifacts: ArtifactStore
    formats: Sequence[str]  # The serializers, in the order in which they are offered a value.
    plugins: Sequence[PluginEntry]
    extra_plugins: Sequence[object]
    env: str = "default"
    # As `token`, but without the sources. See `Templates.adopt`.
    setup: str = ""
    largest_outputs: int = 10**9  # In bytes: past this, no copy of a step's outputs is kept.
    # Generated nodes may depend on a set's order, so all workers need one `PYTHONHASHSEED`.
    wants_fixed_hashes: bool = False
    # The executor may yet fail a step for what it read or wrote, so no job follows such a step.
    is_vetted: bool = False


class Form(StrEnum):
    """What a step gets for one parameter."""

    NOTHING = "nothing"  # None.
    VALUE = "value"  # The value of the one blob.
    LIST = "list"  # The values of all blobs.
    BY_KEY = "by_key"  # The same, in a dict by `keys`.
    ITEM = "item"  # The item of the one blob's dict that the one key names.
    PREVIOUS_JOB = "previous_job"  # The value that the job before it in the batch gave.


class Argument(NamedTuple):
    parameter: str
    form: Form
    blobs: Sequence[Blob] = ()
    keys: Sequence[KeyValue | tuple[KeyValue, ...]] = ()
    producer: str = ""  # The file of the node that made it, if that is not the step's own file.
    dimensions: Sequence[str] = ()  # Those that `keys` are in.
    # For a batched step, whose call joins the arguments of its keys: the key of the blobs in the
    # input's other dimensions. It is None if every key of the call gets the same.
    others: Mapping[str, KeyValue] | None = None


class Call(NamedTuple):
    """Work that is not a step. `module:function` is given (runtime, node, *arguments)."""

    function: str
    arguments: Sequence[object] = ()
    imports: bool = False  # It is going to import its node's file; or with no node, the project.
    wants_libraries: bool = False  # Those that the file imports are worth loading, even if not.


def _do_nothing(runtime: StepRuntime, node: NodeSpec) -> None:
    """The function of a call that only gets a worker ready."""


class Job(NamedTuple):
    """One attempt at one step, or one call."""

    ticket: int  # Names it in outcomes and output.
    node: NodeSpec | None  # Without its inputs and keys. Only a call may have none.
    key: tuple[KeyValue, ...] = ()  # Its key in each dimension.
    arguments: Sequence[Argument] = ()
    follows: bool = False  # It is to run only if the job before it has succeeded.
    call: Call | None = None
    attempt: int = 1

    def after(self, blob: Blob) -> Job:
        """One that `follows`, with the value that the job before it gave."""
        arguments = [
            Argument(a.parameter, Form.VALUE, (blob,), (), a.producer)
            if a.form is Form.PREVIOUS_JOB
            else a
            for a in self.arguments
        ]
        return Job(self.ticket, self.node, self.key, arguments, False, None, self.attempt)


class Batch(NamedTuple):
    """Jobs for one worker, in order. They all have the same weight and timeout."""

    run_id: str
    jobs: Sequence[Job]
    in_one_call: bool = False  # The node's function is called once, with all of the jobs' keys.

    @property
    def weight(self) -> int:
        node = self.jobs[0].node
        return node.options.weight if node else 1

    @property
    def timeout(self) -> float | None:
        """For each job, from `Host.on_start`."""
        first = self.jobs[0]
        return first.node.options.timeout_seconds if first.node and not first.call else None


class JobStatus(StrEnum):
    OK = "ok"
    FAILED = "failed"
    LOST = "lost"  # An input could not be loaded. The failure has its digest.
    RETURNED = "returned"  # It was not started, and the engine sends it again.


class Retry(NamedTuple):
    """What a step has asked for, in place of its node's `retries`."""

    seconds: float = 0.0
    at_most: int = 0  # How often it may ask. With 0, it is not to be tried again at all.


class Failure(NamedTuple):
    error: str
    remediation: str = ""
    traceback: str = ""
    code: int = StepFailed.code  # The exit code that it calls for.
    digest: str = ""
    retry: Retry | None = None

    @classmethod
    def of(cls, error: BarcaError) -> Failure:
        return cls(error.error, error.remediation, code=error.code)

    @property
    def error_type(self) -> type[BarcaError]:
        return {UsageError.code: UsageError, StorageError.code: StorageError}.get(
            self.code, StepFailed
        )


class Outcome(NamedTuple):
    """How one job ended."""

    ticket: int
    status: JobStatus = JobStatus.OK
    blob: Blob | None = None  # What a step returned.
    content: str = ""  # A digest of that value, where equal values may have different bytes.
    reads: Sequence[Read] = ()
    writes: Sequence[Write] = ()
    value: Any = None  # What a call returned.
    failure: Failure | None = None
    started: float = 0.0
    elapsed: float = 0.0
    notes: Mapping[str, Json] | None = None  # What the step wants kept with its result.
    import_seconds: float = 0.0  # Spent on importing its file, before `started`.


class Output(NamedTuple):
    """Bytes that a job wrote to "stdout" or "stderr", or gave to `Host.report`."""

    ticket: int
    stream: str
    data: bytes


class Host(NamedTuple):
    """What an executor offers the step runtime in one process."""

    # Nothing of the caller's lives in this process, so steps may change it for good.
    owns_process: bool = False
    runs_live_nodes: bool = False  # Its nodes are the caller's own functions, as in a notebook.
    # Runs the branches of `parallel()` elsewhere. Without it they run here, in turn.
    fan_out: Callable[[Batch], Sequence[Outcome]] | None = None
    on_start: Callable[[], None] | None = None  # A step's imports are done, and its time starts.
    on_failure: Callable[[BaseException], None] | None = None  # Its frames are still there.
    # Makes an `Output` of a stream's name and bytes, ahead of all that the job prints afterwards.
    report: Callable[[str, bytes], None] | None = None
    is_quick_to_replace: bool = False  # A new process is cheap, so none is kept across an edit.


class Attempt:
    """The job that is running in this process, as `barca.context` and `barca.secret` need it."""

    __slots__ = ("host", "job", "notes", "reported_at", "run_id")

    def __init__(self, run_id: str, job: Job, host: Host) -> None:
        self.run_id, self.job, self.host = run_id, job, host
        self.notes: dict[str, object] = {}
        self.reported_at = 0.0  # When it last told its progress.


attempt: Attempt | None = None  # The step runtime sets it.
secrets: set[str] = set()  # The values that `barca.secret` has given out in this process.


class Preparation(StrEnum):
    """What `Templates.prepare` asks of an executor."""

    FORK = "fork"  # Go on in a fork. This process stays as it is, for when that can do no more.
    GO_BACK = "go_back"  # End this process, and give the batch to the one that it is a fork of.


class Lesson(NamedTuple):
    """What a process has found out that would save its parent's next fork some time."""

    modules: Sequence[str] = ()  # The library modules that it has had to import.
    has_watched_system_calls: bool = False
    forbids_importing_ahead: bool = False


class Templates(Protocol):
    """Lets an executor fork a process that is ready, where it would have to start a new one."""

    def prepare(self, batch: Batch) -> Iterator[Preparation]:
        """Import what the first job needs. Call it between `can_run` and `run`."""

    def lesson(self) -> Lesson:
        """Ask a fork for it as it ends."""

    def learn(self, lesson: Lesson) -> None: ...

    def adopt(self, context: Context) -> bool:
        """Go over to other sources with the same `setup`. False if this process is of no more use."""


class StepRuntime(Protocol):
    """Runs jobs in one process, one at a time. `barca.jobs.open_runtime` gives one."""

    @property
    def context(self) -> Context: ...

    @property
    def plugins(self) -> Plugins: ...

    @property
    def values(self) -> Values: ...

    @property
    def templates(self) -> Templates | None: ...

    @property
    def is_reusable(self) -> bool:
        """False once a job has left something in this process that could affect another."""

    def can_run(self, batch: Batch) -> bool:
        """Whether this process would give what a new one would. A new runtime always can."""

    def run(self, batch: Batch) -> Iterator[Outcome]:
        """An outcome for each job, in order. A job starts only when its outcome is asked for."""

    def load(self, node: NodeSpec | None, blob: Blob) -> Any:
        """For a `Call`: the value of one of a node's results."""

    def version_of(self, node: NodeSpec, value: object) -> str:
        """A digest that is equal for equal values, in any process."""

    def with_options(
        self, node: NodeSpec, function: Callable[[Mapping[str, Any]], object]
    ) -> Outcome | UsageError:
        """Import a node, and call the function with its decorator's options to get the `value`."""

    def close(self) -> None:
        """Put the process back as it was, or in one that it owns, finish the project's work."""


def open_runtime(context: Context, host: Host) -> StepRuntime:
    """Make this process ready to run the project's jobs, until the runtime is closed."""
    plugins = Plugins(context.plugins, context.extra_plugins)
    runtime: StepRuntime | None = plugins.hook("barca_step_runtime")(
        context=context, host=host, plugins=plugins
    )
    if runtime is None:
        raise BarcaError("no plugin can run steps", "Enable the 'builtin' plugin.")
    return runtime


class BatchSizer:
    """How many like jobs to send at once: one at first, and more as they prove to be quick."""

    def __init__(self) -> None:
        self._seen = 0
        self._typical_seconds = 0.0

    def took(self, seconds: float) -> None:
        self._seen += 1
        self._typical_seconds += (min(seconds, 1.0) - self._typical_seconds) / min(self._seen, 8)

    def next(self, waiting: int, workers: int) -> int:
        in_flight = 2048 // workers  # Each holds a lease, and a database has only so many locks.
        affordable = int(0.02 / (self._typical_seconds + 1e-9))
        return max(1, min(affordable, 2 * self._seen, 256, in_flight, waiting // workers))
