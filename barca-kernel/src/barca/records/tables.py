"""The state tables of the engine itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from barca.records.results import Json, Read
from barca.records.state import StateStore, StateTable, Subject
from barca.tuples import NamedTuple


class Summary(NamedTuple):
    """Lets a run skip a partitioned node's unchanged keys: see `engine.partitioning.summaries`."""

    of: str  # A digest of its definition, and of the inputs that all of its keys share.
    version: str  # Of all of its keys together, or "".
    reads: Sequence[Sequence[Json]]
    has_files: bool = False  # Some of the results are too large to be in the ledger itself.
    keys: str = ""  # A digest of its keys, which have `length` places.
    length: int = 0
    covered: Sequence[Sequence[int]] = []  # The ranges of places whose results are valid.
    inputs: Sequence[Sequence[Json]] = []  # Each mapped input's lineage, generation and length.
    lineage: str = ""  # Random. It is new whenever a summary does not continue the last one.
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
SUMMARIES = StateTable("seal", Summary, Subject.NODE)  # Its name in stores of format 1.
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
