"""What passes between the engine and an executor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from barca.model import NodeSpec, Record, Sources
from barca.records import Blob, Read

# (ticket, key values, arguments). For a step, an argument is (parameter, mode, payload), and the
# payload is a blob, a list of blobs (collect), (blob, key) (a dict's entry) or None (ordering).
Job = tuple[int, tuple[Any, ...], Sequence[Any]]
PREVIOUS = "previous"

OK = "ok"
FAILED = "failed"
LOST = "lost"  # An input could not be loaded; `value` is its digest.
RETURNED = "returned"  # Not started. The engine sends it again.
INSIDE_STEP = "BARCA_INSIDE_STEP"  # Set in workers, and so in any command that a step starts.


class Context(Record):
    """All that a worker needs to know about the project."""

    token: str  # Workers that ran under another token must not be used.
    born_after: float  # Nor those started before this `time.monotonic()`.
    root: str
    path: list[str]  # The caller's `sys.path`.
    libraries: list[str]  # Prefixes of files that are not project code.
    sources: Sources
    environ: dict[str, str]
    salt: str
    cache: str | None  # A folder for bytecode.
    artifacts: Any  # The `ArtifactStore`.
    plugins: list[dict[str, Any]]
    extra_plugins: list[Any]


class Batch(Record):
    """Jobs of one node, run in order by one worker."""

    run_id: str
    node: NodeSpec | None
    jobs: list[Job]
    # Instead of the node's function: `module:function`, called with (runtime, node, *arguments).
    call: str = ""
    # Only for an executor that `takes_riders`. By ticket, the jobs that are another node's: its
    # fields, and whether the job needs the one before it, whose result its `PREVIOUS` arguments are.
    riders: Mapping[int, tuple[dict[str, Any], bool]] = {}
    needs_permits = False  # See `barca.worker.process.Permits`.
    # By node and parameter: the file that made an input, if that is not the node's own.
    homes: Mapping[tuple[str, str], str] = {}

    def flatten(self) -> dict[str, Any]:
        """As plain data, which pickles several times faster than objects do."""
        return {**vars(self), "node": self.node and vars(self.node)}

    @classmethod
    def unflatten(cls, fields: dict[str, Any]) -> Batch:
        return cls.of({**fields, "node": fields["node"] and NodeSpec.of(fields["node"])})

    @property
    def weight(self) -> int:
        return self.node.weight if self.node else 1

    @property
    def timeout(self) -> float | None:
        return self.node.timeout_seconds if self.node and not self.call else None


class Outcome(Record):
    """How one job ended."""

    ticket: int
    status: str = OK
    blob: Blob
    content: str = ""  # The value's own version, where that is not the blob's digest.
    reads: Sequence[Read] = ()
    value: Any = None  # What a call returned.
    error: str = ""
    traceback: str = ""
    remediation: str = ""
    code: int = 1  # The exit code that the failure calls for.
    started: float = 0.0
    elapsed: float = 0.0


class Output(Record):
    """Bytes that a job wrote to "stdout" or "stderr"."""

    ticket: int
    stream: str
    data: bytes


class Chunking:
    """How many like jobs to send at once: one at first, and more as they prove to be quick."""

    def __init__(self) -> None:
        self.count = 0
        self.typical = 0.0

    def took(self, seconds: float) -> None:
        self.count += 1
        self.typical += (min(seconds, 1.0) - self.typical) / min(self.count, 8)

    def next(self, waiting: int, workers: int) -> int:
        in_flight = 2048 // workers  # Each holds a claim, and a database has only so many locks.
        affordable = int(0.01 / (self.typical + 1e-9))
        return max(1, min(affordable, 2 * self.count, 256, in_flight, waiting // workers))
