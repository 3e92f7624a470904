"""The step runtime: load the inputs, call the function, observe it, and store the result."""

from __future__ import annotations

import os
import sys
import time
from _thread import get_ident
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from inspect import CO_VARARGS, signature
from types import CoroutineType
from typing import Any

from barca import reads
from barca.digests import digest
from barca.errors import BarcaError, StepFailed, UsageError
from barca.jobs import (
    INSIDE_STEP,
    Argument,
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
from barca.observe import paused, untracked
from barca.plugins import Plugins, resolve
from barca.reads import World
from barca.records import Blob, Read
from barca.values import Artifact, Lost, Values
from barca_builtin.facts import Facts
from barca_builtin.layout import Layout
from barca_builtin.runtime import environment, leftovers, taps
from barca_builtin.runtime.functions import Functions
from barca_builtin.runtime.globals import Globals
from barca_builtin.runtime.importer import Importer
from barca_builtin.runtime.inputs import Inputs
from barca_builtin.runtime.observer import Observer
from barca_builtin.runtime.recording import MODULE, Recording

Stored = tuple[Blob, str]  # A value, and its own version if that is not the blob's digest.


class Runtime:
    """A `barca.protocols.StepRuntime` for Python functions."""

    def __init__(self, context: Context, host: Host, plugins: Plugins) -> None:
        self.context, self.plugins, self._host = context, plugins, host
        self.layout = Layout(context.root, context.path, context.libraries)
        self.values = Values(context.artifacts, plugins, context.formats)
        self._world = World(plugins, context.root, context.salt, context.environ)
        self._observer = Observer(self.layout, self._world, host.owns_process)
        self._observer.fan_out = self._fan_out
        self.importer = Importer(context, self._observer, plugins)
        self._functions = Functions(self.importer, self.hash_value)
        self._inputs = Inputs(self.values, self.importer)
        self._globals = Globals()
        self._run_id: str | None = None
        self._node: NodeSpec | None = None  # Of the job that is running.
        self._root = os.fsencode(context.root)
        self._loop: Any = None
        self._wraps = plugins.implemented("barca_wrap_step")

        self._stack = stack = ExitStack()
        if host.owns_process:
            environment.replace({**context.environ, INSIDE_STEP: context.root})
        else:
            from barca_builtin.runtime.borrowing import borrow_process

            borrow_process(stack, context, self.importer, host.runs_live_nodes)
        taps.install(stack, self._observer)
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
        shared, broken = self._observer.shared, self._functions.broken
        if self._observer.must_retire:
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
            held = self.shared_reads()
        elif node and (shared.reads or shared.unhashed):
            held = self._inherited(node, [Read(MODULE, file) for file in shared.unhashed])
        with untracked():
            return all(read.kind == reads.PACKAGE or self._world.holds(read) for read in held)

    def shared_reads(self) -> list[Read]:
        """All that the project's modules have read at import, or behind a memoised helper."""
        shared = self._observer.shared
        return list(self.importer.reads_of({*shared.reads, *shared.unhashed}))

    def run(self, batch: Batch) -> Iterator[Outcome]:
        previous: Outcome | None = None
        for job in batch.jobs:
            is_other_node = previous and job.node is not self._node
            if (job.follows and not (previous and previous.blob)) or (
                is_other_node and not self._can_run(batch.run_id, job.node)
            ):
                previous = Outcome(job.ticket, JobStatus.RETURNED)
            else:
                self._run_id, self._node = batch.run_id, job.node
                previous = self._timed(_after(previous, job) if job.follows else job)
            yield previous

    def _timed(self, job: Job) -> Outcome:
        started, clock = time.time(), time.perf_counter()
        try:
            if job.call:
                found = resolve(job.call.function)(self, job.node, *job.call.arguments)
                outcome = found if type(found) is Outcome else Outcome(0, value=found)
            else:
                outcome = self._step(job)
        except Lost as lost:
            outcome = Outcome(0, JobStatus.LOST, failure=Failure(lost.problem, digest=lost.digest))
        except BaseException as error:
            outcome = self._failed(error)
        _, status, blob, content, found_reads, writes, value, failure, *_ = outcome
        parts = status, blob, content, found_reads, writes, value, failure
        return Outcome(job.ticket, *parts, started, time.perf_counter() - clock)

    def _failed(self, error: BaseException) -> Outcome:
        from barca_builtin.runtime.failures import failure_of

        if self._host.on_failure:
            self._host.on_failure(error)
        failure = failure_of(error, self.layout, self.plugins.code_paths())
        return Outcome(0, JobStatus.FAILED, failure=failure)

    def _function(self, node: NodeSpec, facts: Facts) -> Callable[..., Any]:
        return self.plugins.kind(node.kind).function(node) or self._functions.of(node, facts)

    def _step(self, job: Job) -> Outcome:
        node = job.node
        assert node
        facts, kind = Facts.of(node), self.plugins.kind(node.kind)
        function = self._function(node, facts)
        if self._host.on_start:
            self._host.on_start()
        threads = leftovers.threads()

        def work() -> Stored:
            given = self._inputs.load(node, function, job.arguments) if job.arguments else {}
            for dimension, value in zip(node.dimensions, job.key, strict=True):
                if kind.takes_keys or dimension.name in node.signature.parameters:
                    given[dimension.name] = value
            return self._store(node, kind.result(self.call(function, given)), kind.polled)

        outcome = self.observed(node, facts, kind.cached, work)
        if self._host.owns_process and leftovers.left_a_thread(threads, self.importer.file_of):
            self._observer.retire_worker()
        if facts.is_generated and node.id in self._functions.drifted:
            why = "its closure is different each time the project is imported"
            return outcome._replace(reads=[*outcome.reads, Read(reads.ONCE, why)])
        return outcome

    def call(self, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        code = getattr(function, "__code__", None)
        if arguments and (not code or code.co_posonlyargcount or code.co_flags & CO_VARARGS):
            returned = function(*_positional_only(function, arguments), **arguments)
        else:
            returned = function(**arguments)
        if type(returned) is not CoroutineType:
            return returned
        from asyncio import Runner

        from barca_builtin.runtime.coroutines import finish

        if self._loop is None:
            self._loop = Runner()
            self._stack.callback(self._loop.close)
        return finish(returned, self._loop)

    def observed(
        self, node: NodeSpec, facts: Facts, everything: bool, work: Callable[[], Stored]
    ) -> Outcome:
        """Do a step's work, note what it reads, and put the process back as it was."""
        observer, shared = self._observer, self._observer.shared
        outer = observer.recording, shared.sites
        shared.sites = [site for site in facts.sites if site.memoises or site.objects]
        shared.thread = get_ident()
        if shared.variables:
            environment.apply(shared.variables_at_sites())
        recording = observer.recording = Recording(self._world, everything)
        before = sys.stdout, sys.stderr, sys.stdin, sys.path[:]
        token = paused.set(False)
        try:
            for read in self._inherited(node, ()) if shared.reads else ():
                if read.kind == reads.DATABASE:  # A connection that was opened earlier.
                    observer.read(read.kind, read.name)
            if managers := self._wraps and self.plugins.hook("barca_wrap_step")(node=node):
                with ExitStack() as stack:
                    for manager in managers:
                        stack.enter_context(manager)
                    stored = self._globals.isolated(node.file, facts.seeds, work)
            else:
                stored = self._globals.isolated(node.file, facts.seeds, work)
            outcome = Outcome(0, JobStatus.OK, *stored)
        except Lost:
            raise
        except BaseException as error:
            observer.recording = None
            outcome = self._failed(error)
        finally:
            paused.reset(token)
            observer.recording = None
            sys.stdout, sys.stderr, sys.stdin, sys.path[:] = before
            os.chdir(self.context.root)
            self.importer.environment.restore()
            found = observer.finish(recording)
            writes = recording.writes() if recording.written else ()
            observer.recording, shared.sites = outer
        if not (found or writes or shared.reads or shared.unhashed or node.code.packages):
            return outcome
        own = [read for read in found if read.kind != MODULE]
        inherited = self._inherited(node, found) if everything else ()
        own += [read for read in inherited if read.kind != reads.DATABASE]
        return outcome._replace(reads=own, writes=writes)

    def _inherited(self, node: NodeSpec, found: Iterable[Read]) -> list[Read]:
        """The reads that a node did not make itself, but that its code has had the use of."""
        importer, unhashed = self.importer, self._observer.shared.unhashed
        shared = list(self._observer.shared.at_sites(Facts.of(node).sites))
        files = [read.name for read in (*shared, *found) if read.kind == MODULE]
        if unhashed:
            files += unhashed.intersection(importer.closure([node.file]))
        for (
            name
        ) in node.code.packages:  # Not a library after all: `sys.path` was changed to find it.
            if importer.file_of(name):
                inner = [n for n in list(sys.modules) if n.partition(".")[0] == name]
                files += filter(None, map(importer.file_of, inner))
        return [read for read in shared if read.kind != MODULE] + list(importer.reads_of(files))

    def _fan_out(self, calls: Sequence[Callable[[], Any]]) -> list[Any] | None:
        if not (self._host.fan_out and self._run_id) or self._observer.is_importing:
            return None
        from barca_builtin.runtime.branches import run_elsewhere

        caller, recording = (self._run_id, self._node), self._observer.recording
        return run_elsewhere(
            calls, caller, self._host.fan_out, recording, self.values, self._inputs.value
        )

    def run_branch(self, node: NodeSpec, packed: bytes | Blob, is_tracked: bool) -> Outcome:
        from pickle import loads

        from barca_builtin.runtime.branches import UNSTORABLE

        facts = Facts.of(node)
        self._function(node, facts)
        pickled = packed if isinstance(packed, bytes) else self.values.load(packed)
        has_returned = False

        def work() -> Stored:
            nonlocal has_returned
            value = self.call(loads(pickled), {})
            has_returned = True
            return self._dump(value, None), ""

        outcome = self.observed(node, facts, is_tracked, work)
        return outcome._replace(value=UNSTORABLE) if has_returned and outcome.failure else outcome

    # Values

    def _dump(self, value: Any, serializer: str | None) -> Blob:
        blob = self.values.dump(value, serializer)
        if blob.format == "pickle" and blob.size < 1 << 20:  # Not all that pickles also unpickles.
            try:
                self.values.load(blob)
            except Lost as lost:
                raise StepFailed(
                    f"the returned {type(value).__qualname__} cannot be stored as pickle: it {lost.problem}",
                    "Return plain data, a table or an object that pickles.",
                ) from lost.__cause__
        return blob

    def _store(self, node: NodeSpec, value: Any, by_value: bool) -> Stored:
        """Serializing stays observed, since a lazy value does its reading then."""
        blob, content = self._dump(value, node.options.serializer), ""
        if by_value:
            content = self.version_of(node, value, blob)
        elif blob.format == "pickle" and self._names_project_code(blob):
            content = digest(blob.digest, self._code_version(node))
        if blob.data and self._root in blob.data:
            self._observer.read(reads.ROOT, "folder")
        return blob, content

    def _code_version(self, node: NodeSpec) -> str:
        """Of the project's classes in a node's value: their code, and what it read at import."""
        with untracked():
            fingerprints = {read.fingerprint for read in self._inherited(node, ())}
        return digest(node.code.helpers, *sorted(fingerprints))

    def _names_project_code(self, blob: Blob) -> bool:
        """A pickle holds its classes by name, so equal bytes may not be equal behaviour."""
        if blob.size > 1 << 24:
            return True
        data = Artifact(blob, self.values).read()
        return any(module.__name__.encode() in data for module in self.importer.modules.values())

    def hash_value(self, **arguments: object) -> str | None:
        return self.plugins.hook("barca_hash_value")(**arguments)  # type: ignore[no-any-return]

    def version_of(self, node: NodeSpec, value: Any, blob: Blob | None = None) -> str:
        from barca_builtin.canonical import Canonical

        canonical = Canonical(self.hash_value)
        try:
            with untracked():
                version = canonical.digest(value)
        except Exception as error:
            if blob is None:
                raise BarcaError(f"a value cannot be hashed: {error}", "Use plain data.") from error
            return blob.digest  # It was storable, as a lazy table is, so its bytes stand for it.
        ours = any(self.importer.file_of(module) for module in canonical.modules)
        return digest(version, self._code_version(node)) if ours else version

    def load(self, node: NodeSpec | None, blob: Blob) -> Any:
        if node and blob.format != "json":
            self.importer.look_from(node.file)
        return self._inputs.value(blob)

    def computed_keys(self, node: NodeSpec) -> Outcome | UsageError:
        from barca.keys import checked

        try:
            self._functions.of(node, facts := Facts.of(node))
            given = self._functions.declaration(node, facts).options["partitions"]
            wanted = [
                d.name for d in node.dimensions if d.keys is None and not (d.source or d.space)
            ]
            found = {name: checked(given[name].value) for name in wanted}
            return Outcome(0, value=found, reads=self.shared_reads())
        except UsageError as error:
            return error.at(node.file, node.line)
        except BaseException as error:
            from barca_builtin.runtime.failures import import_error

            return import_error(error, node.file, self.layout)


run_branch = Runtime.run_branch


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


def _positional_only(function: Callable[..., Any], arguments: dict[str, Any]) -> list[Any]:
    """Take out of `arguments` those that the function refuses by name."""
    try:
        parameters = signature(function).parameters.values()
    except ValueError:  # Some built-in functions have no signature.
        return []
    unnamed = [p for p in parameters if p.kind is p.POSITIONAL_ONLY]
    while unnamed and unnamed[-1].name not in arguments:
        unnamed.pop()
    return [arguments.pop(p.name, p.default) for p in unnamed]
