"""What passes between a running step and its run, beside its value."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from barca import reads
from barca.jobs import HELD_LIMITS
from barca.model import NodeSpec
from barca.observe import untracked
from barca.records import Json, Read
from barca_builtin.runtime import environment
from barca_views.jsonable import jsonable

_LARGEST_NOTE = 1 << 14  # Characters of JSON. Notes are read with each result.


def plain_notes(notes: Mapping[str, Any]) -> dict[str, Json]:
    """No note costs the step its result."""
    return {name: _plain(value) for name, value in notes.items()}


def _plain(value: Any) -> Json:
    try:
        with untracked():
            plain: Json = jsonable(value)
        size = len(json.dumps(plain))
    except Exception as error:
        return f"(not kept: {type(error).__name__})"
    return plain if size <= _LARGEST_NOTE else f"(not kept: {size:,} bytes is too much for a note)"


def without_secrets(found: Sequence[Read]) -> list[Read]:
    """A library may have looked up for itself a variable that the step has as a secret."""
    names = {read.name for read in found if read.kind == reads.SECRET}
    return [read for read in found if read.kind != reads.VARIABLE or read.name not in names]


@contextmanager
def lending_limits(root: str, node: NodeSpec) -> Iterator[None]:
    """A `barca` command that the step starts would wait for ever for the step's own place."""
    with untracked():
        outer = os.environ.get(HELD_LIMITS)  # That command's steps may start others.
        os.environ[HELD_LIMITS] = _with_loans(outer, root, node.options.limits, os.getpid())
    try:
        yield
    finally:
        with untracked():
            environment.apply({HELD_LIMITS: outer})


@cache
def _with_loans(outer: str | None, root: str, limits: tuple[str, ...], pid: int) -> str:
    """A process runs one step at a time, so all of its steps can lend under one name."""
    loans = json.loads(outer or "{}")
    loans.setdefault(root, {}).update(dict.fromkeys(limits, f"{pid} {os.urandom(8).hex()}"))
    return json.dumps(loans)
