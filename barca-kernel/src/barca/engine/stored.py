"""What planning asks of the store, which is not opened unless it does."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from barca.records import LAST_FAILURES, OVERWRITTEN, StateTable

if TYPE_CHECKING:
    from barca.model import NodeSpec
    from barca.protocols import ArtifactStore, Ledger

T = TypeVar("T")


class StoredResults:
    def __init__(
        self, ledger: Callable[[], Ledger], artifacts: Callable[[], ArtifactStore]
    ) -> None:
        self._ledger, self._artifacts = ledger, artifacts

    def has_results(self, node: str) -> bool:
        return self._ledger().has_results(node)

    def can_be_served(self, node: str) -> bool:
        blobs = [result.blob for result in self._ledger().current([node], [""])]
        artifacts = self._artifacts()
        return any(b.data is not None or artifacts.has(b.artifact, b.size) for b in blobs)

    def failed_keys(self) -> dict[str, dict[str, bool]]:
        return {
            node: {key: failure.was_refresh for key, failure in failures.items()}
            for node, failures in self._by_node_and_key(LAST_FAILURES).items()
        }

    def is_overwritten_by_a_trial(self, node: str) -> bool:
        current = self._ledger().current([node]) if node in self._overwritten else ()
        return any(self._overwritten[node].get(result.key) == result.uid for result in current)

    def namesakes(self, node: NodeSpec) -> list[str]:
        last_seen = self._ledger().lineages().items()
        ids = [id for id, (_, location) in last_seen if location.endswith(f":{node.name}")]
        return list(filter(self.has_results, ids))

    def pinned_nodes(self) -> set[str]:
        return {result.node for result in self._ledger().pinned()}

    @cached_property
    def _overwritten(self) -> dict[str, dict[str, int]]:
        return self._by_node_and_key(OVERWRITTEN)

    def _by_node_and_key(self, table: StateTable[T]) -> dict[str, dict[str, T]]:
        found: dict[str, dict[str, T]] = {}
        for name, entry in table.read(self._ledger()).items():
            node, _, key = name.partition("\n")
            found.setdefault(node, {})[key] = entry
        return found
