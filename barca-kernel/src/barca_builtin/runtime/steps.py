"""Runs one step, or one branch of `parallel()`: its function, its inputs, the call and the value."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pickle import loads
from typing import Any

from barca import jobs, reads
from barca.jobs import Context, Host, Job, Outcome
from barca.model import NodeSpec
from barca.observe import untracked
from barca.records import Blob, Read
from barca.values import Values
from barca_builtin.runtime import leftovers
from barca_builtin.runtime.attempts import Attempts
from barca_builtin.runtime.calling import Caller
from barca_builtin.runtime.functions import Functions
from barca_builtin.runtime.importer import Importer
from barca_builtin.runtime.inputs import Inputs
from barca_builtin.runtime.storing import Stored, Storing


class Steps:
    def __init__(
        self, importer: Importer, values: Values, host: Host, stack: ExitStack, context: Context
    ) -> None:
        self.storing = Storing(values, importer)
        self.functions = Functions(importer, self.storing.hash_value)
        self.inputs = Inputs(values, importer)
        self.attempts = Attempts(importer, host)
        self.import_seconds = 0.0  # Spent on the project's imports since this was last set.
        self._importer, self._values, self._host = importer, values, host
        self.context = context
        self._caller = Caller(stack)
        self._last: tuple[NodeSpec, Callable[..., Any]] | None = None  # Of the job before.

    def function(self, node: NodeSpec) -> Callable[..., Any]:
        if self._last and self._last[0] is node and self._importer.current == node.file:
            return self._last[1]
        start = time.perf_counter()
        try:
            found = self._importer.plugins.kind(node.kind).function(node) or self.functions.of(node)
        finally:
            self.import_seconds += time.perf_counter() - start
        self._last = node, found
        return found

    def step(self, job: Job) -> Outcome:
        node = job.node
        assert node
        kind, function = self._importer.plugins.kind(node.kind), self.function(node)
        returned, started = None, time.time()

        def work() -> Stored:
            nonlocal returned
            given = self.inputs.load(node, function, job.arguments) if job.arguments else {}
            for dimension, value in zip(node.dimensions, job.key, strict=True):
                if kind.takes_keys or dimension.name in node.signature.parameters:
                    given[dimension.name] = value
            returned = kind.result(self.call(node, function, given))
            return self.storing.store(node, returned, kind.polled)

        outcome = self.attempt(node, function, kind.cached, work)
        if not self._importer.observer.system_calls.is_wanted and outcome.blob and kind.cached:
            from barca_builtin.runtime.unseen_writes import unseen_writes

            if unseen := unseen_writes(outcome, returned, started, self.context.root):
                outcome = outcome._replace(writes=[*outcome.writes, *unseen])
        if (outcome.writes or node.options.outputs) and outcome.blob and kind.cached:
            return self.with_outputs(outcome, job, returned, started)
        return outcome

    def attempt(
        self,
        node: NodeSpec,
        function: Callable[..., Any],
        is_cached: bool,
        work: Callable[[], Stored],
    ) -> Outcome:
        if self._host.on_start:
            self._host.on_start()
        threads = leftovers.threads()
        outcome = self.attempts.observed(node, function, is_cached, work)
        if outcome.reads and (secrets := [r.name for r in outcome.reads if r.kind == reads.SECRET]):
            with untracked():  # It may have been a child that asked for them.
                jobs.secrets.update(filter(None, map(os.environ.get, secrets)))
        if self._host.owns_process and leftovers.left_a_thread(threads, self._importer.file_of):
            self._importer.observer.retire_worker()
        if node.id in self.functions.drifted:
            why = "its closure is different each time the project is imported"
            return outcome._replace(reads=[*outcome.reads, Read(reads.ONCE, why)])
        return outcome

    def with_outputs(self, outcome: Outcome, job: Job, value: Any, started: float) -> Outcome:
        if job.node and not job.node.options.outputs:
            if all(write.kind != reads.LEFT for write in outcome.writes):
                return outcome
        from barca_builtin.runtime.outputs import with_outputs

        return outcome._replace(
            writes=with_outputs(outcome.writes, job, value, started, self.context)
        )

    def call(self, node: NodeSpec, function: Callable[..., Any], given: dict[str, Any]) -> Any:
        if not node.options.limits:
            return self._caller.call(function, given)
        from barca_builtin.runtime.reporting import lending_limits

        with lending_limits(self._importer.layout.root, node):
            return self._caller.call(function, given)

    def fan_out(
        self, run_id: str, node: NodeSpec | None, calls: Sequence[Callable[[], Any]]
    ) -> list[Any] | None:
        """Run the branches of the running step elsewhere. None if that cannot be done."""
        observer = self._importer.observer
        if not self._host.fan_out or observer.is_importing:
            return None
        from barca_builtin.runtime.branches import run_elsewhere

        caller, recording = (run_id, node), observer.recording
        return run_elsewhere(
            calls, caller, self._host.fan_out, recording, self._values, self.inputs.value
        )

    def branch(self, node: NodeSpec, packed: bytes | Blob, is_tracked: bool) -> Outcome:
        function = self.function(node)
        pickled = packed if isinstance(packed, bytes) else self._values.load(packed)
        has_returned = False

        def work() -> Stored:
            nonlocal has_returned
            called, arguments, keywords = loads(pickled)
            value = self.call(node, partial(called, *arguments, **keywords), {})
            has_returned = True
            return Stored(self.storing.dump(value, None))

        self._importer.observer.is_branch = True
        try:
            outcome = self.attempts.observed(node, function, is_tracked, work)
        finally:
            self._importer.observer.is_branch = False
        if not (has_returned and outcome.failure):
            return outcome
        from barca_builtin.runtime.branches import UNSTORABLE

        return outcome._replace(value=UNSTORABLE)
