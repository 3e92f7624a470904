"""What a pipeline file imports: the decorators and the helpers that go in their arguments.

These only record what was written. An indexer checks it and builds node specs.
"""

from __future__ import annotations

import sys
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar, overload

from barca.errors import UsageError

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence
    from datetime import timedelta
    from os import PathLike
    from types import CodeType
    from typing import Literal, TypedDict, Unpack

    class Options(TypedDict, total=False):
        name: str | None
        inputs: Mapping[str, object] | None
        partitions: Mapping[str, object] | None
        freshness: Freshness | type[Freshness]
        serializer: str | None
        timeout_seconds: float | None
        retries: int
        retry_backoff: float
        env: Sequence[str] | None
        weight: int
        description: str | None
        tags: Mapping[str, object] | Sequence[str] | None
        cutoff: bool
        deterministic: bool
        max_age: str | float | timedelta | None
        lookback: int | None
        batch: int | Literal["all"] | Marker | None
        alert_after: str | float | timedelta | None
        params: Sequence[str] | None
        limit: str | Sequence[str] | None
        outputs: Sequence[str | PathLike[str]] | Literal[False] | None


F = TypeVar("F", bound="Callable[..., object]")
MAX_KEYS = 1_000_000
MAX_NODES = 100_000


def check_count(count: int) -> None:
    if count > MAX_NODES:
        raise UsageError(
            f"the project has more than {MAX_NODES:,} nodes",
            "Use partitions in place of generated nodes, or split the project.",
        )


class Freshness:
    """When a node is updated: the name of a freshness policy, and that policy's settings."""

    def __init__(self, policy: str, **settings: Any) -> None:
        self.policy = policy
        self.settings = settings

    def __call__(self) -> Freshness:
        return self

    def __repr__(self) -> str:
        return self.policy.title()


Always = Freshness("always")
Manual = Freshness("manual")


class Schedule(Freshness):
    """Update the node under `barca serve`, whenever a cron expression, or any of several, fires."""

    def __init__(
        self,
        cron: str | Sequence[str],
        /,
        *,
        timezone: str | None = None,
        max_failures: int = 5,
        timeout_seconds: float | None = None,
        batch: int | str | None = None,
    ) -> None:
        crons = list(cron) if isinstance(cron, tuple) else cron
        super().__init__(
            "schedule", cron=crons, max_failures=max_failures, timeout_seconds=timeout_seconds
        )
        if timezone is not None:
            self.settings["timezone"] = timezone
        if batch is not None:
            self.settings["batch"] = batch


class Group:
    """What `group` returns."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"the group {self.name!r}"


def group(
    name: str, /, *, members: Sequence[object], output: object, description: str = ""
) -> Group:
    """Show these nodes and groups together. It changes nothing about what runs.

    Assign it to a name at the top level of a file: it is read from the source.
    """
    return Group(name)


class Marker:
    """An argument made by a helper such as `collect`."""

    def __init__(
        self, helper: str, value: Any, part: str = "", settings: Mapping[str, Any] | None = None
    ) -> None:
        self.helper = helper
        self.value = value  # A node, or keys.
        self.part = part  # The name of a key mapping or a key space.
        self.settings = settings or {}

    def __repr__(self) -> str:
        return f"{self.helper}(...)"


def partitions(keys: Iterable[object], /) -> Marker:
    """A dimension with these keys: strings, integers or dates."""
    if isinstance(keys, str | bytes) or not hasattr(keys, "__iter__"):
        raise UsageError(f"partitions() got {keys!r}", 'Pass a list, as in partitions(["a", "b"]).')
    if isinstance(keys, set | frozenset):  # A set's order differs between processes.
        keys = sorted(keys, key=lambda key: (type(key).__name__, key))
    return Marker("partitions", list(islice(keys, MAX_KEYS + 1)))


def partitions_from(source: object, /) -> Marker:
    """A dimension with the keys of a partitioned node, or of a node's list or dict."""
    if isinstance(source, list | tuple | range):
        return partitions(source)
    return Marker("partitions_from", source)


def collect(source: object, /) -> Marker:
    """An input that receives the values of all keys of a partitioned node, as a list."""
    return Marker("collect", source)


def asset_ref(reference: str, /) -> str:
    """An input named by its id or function name, for a node that is awkward to import."""
    return reference


