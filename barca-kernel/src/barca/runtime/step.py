"""The one step runtime: load the inputs, call the function, observe it, and store the result."""

from __future__ import annotations

import os
import sys
import time
from _thread import get_ident
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from inspect import CO_VARARGS, signature
from types import CoroutineType
from typing import Any

from barca import reads
from barca.digests import digest
from barca.errors import BarcaError
from barca.jobs import LOST, Batch, Context, Job, Outcome
from barca.layout import Layout
from barca.model import NodeSpec
from barca.observe import paused, untracked
from barca.plugins import Plugins, resolve
from barca.reads import Probe
from barca.records import Blob, Read
from barca.rules import NodeKind
from barca.runtime import environment, taps
from barca.runtime.functions import Functions
from barca.runtime.globals import Globals
from barca.runtime.importer import Importer
from barca.runtime.inputs import Inputs
from barca.runtime.observer import Observer
from barca.runtime.patching import patch
from barca.runtime.recording import MODULE, Recording
from barca.runtime.values import Artifact, Lost, Values

active: Runtime | None = None  # The runtime that is installed in this process.


class Runtime:
    """Runs jobs one at a time, between `install` and the end of its exit stack."""

    def __init__(self, context: Context, plugins: Plugins | None = None) -> None:
        self.context = context
        self.plugins = plugins or Plugins(context.plugins, context.extra_plugins)
        self.layout = Layout(context.root, context.path, context.libraries)
        self.probe = Probe(context.root, context.salt, context.environ)
        self.observer = Observer(self.layout, self.probe)
        self.importer = Importer(context, self.observer, self.plugins)
        self.values = Values(context.artifacts, self.plugins)
        self.functions = Functions(self)
        self.inputs = Inputs(self)
        self.batch: Batch | None = None
        # Runs the jobs of a step's `parallel()` elsewhere. Without one they run here, in turn.
        self.fan_out: Callable[[Batch], list[Outcome]] | None = None
        self.on_start: Callable[[], None] | None = None  # The imports are done; the clock starts.
        self.on_failure: Callable[[BaseException], None] | None = None
        self._run_id: str | None = None
        self._root = os.fsencode(context.root)
        self._globals = Globals()
        self._stack: ExitStack
        self._loop: Any = None
        self._wraps = self.plugins.implemented("barca_wrap_step")

    def install(self, stack: ExitStack) -> None:
        self._stack = stack
        patch(stack, sys.modules[__name__], "active", self)
        taps.install(stack, self.observer)
        self.importer.install(stack)
        os.chdir(self.context.root)

    def can_run(self, batch: Batch) -> bool:
        """Whether this process would give what a new one would."""
        if self._run_id is None:
            return True
        if self.observer.spoiled:
            return False
        node = batch.node
        if self.functions.broken and (
            batch.run_id != self._run_id or not self.functions.failed(node)
        ):
            return False
        if node and node.conflicts and not self.importer.modules.keys().isdisjoint(node.conflicts):
            return False
        held: Iterable[Read] = ()
        if batch.run_id != self._run_id:
            held = self.shared_reads()
        elif node and (self.observer.shared.reads or self.observer.shared.unhashed):
            held = self._charged(
                node, [(MODULE, file, "", None) for file in self.observer.shared.unhashed]
            )
        return all(read[0] == reads.PACKAGE or self.probe.holds(read) for read in held)

    def shared_reads(self) -> list[Read]:
        """All that the project's modules have read at import, or behind a memoised helper."""
        return list(
            self.importer.reads_of({*self.observer.shared.reads, *self.observer.shared.unhashed})
        )

    def run(self, batch: Batch, job: Job) -> Outcome:
        outer, self.batch, self._run_id = self.batch, batch, batch.run_id
        started, clock = time.time(), time.perf_counter()
        try:
            if batch.call:
                found = resolve(batch.call)(self, batch.node, *job[2])
                outcome = found if type(found) is Outcome else Outcome(value=found)
            else:
                assert batch.node
                outcome = self._step(batch.node, job[1], job[2])
        except Lost as lost:
            outcome = Outcome(status=LOST, value=lost.args[0], error=lost.args[1])
        except BaseException as error:
            outcome = self._failed(error)
        finally:
            self.batch = outer
        outcome.ticket, outcome.started = job[0], started
        outcome.elapsed = time.perf_counter() - clock
        return outcome

    def _failed(self, error: BaseException) -> Outcome:
        from barca.runtime.failures import failed

        if self.on_failure:
            self.on_failure(error)
        return failed(error, self.layout)

    def _step(self, node: NodeSpec, key: Sequence[Any], arguments: Sequence[Any]) -> Outcome:
        function = self.functions.of(node)
        kind: NodeKind = self.plugins.named("barca_node_kinds", node.kind)
        if self.on_start:
            self.on_start()

        def work() -> Outcome:
            given = self.inputs.load(node, function, arguments)
            for (name, _, _), value in zip(node.dimensions, key, strict=True):
                if kind.takes_keys or name in node.parameters:
                    given[name] = value
            return self.store(node, kind.result(self.call(function, given)), kind.polled)

        outcome = self.observed(node, kind.cached, work)
        if node.generated and node.id in self.functions.drifted:
            why = "its closure is different each time the project is imported"
            outcome.reads = [*outcome.reads, (reads.ONCE, why, "", None)]
        return outcome

    def call(self, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        code = getattr(function, "__code__", None)
        if arguments and not (
            code and not code.co_posonlyargcount and not code.co_flags & CO_VARARGS
        ):
            returned = function(*_positional_only(function, arguments), **arguments)
        else:
            returned = function(**arguments)
        if type(returned) is CoroutineType:
            from asyncio import Runner

            from barca.runtime.coroutines import finish

            if self._loop is None:
                self._loop = Runner()
                self._stack.callback(self._loop.close)
            return finish(returned, self._loop)
        return returned

    def observed(self, node: NodeSpec, everything: bool, work: Callable[[], Outcome]) -> Outcome:
        """Do a step's work, note what it reads, and put the process back as it was."""
        observer, shared = self.observer, self.observer.shared
        outer = observer.recording, shared.sites
        shared.sites, shared.thread = [s for s in node.sites if s[3] or s[4]], get_ident()
        if shared.variables:
            environment.apply(shared.variables_at_sites())
        recording = observer.recording = Recording(self.probe, everything)
        before = sys.stdout, sys.stderr, sys.stdin, sys.path[:]
        token = paused.set(False)
        try:
            for read in self._charged(node, ()) if shared.reads else ():
                if read[0] == reads.DATABASE:  # A connection that was opened earlier.
                    observer.note(*read[:2])
            if managers := self._wraps and self.plugins.hook("barca_wrap_step")(node=node):
                with ExitStack() as stack:
                    for manager in managers:
                        stack.enter_context(manager)
                    outcome = self._globals.isolated(node, work)
            else:
                outcome = self._globals.isolated(node, work)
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
            observer.recording, shared.sites = outer
        if found or shared.reads or shared.unhashed or node.packages:
            own = [read for read in found if read[0] != MODULE]
            charged = self._charged(node, found) if everything else ()
            outcome.reads = own + [r for r in charged if r[0] != reads.DATABASE]
        return outcome

    def _charged(self, node: NodeSpec, found: Iterable[Read]) -> list[Read]:
        """The reads that a node did not make itself, but that its code has had the use of."""
        importer, unhashed = self.importer, self.observer.shared.unhashed
        shared = list(self.observer.shared.at_sites(node.sites))
        files = [read[1] for read in (*shared, *found) if read[0] == MODULE]
        if unhashed:
            files += unhashed.intersection(importer.closure([node.file]))
        for name in node.packages:  # Not a library after all: `sys.path` was changed to find it.
            if importer.file_of(name):
                inner = (
                    importer.file_of(n) for n in list(sys.modules) if n.partition(".")[0] == name
                )
                files += filter(None, inner)
        return [read for read in shared if read[0] != MODULE] + list(importer.reads_of(files))

    def store(self, node: NodeSpec, value: Any, by_value: bool = False) -> Outcome:
        """Serializing stays observed, since a lazy value does its reading then."""
        blob = self.values.dump(value, node.serializer)
        outcome = Outcome(blob=blob)
        if by_value:
            outcome.content = self.version_of(node, value, blob)
        elif blob[0] == "pickle" and self._names_project_code(blob):
            outcome.content = digest(blob[1], self._code_version(node))
        if blob[3] and self._root in blob[3]:
            self.observer.note(reads.ROOT, "folder")
        return outcome

    def _code_version(self, node: NodeSpec) -> str:
        """Of the project's classes in a node's value: their code, and what it read at import."""
        with untracked():
            return digest(node.helpers, *sorted({read[2] for read in self._charged(node, ())}))

    def _names_project_code(self, blob: Blob) -> bool:
        """A pickle holds its classes by name, so equal bytes may not be equal behaviour."""
        if blob[2] > 1 << 24:
            return True
        data = Artifact(blob, self.values).read()
        return any(module.__name__.encode() in data for module in self.importer.modules.values())

    def hash_value(self, value: Any) -> str | None:
        return self.plugins.hook("barca_hash_value")(value=value)  # type: ignore[no-any-return]

    def version_of(self, node: NodeSpec, value: Any, blob: Blob | None = None) -> str:
        from barca.canonical import Canonical

        canonical = Canonical(self.hash_value)
        try:
            with untracked():
                version = canonical.digest(value)
        except Exception as error:
            if blob is None:
                raise BarcaError(f"a value cannot be hashed: {error}", "Use plain data.") from error
            return blob[1]  # It was storable, as a lazy table is, so its bytes stand for it.
        ours = any(self.importer.file_of(module) for module in canonical.modules)
        return digest(version, self._code_version(node)) if ours else version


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
