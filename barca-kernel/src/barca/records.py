"""What the ledger keeps, and the events that a run broadcasts."""

from __future__ import annotations

from typing import Any, NamedTuple

# A stored value: (format, digest, size, bytes). Small values travel with their bytes. Large ones
# have None there, and are in the artifact store under `artifact_name`.
Blob = tuple[str, str, int, bytes | None]
# Something that a step took from outside: (kind, name, fingerprint, detail). See `barca.reads`.
Read = tuple[str, str, str, Any]


def artifact_name(blob: Blob) -> str:
    return f"{blob[1]}.{blob[0]}"


def storable(text: str) -> str:
    """No database takes a NUL or a lone surrogate as text."""
    if text.isprintable():
        return text
    return text.replace("\0", "\ufffd").encode(errors="backslashreplace").decode()


class Result(NamedTuple):
    """One materialization of one step."""

    node: str
    key: str  # See `barca.keys`; "" for an unpartitioned node.
    run_hash: str
    uid: int  # Grows with each result of a step.
    definition: str
    basis: str  # The start of each variable's and input's version, to say which one changed.
    version: str  # What consumers hash.
    content: str  # What they hash instead under `cutoff=True`.
    format: str
    digest: str
    size: int
    data: bytes | None
    reads: str  # A JSON list of reads, or "".
    created: float
    run_id: str

    @property
    def blob(self) -> Blob:
        return self[8:12]


class Event:
    """`type` is run_started, step_started, log, step_finished or run_finished."""

    __slots__ = ("data", "run_id", "type")

    def __init__(self, type: str, run_id: str, data: dict[str, Any]) -> None:
        self.type = type
        self.run_id = run_id
        self.data = data

    def as_json(self) -> dict[str, Any]:
        return {"type": self.type, "run_id": self.run_id, **self.data}

    def __repr__(self) -> str:
        return f"Event({self.as_json()})"


class Changes:
    """What one transaction adds to the ledger. Rows follow `barca.storage.schema`."""

    def __init__(self) -> None:
        self.results: list[Result] = []
        self.heads: list[Result] = []  # Results that become their step's current one.
        self.steps: list[tuple[Any, ...]] = []
        self.logs: list[tuple[Any, ...]] = []
        self.definitions: list[tuple[Any, ...]] = []
        # Updated in the columns given. One that is not there is inserted, if it has `started`.
        self.runs: list[dict[str, Any]] = []
        self.notes: dict[tuple[str, str], Any] = {}  # JSON by (space, name); None deletes.
        # Notes of the space "seal", by node. They speak of all of a node's heads, so they are
        # written only if the ledger is still at `revision`, and dropped when a head moves.
        self.seals: dict[str, Any] = {}
        self.revision = -1

    def __bool__(self) -> bool:
        return bool(
            self.heads or self.steps or self.logs or self.runs or self.notes or self.seals
        ) or bool(self.definitions or self.results)