def mapped(mapping: str, source: object, /, **settings: object) -> Marker:
    """For plugins: an input that takes the keys which a registered key mapping chooses.

    A source of None stands for the node itself.
    """
    return Marker("mapped", source, mapping, settings)


def key_space(space: str, /, **settings: object) -> Marker:
    """For plugins: a dimension whose keys a registered key space makes."""
    return Marker("key_space", None, space, settings)


def unsafe(function: F) -> F:
    """Changes nothing. It is here so that pipelines written for the Rust Barca import."""
    return function


class Declaration:
    """One use of a node decorator. Plugins make decorators for their own kinds from this."""

    function: Callable[..., Any]
    file: str  # Of the module whose top level was running.
    module_code: CodeType
    instruction: int  # The one in that code that was running.
    direct: bool  # Applied by that top level itself, not by a function that it called.

    def __init__(self, kind: str, options: Mapping[str, Any]) -> None:
        self.kind = kind
        self.options = options

    @property
    def line(self) -> int:
        """Found on demand: `f_lineno` scans the whole module, which is quadratic in its nodes."""
        from bisect import bisect

        starts, lines = _line_table(self.module_code)
        return lines[bisect(starts, self.instruction) - 1]

    def __call__(self, function: F) -> F:
        if not callable(function):
            raise UsageError(
                f"@{self.kind} got the positional argument {function!r}",
                f"Pass options by keyword, as in @{self.kind}(name=...).",
            )
        frame = sys._getframe(1)
        while frame.f_globals is globals() and frame.f_back:
            frame = frame.f_back
        made = Declaration(self.kind, self.options)
        made.direct = frame.f_code.co_name == "<module>"
        while frame.f_code.co_name != "<module>" and frame.f_back:
            frame = frame.f_back
        made.function, made.module_code, made.instruction = function, frame.f_code, frame.f_lasti
        made.file = frame.f_globals.get("__file__") or ""
        (declared := DECLARED.setdefault(made.file, [])).append(made)
        if made.file and len(declared) > MAX_NODES:  # Now, since the loop may have no end.
            check_count(len(declared))
        return function


_line_tables: dict[int, tuple[CodeType, list[int], list[int]]] = {}  # The latest module's.


def _line_table(code: CodeType) -> tuple[list[int], list[int]]:
    """Where each run of instructions starts, and its line."""
    if id(code) not in _line_tables:
        runs = [(start, line or 0) for start, _, line in code.co_lines()]
        _line_tables.clear()
        _line_tables[id(code)] = code, [start for start, _ in runs], [line for _, line in runs]
    _, starts, lines = _line_tables[id(code)]  # Holding the code keeps its id from being reused.
    return starts, lines


class Sink:
    """One use of `@sink`."""

    def __init__(self, path: str | PathLike[str], options: dict[str, Any]) -> None:
        self.path = path
        self.options = options

    def __call__(self, function: F) -> F:
        SINKS.setdefault(id(function), _WithSinks(function)).sinks.insert(0, self)
        return function


class _WithSinks:
    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function
        self.sinks: list[Sink] = []  # From the top decorator down.


# What this process has declared so far: nodes by file, and sinks by the function's identity.
DECLARED: dict[str, list[Declaration]] = {}
SINKS: dict[int, _WithSinks] = {}


def sink(
    path: str | PathLike[str],
    /,
    *,
    serializer: str | None = None,
    partition_by: Sequence[str] | None = None,
    rows_per_file: int | None = None,
    escape_formulas: bool | None = None,
) -> Sink:
    """Keep a copy of the node's current result at `path`. A trailing `/` makes a dataset."""
    options = dict(serializer=serializer, partition_by=partition_by, rows_per_file=rows_per_file)
    return Sink(path, {**options, "escape_formulas": escape_formulas})


class Decorator:
    """The decorator of a node kind. It works bare or called, and returns the function as it is."""

    def __init__(self, kind: str, doc: str) -> None:
        self.kind = kind
        self.__doc__ = doc

    @overload
    def __call__(self, function: F, /, **options: Unpack[Options]) -> F: ...
    @overload
    def __call__(self, /, **options: Unpack[Options]) -> Declaration: ...
    def __call__(self, function: Any = None, /, **options: Any) -> Any:
        declaration = Declaration(self.kind, options)
        return declaration if function is None else declaration(function)


asset = Decorator("asset", "A function whose result is kept until its code or inputs change.")
sensor = Decorator("sensor", "A function that looks at the outside, once in every run.")
task = Decorator("task", "A function that acts. It is never cached.")
