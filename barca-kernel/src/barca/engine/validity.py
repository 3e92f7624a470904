"""Whether a stored result still stands: its bytes, its age, and all that its step read."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Sequence
from math import inf
from typing import TYPE_CHECKING, Any

from barca import reads
from barca.digests import digest, digest_bytes
from barca.model import NodeSpec
from barca.records import Read, Result, artifact_name

if TYPE_CHECKING:
    from barca.engine.run import Run

Verdict = tuple[str, str] | None  # (reason, detail) if it does not stand.
_NOTED = (reads.FILE, reads.DATABASE, reads.EXISTS, reads.LISTING, reads.GLOB, reads.WROTE)


class Validity:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.journal = run.journal
        self.probe = run.probe
        self.probe.recall = self._recall
        self.distrusted: dict[str, str] = dict(run.request.distrusted)
        self._verdicts: dict[tuple[str, str], tuple[Verdict, list[Read]]] = {}
        self._recalled: dict[str, Any] = {}
        self._noted: set[tuple[str, str, str]] = set()

    def world_changed(self) -> None:
        """A step has run, and may have written anything."""
        self._verdicts.clear()

    def lost(self, result: Result) -> str:
        """What is wrong with its bytes, as far as is known without reading them."""
        if result.digest in self.distrusted:
            return self.distrusted[result.digest]
        if result.data is None and not self.run.kernel.artifacts.has(
            artifact_name(result.blob), result.size
        ):
            return "is missing"
        return ""

    def verify(self, result: Result) -> str:
        """The same, with the bytes read if they may have changed."""
        if result.data is not None:
            return "" if digest_bytes(result.data) == result.digest else "is damaged"
        artifacts, name = self.run.kernel.artifacts, artifact_name(result.blob)
        try:
            path = self.probe.name(artifacts.fetch(name))
            if self.probe.file(path, largest=inf)[1] == result.digest:
                return ""
        except FileNotFoundError:
            return "is missing"
        artifacts.discard(name)
        return "is damaged"

    def check(self, spec: NodeSpec, result: Result) -> Verdict:
        if (result.data is None or self.distrusted) and (problem := self.lost(result)):
            return "artifact_missing", f"its stored result {problem}"
        if spec.max_age is not None and self.run.kernel.clock() - result.created > spec.max_age:
            return "expired", f"its result is older than max_age ({spec.max_age:g}s)"
        if not result.reads:
            return None
        if (spec.id, result.reads) not in self._verdicts:
            found = json.loads(result.reads)
            left = [read for read in found if read[0] == reads.WROTE]
            self._verdicts[spec.id, result.reads] = (
                self.first_broken(spec, found, result.created),
                left,
            )
        verdict, left = self._verdicts[spec.id, result.reads]
        return verdict or (self._left_behind(spec, result, left) if left else None)

    def first_broken(self, spec: NodeSpec, found: Iterable[Read], since: float = inf) -> Verdict:
        for read in found:
            if read[0] == reads.DATABASE:
                holds = self.run.databases.holds(spec, read)
            else:
                holds = read[0] == reads.WROTE or self.probe.holds(read)
            if not holds and read[0] in (reads.LISTING, reads.GLOB):
                holds = self._holds_but_for_outputs(spec, read, since)
            if not holds:
                return "read_changed", reads.describe(read)
        return None

    def has_readers(self, spec: NodeSpec, file: str) -> bool:
        names = file, os.path.dirname(file) or "."
        return any(node != spec.id for n in names for node in self.journal.notes(f"readers {n!a}"))

    def _left_behind(self, spec: NodeSpec, result: Result, left: Sequence[Read]) -> Verdict:
        """A file that another step reads has to be there, and hold what this result left."""
        for _, file, _, appended in left:
            # A consumer that has never run may be about to read it.
            if self.has_readers(spec, file) or (not appended and self._has_new_consumer(spec)):
                if self.probe.fingerprint(reads.EXISTS, file) == reads.ABSENT:
                    return "read_changed", f"file {file}, which it wrote, is missing"
                if self.journal.note("latest", self.latest_name(spec, result.key)) != result.uid:
                    return "read_changed", f"file {file} was written by a later run of it"
        return None

    def latest_name(self, spec: NodeSpec, key: str) -> str:
        """Of the note that says which result last wrote the step's files."""
        return f"{spec.id} {key} {self.run.checkout}"

    def _has_new_consumer(self, spec: NodeSpec) -> bool:
        consumers = [id for id in self.run.graph.consumers[spec.id] if id in self.run.plan.modes]
        return not all(map(self.journal.ledger.has_results, consumers))

    def to_keep(self, spec: NodeSpec, found: Sequence[Read]) -> tuple[str, str]:
        """A new result's reads as text, and the digest of those that count in its version."""
        kept = {}
        for read in found:
            if read[0] == reads.PACKAGE:
                read = self.probe.read(*read[:2])
            kept[read[:3]] = read
        for package in spec.packages:
            read = self.probe.read(reads.PACKAGE, package)
            kept[read[:3]] = read
        ordered = [kept[key] for key in sorted(kept)]
        files = [part for read in ordered if read[0] in reads.FILE_KINDS for part in read[:3]]
        return json.dumps(ordered, separators=(",", ":")), digest(*files) if files else ""

    def note_files(self, spec: NodeSpec, found: Sequence[Read]) -> None:
        """Keep who reads and who writes each file. A folder's reader is a reader of its files."""
        for kind, name, _, _ in found:
            if kind == reads.GLOB:
                name = os.path.dirname(re.split(r"[*?[]", name)[0]) or "."
            if kind not in _NOTED or (kind, name, spec.id) in self._noted:
                continue
            self._noted.add((kind, name, spec.id))
            if kind != reads.WROTE:
                self.journal.put(f"readers {name!a}", spec.id, 1)
            elif self.journal.note("writers", ascii(name)) is None:
                self.journal.put("writers", ascii(name), [spec.id, self.run.kernel.clock()])

    def _holds_but_for_outputs(self, spec: NodeSpec, read: Read, since: float) -> bool:
        """Whether a listing has only gained what the steps below its reader have written. A run
        from nothing would not have listed that either."""
        kind, name, fingerprint, own = read
        names = self.probe.names(kind, name) or []
        below = self.run.graph.below([spec.id])
        writers = self.journal.ledger.notes("writers", list(map(ascii, names)))
        sinks = [self.run.graph.nodes[id].sinks for id in below]
        env = self.run.kernel.config.env
        exported = {os.path.normpath(p.replace("{env}", env)) for s in sinks for p, _ in s}
        later = [
            n
            for n in names
            if n in exported
            or ((by := writers.get(ascii(n))) and by[0] in below and by[1] >= since)
        ]
        return bool(later) and self.probe.listing(names, [*own, *later]) == fingerprint

    def _recall(self, name: str) -> tuple[str, str] | None:
        """The stamp and digest of a file that was touched since a result recorded them."""
        known = self._recalled[name] = self.journal.note("stamps", ascii(name))
        return (known[0], known[1]) if known else None

    def remember_stamps(self) -> None:
        for name, known in self._recalled.items():
            now = self.probe.digests.get(name)
            if now and now[0] and list(now) != known:
                self.journal.put("stamps", ascii(name), now)
