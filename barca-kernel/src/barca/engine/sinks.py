"""All that joins `barca.sinks` to the engine."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from barca import jobs
from barca.engine.state import USABLE, NodeRun, Step
from barca.errors import BarcaError
from barca.jobs import Outcome
from barca.model import Graph
from barca.sinks import notes
from barca.sinks.environments import Ownership
from barca.sinks.notes import Note
from barca.sinks.paths import refuse_overlaps, sinks_of
from barca.sinks.update import Changed, Results, Update, after

if TYPE_CHECKING:
    from barca.engine.run import Run
    from barca.kernel import Kernel

_LISTED = 5  # Files that a warning names.


def check(kernel: Kernel, graph: Graph, writing: Collection[str], is_tick: bool = False) -> None:
    """Before anything runs, refuse the sinks of these nodes that would write over others."""
    root, env = kernel.config.root, kernel.config.env
    sinks = [sink for node in graph.nodes.values() for sink in sinks_of(node, root, env)]
    refuse_overlaps(sinks, writing)
    for sink in sinks if kernel.writes_sinks else ():
        if sink.node.id in writing:
            Ownership(kernel, sink).check(trusts_record=is_tick)


def update(run: Run, node: NodeRun, then: Callable[[], None]) -> None:
    """Write the sinks that do not hold the current result, and call `then` once they do."""
    steps, config = node.steps if node.has_keys else {}, run.kernel.config
    results = Results(
        values={key: step.values for key, step in steps.items()},
        blobs={key: s.result.blob for key, s in steps.items() if s.status in USABLE and s.result},
        is_whole=node.has_keys and node.spec.id not in run.plan.narrowed,
    )
    host, one_ended = _Host(run, node), after(len(node.spec.sinks), then)
    for sink in sinks_of(node.spec, config.root, config.env):
        Update(run.kernel, host, sink, results, one_ended).start()


class _Host:
    """A `barca.sinks.update.Host`."""

    def __init__(self, run: Run, node: NodeRun) -> None:
        self.run, self.node = run, node
        self.is_tick = run.plan.is_tick
        self._space = notes.space(node.spec.id, run.checkout)
        self._warnings: dict[str, list[str]] = {}

    def notes(self) -> Mapping[str, Any]:
        return self.run.journal.notes(self._space)

    def put_note(self, name: str, note: Note | None) -> None:
        self.run.journal.put(self._space, name, note._asdict() if note else None)

    def call(
        self,
        function: str,
        arguments: Sequence[Any],
        then: Callable[[Changed | None], None],
        key: str | None = None,
    ) -> None:
        step = None if key is None else self.node.steps[key]

        def succeeded(changed: Changed) -> None:
            self.run.validity.world_changed()
            then(changed)

        def failed(_: NodeRun, outcome: Outcome) -> None:
            self.run.fail_after_the_fact(step or Step(self.node, "", ()), outcome)
            then(None)

        target = f"barca.runtime.sinks:{function}"
        self.run.dispatcher.call(self.node, target, arguments, succeeded, failed, step)

    def fail(self, error: BarcaError) -> None:
        outcome = Outcome(
            status=jobs.FAILED, error=error.error, remediation=error.remediation, code=error.code
        )
        self.run.fail_after_the_fact(Step(self.node, "", ()), outcome)

    def warn(self, kind: str, message: str) -> None:
        """A run keeps one warning of a kind for each node."""
        (messages := self._warnings.setdefault(kind, [])).append(message)
        more = [f"and {len(messages) - _LISTED} more"] if len(messages) > _LISTED else []
        self.run.warn(kind, self.node.spec.id, "; ".join(messages[:_LISTED] + more))
