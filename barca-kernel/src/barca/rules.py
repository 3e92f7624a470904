"""What the engine asks of a node's kind and of its freshness policy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from datetime import datetime


class NodeKind:
    """A kind of node. The defaults describe an asset."""

    decorator = "barca.asset"  # Where pipelines import its decorator from.
    command = "get"  # The command that takes it as a target.
    default_freshness = "always"
    refused_freshness: tuple[str, ...] = ()
    options: frozenset[str] = frozenset({
        "name", "inputs", "partitions", "freshness", "serializer", "timeout_seconds", "retries",
        "retry_backoff", "env", "weight", "description", "tags", "cutoff", "deterministic",
        "max_age",
    })  # fmt: skip
    cached = True  # A valid result stands in for running it, and its reads are observed.
    acts = False  # Running it changes the world: each run is a version, and feeds only its like.
    polled = False  # Its version is its value, so every run looks again, and for itself.
    free_parameters = False  # It may have parameters that nothing in the graph fills.
    takes_keys = True  # Its function has to have a parameter for each partition dimension.
    gates = False  # It can hold up nodes that do not name it, so it is looked for in every file.

    def result(self, returned: Any) -> Any:
        """The value to keep, given what the function returned. Raise to fail the step."""
        return returned


class FreshnessPolicy:
    """When a node is updated. The defaults describe `Always`."""

    pinned = False  # Served as it is until it is refreshed by name. No tick runs it.
    follows = True  # A tick that reaches it brings it up to date.
    passes = True  # A tick goes on to the nodes below it.

    def check(self, settings: Mapping[str, Any]) -> None:
        """Raise `UsageError` if the settings are wrong."""

    def next_fire(self, settings: Mapping[str, Any], after: datetime) -> datetime | None:
        """Its first tick later than `after`, in `after`'s time zone. None if it has no ticks."""
        return None
