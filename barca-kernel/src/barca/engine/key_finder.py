"""Has workers find the keys that need the project's code or its values, and remembers them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from barca import keys
from barca.digests import digest
from barca.engine.progress import Entries, Node, Step
from barca.errors import StepFailed, UsageError
from barca.nodes import partitions
from barca.records import COMPUTED_KEYS, ENTRIES, ComputedKeys, StoredEntries

if TYPE_CHECKING:
    from barca.engine.partitions import Then
    from barca.jobs import Outcome
    from barca.keys import KeyValue
    from barca.model import NodeSpec
    from barca.protocols import State, StepRuntime
    from barca.records import Blob


# Given a node, a function to call in a worker, the step whose result it is given, and a callback.
Ask = Callable[[Node, str, "Step | None", Callable[["Outcome"], None]], None]


class WorkerKeyFinder:
    """The `KeyFinder` of one run. With `tolerant`, keys that cannot be computed fail only their node."""

    def __init__(self, state: State, ask: Ask, now: Callable[[], float], tolerant: bool) -> None:
        self.computed: dict[str, dict[str, tuple[KeyValue, ...]]] = {}
        self.now = now
        self._state, self._ask, self._tolerant = state, ask, tolerant
        self._waiting: dict[Node, list[Then]] = {}  # For each source's entries.

    def compute(self, node: Node, then: Then) -> None:
        spec = node.spec
        written = [
            (dimension.name, dimension.keys, dimension.source) for dimension in spec.dimensions
        ]
        code = spec.code.steady_keys and digest(spec.code.steady_keys, repr(tuple(written)))
        if code and (known := COMPUTED_KEYS.get(self._state, spec.id)) and known.of == code:
            self.computed[spec.id] = {name: keys.from_json(k) for name, k in known.keys.items()}
            return then(None)

        def arrived(outcome: Outcome) -> None:
            if isinstance(error := outcome.value, UsageError):
                from barca.jobs import Failure, JobStatus

                if not self._tolerant:
                    raise error
                outcome = outcome._replace(status=JobStatus.FAILED, failure=Failure.of(error))
            if outcome.failure:
                return then(outcome)
            self.computed[spec.id] = outcome.value
            if code:
                found = {name: keys.to_json(values) for name, values in outcome.value.items()}
                self._state.put(COMPUTED_KEYS, spec.id, ComputedKeys(code, found))
            return then(None)

        return self._ask(node, f"{__name__}:computed_keys", None, arrived)

    def find_entries(self, source: Node, then: Then) -> None:
        result = source.only.result
        assert result
        of = f"{result.blob.digest} {result.content}"
        if source in self._waiting:
            return self._waiting[source].append(then)
        if (known := ENTRIES.get(self._state, source.spec.id)) and known.of == of:
            source.entries = _entries(known)
            return then(None)

        def arrived(outcome: Outcome) -> None:
            if not outcome.failure:
                found_keys, versions = outcome.value
                stored = StoredEntries(of, keys.to_json(found_keys), versions)
                self._state.put(ENTRIES, source.spec.id, stored)
                source.entries = _entries(stored)
            for waiting in self._waiting.pop(source):
                waiting(outcome if outcome.failure else None)

        self._waiting[source] = [then]
        return self._ask(source, f"{__name__}:entries", source.only, arrived)


def _entries(stored: StoredEntries) -> Entries:
    found = keys.from_json(stored.keys)
    if stored.versions is None:
        return Entries(found, None)
    return Entries(found, dict(zip(found, stored.versions, strict=True)))


def computed_keys(runtime: StepRuntime, node: NodeSpec) -> Outcome | UsageError:
    """In a worker."""
    return runtime.computed_keys(node)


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
