"""Gives a step on another machine the outputs of the steps above it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from barca.writes import FOLDER, LINK_TO, FileWrite, file_writes

if TYPE_CHECKING:
    from barca.model import Graph, NodeSpec
    from barca.protocols import ArtifactStore
    from barca.runs import NodeReport


class RunOutputs:
    """A `barca.protocols.Followup`, which notes each node's outputs before its consumers start."""

    def __init__(self, graph: Graph, artifacts: ArtifactStore) -> None:
        self._graph, self._artifacts = graph, artifacts
        self._by_node: dict[str, list[FileWrite]] = {}

    def concerns(self, node: NodeSpec) -> bool:
        return bool(self._graph.consumers[node.id])

    def start(self, node: NodeReport, done: Callable[[], None]) -> None:
        results = [step.result for step in node.steps.values() if step.result]
        writes = [write for result in results for write in file_writes(result.writes)]
        if kept := [write for write in writes if self._can_be_sent(write)]:
            self._by_node = {**self._by_node, node.spec.id: kept}  # Another thread reads it.
        done()

    def _can_be_sent(self, write: FileWrite) -> bool:
        if not write.fingerprint or os.path.isabs(write.name):
            return False
        has_copy = write.artifact and self._artifacts.has(write.artifact, write.size)
        return bool(has_copy) or not write.is_plain_file

    def above(self, node: str) -> list[FileWrite]:
        """In the graph's order, so that the last to write a file has its way."""
        by_node = self._by_node
        above = self._graph.above([node]) - {node} if by_node else set()
        ids = sorted(above.intersection(by_node), key=self._graph.position.__getitem__)
        return list({write.name: write for id in ids for write in by_node[id]}.values())


def lay_out(writes: Sequence[FileWrite], root: str, artifacts: ArtifactStore) -> None:
    """On a Dask worker, in its copy of the project."""
    for write in writes:
        path = os.path.join(root, write.name)
        os.makedirs(path if write.fingerprint == FOLDER else os.path.dirname(path), exist_ok=True)
        if write.fingerprint != FOLDER and os.path.lexists(path):
            os.unlink(path)
        if write.is_plain_file:
            shutil.copyfile(artifacts.fetch(write.artifact), path)
            os.chmod(path, write.mode)
        elif write.fingerprint != FOLDER:
            os.symlink(write.fingerprint.removeprefix(LINK_TO), path)
