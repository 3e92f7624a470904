"""Tells Barca about reads and writes that it cannot see by itself. Outside a step, these do nothing."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import update_wrapper
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, Protocol

from barca import reads

if TYPE_CHECKING:
    from barca.records import Read, Write

StrPath = str | os.PathLike[str]


class Observer(Protocol):
    """What a step runtime installs as `observer`, to hear of all this."""

    owns_process: bool
    is_branch: bool  # The running job is one of a step's `parallel()` calls.

    @property
    def is_importing(self) -> bool: ...
    def is_called_by_an_import(self) -> bool: ...
    def is_lasting(self) -> bool: ...
    def read(self, kind: str, name: str, seen: Read | None = None) -> None: ...
    def read_path(self, kind: str, path: StrPath) -> None: ...
    def match(self, pattern: str) -> list[str]: ...
    def track_objects(self, url: str, options: Mapping[str, object]) -> None: ...
    def write(self, write: Write) -> None: ...
    def wrote(self, path: StrPath) -> None: ...
    def database(self, path: StrPath, writes: bool) -> None: ...
    def sql(self, text: str, files: Mapping[str, str], searches_all: bool) -> None: ...
    def pause(self) -> None: ...
    def resume(self) -> None: ...
    def watch_everything(self) -> None: ...
    def retire_worker(self) -> None: ...
    @property
    def fan_out(self) -> Callable[[Sequence[Callable[[], object]]], list[object] | None]:
        """Run the branches of `parallel()` on other workers. None if that cannot be done now."""


paused: ContextVar[bool] = ContextVar("paused", default=False)
observer: Observer | None = None  # Set while a step runtime is open in this process.


def track(path: StrPath, storage_options: Mapping[str, object] | None = None) -> None:
    """Make a file, a folder with all that is in it, or a glob pattern an input of this step.

    It may be a URL in S3, GCS or Azure, with the options that fsspec takes for it.
    """
    if not observer or paused.get():
        return
    if "://" in os.fspath(path):
        return observer.track_objects(os.fspath(path), storage_options or {})
    from glob import escape, has_magic

    with untracked():
        text = os.path.abspath(os.path.expanduser(path))
        is_folder = os.path.isdir(text)
        is_pattern = has_magic(os.fspath(path)) and not os.path.exists(text)
    pattern = os.path.join(escape(text), "**") if is_folder else os.path.expanduser(path)
    for file in match(pattern) if is_folder or is_pattern else [text]:
        observer.read_path(reads.FILE, file)


@contextmanager
def untracked() -> Iterator[None]:
    """Leave the reads made inside this block out of the step's inputs."""
    told = None if paused.get() else observer
    token = paused.set(True)
    try:
        if told:
            told.pause()
        yield
    finally:
        paused.reset(token)
        if told:
            told.resume()


def read(kind: str, name: str) -> None:
    """Make something of any registered kind an input of this step."""
    if observer:
        observer.read(kind, name)


def saw(read: Read) -> None:
    """The same, with the fingerprint and the detail that the caller has found."""
    if observer:
        observer.read(read.kind, read.name, read)


def read_path(kind: str, path: StrPath) -> None:
    """The same for a kind whose names are files, given a path as the step would."""
    if observer:
        observer.read_path(kind, path)


def match(pattern: str) -> list[str]:
    """Make the names that a glob pattern matches an input, and return their absolute paths."""
    return observer.match(pattern) if observer else []


def variable(name: str) -> None:
    """Make an environment variable an input. `~PATTERN` is a glob pattern, in any case."""
    read(reads.VARIABLE, name)


def single_use(reason: str) -> None:
    """Say that this step's result is good for one run only."""
    read(reads.ONCE, reason)


def write(write: Write) -> None:
    """Make something of any registered kind of write a part of this step's result."""
    if observer:
        observer.write(write)


def wrote(path: StrPath) -> None:
    """Say that the step is about to replace a file, or to fill a folder."""
    if observer:
        observer.wrote(path)


def database(path: StrPath, writes: bool = False) -> None:
    """Say that the step is about to read any table of a database file, and perhaps to write any."""
    if observer:
        observer.database(path, writes)


def sql(text: str, files: Mapping[str, str], searches_all: bool = False) -> None:
    """Say that the step is about to run SQL; or with no text, to open these database files.

    They are given by alias. A name that has no alias is in the file under "", or with
    `searches_all`, in any of them.
    """
    if observer:
        observer.sql(text, files, searches_all)


def retire_worker() -> None:
    """Say that the step has changed this process for good, so that no other step may run in it."""
    if observer:
        observer.retire_worker()


def is_lasting() -> bool:
    """Whether the calling code is an import or a memoised helper, whose work later steps rely on."""
    return bool(observer and observer.is_lasting())


class _Builtin(staticmethod):  # type: ignore[type-arg]
    """Like a built-in function, it does not become a method when a class holds it."""

    def __get__(self, instance: object, owner: type | None = None) -> _Builtin:
        return self

    def __reduce__(self) -> str:
        return self.__name__


def stand_in(module: ModuleType, name: str, wrapper: Callable[..., Any]) -> Any:
    """An adapter's wrapper, with the name, signature and documentation of the module's function.

    It pickles by that name, so another process gets its own version of the function.
    """
    original = getattr(module, name)
    update_wrapper(wrapper, original)
    wrapper.__module__, wrapper.__name__, wrapper.__qualname__ = module.__name__, name, name
    return wrapper if isinstance(original, FunctionType) else _Builtin(wrapper)


def duckdb_connection() -> Any:
    """DuckDB's default connection, on which inputs are bound. What import sets up on it stays."""
    from importlib import import_module

    return import_module("duckdb").default_connection()
