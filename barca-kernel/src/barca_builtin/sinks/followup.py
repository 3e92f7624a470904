"""All that joins sinks to a run."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from barca.errors import BarcaError
from barca.jobs import Call, Failure, Outcome
from barca.records import Result, StepId, expanded
from barca.runs import USABLE
from barca_builtin.sinks.environments import Ownership
from barca_builtin.sinks.notes import Note, table_of
from barca_builtin.sinks.paths import (
    FileOwners,
    Sink,
    refuse_overlaps,
    refuse_own_folders,
    sinks_of,
)
from barca_builtin.sinks.places import folders_above
from barca_builtin.sinks.update import Changed, Results, Update, after

if TYPE_CHECKING:
    from barca import Kernel
    from barca.config import Config
    from barca.model import NodeSpec
    from barca.protocols import RunContext
    from barca.runs import NodeReport, Plan

_LISTED = 5  # Files that a warning names.


def _all_sinks(plan: Plan, config: Config) -> list[Sink]:
    nodes = plan.graph.nodes.values()
    return [sink for node in nodes for sink in sinks_of(node, config.root, config.env)]


def check(kernel: Kernel, plan: Plan, writing: Collection[str]) -> None:
    """Before anything runs, refuse the sinks of these nodes that would write over others."""
    config = kernel.config
    sinks = _all_sinks(plan, config)
    refuse_overlaps(sinks, writing)
    for sink in () if config.is_scratch else sinks:
        if sink.node.id in writing:
            # Each of these may be a link to another disk.
            refuse_own_folders(sink, (config.home, os.path.dirname(config.state), config.state))
            Ownership(kernel, sink).check(trusts_record=plan.request.is_tick)


class Sinks:
    """A `barca.protocols.Followup` that writes the sinks which do not hold the current result."""

    def __init__(self, kernel: Kernel, run: RunContext) -> None:
        self._kernel, self._run = kernel, run

    @cached_property
    def _owners(self) -> FileOwners:
        return FileOwners(_all_sinks(self._run.plan, self._run.config))

    def concerns(self, node: NodeSpec) -> bool:
        return bool(node.options.sinks)

    def start(self, node: NodeReport, done: Callable[[], None]) -> None:
        steps, config = dict(node.steps) if node.has_keys else {}, self._run.config
        results = Results(
            values={key: step.values for key, step in steps.items()},
            blobs={
                key: s.result.blob for key, s in steps.items() if s.status in USABLE and s.result
            },
            is_whole=node.has_keys and node.spec.id not in self._run.plan.narrowed,
        )
        host = _Host(self._run, node.spec.id, self._owners)
        one_ended = after(len(node.spec.options.sinks), done)
        for sink in sinks_of(node.spec, config.root, config.env):
            Update(self._kernel, host, sink, results, one_ended).start()


def _with_folders(names: set[str]) -> set[str]:
    return names | {folder.rstrip("/") for name in names for folder in folders_above(name)}


class _Host:
    """A `barca_builtin.sinks.update.Host`."""

    def __init__(self, run: RunContext, node: str, owners: FileOwners) -> None:
        self.is_tick = run.plan.request.is_tick
        self._run, self._node, self._owners = run, node, owners
        self._table = table_of(node, run.config.checkout())
        self._warnings: dict[str, list[str]] = {}

    def is_read(self, path: str) -> bool:
        return self._run.world.files.name(os.path.normpath(path)) in self._read_by_consumers

    def is_consumed(self, path: str) -> bool:
        return self._run.world.files.name(os.path.normpath(path)) in self._written_by_consumers

    @cached_property
    def _results_below(self) -> list[Result]:
        return self._run.ledger.current(self._run.plan.graph.consumers[self._node])

    @cached_property
    def _read_by_consumers(self) -> set[str]:
        distinct = {result.reads_json: result for result in self._results_below}.values()
        found = (read for result in distinct for read in expanded(result.reads, self._run.state))
        return _with_folders({read.name for read in found})

    @cached_property
    def _written_by_consumers(self) -> set[str]:
        return _with_folders({w.name for result in self._results_below for w in result.writes})

    def notes(self) -> Mapping[str, Note]:
        return self._table.read(self._run.state)

    def put_note(self, name: str, note: Note | None) -> None:
        self._run.state.put(self._table, name, note)

    def take_files(self, sink: Sink, files: Iterable[str]) -> None:
        self._owners.take(sink, files)

    def call(
        self,
        function: str,
        arguments: Sequence[object],
        then: Callable[[Changed | None], None],
        key: str | None = None,
    ) -> None:
        step = StepId(self._node, key or "")

        def ended(outcome: Outcome) -> None:
            if outcome.failure:
                self._run.fail(step, outcome.failure)
            then(None if outcome.failure else outcome.value)

        self._run.call(step, Call(f"barca_builtin.sinks.export:{function}", arguments), ended)

    def fail(self, error: BarcaError) -> None:
        self._run.fail(StepId(self._node), Failure.of(error))

    def warn(self, kind: str, message: str) -> None:
        """A run keeps one warning of a kind for each node."""
        (messages := self._warnings.setdefault(kind, [])).append(message)
        more = [f"and {len(messages) - _LISTED} more"] if len(messages) > _LISTED else []
        self._run.warn(kind, self._node, "; ".join(messages[:_LISTED] + more))
