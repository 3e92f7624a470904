"""Has workers find the keys that need the project's code or its values, and remembers them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from barca import keys
from barca.axes import Listed
from barca.digests import digest
from barca.engine.partitioning.key_layout import NoKeys
from barca.engine.progress import Entries, Node, NotYet, Step
from barca.errors import UsageError
from barca.records import COMPUTED_KEYS, ENTRIES, ComputedKeys, StoredEntries

if TYPE_CHECKING:
    from barca.jobs import Outcome
    from barca.keys import KeyValue
    from barca.protocols import State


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
        function: str,
        arguments: Callable[[], Sequence[object]] = tuple,
        subject: Step | None = None,
    ) -> Any:
        """What a function of `key_calls` has returned. It is called once for each node and topic."""
        if (question := (node, topic)) not in self._outcomes:
            self._outcomes[question] = None
            name = f"barca.engine.partitioning.key_calls:{function}"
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
        computed: dict[str, tuple[KeyValue, ...]] = self._from_worker(node, "", "computed_keys")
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
                source, "", "entries", lambda: [result.blob], source.only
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
        return self._from_worker(node, f"input {parameter}", "chosen_keys", arguments)  # type: ignore[no-any-return]

    def labels(self, node: Node, questions: Callable[[], Sequence[object]]) -> Sequence[str | int]:
        found: Sequence[str | int] = self._from_worker(
            node, "batch", "batch_labels", lambda: [questions()]
        )
        del self._outcomes[node, "batch"]  # A node that takes its own keys asks again, for others.
        return found
