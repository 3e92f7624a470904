"""What a caller asks of the engine."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from barca.errors import unknown
from barca.model import Graph, Record
from barca.records import Event


class Request(Record):
    # "get" or "run"; "tick", whose one target is the scheduled node; or "status", a dry run of
    # nodes of any kind that raises nothing.
    command: str = "get"
    targets: Sequence[str] = ()  # Ids or names. None means all that the command takes.
    paths: Sequence[str] = ()  # Absolute files and folders that narrow the project.
    refresh: Sequence[str] = ()
    refresh_all: bool = False
    cascade: bool = True
    partition: Any = None  # Anything that `barca.keys.parse_selection` takes.
    unpin: bool = False  # Bring pinned targets up to date, rather than serve them as they are.
    dry_run: bool = False
    verify: bool = True  # Check the targets' stored bytes, since the caller will use them.
    distrusted: Mapping[str, str] = {}  # By digest: why the caller could not load a result.

    run_id: str = ""  # For a run that was accepted earlier.
    first_seq: int = 0  # Where its steps and log lines go on from, if it was started before.
    triggered_by: str = "manual"
    detail: Mapping[str, Any] = {}  # JSON to keep with the run.
    graph: Graph | None = None  # In place of the current graph of `paths`.
    cancelled: Callable[[], bool] | None = None  # Polled while the run waits.
    listener: Callable[[Event], None] | None = None
    listens_to: Collection[str] | None = None  # Event types; None means all.

    def __init__(self, **fields: Any) -> None:
        for name in fields.keys() - Request.__annotations__.keys():
            raise unknown("option", name, Request.__annotations__)
        super().__init__(**fields)
