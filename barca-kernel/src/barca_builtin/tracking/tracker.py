"""Whether all that a result's step read and wrote still holds."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING

from barca import reads
from barca.digests import digest
from barca.records import Read, Result, StepId, Write
from barca.runs import Cause, Reason
from barca_builtin.tracking.state import DATABASES, LATEST, READERS, WRITERS, FirstWriter

if TYPE_CHECKING:
    from barca.jobs import Outcome
    from barca.model import NodeSpec
    from barca.protocols import Effects, RunContext
    from barca_builtin.tracking.databases import Databases

_NOTED = (reads.FILE, reads.DATABASE, reads.EXISTS, reads.LISTING, reads.GLOB)


def _compact(entries: Sequence[Read] | Sequence[Write]) -> str:
    return json.dumps(entries, separators=(",", ":")) if entries else ""


class Tracker:
    """A `barca.protocols.Tracker`."""

    def __init__(self, run: RunContext) -> None:
        self._run, self._world, self._state = run, run.world, run.state
        self._graph = run.plan.graph
        self._holding: set[tuple[str, str]] = set()  # By node: reads that were found to hold.
        self._noted: set[tuple[str, str, str]] = set()

    @cached_property
    def _databases(self) -> Databases:
        from barca_builtin.tracking.databases import Databases

        return Databases(self._run)

    @cached_property
    def _checkout(self) -> str:
        """For state about local files, which is true of one copy of the project only."""
        return "" if self._run.config.is_scratch else self._run.config.checkout()

    def world_changed(self) -> None:
        self._holding.clear()

    def before_work(self) -> None:
        if self._state.state(DATABASES.name):
            self._databases.check_all()

    def problems(self, node: NodeSpec, result: Result) -> Iterator[Cause]:
        if (question := (node.id, result.reads_json)) not in self._holding:
            holds = True
            for detail in self._broken(node, result.reads, result.created):
                holds = False
                yield Cause(Reason.READ_CHANGED, detail)
            if holds:
                self._holding.add(question)
        for write in result.writes if result.writes_json else ():
            if problem := self._problem_with(node, result, write):
                yield Cause(Reason.READ_CHANGED, problem)

    def _broken(self, node: NodeSpec, found: Iterable[Read], since: float) -> Iterator[str]:
        for read in found:
            if read.kind == reads.DATABASE:
                holds = self._databases.holds(node, read)
            else:
                holds = self._world.holds(read)
            if not holds and read.kind in (reads.LISTING, reads.GLOB):
                holds = self._holds_but_for_outputs(node, read, since)
            if holds:
                continue
            if self._world.plugins.has("barca_read_kinds", read.kind):
                yield self._world.kind(read.kind).describe(read)
            else:
                yield f"no plugin can check its {read.kind} {read.name}"

    def _has_readers(self, node: NodeSpec, file: str) -> bool:
        tables = (READERS.part(ascii(name)) for name in (file, os.path.dirname(file) or "."))
        return any(id != node.id for table in tables for id in self._state.state(table.name))

    def _problem_with(self, node: NodeSpec, result: Result, write: Write) -> str | None:
        """A file that another step reads has to be there, and hold what this result left."""
        if write.kind != reads.WROTE:
            if not self._world.plugins.has("barca_write_kinds", write.kind):
                return f"no plugin can check its {write.kind} {write.name}"
            kind: reads.WriteKind = self._world.plugins.named("barca_write_kinds", write.kind)
            return kind.problem(self._world, write)
        # A consumer that has never run may be about to read it.
        if self._has_readers(node, write.name) or (
            not write.detail and self._has_new_consumer(node)
        ):
            if not self._world.files.status(write.name):
                return f"file {write.name}, which it wrote, is missing"
            if LATEST.get(self._state, self._latest_key(StepId(node.id, result.key))) != result.uid:
                return f"file {write.name} was written by a later run of it"
        return None

    def _latest_key(self, step: StepId) -> str:
        return f"{step.node} {step.key} {self._checkout}"

    def _has_new_consumer(self, node: NodeSpec) -> bool:
        consumers = [id for id in self._graph.consumers[node.id] if id in self._run.plan.treatments]
        return not all(map(self._run.ledger.has_results, consumers))

    def summarize(self, node: NodeSpec, results: Sequence[Result]) -> Sequence[Read] | None:
        if any(result.writes_json for result in results):
            return None
        distinct = {result.reads_json: result for result in results}.values()
        return list({read[:3]: read for result in distinct for read in result.reads}.values())

    def summary_holds(self, node: NodeSpec, reads: Sequence[Read]) -> bool:
        return next(self._broken(node, reads, inf), None) is None

    def record(self, step: StepId, outcome: Outcome, uid: int, overlapped: bool) -> Effects:
        from barca.protocols import Effects

        node = self._graph.nodes[step.node]
        self._note_files(node, outcome)
        found, left = {}, []
        packages = [Read(reads.PACKAGE, name) for name in node.code.packages]
        for read in [*outcome.reads, *packages]:
            if read.kind == reads.DATABASE:
                # What it left in a database is part of its result, so the graph orders its readers.
                left += [read.detail[0]] if read.detail[1] else []  # type: ignore[index]
                read = self._databases.record(node, read, overlapped)
            elif read.kind == reads.PACKAGE:
                read = self._world.look(read.kind, read.name)
            found[read[:3]] = read
        if not self._world.plugins.kind(node.kind).cached:
            return Effects()
        if outcome.writes:  # Even a failed attempt may have overwritten the last result's files.
            self._state.put(LATEST, self._latest_key(step), uid)
        kept = [found[key] for key in sorted(found)]
        counted = [r for r in kept if self._world.kind(r.kind).counts_in_version]
        version = digest(*[part for read in counted for part in read[:3]]) if counted else ""
        return Effects(_compact(kept), _compact(sorted(outcome.writes)), version, left)  # type: ignore[arg-type]

    def _note_files(self, node: NodeSpec, outcome: Outcome) -> None:
        """Keep who reads and who writes each file. A folder's reader is a reader of its files."""
        for kind, name, _, _ in outcome.reads:
            if kind == reads.GLOB:
                name = os.path.dirname(re.split(r"[*?[]", name)[0]) or "."
            if kind in _NOTED and (kind, name, node.id) not in self._noted:
                self._noted.add((kind, name, node.id))
                self._state.put(READERS.part(ascii(name)), node.id, 1)
        for write in outcome.writes:
            if not WRITERS.get(self._state, ascii(write.name)):
                self._state.put(WRITERS, ascii(write.name), FirstWriter(node.id, self._run.now()))

    def _holds_but_for_outputs(self, node: NodeSpec, read: Read, since: float) -> bool:
        """Whether a listing has only gained what the steps below its reader have written.

        A run from nothing would not have listed that either.
        """
        from barca_builtin.tracking.kinds import listing_digest, names_in

        names = self._world.kind(read.kind).entries(self._world, read.name) or []
        below = self._graph.below([node.id])
        writers = WRITERS.read(self._state, list(map(ascii, names)))
        sinks = [sink for id in below for sink in self._graph.nodes[id].options.sinks]
        exported = {os.path.normpath(s.path.replace("{env}", self._run.config.env)) for s in sinks}
        later = [
            name
            for name in names
            if name in exported
            or ((by := writers.get(ascii(name))) and by.node in below and by.at >= since)
        ]
        return bool(later) and listing_digest(names, [*names_in(read), *later]) == read.fingerprint

    def advice(self, current: Result) -> str:
        """If it failed for want of a file that it read last time, say that its result is safe."""
        for kind, name, fingerprint, _ in current.reads:
            if kind == reads.FILE and fingerprint and not self._world.files.status(name):
                return (
                    f"{name}, which it read, is gone. Its result from run {current.run_id} is kept "
                    f"(`barca show {self._graph.nodes[current.node].label}`) and is served again "
                    "once the file is back. If the file should not count, read it under "
                    "`with barca.untracked():`."
                )
        return ""
