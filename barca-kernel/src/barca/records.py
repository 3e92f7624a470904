"""What the ledger keeps: results, runs, logs, definitions, and small typed state."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

from barca.tuples import NamedTuple

Json: TypeAlias = "bool | int | float | str | Sequence[Json] | Mapping[str, Json] | None"

T = TypeVar("T")


def storable(text: str) -> str:
    """No database takes a NUL or a lone surrogate as text."""
    if text.isprintable():
        return text
    return text.replace("\0", "\ufffd").encode(errors="backslashreplace").decode()


class StepId(NamedTuple):
    node: str
    key: str = ""  # A key's id, as `barca.keys` makes it; "" for an unpartitioned node.


class Blob(NamedTuple):
    """A stored value. A small one travels with its bytes, and a large one is an artifact."""

    format: str
    digest: str
    size: int
    data: bytes | None = None

    @property
    def artifact(self) -> str:
        """Its name in the artifact store."""
        return f"{self.digest}.{self.format}"


class Read(NamedTuple):
    """Something that a step took from outside. Its kind says what the other fields mean."""

    kind: str
    name: str
    fingerprint: str = ""
    detail: Json = None


class Write(NamedTuple):
    """Something that a step left outside. Its kind says what the other fields mean."""

    kind: str
    name: str
    fingerprint: str = ""
    detail: Json = None
    artifact: str = ""  # A copy of it, which the artifact store keeps as long as the result.


class Effects(NamedTuple):
    """An attempt's reads and writes, as they are kept with its result."""

    reads_json: str = ""
    writes_json: str = ""
    version: str = ""  # A digest of the reads that count in the result's version.
    content: Sequence[str] = ()  # What stands beside the value's bytes, even under `cutoff=True`.


class Result(NamedTuple):
    """What one step gave, once. `(node, cache_key, uid)` identifies it, and it never changes."""

    node: str
    key: str
    cache_key: str  # A digest of its definition, its key, and its inputs' versions.
    uid: int  # Grows with each result of a step.
    definition: str
    basis: str  # The start of each variable's and input's version, to say which one changed.
    version: str  # What its consumers' cache keys cover.
    content: str  # What they cover instead under `cutoff=True`.
    blob: Blob
    created: float
    run_id: str
    # These stay text until someone asks, since many keys have the same. "" stands for none.
    reads_json: str = ""
    writes_json: str = ""
    params_json: str = ""  # A result that has parameter values is a trial, and is never current.
    notes_json: str = ""

    @property
    def notes(self) -> dict[str, Json]:
        return dict(json.loads(self.notes_json or "{}"))

    @property
    def reads(self) -> list[Read]:
        return [Read(*fields) for fields in json.loads(self.reads_json or "[]")]

    @property
    def writes(self) -> list[Write]:
        return [Write(*fields) for fields in json.loads(self.writes_json or "[]")]


