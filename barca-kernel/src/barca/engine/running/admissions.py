"""Asks the plugins that make batches wait, as limits do, and tells them when a batch has ended."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from barca.model import NodeSpec
    from barca.protocols import Admission


class _Admitted:
    """A batch that holds its node's admissions until its last job has ended."""

    def __init__(self, node: NodeSpec, jobs: int) -> None:
        self.node, self.jobs = node, jobs


class Admissions:
    """All of a run's `Admission`s, as one."""

    def __init__(self, admissions: Sequence[Admission]) -> None:
        self._all = admissions
        self._admitted: dict[int, _Admitted] = {}  # By the ticket of each job that is out.

    def concern(self, node: NodeSpec) -> bool:
        return any(admission.concerns(node) for admission in self._all)

    def admit(self, node: NodeSpec) -> bool:
        """All or none, so that two batches never each hold what the other waits for."""
        admissions = self._of(node)
        for place, admission in enumerate(admissions):
            if not admission.admit(node):
                for granted in admissions[:place]:
                    granted.release(node)
                return False
        return True

    def hold(self, node: NodeSpec, tickets: Sequence[int]) -> None:
        """Keep what `admit` took until these jobs have ended."""
        self._admitted |= dict.fromkeys(tickets, _Admitted(node, len(tickets)))

    def job_ended(self, ticket: int) -> None:
        if admitted := self._admitted.pop(ticket, None):
            admitted.jobs -= 1
            if not admitted.jobs:
                self.release(admitted.node)

    def release(self, node: NodeSpec) -> None:
        for admission in self._of(node):
            admission.release(node)

    def close(self) -> None:
        for admission in self._all:
            admission.close()

    def _of(self, node: NodeSpec) -> list[Admission]:
        return [admission for admission in self._all if admission.concerns(node)]
