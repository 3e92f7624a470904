"""Does a step's work under the observer, and makes an outcome of what it gave, read and wrote."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from typing import Any

from barca.jobs import Host, JobStatus, Outcome
from barca.model import NodeSpec
from barca.observe import paused
from barca.values import Lost
from barca.writes import TablesWrite
from barca_builtin.facts import Facts
from barca_builtin.isolation.tenancy import Tenancy
from barca_builtin.runtime.globals import Globals
from barca_builtin.runtime.importer import Importer
from barca_builtin.runtime.inherited import inherited_reads
from barca_builtin.runtime.recording import MODULE, Recording
from barca_builtin.runtime.storing import Stored

_OK = JobStatus.OK


def _nested(managers: Iterable[AbstractContextManager[object]]) -> ExitStack:
    with ExitStack() as stack:
        for manager in managers:
            stack.enter_context(manager)
        return stack.pop_all()


class Attempts:
    def __init__(self, importer: Importer, host: Host) -> None:
        self._importer, self._observer, self._host = importer, importer.observer, host
        self._plugins = importer.plugins
        self.globals = Globals()
        self.tenancy = self._observer.tenancy = Tenancy(self._observer.shared, host)
        self._wraps = self._plugins.implemented("barca_wrap_step")

    def failed(self, error: BaseException) -> Outcome:
        from barca_builtin.runtime.failures import failure_of

        if self._host.on_failure:
            self._host.on_failure(error)
        failure = failure_of(error, self._importer.layout, self._plugins.code_paths())
        return Outcome(0, JobStatus.FAILED, failure=failure)

    def observed(
        self,
        node: NodeSpec,
        function: Callable[..., Any],
        everything: bool,
        work: Callable[[], Stored],
    ) -> Outcome:
        """`function` is the node's. Without `everything`, only reads that bear on writes count."""
        importer, observer, shared = self._importer, self._observer, self._observer.shared
        facts, outer = Facts.of(node), observer.recording
        self.tenancy.begin(function)
        recording = observer.recording = Recording(observer.world, everything)
        streams, path = (sys.stdout, sys.stderr, sys.stdin), sys.path[:]
        token = paused.set(False)
        try:
            managers = self._plugins.hook("barca_wrap_step")(node=node) if self._wraps else []
            with managers[0] if len(managers) == 1 else _nested(managers):
                stored = self.globals.isolated(node.file, facts.seeds, work)
            outcome = Outcome(0, _OK, stored.blob, stored.content)
        except Lost:
            raise
        except BaseException as error:
            observer.recording = None
            outcome = self.failed(error)
        finally:
            paused.reset(token)
            observer.recording = None
            sys.stdout, sys.stderr, sys.stdin = streams
            if is_changed := sys.path != path:
                sys.path[:] = path
            os.chdir(importer.layout.root)
            is_changed |= importer.environment.restore()
            found = observer.finish(recording)
            writes = recording.writes() if recording.written else ()
            observer.recording = outer
            for read in recording.adopted if self.tenancy.memos.are_watched else ():
                self.tenancy.memos.note(read[:2], is_by_the_caller=False)
            if from_memos := self.tenancy.end(node, found, is_changed):
                found = [*found, *from_memos] if everything else found
        if failure := observer.system_calls.failure():
            observer.retire_worker()
            outcome = Outcome(0, JobStatus.FAILED, failure=failure)
        # So that what an import did is not taken for an outside change.
        if shared.changed_databases:
            others = sorted(shared.changed_databases - {write.name for write in writes})
            writes = [*writes, *(TablesWrite(name, {}).as_write() for name in others)]
        if not (found or writes or shared.reads or shared.unhashed or node.code.packages):
            return outcome
        own = [read for read in found if read.kind != MODULE]
        inherited = inherited_reads(importer, node, found) if everything else ()
        return outcome._replace(reads=[*own, *inherited], writes=writes)
