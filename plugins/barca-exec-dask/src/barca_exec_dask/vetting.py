"""Judges what a step read on another machine, before the engine takes it for this one's.

The engine later checks reads against this machine. A read that such a check says nothing about
makes the result good for one run. A step that missed something which is here, but was not sent,
fails: it would have given another answer here.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from barca import reads
from barca.digests import stamp
from barca.jobs import Failure, JobStatus, Outcome
from barca.model import NodeSpec
from barca.plugins import Plugins
from barca.reads import World
from barca.records import Read, Write
from barca.writes import FileWrite, Role, TablesWrite
from barca_exec_dask.receiving import Site
from barca_exec_dask.shipping import Shipment, matches
from barca_exec_process.channel import Message, Say

_SEND_FILE = "Add it to `include` under [plugins.dask] in barca.toml, or use `shared_folders`."
_SEND_VARIABLE = "Declare it with env=, or add it to `env` under [plugins.dask] in barca.toml."
_MAY_BE_UNSENT = ("FileNotFoundError", "ModuleNotFoundError")


class _NotSent(Exception):
    """The step did not see what it would have seen here."""

    def __init__(self, error: str, remediation: str) -> None:
        self.failure = Failure(error, remediation)


def _missed(what: str, remedy: str) -> _NotSent:
    return _NotSent(f"it looked for {what}, which was not sent to the Dask worker", remedy)


def _once(why: str) -> Read:
    return Read(reads.ONCE, why)


class Vetting:
    def __init__(
        self, shipment: Shipment, site: Site, variables: frozenset[str], plugins: Plugins
    ) -> None:
        context = shipment.context
        self.shipment = shipment
        self.site = site
        self.variables = variables
        self.world = World(plugins, context.root, context.salt, context.environ)
        self.sent = {os.sep}  # The files, and the folders that they are in.
        self._note_sent(shipment.files)
        self._outputs: dict[str, str] = {}  # The fingerprint of each that the worker's copy has.
        self._judged: dict[str, list[Read]] = {}
        self._last_call: tuple[object, tuple[list[Read], list[Failure]]] | None = None

    def _note_sent(self, paths: Iterable[str]) -> None:
        for path in paths:
            while path not in self.sent:
                self.sent.add(path)
                path = os.path.dirname(path)

    def unsent(self, outputs: Iterable[FileWrite]) -> list[FileWrite]:
        """Those that the worker's copy of the project lacks. They count as sent from now on."""
        lacking = [write for write in outputs if self._outputs.get(write.name) != write.fingerprint]
        self._outputs.update({write.name: write.fingerprint for write in lacking})
        self._note_sent(self.world.files.path(write.name) for write in lacking)
        return lacking

    def vet(
        self, nodes: Mapping[int, NodeSpec | None], messages: Iterable[Message]
    ) -> list[Message]:
        """`nodes` are those of the jobs, by ticket."""
        vetted: list[Message] = []
        for message in messages:
            if message.kind is Say.OUTCOME and message.body.status is JobStatus.RETURNED:
                self.shipment.has_returned_jobs = True
            elif message.kind is Say.OUTCOME:
                lines = self._left_there(message.body)
                vetted += [Message(Say.OUTPUT, ("stderr", line)) for line in lines]
                message = Message(
                    Say.OUTCOME, self._vet_outcome(nodes[message.body.ticket], message.body)
                )
            vetted.append(message)
        return vetted

    def _left_there(self, outcome: Outcome) -> list[bytes]:
        left = [FileWrite.of(write) for write in outcome.writes if write.kind == reads.LEFT]
        written = [
            w.name for w in left if w.is_plain_file and not (w.role is Role.OUTPUT and w.artifact)
        ]
        return [
            os.fsencode(f"{name} is in a Dask worker's copy of the project, and is not kept\n")
            for name in written
            if self._is_in_copy(name)
        ]

    def _is_in_copy(self, name: str) -> bool:
        return bool(self.site.prefix) and not os.path.isabs(name)

    def _vet_outcome(self, node: NodeSpec | None, outcome: Outcome) -> Outcome:
        packages = node.code.packages if node else ()
        kept = [doubt for name in packages for doubt in self._package(name)]
        writes = [found for write in outcome.writes for found in self._vet_write(write, kept)]
        status, failure = outcome.status, outcome.failure
        vetted, missed = self._vet_reads(outcome)
        kept += vetted
        if missed:
            status = JobStatus.FAILED if status is JobStatus.OK else status
            failure = (failure or missed[0])._replace(remediation=missed[-1].remediation)
        if failure and self.site.prefix:
            failure = self._as_if_here(failure)
        return outcome._replace(status=status, failure=failure, reads=kept, writes=writes)

    def _vet_reads(self, outcome: Outcome) -> tuple[list[Read], list[Failure]]:
        """The keys of a batched call all have its start and its reads, which are judged once."""
        call = outcome.started, outcome.reads
        if self._last_call and self._last_call[0] == call:
            return self._last_call[1]
        vetted, missed = list[Read](), list[Failure]()
        for read in outcome.reads:
            try:
                vetted += self._vet_read(read)
            except _NotSent as error:
                missed.append(error.failure)
        self._last_call = call, (vetted, missed)
        return vetted, missed

    def _vet_write(self, write: Write, doubts: list[Read]) -> list[Write]:
        """Of what is written in a copy of the project, only an output can be brought here."""
        if write.kind not in (reads.LEFT, reads.TABLES) or not self._is_in_copy(write.name):
            return [write]
        if write.kind == reads.TABLES:
            if TablesWrite.of(write).changes:
                doubts.append(_once(f"it changed a Dask worker's copy of {write.name}"))
            return []
        left = FileWrite.of(write)
        self._outputs.pop(left.name, None)
        if left.role is not Role.OUTPUT:
            return []
        if left.is_plain_file and not left.artifact:
            doubts.append(_once(f"no copy of {left.name} was kept on its Dask worker"))
            return []
        return [left._replace(stamp="", is_elsewhere=True).as_write()]

    def _as_if_here(self, failure: Failure) -> Failure:
        """With this machine's paths in place of the copy's."""
        error, remedy = failure.error.replace(self.site.prefix, ""), failure.remediation
        if error.startswith(_MAY_BE_UNSENT) and not remedy:
            remedy = f"If that is one of the project's files: {_SEND_FILE}"
        traceback = failure.traceback.replace(self.site.prefix, "")
        return failure._replace(error=error, remediation=remedy, traceback=traceback)

    def _vet_read(self, read: Read) -> list[Read]:
        if read.kind == reads.PACKAGE:
            return [read, *self._package(read.name)]
        if read.kind == reads.VARIABLE:
            return [self._variable(read)]
        # A branch of `parallel()` also hands its caller kinds that only the step runtime knows.
        is_registered = self.world.plugins.has("barca_read_kinds", read.kind)
        return [self._file(read) if is_registered and self.world.kind(read.kind).is_file else read]

    def _package(self, name: str) -> list[Read]:
        """The engine records this machine's version, which has to be the one that ran."""
        if name not in self._judged:
            ours, theirs = self.shipment.installed.version(name), self.site.packages.get(name, "")
            why = f"a Dask worker had {theirs or f'no {name}'}; this machine has {ours or 'none'}"
            self._judged[name] = [_once(why)] * (ours != theirs)
        return self._judged[name]

    def _variable(self, read: Read) -> Read:
        if matches(name := read.name.removeprefix("~"), self.variables):
            return read
        if read.fingerprint == reads.ABSENT and name in self.world.environ:
            raise _missed(f"the variable {name}", _SEND_VARIABLE)
        return _once(f"variable {name} was a Dask worker's own; declare it with env=")

    def _file(self, read: Read) -> Read:
        name, prefix = read.name, self.site.prefix
        if not prefix or (os.path.isabs(name) and not name.startswith(prefix + os.sep)):
            if self.shipment.settings.is_shared(self.world.files.path(name)):
                return read
            return _once(f"{name} was read on a Dask worker, outside of `shared_folders`")
        name = name.removeprefix(prefix)
        entries = self.world.kind(read.kind).entries(self.world, name)
        for found in [name] if entries is None else entries:
            path = os.path.normpath(self.world.files.path(found))
            if not os.path.exists(path):
                continue
            if path not in self.sent:
                raise _missed(found, _SEND_FILE)
            packed = None if found in self._outputs else self.shipment.files.get(path)
            if packed and stamp(packed) != stamp(os.stat(path)):
                raise _NotSent(f"{found} changed after it was sent to Dask", "Run it again.")
        return read._replace(name=name)
