"""The step runtime: it sets a process up for the project, and runs jobs in it one at a time."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from barca import jobs, reads
from barca.errors import UsageError
from barca.jobs import (
    INSIDE_STEP,
    SECRET,
    Argument,
    Attempt,
    Batch,
    Context,
    Failure,
    Form,
    Host,
    Job,
    JobStatus,
    Outcome,
)
from barca.model import NodeSpec
from barca.observe import untracked
from barca.plugins import Plugins, resolve
from barca.reads import World
from barca.records import Blob, Read
from barca.values import Lost, Values
from barca_builtin.facts import Facts
from barca_builtin.layout import Layout
from barca_builtin.runtime import environment, leftovers
from barca_builtin.runtime.importer import Importer
from barca_builtin.runtime.inherited import all_import_reads, inherited_reads
from barca_builtin.runtime.observer import Observer
from barca_builtin.runtime.recording import MODULE
from barca_builtin.runtime.steps import Steps


class Runtime:
    """A `barca.protocols.StepRuntime` for Python functions."""

    def __init__(self, context: Context, host: Host, plugins: Plugins) -> None:
        self.context, self.plugins, self._host = context, plugins, host
        self.layout = Layout(context.root, context.path, context.libraries)
        self.values = Values(context.artifacts, plugins, context.formats)
        self._world = World(plugins, context.root, context.salt, context.environ)
        self._observer = Observer(context, self.layout, self._world, host.owns_process)
        self._observer.fan_out = self._fan_out
        self.importer = Importer(context, self._observer, plugins)
        self._stack = stack = ExitStack()
        self.steps = Steps(self.importer, self.values, host, stack, context)
        self._run_id: str | None = None
        self._node: NodeSpec | None = None  # Of the job that is running.

        if host.owns_process:
            environment.replace({**context.environ, INSIDE_STEP: context.root})
        else:
            from barca_builtin.runtime.borrowing import borrow_process

            borrow_process(stack, context, self.importer, host.runs_live_nodes)
        self._observer.install(stack)
        self.importer.install(stack)
        os.chdir(context.root)

    def close(self) -> None:
        if self._host.owns_process:
            leftovers.finish(self.importer.modules.values())
        else:
            self._stack.close()

    @property
    def is_reusable(self) -> bool:
        return not self._observer.must_retire

    def can_run(self, batch: Batch) -> bool:
        return self._can_run(batch.run_id, batch.jobs[0].node)

    def _can_run(self, run_id: str, node: NodeSpec | None) -> bool:
        if self._run_id is None:
            return True
        shared, broken = self._observer.shared, self.steps.functions.broken
        calls = self._observer.system_calls
        if self._observer.must_retire or not calls.suits(self._acts(node)) or calls.is_lost():
            return False
        if broken and (run_id != self._run_id or not (node and node.file in broken)):
            return False
        if (
            node
            and node.code.facts
            and not self.importer.modules.keys().isdisjoint(Facts.of(node).conflicts)
        ):
            return False
        held: Iterable[Read] = ()
        if run_id != self._run_id:
            held = all_import_reads(self.importer)
        elif node and (shared.reads or shared.unhashed):
            unhashed = [Read(MODULE, file) for file in shared.unhashed]
            held = inherited_reads(self.importer, node, unhashed)
        with untracked():
            return all(read.kind == reads.PACKAGE or self._world.holds(read) for read in held)

    def _acts(self, node: NodeSpec | None) -> bool:
        return bool(node and self.plugins.kind(node.kind).acts)

    def run(self, batch: Batch) -> Iterator[Outcome]:
        previous: Outcome | None = None
        for secret in jobs.secrets if self._host.report else ():  # It may have come at an import.
            self._host.report(SECRET, os.fsencode(secret))  # type: ignore[misc]
        if batch.in_one_call:
            yield from self._run_in_one_call(batch)
            return
        for job in batch.jobs:
            is_other_node = previous and job.node is not self._node
            if (job.follows and not (previous and previous.blob)) or (
                is_other_node and not self._can_run(batch.run_id, job.node)
            ):
                previous = Outcome(job.ticket, JobStatus.RETURNED)
            else:
                self._run_id, self._node = batch.run_id, job.node
                previous = self._timed(batch.run_id, _after(previous, job) if job.follows else job)
            yield previous

    def _run_in_one_call(self, batch: Batch) -> Iterator[Outcome]:
        from barca_builtin.runtime.batched_call import BatchedCall

        call, first = BatchedCall(self.steps, self.plugins, batch.jobs), batch.jobs[0]
        self._run_id, self._node = batch.run_id, first.node
        return call.outcomes(self._timed(batch.run_id, first._replace(key=()), call.run))

    def _timed(self, run_id: str, job: Job, work: Callable[[], Outcome] | None = None) -> Outcome:
        outer, notes = jobs.attempt, None  # A step may have called `barca.get`.
        attempt = jobs.attempt = Attempt(run_id, job, self._host)
        started, clock, self.steps.import_seconds = time.time(), time.perf_counter(), 0.0
        self._observer.system_calls.expect(self._acts(job.node))
        try:
            if job.call:
                found = resolve(job.call.function)(self, job.node, *job.call.arguments)
                outcome = found if type(found) is Outcome else Outcome(0, value=found)
            else:
                outcome = work() if work else self.steps.step(job)
            if attempt.notes:
                from barca_builtin.runtime.reporting import plain_notes

                notes = plain_notes(attempt.notes)
        except Lost as lost:
            outcome = Outcome(0, JobStatus.LOST, failure=Failure(lost.problem, digest=lost.digest))
        except BaseException as error:
            outcome = self.steps.attempts.failed(error)
        finally:
            jobs.attempt = outer
        _, status, blob, content, found_reads, writes, value, failure, *_ = outcome
        if names := attempt.secret_names:  # A library may have looked one up for itself.
            found_reads = [
                r for r in found_reads if r.kind != reads.VARIABLE or r.name not in names
            ]
        parts = status, blob, content, found_reads, writes, value, failure
        importing = self.steps.import_seconds
        elapsed = time.perf_counter() - clock - importing
        return Outcome(job.ticket, *parts, started + importing, elapsed, notes, importing)

    def _fan_out(self, calls: Sequence[Callable[[], Any]]) -> list[Any] | None:
        return self.steps.fan_out(self._run_id, self._node, calls) if self._run_id else None

    # For calls

    def version_of(self, node: NodeSpec, value: Any) -> str:
        return self.steps.storing.version_of(node, value)

    def load(self, node: NodeSpec | None, blob: Blob) -> Any:
        if node and blob.format != "json":
            self.importer.look_from(node.file)
        return self.steps.inputs.value(blob)

    def with_options(
        self, node: NodeSpec, function: Callable[[Mapping[str, Any]], Any]
    ) -> Outcome | UsageError:
        try:
            self.steps.functions.of(node)
            found = function(self.steps.functions.declaration(node).options)
            return Outcome(0, value=found, reads=all_import_reads(self.importer))
        except UsageError as error:
            return error.at(node.file, node.line)
        except BaseException as error:
            from barca_builtin.runtime.failures import import_error

            return import_error(error, node.file, self.layout)


def run_branch(runtime: Runtime, node: NodeSpec, packed: bytes | Blob, is_tracked: bool) -> Outcome:
    return runtime.steps.branch(node, packed, is_tracked)


def _after(previous: Outcome | None, job: Job) -> Job:
    """The job, with the value that the one before it gave."""
    assert previous
    assert previous.blob
    arguments = [
        Argument(a.parameter, Form.VALUE, (previous.blob,), (), a.producer)
        if a.form is Form.PREVIOUS_JOB
        else a
        for a in job.arguments
    ]
    return Job(job.ticket, job.node, job.key, arguments)
