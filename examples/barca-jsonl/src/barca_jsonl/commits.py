"""One commit, and its line in the file."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterable
from typing import NamedTuple

from barca.digests import digest_bytes
from barca.maintenance import Contents, ResultId, StateEntry
from barca.records import (
    Blob,
    Changes,
    Definition,
    LogBlock,
    Result,
    RunRecord,
    RunStatus,
    StepId,
    StepRecord,
    StepStatus,
)


class Commit(NamedTuple):
    """The salt and the revision after a commit, and what it added. A JSON `null` deletes an entry."""

    added: Contents
    unpinned: Iterable[StepId] = ()

    @classmethod
    def of(cls, changes: Changes, salt: str, revision: int) -> "Commit":
        pins = [result for result in changes.pins.values() if result]
        added = Contents(
            salt=salt,
            revision=revision + changes.raises_revision,
            results=[*changes.results, *changes.current, *pins],
            current=[ResultId.of(result) for result in changes.current],
            pins=[ResultId.of(result) for result in pins],
            runs=changes.runs,
            steps=changes.steps,
            logs=changes.logs,
            definitions=changes.definitions,
            state=[
                StateEntry(table, key, json.dumps(value))
                for table, entries in changes.state_changes(revision).items()
                for key, value in entries.items()
            ],
        )
        return cls(added, [step for step, result in changes.pins.items() if not result])


def encode(commit: Commit) -> bytes:
    """Records are stored by their fields' names, so the file outlives a change of their order."""
    added = commit.added
    document = {
        "salt": added.salt,
        "revision": added.revision,
        "results": [{**r._asdict(), "blob": r.blob._asdict()} for r in added.results],
        "current": [record._asdict() for record in added.current],
        "pins": [record._asdict() for record in added.pins],
        "runs": [record._asdict() for record in added.runs],
        "steps": [record._asdict() for record in added.steps],
        "logs": [record._asdict() for record in added.logs],
        "definitions": [record._asdict() for record in added.definitions],
        "state": [record._asdict() for record in added.state],
        "unpinned": [record._asdict() for record in commit.unpinned],
    }
    text = json.dumps(document, default=lambda data: b64encode(data).decode())
    return f'["{digest_bytes(text.encode())}", {text}]\n'.encode()


def decode(line: bytes) -> Commit:
    """Raises `ValueError` if the line is damaged."""
    checksum, _, text = line.removeprefix(b'["').removesuffix(b"]").partition(b'", ')
    if checksum.decode() != digest_bytes(text):
        raise ValueError("a line does not match its checksum")
    document = json.loads(text)
    for result in document["results"]:
        blob = Blob(**result["blob"])
        result["blob"] = blob if blob.data is None else blob._replace(data=b64decode(blob.data))
    added = Contents(
        salt=document["salt"],
        revision=document["revision"],
        results=[Result(**fields) for fields in document["results"]],
        current=[ResultId(**fields) for fields in document["current"]],
        pins=[ResultId(**fields) for fields in document["pins"]],
        runs=[RunRecord(**f | {"status": RunStatus(f["status"])}) for f in document["runs"]],
        steps=[StepRecord(**f | {"status": StepStatus(f["status"])}) for f in document["steps"]],
        logs=[LogBlock(**fields) for fields in document["logs"]],
        definitions=[Definition(**fields) for fields in document["definitions"]],
        state=[StateEntry(**fields) for fields in document["state"]],
    )
    return Commit(added, [StepId(**fields) for fields in document["unpinned"]])
