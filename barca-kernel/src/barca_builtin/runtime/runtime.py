"""The step runtime: it sets a process up for the project, and runs jobs in it one at a time."""

from __future__ import annotations

import importlib
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from barca import jobs, reads
from barca.errors import UsageError
from barca.jobs import (
    INSIDE_STEP,
    SECRET,
    Attempt,
    Batch,
    Context,
    Failure,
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
from barca_builtin.isolation.templates import Templates
from barca_builtin.layout import Layout
from barca_builtin.runtime import environment, leftovers
from barca_builtin.runtime.importer import Importer
from barca_builtin.runtime.inherited import all_import_reads, inherited_reads
from barca_builtin.runtime.observer import Observer
from barca_builtin.runtime.recording import MODULE
from barca_builtin.runtime.steps import Steps

_function_named = cache(resolve)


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
        self._tenancy = self.steps.attempts.tenancy
        self.templates = Templates(self.importer, self.steps, host, self._adopt, self._preparing)
        self._failed_imports: dict[str, Outcome] = {}
        self._run_id: str | None = None
        self._node: NodeSpec | None = None  # Of the job that is running.

        if host.owns_process:
            depth = str(int(context.environ.get(environment.DEPTH) or 0) + 1)
            own = {INSIDE_STEP: context.root, environment.DEPTH: depth}
            environment.replace({**context.environ, **own})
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

    def _adopt(self, context: Context) -> None:
        """None of the project has been imported here."""
        self.context = self.steps.context = self._observer.context = context
        self.importer.sources = context.sources
        self.layout.forget_the_files()
        importlib.invalidate_caches()

    @contextmanager
    def _preparing(self, batch: Batch) -> Iterator[None]:
        """An import that is made ahead of a job is that job's all the same."""
        job, self._run_id = batch.jobs[0], batch.run_id
        self._observer.system_calls.expect(self._acts(job.node))
        jobs.attempt = Attempt(batch.run_id, job, self._host)
        try:
            yield
        finally:
            jobs.attempt = None

    @property
    def is_reusable(self) -> bool:
        return not (self._observer.must_retire or self._tenancy.must_end)

    def can_run(self, batch: Batch) -> bool:
        return self._can_run(batch.run_id, batch.jobs[0])

    def _can_run(self, run_id: str, job: Job) -> bool:
        node, is_the_same_run = job.node, run_id == self._run_id
        if not self.templates.suits(run_id, job, is_the_same_run):
            return False
        if self._run_id is None:
            return True
        broken, calls = self.steps.functions.broken, self._observer.system_calls
        if not self.is_reusable or not calls.suits(self._acts(node)) or calls.is_lost():
            return False
        if broken and not (is_the_same_run and node and node.file in broken):
            return False
        if (tenant := self._tenancy.tenant) and not (
            is_the_same_run and node and node.id == tenant
        ):
            return False
        imports = self.templates.imports
        if node and not broken and imports.get_in_the_way(self.importer.modules, node.file):
            return False
        if not is_the_same_run and self._observer.shared.has_lost_its_footing(self._world.files):
            return False
        return self._has_read_what_is_there_now(node if is_the_same_run else None)

    def _has_read_what_is_there_now(self, node: NodeSpec | None) -> bool:
        """For that node, or for any."""
        shared, held = self._observer.shared, self._tenancy.memos.reads
        if not node:
            held += all_import_reads(self.importer)
        elif shared.reads or shared.unhashed:
            unhashed = [Read(MODULE, file) for file in shared.unhashed]
            held += inherited_reads(self.importer, node, unhashed)
        if not held:
            return True
        with untracked():
            return all(r.kind in (reads.PACKAGE, MODULE) or self._world.holds(r) for r in held)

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
            if job.follows and previous and previous.blob and not self._may_yet_fail(previous):
                job = job.after(previous.blob)
            if job.follows or (previous and not self._can_go_on(batch.run_id, job)):
                previous = Outcome(job.ticket, JobStatus.RETURNED)
            else:
                self._run_id, self._node = batch.run_id, job.node
                previous = self._timed(batch.run_id, job)
            yield previous

    def _may_yet_fail(self, outcome: Outcome) -> bool:
        others = (read for read in outcome.reads if read.kind != reads.PACKAGE)
        return self.context.is_vetted and bool(outcome.writes or any(others))

    def _can_go_on(self, run_id: str, job: Job) -> bool:
        """With a job in the middle of a batch."""
        if job.node is self._node:
            return self.is_reusable
        return self._can_run(run_id, job) and not self.templates.needs_preparing(job)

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
                found = _function_named(job.call.function)(self, job.node, *job.call.arguments)
                outcome = found if type(found) is Outcome else Outcome(0, value=found)
            else:
                outcome = work() if work else self.steps.step(job)
            if attempt.notes:
                from barca_builtin.runtime.reporting import plain_notes

                notes = plain_notes(attempt.notes)
        except Lost as lost:
            outcome = Outcome(0, JobStatus.LOST, failure=Failure(lost.problem, digest=lost.digest))
        except BaseException as error:
            outcome = self._failed(error, job.node)
        finally:
            jobs.attempt = outer
        _, status, blob, content, found_reads, writes, value, failure, *_ = outcome
        if jobs.secrets:
            from barca_builtin.runtime.reporting import without_secrets

            found_reads = without_secrets(found_reads)
        parts = status, blob, content, found_reads, writes, value, failure
        importing, ahead = self.steps.import_seconds, self.templates.take_seconds()
        elapsed = time.perf_counter() - clock - importing
        return Outcome(job.ticket, *parts, started + importing, elapsed, notes, importing + ahead)

    def _failed(self, error: BaseException, node: NodeSpec | None) -> Outcome:
        """A file that did not import fails all of its steps with one error, described once."""
        if not node or error is not self.steps.functions.broken.get(node.file):
            return self.steps.attempts.failed(error)
        if node.file not in self._failed_imports:
            self._failed_imports[node.file] = self.steps.attempts.failed(error)
        error.__traceback__ = None  # It would grow each time that it is raised.
        return self._failed_imports[node.file]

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