class RunStatus(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCESS = "success"
    FAILED = "failed"  # A step failed, or was blocked.
    ERROR = "error"  # Barca or its storage did.
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"  # Its process died.


class StepStatus(StrEnum):
    """The status that stands for several steps is the one that comes last here."""

    CACHED = "cached"
    RAN = "ran"
    UNKNOWN = "unknown"  # In a forecast: that depends on a value that is not there yet.
    PENDING = "pending"  # In a forecast: it would run.
    BLOCKED = "blocked"  # It, or something above it, is pinned and has no result.
    SKIPPED = "skipped"  # Something above it failed.
    FAILED = "failed"


class StepInProgress(NamedTuple):
    """A step that had started and not ended when its run's record was last written."""

    node: str
    key: str
    started: float
    elapsed: float
    done: float | None = None  # As it last told `progress`.
    total: float | None = None


class RunRecord(NamedTuple):
    """A run. Its later record replaces its earlier one, and its counts grow as it goes."""

    run_id: str
    command: str
    target: str | None  # The names that were asked for, joined by commas.
    job: str  # Their ids, or "all".
    status: RunStatus
    triggered_by: str
    started: float
    elapsed: float | None = None
    steps_total: int | None = None
    steps_executed: int | None = None
    steps_cached: int | None = None
    attempts: int | None = None
    error: str | None = None
    failed_node: str | None = None
    detail: Mapping[str, Json] = {}

    @property
    def lease(self) -> str:
        """Held for as long as the run goes on. If it is free, the run's process has died."""
        return f"run {self.run_id}"

    @property
    def in_progress(self) -> list[StepInProgress]:
        """The first of its steps that are running, or that were when it was stopped."""
        steps: Any = self.detail.get("in_progress", ())
        return list(map(StepInProgress._make, steps))


class RunFilter(NamedTuple):
    """A run matches if each of its fields is among those given. None allows any."""

    run_id: Sequence[str] | None = None
    command: Sequence[str] | None = None
    job: Sequence[str] | None = None
    status: Sequence[str] | None = None
    triggered_by: Sequence[str] | None = None
    since: float | None = None  # It started then or later.
    text: str | None = None  # It is in its `job`, its `error` or a failed node's id, in any case.

    def allows(self, run: RunRecord) -> bool:
        texts = run.job, run.error or "", run.failed_node or "", str(run.detail.get("failed", ""))
        if self.text is not None and not any(self.text.lower() in t.lower() for t in texts):
            return False
        fields = run.run_id, run.command, run.job, run.status, run.triggered_by
        return (self.since is None or run.started >= self.since) and all(
            wanted is None or field in wanted
            for field, wanted in zip(fields, self[:-2], strict=True)
        )


class StepRecord(NamedTuple):
    """A step that was not served from the cache. `(run_id, seq)` identifies it."""

    run_id: str
    seq: int  # Orders a run's steps and log blocks together.
    node: str
    key: str
    status: StepStatus
    detail: str  # Why it had to run.
    cache_key: str
    attempts: int
    started: float
    elapsed: float
    error: str = ""
    traceback: str = ""
    import_seconds: float = 0.0  # Spent on importing its file, and not a part of `elapsed`.


class LogBlock(NamedTuple):
    """One or more whole lines that a step printed. `(run_id, seq)` identifies it."""

    run_id: str
    seq: int
    node: str
    key: str
    stream: str
    ts: float
    text: str


class Definition(NamedTuple):
    """A snapshot of a node's code. Its first four fields identify it."""

    node: str
    uid: int  # Grows with each snapshot of a node.
    definition: str  # The definition hash.
    location: str
    line: int
    kind: str
    body: str
    helpers: str  # A key of `HELPER_PARTS`.
    source: str
    created: float


class Subject(StrEnum):
    """What a state table's keys name, and so when `barca gc` may drop an entry."""

    NODE = "node"  # A node's id, up to the first line break. It goes when the node is forgotten.
    RUN = "run"  # A run's id. It goes with the run.
    FILE = "file"  # `ascii()` of a path from the root. It goes when the file has.
    OTHER = "other"  # Only its owner removes it.


class OnRestore(StrEnum):
    """What `barca restore` does to a state table."""

    REPLACE = "replace"  # It speaks of the results, so the backup's takes its place.
    KEEP = "keep"  # It speaks of the world outside the store, which a restore does not take back.
    MERGE = "merge"  # An entry comes from the backup only where there is none.


class StateStore(Protocol):
    def state(self, table: str, keys: Sequence[str] | None = None) -> dict[str, Json]:
        """The entries of a state table: those with these keys, or all."""


class StateTable(Generic[T]):
    """Small state of one type, by key. The type is a `NamedTuple` of JSON, or JSON itself."""

    def __init__(
        self,
        name: str,
        entry: type[T],
        subject: Subject = Subject.OTHER,
        on_restore: OnRestore = OnRestore.REPLACE,
    ) -> None:
        self.name = name
        self.entry = entry
        self.subject = subject
        self.on_restore = on_restore

    def part(self, name: str) -> StateTable[T]:
        """A table of the same sort that can be read by itself. A space parts the two names."""
        return StateTable(f"{self.name} {name}", self.entry, self.subject, self.on_restore)

    def read(self, store: StateStore, keys: Sequence[str] | None = None) -> dict[str, T]:
        return {key: self.decode(stored) for key, stored in store.state(self.name, keys).items()}

    def get(self, store: StateStore, key: str) -> T | None:
        return self.read(store, [key]).get(key)

    def encode(self, entry: Any) -> Json:
        return entry._asdict() if isinstance(entry, tuple) else entry  # type: ignore[attr-defined, no-any-return]

    def decode(self, stored: Any) -> T:
        if not issubclass(self.entry, tuple):
            return stored  # type: ignore[no-any-return]
        return self.entry(**stored) if isinstance(stored, dict) else self.entry(*stored)


class Summary(NamedTuple):
    """All that a partitioned node's current results rest on. It spares a look at each key."""

    of: str  # A digest of its definition, and of the inputs that all of its keys share.
    version: str  # Of all of its keys together, or "".
    reads: Sequence[Sequence[Json]]
    has_files: bool = False  # Some of the results are too large to be in the ledger itself.
    keys: str = ""  # A digest of its keys, which have `length` places.
    length: int = 0
    covered: Sequence[Sequence[int]] = []  # The ranges of places that it speaks of.
    inputs: Sequence[Sequence[Json]] = []  # Each mapped input's lineage, generation and length.
    lineage: str = ""  # The same for as long as each summary goes on from the one before.
    generation: int = 0  # Grows with each run that changes a result.
    log: Sequence[Sequence[int]] = []  # A generation, and a range of places that it replaced.
    log_start: int = 0  # The log has all generations after this one.
    listing: str = ""  # In `SERVED`: the versions of the keys that it covers, and maybe of others.
    items: Sequence[str] = []  # Where a dict gives the keys: a digest for each block of its items.


class LastFailure(NamedTuple):
    """Kept until the step next succeeds."""

    error: str
    run_id: str
    run_hash: str  # The attempt's cache key.
    at: float
    was_refresh: bool = False  # It was asked for, and so need not have been stale.


class Listing(NamedTuple):
    """Lines of a name, a tab, and the start of a version if there is one. Long ones share parts."""

    text: str = ""
    parts: Sequence[str] = ()
    base: str = ""  # The listing that has the names which this one lacks.
    is_selection: bool = False  # It has no versions, and says which of its base's names count.


class FileState(NamedTuple):
    stamp: str  # While `stat` gives the same, the file need not be read. "" if that is not sure.
    digest: str


class ComputedKeys(NamedTuple):
    of: str  # A digest of the code that gave them.
    keys: Mapping[str, Sequence[Json]]  # By dimension.


class StoredEntries(NamedTuple):
    """What a `partitions_from` source holds."""

    of: str  # The result that they were found in.
    keys: Sequence[Json]
    versions: Sequence[str] | None


# The files that were touched since a result recorded them, so that no run digests one again.
FILE_STATES = StateTable("stamps", FileState, Subject.FILE)
COMPUTED_KEYS = StateTable("keys", ComputedKeys, Subject.NODE)
ENTRIES = StateTable("entries", StoredEntries, Subject.NODE)
SUMMARIES = StateTable("seal", Summary, Subject.NODE)  # Stores of format 1 have that name.
LAST_FAILURES = StateTable("failed", LastFailure, Subject.NODE)  # By node, a line break, and key.
# By node, a line break, and key: the uid of a result whose tables or outputs a trial may have
# overwritten, with no copy to put back. It counts for as long as that result is current.
OVERWRITTEN = StateTable("overwritten", int, Subject.NODE)
# The lines that a run's steps are still drawing: each is a `LogBlock`'s fields.
LOG_DRAFTS: StateTable[Sequence[Sequence[Json]]] = StateTable("drafts", list, Subject.RUN)
# By a node, a line break and another node: the first reads what the second writes, and waits for
# it. A node that names itself runs alone.
FOUND_DEPENDENCIES = StateTable("found", bool, Subject.NODE)
# Reads that many results share, stored once. A read of the kind `SHARED` has one's key as its name.
SHARED = "shared"
READ_SETS: StateTable[Sequence[Sequence[Json]]] = StateTable("read_sets", list)
# Under "recorded": the digest of the last graph whose definitions are all on record.
RECORDED_GRAPH = StateTable("graph", str)
# By a definition's `helpers`: for each helper's label, a key of `HELPER_SOURCES`.
HELPER_PARTS: StateTable[dict[str, str]] = StateTable("parts", dict)
HELPER_SOURCES = StateTable("source", str)
# What runs were served, by digest. A run's `detail["served"]` names the listing of its nodes. There
# a partitioned node has "*" and the name of the listing of its keys.
SERVED = StateTable("served", Listing)
ENGINE_TABLES: Sequence[StateTable[Any]] = (
    FILE_STATES, COMPUTED_KEYS, ENTRIES, SUMMARIES, LAST_FAILURES, LOG_DRAFTS, READ_SETS,
    FOUND_DEPENDENCIES, RECORDED_GRAPH, HELPER_PARTS, HELPER_SOURCES, SERVED, OVERWRITTEN,
)  # fmt: skip


def expanded(reads: Sequence[Read], store: StateStore) -> list[Read]:
    """A result's reads, with the members of each shared set in its place."""
    names = [read.name for read in reads if read.kind == SHARED]
    sets = READ_SETS.read(store, names).values() if names else ()
    members = [Read._make(fields) for found in sets for fields in found]
    return [read for read in reads if read.kind != SHARED] + members


class Changes:
    """What one transaction adds to the ledger."""

    def __init__(self) -> None:
        self.results: list[Result] = []
        # Each becomes its step's current result, and is stored again if `gc` has just removed it.
        self.current: list[Result] = []
        self.pins: dict[StepId, Result | None] = {}  # The same for pins. None lifts one.
        self.runs: list[RunRecord] = []
        self.steps: list[StepRecord] = []
        self.logs: list[LogBlock] = []
        self.definitions: list[Definition] = []
        self.state: dict[str, dict[str, Json]] = {}  # By table and key. None deletes.
        # A summary speaks of all of a node's keys, so it is true only if nobody else has committed.
        self.summaries: dict[str, Summary] = {}
        self.summaries_revision = -1

    def put(self, table: StateTable[T], key: str, entry: T | None) -> None:
        self.state.setdefault(table.name, {})[key] = table.encode(entry)

    @property
    def raises_revision(self) -> bool:
        return bool(self.current or self.pins)

    def state_changes(self, revision: int) -> dict[str, dict[str, Json]]:
        """What a ledger is to apply in place of `state`, given its revision before the commit."""
        summaries: dict[str, Json] = {r.node: None for r in self.current if r.key}
        summaries.update({step.node: None for step in self.pins})
        if revision == self.summaries_revision:
            summaries.update({node: SUMMARIES.encode(s) for node, s in self.summaries.items()})
        if not summaries:
            return self.state
        return {**self.state, SUMMARIES.name: {**self.state.get(SUMMARIES.name, {}), **summaries}}

    def __bool__(self) -> bool:
        results = self.results or self.current or self.pins or self.summaries
        return bool(
            results or self.steps or self.logs or self.runs or self.state or self.definitions
        )
