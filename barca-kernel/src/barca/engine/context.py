"""What a run offers the plugins that take part in it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from barca.runs import Note

if TYPE_CHECKING:
    from barca.config import Config
    from barca.engine.recording.journal import Journal
    from barca.jobs import Call, Failure, Outcome
    from barca.protocols import ArtifactStore
    from barca.reads import World
    from barca.records import StepId
    from barca.runs import Plan

    class Work(Protocol):
        @property
        def is_busy(self) -> bool: ...
        def call_for(self, step: StepId, call: Call, then: Callable[[Outcome], None]) -> None: ...
        def fail_followup(self, step: StepId, failure: Failure) -> None: ...


class Context:
    """A `barca.protocols.RunContext`."""

    def __init__(
        self,
        run_id: str,
        plan: Plan,
        config: Config,
        journal: Journal,
        world: World,
        artifacts: Callable[[], ArtifactStore],
        clock: Callable[[], float],
        work: Work,
    ) -> None:
        self.run_id, self.plan, self.config, self.world = run_id, plan, config, world
        self.ledger, self.state = journal.ledger, journal
        self.now, self.call, self.fail = clock, work.call_for, work.fail_followup
        self.warnings: dict[tuple[str, str], Note] = {}
        self._artifacts, self._work = artifacts, work

    @property
    def artifacts(self) -> ArtifactStore:
        return self._artifacts()

    @property
    def is_busy(self) -> bool:
        return self._work.is_busy

    def warn(self, kind: str, node: str, message: str) -> None:
        self.warnings[kind, node] = Note(kind, node, message)
