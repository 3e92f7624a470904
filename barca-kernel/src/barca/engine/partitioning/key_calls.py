"""What `key_finder` has a worker call, since these run the project's code or load its values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

from barca import keys
from barca.errors import StepFailed, UsageError
from barca.nodes import Marker, partitions
from barca.rules import FUNCTION

if TYPE_CHECKING:
    from barca.jobs import Outcome
    from barca.keys import KeyValue
    from barca.model import NodeSpec
    from barca.protocols import StepRuntime
    from barca.records import Blob

_KeyFunction = Callable[[object], Any]  # A user's, which is given a key.


def computed_keys(runtime: StepRuntime, node: NodeSpec) -> Outcome | UsageError:
    """By dimension, the keys that only running the project's code can give."""

    def find(options: Mapping[str, Any]) -> dict[str, tuple[KeyValue, ...]]:
        wanted = [d.name for d in node.dimensions if d.keys is None and not (d.source or d.space)]
        return {name: keys.checked(options["partitions"][name].value) for name in wanted}

    return runtime.with_options(node, find)


def chosen_keys(
    runtime: StepRuntime, node: NodeSpec, parameter: str, questions: Sequence[object]
) -> Outcome | UsageError:
    """For each question, the keys that an input's function gives, or its error as text."""

    def ask(function: _KeyFunction, question: object) -> list[list[KeyValue]] | str:
        try:
            chosen = function(question)
            if isinstance(chosen, str | date) or not isinstance(chosen, Iterable):
                chosen = [chosen]
            items = partitions(chosen).value
            parts = [item if isinstance(item, tuple) else [item] for item in items]
            return [[keys.checked([part])[0] for part in each] for each in parts]
        except Exception as error:
            return (
                error.error if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
            )

    def find(options: Mapping[str, Any]) -> list[object]:
        function = _function_of(options["inputs"][parameter], node)
        return [ask(function, question) for question in questions]

    return runtime.with_options(node, find)


def batch_labels(
    runtime: StepRuntime, node: NodeSpec, questions: Sequence[object]
) -> Outcome | UsageError:
    """What the function of `batches_by` gives for each key."""

    def ask(function: _KeyFunction, key: object) -> str | int:
        remedy = "Have it return a string or an integer for every key."
        try:
            label = function(key)
        except Exception as error:
            problem = f"raised {type(error).__name__} for {key!r}: {error}"
            raise UsageError(
                f"{node.name}: the function of batches_by() {problem}", remedy
            ) from None
        if isinstance(label, bool) or not (isinstance(label, str) or hasattr(label, "__index__")):
            problem = f"returned {label!r} for {key!r}"
            raise UsageError(f"{node.name}: the function of batches_by() {problem}", remedy)
        return str.__str__(label) if isinstance(label, str) else int(label)

    def find(options: Mapping[str, Any]) -> list[str | int]:
        function = _function_of(options["batch"], node)
        return [ask(function, key) for key in questions]

    return runtime.with_options(node, find)


def _function_of(marker: Marker, node: NodeSpec) -> _KeyFunction:
    if not callable(function := marker.settings[FUNCTION]):
        raise UsageError(
            f"{node.name}: {function!r} is not a function", "Pass one that takes a key."
        )
    return function  # type: ignore[no-any-return]


def entries(
    runtime: StepRuntime, node: NodeSpec, blob: Blob
) -> tuple[Sequence[KeyValue], list[str] | None]:
    """The keys in a source's value, and for a dict, the version of each one's item."""
    value = runtime.load(node, blob)
    try:
        if isinstance(value, Mapping):
            versions = [runtime.version_of(node, item) for item in value.values()]
            return keys.checked(list(value)), versions
        if isinstance(value, list | tuple | range | set | frozenset):
            return keys.checked(partitions(value).value), None
    except UsageError as error:
        raise StepFailed(
            f"in what {node.label} returned, {error.error}", error.remediation
        ) from None
    raise StepFailed(
        f"{node.label} returned a {type(value).__name__}, which holds no partition keys",
        "Return a list of keys, or a dict of keys to values.",
    )
