"""What a step gave: its value, what it read and wrote, and the code that it had."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from barca.tuples import NamedTuple

Json: TypeAlias = "bool | int | float | str | Sequence[Json] | Mapping[str, Json] | None"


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

    @property
    def writes(self) -> list[Write]:
        return [Write(*fields) for fields in json.loads(self.writes_json or "[]")]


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
