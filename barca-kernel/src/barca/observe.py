"""Reports reads that Barca cannot see by itself. Outside a step, these do nothing."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from barca import reads

if TYPE_CHECKING:
    from barca.runtime.observer import Observer

StrPath = str | os.PathLike[str]
paused: ContextVar[bool] = ContextVar("paused", default=False)
observer: Observer | None = None  # Set while a runtime is installed in this process.


def track(path: StrPath) -> None:
    """Make a file, a folder with all that is in it, or a glob pattern an input of this step."""
    if not observer or paused.get():
        return
    from glob import escape, has_magic

    with untracked():
        text = os.path.abspath(os.path.expanduser(path))
        is_folder = os.path.isdir(text)
        is_pattern = has_magic(os.fspath(path)) and not os.path.exists(text)
    if is_folder or is_pattern:
        pattern = os.path.join(escape(text), "**") if is_folder else os.path.expanduser(path)
        for name in observer.glob(pattern):
            observer.path(reads.FILE, observer.probe.path(name))
    else:
        observer.path(reads.FILE, text)


@contextmanager
def untracked() -> Iterator[None]:
    """Leave the reads made inside this block out of the step's inputs."""
    token = paused.set(True)
    try:
        yield
    finally:
        paused.reset(token)


def wrote(path: StrPath) -> None:
    """Say that the step is about to replace a file, or to fill a folder."""
    if observer:
        observer.wrote(path)


def database(path: StrPath, writes: bool = False) -> None:
    """Say that the step is about to open a database file, or with `writes`, to change it."""
    if observer:
        observer.database(path, writes)


def variable(name: str) -> None:
    """Make an environment variable an input. `~PATTERN` is a glob pattern, in any case."""
    if observer:
        observer.note(reads.VARIABLE, name)


def spoiled() -> None:
    """Say that the step has changed this process for good, so that no other step may run in it."""
    if observer:
        observer.spoiled = True


def is_lasting() -> bool:
    """Whether the calling code is an import or a memoised helper, whose work later steps rely on."""
    return bool(observer and (observer.importing or observer.shared.places()))


def duckdb_connection() -> Any:
    """DuckDB's default connection, on which inputs are bound. What import sets up on it stays."""
    from importlib import import_module

    return import_module("duckdb").default_connection()
