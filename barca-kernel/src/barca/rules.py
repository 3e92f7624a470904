"""What the engine asks of a node's kind, its freshness policy, and the makers of its keys."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from datetime import datetime

    from barca.axes import Axis
    from barca.keys import KeyValue
    from barca.model import Choice, NodeSpec
    from barca.records import Result

Settings = Mapping[str, Any]  # What a pipeline gave a policy, a key space or a key mapping.
FUNCTION = "function"  # The one setting of a key mapping that may be a function of the project's.
ANSWERS = "answers"  # The setting that then has what it returned for each of the `questions`.


class NodeKind:
    """A kind of node. The defaults describe an asset."""

    decorator = "barca.asset"  # Where pipelines import its decorator from; "" if it has none.
    command = "get"  # The command that takes it as a target.
    default_freshness = "always"
    refused_freshness: tuple[str, ...] = ()
    options: frozenset[str] = frozenset({
        "name", "inputs", "partitions", "freshness", "serializer", "timeout_seconds", "retries",
        "retry_backoff", "env", "weight", "description", "tags", "cutoff", "deterministic",
        "max_age", "alert_after", "params", "limit", "outputs", "lookback", "batch",
    })  # fmt: skip

    cached = True  # A valid result stands in for running it, and its reads are observed.
    acts = False  # Running it changes the world, so it may be an input only to kinds that act.
    polled = False  # It runs in every run that needs it, and its value is its version.
    free_parameters = False  # It may have parameters that nothing in the graph fills.
    takes_keys = True  # Its function has to have a parameter for each partition dimension.
    gates = False  # It can hold up nodes that do not name it, so it is looked for in every file.
    # It counts in its nodes' definition hash. A class that does not set it counts by its code.
    version: str | None = ""

    def __init_subclass__(cls) -> None:
        cls.version = vars(cls).get("version")

    def function(self, node: NodeSpec) -> Callable[..., Any] | None:
        """In a worker: what to call, with inputs and keys by name. None means the Python function."""
        return None

    def result(self, returned: Any) -> Any:
        """The value to keep, given what the function returned. Raise to fail the step."""
        return returned


class FreshnessPolicy:
    """When a node is updated. The defaults describe `Always`."""

    pinned = False  # Served as it is until it is refreshed by name. No tick runs it.
    follows = True  # A tick that reaches it brings it up to date.
    passes = True  # A tick goes on to the nodes below it.
    expires = False  # Set for each class in which `why_stale` is overridden.

    def __init_subclass__(cls) -> None:
        cls.expires = cls.why_stale is not FreshnessPolicy.why_stale

    def check(self, settings: Settings) -> None:
        """Raise `UsageError` if the settings are wrong."""

    def next_fire(self, settings: Settings, after: datetime) -> datetime | None:
        """Its first tick later than `after`, in `after`'s time zone. None if it has no ticks."""
        return None

    def batch(self, settings: Settings) -> int | str | None:
        """What its ticks use in place of the nodes' `batch=`: "none", "all" or a number."""
        return None

    def why_stale(self, settings: Settings, result: Result, now: float) -> str | None:
        """A sentence that says why a result which is valid otherwise has to be computed again."""
        return None


class KeySpace:
    """Makes a dimension's keys from settings, without running the project's code."""

    def check(self, settings: Settings) -> None:
        """Raise `UsageError` if the settings are wrong."""

    def keys(self, settings: Settings, now: float) -> Sequence[KeyValue]:
        """In order, each once. An `Axis` spares the engine a look at every key."""
        raise NotImplementedError

    def mapping(self, node: NodeSpec, upstream: NodeSpec) -> Choice | None:
        """The key mapping of a plain input that has keys of this space, if not key for key."""
        return None


class Keyed(Protocol):
    """A node whose keys are known."""

    @property
    def spec(self) -> NodeSpec: ...

    @property
    def axes(self) -> Sequence[Axis]:
        """The keys of each of its dimensions."""

    @property
    def lead(self) -> int:
        """Which of its axes is time, or else the first."""


# Given a step's key, as an id and by dimension, it gives the ids of the keys that the step needs.
Lookup = Callable[[str, "tuple[KeyValue, ...]"], Sequence[str]]
# Given a place on a node's lead axis, it gives the places on the input's that those keys take.
Span = Callable[[int], range]


class KeyMapping:
    """Chooses which keys of an input each key of a node depends on."""

    gives_one = False  # The step gets one key's value, or None. Otherwise it gets a dict by key.

    def check(self, settings: Settings, node: NodeSpec, upstream: NodeSpec) -> None:
        """Raise `UsageError` if it cannot join these two. They may be the same node."""

    def lookup(self, settings: Settings, node: Keyed, upstream: Keyed) -> Lookup:
        """On an edge from a node to itself, it must choose only keys that come earlier."""
        raise NotImplementedError

    def span(self, settings: Settings, node: Keyed, upstream: Keyed) -> Span | None:
        """Neither end may move back from one place to the next. It may reach past the axis.

        Without one, a change of any key has the engine look at every key of the node.
        """
        return None

    def dimensions(self, settings: Settings, node: Keyed, upstream: Keyed) -> Sequence[int]:
        """The positions of the input's dimensions in which the keys of one step differ."""
        return range(len(upstream.axes))

    def questions(self, settings: Settings, node: Keyed, upstream: Keyed) -> Sequence[object]:
        """What a worker is to call the `FUNCTION` of its settings with, one at a time."""
        return ()


class Rules(Protocol):
    """Finds these parts by name. A kernel's `plugins` does."""

    def kind(self, name: str) -> NodeKind: ...
    def policy(self, name: str) -> FreshnessPolicy: ...
    def key_space(self, name: str) -> KeySpace: ...
    def key_mapping(self, name: str) -> KeyMapping: ...
