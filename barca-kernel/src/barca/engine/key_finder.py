"""Has workers find the keys that need the project's code or its values, and remembers them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

from barca import keys
from barca.axes import Listed
from barca.digests import digest
from barca.engine.key_layout import NoKeys
from barca.engine.progress import Entries, Node, NotYet, Step
from barca.errors import StepFailed, UsageError
from barca.nodes import partitions
from barca.records import COMPUTED_KEYS, ENTRIES, ComputedKeys, StoredEntries
from barca.rules import FUNCTION

if TYPE_CHECKING:
    from barca.jobs import Outcome
    from barca.keys import KeyValue
    from barca.model import NodeSpec
    from barca.protocols import State, StepRuntime
    from barca.records import Blob


# Given a node, a function to call in a worker and its arguments, the step whose result those
# hold, and a callback.
Ask = Callable[[Node, str, Sequence[object], "Step | None", Callable[["Outcome"], None]], None]


class WorkerKeyFinder:
    """The `KeyFinder` of one pass. With `tolerant`, keys that cannot be computed fail only their node."""

    def __init__(self, state: State, ask: Ask, now: float, tolerant: bool) -> None:
        self.now = now
        self._state, self._ask, self._tolerant = state, ask, tolerant
        self._computed: dict[str, dict[str, tuple[KeyValue, ...]]] = {}  # By node and dimension.
        self._outcomes: dict[tuple[Node, str], Outcome | None] = {}  # None until it has come.

    def _from_worker(
        self,
        node: Node,
        topic: str,
        function: Callable[..., object],
        arguments: Callable[[], Sequence[object]] = tuple,
        subject: Step | None = None,
    ) -> Any:
        """What the function has returned. It is called once for each node and topic."""
        if (question := (node, topic)) not in self._outcomes:
            self._outcomes[question] = None
            name = f"{__name__}:{function.__name__}"
            self._ask(
                node, name, arguments(), subject, lambda o: self._outcomes.update({question: o})
            )
        if (outcome := self._outcomes[question]) is None:
            raise NotYet
        if isinstance(error := outcome.value, UsageError):
            from barca.jobs import Failure, JobStatus

            if not self._tolerant:
                raise error
            outcome = outcome._replace(status=JobStatus.FAILED, failure=Failure.of(error))
        if outcome.failure:
            raise NoKeys(outcome)
        return outcome.value

    def computed(self, node: Node, dimension: str) -> Sequence[KeyValue]:
        if (id := node.spec.id) not in self._computed:
            self._computed[id] = self._compute(node)
        return self._computed[id][dimension]

    def _compute(self, node: Node) -> dict[str, tuple[KeyValue, ...]]:
        spec = node.spec
        written = [(each.name, each.keys, each.source) for each in spec.dimensions]
        code = spec.code.steady_keys and digest(spec.code.steady_keys, repr(tuple(written)))
        if code and (known := COMPUTED_KEYS.get(self._state, spec.id)) and known.of == code:
            return {name: keys.from_json(found) for name, found in known.keys.items()}
        computed: dict[str, tuple[KeyValue, ...]] = self._from_worker(node, "", computed_keys)
        if code:
            found = {name: keys.to_json(values) for name, values in computed.items()}
            self._state.put(COMPUTED_KEYS, spec.id, ComputedKeys(code, found))
        return computed

    def find_entries(self, source: Node) -> None:
        result = source.only.result
        assert result
        of, is_asked = f"{result.blob.digest} {result.content}", (source, "") in self._outcomes
        stored = None if is_asked else ENTRIES.get(self._state, source.spec.id)
        if not stored or stored.of != of:
            found, versions = self._from_worker(
                source, "", entries, lambda: [result.blob], source.only
            )
            stored = StoredEntries(of, keys.to_json(found), versions)
            self._state.put(ENTRIES, source.spec.id, stored)
        axis, versions = Listed(keys.from_json(stored.keys)), stored.versions
        by_key = None if versions is None else dict(zip(axis.keys, versions, strict=True))
        source.entries = Entries(axis, by_key)

    def answers(
        self, node: Node, parameter: str, questions: Callable[[], Sequence[object]]
    ) -> Sequence[object]:
        arguments = lambda: [parameter, questions()]  # noqa: E731
        return self._from_worker(node, f"input {parameter}", chosen_keys, arguments)  # type: ignore[no-any-return]

    def labels(self, node: Node, questions: Callable[[], Sequence[object]]) -> Sequence[str | int]:
        found: Sequence[str | int] = self._from_worker(
            node, "batch", batch_labels, lambda: [questions()]
        )
        del self._outcomes[node, "batch"]  # A node that takes its own keys asks again, for others.
        return found


def computed_keys(runtime: StepRuntime, node: NodeSpec) -> Outcome | UsageError:
    """In a worker."""

    def find(options: Mapping[str, Any]) -> dict[str, tuple[KeyValue, ...]]:
        wanted = [d.name for d in node.dimensions if d.keys is None and not (d.source or d.space)]
        return {name: keys.checked(options["partitions"][name].value) for name in wanted}

    return runtime.with_options(node, find)


def chosen_keys(
    runtime: StepRuntime, node: NodeSpec, parameter: str, questions: Sequence[object]
) -> Outcome | UsageError:
    """In a worker: for each question, the keys that an input's function gives, or its error as text."""

    def ask(function: Callable[[Any], Any], question: object) -> list[list[KeyValue]] | str:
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
    """In a worker: what the function of `batches_by` gives for each key."""

    def ask(function: Callable[[Any], Any], key: object) -> str | int:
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


def _function_of(marker: Any, node: NodeSpec) -> Callable[[Any], Any]:
    if not callable(function := marker.settings[FUNCTION]):
        raise UsageError(
            f"{node.name}: {function!r} is not a function", "Pass one that takes a key."
        )
    return function  # type: ignore[no-any-return]


def entries(
    runtime: StepRuntime, node: NodeSpec, blob: Blob
) -> tuple[Sequence[KeyValue], list[str] | None]:
    """In a worker: the keys in a source's value, and for a dict, the version of each one's item."""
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
