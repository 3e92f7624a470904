"""The files and folders that a run depended on, and which of them someone else has changed."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import inf
from typing import Any

from barca import reads
from barca.config import FILE as SETTINGS
from barca.config import shell_folder
from barca.digests import stamp
from barca.engine.report import Report
from barca.engine.state import NodeRun
from barca.errors import BarcaError, UsageError
from barca.kernel import Kernel
from barca.model import NodeSpec
from barca.records import Read

Key = tuple[str, str]  # A read's kind and name.
Snapshot = dict[Key, object]
_FOLDER = "current folder"  # A kind of key that no read has.
_LISTS = (reads.LISTING, reads.GLOB)


def differences(old: Snapshot, new: Snapshot) -> set[str]:
    return {
        key[1].partition("\0")[0] for key in old.keys() | new.keys() if old.get(key) != new.get(key)
    }


class Watchlist:
    def __init__(self, kernel: Kernel, paths: Sequence[str]) -> None:
        self.kernel = kernel
        self.paths = paths
        self.folder = shell_folder()  # A deploy may make it lead to another root.
        self.known: dict[Key, Read | None] = {}
        self._probe = reads.Probe(kernel.config.root, "", {})

    @property
    def probe(self) -> reads.Probe:
        if self._probe.root != self.kernel.config.root:
            self._probe = reads.Probe(self.kernel.config.root, "", {})
        return self._probe

    @staticmethod
    def is_code(name: str) -> bool:
        return name == SETTINGS or name.endswith(".py")

    def blame(self, error: BarcaError) -> None:
        """A file that does not parse is in no graph, and may be outside the root."""
        if file := error.details.get("file"):
            self.known.setdefault((reads.FILE, file), None)

    def look(self) -> Snapshot:
        files = [SETTINGS]
        with suppress(UsageError):  # A file that was named is gone, as in the middle of a save.
            files += map(self.probe.name, self.kernel.source_files(self.paths))
        keys = {*self.known, *((reads.FILE, file) for file in files)}
        snapshot = {key: self._state(*key) for key in keys}
        if (real := os.path.realpath(self.folder)) != self.folder:
            snapshot[_FOLDER, self.folder] = real
        return snapshot

    def _state(self, kind: str, name: str) -> object:
        if kind in _LISTS:
            names = self.probe.names(kind, name)
            return names and sorted(names)
        if kind != reads.FILE:
            return self.probe.fingerprint(kind, name)
        try:
            status = os.stat(self.probe.path(name))
        except (OSError, ValueError):
            return None
        read = self.known.get((kind, name))
        return stamp(status), self.probe.file(name, (read[3], read[2]) if read else ("", ""))[1]

    def folders(self, snapshot: Snapshot) -> list[str]:
        """Only these are watched, so a virtual environment in the root costs nothing."""
        names = {
            name if kind == reads.LISTING else os.path.dirname(name) for kind, name in snapshot
        }
        paths = map(self.probe.path, names)
        return [path for path in paths if path.isprintable() and os.path.isdir(path)]

    def after_run(self, before: Snapshot, report: Report | None) -> tuple[Snapshot, set[str]]:
        """How things stand now, and what changed during the run other than by its own steps."""
        seen = _Seen(report)
        if report and not report.error:  # One that failed has not got to all that it needs.
            self.known = {}
        relied_on = {read[:2]: read for read, _ in seen.relied_on}
        self.known |= {read[:2]: read for read in seen.others} | relied_on
        after = self.look()  # First, so that a save from here on shows against it.
        own = {name for name, until in seen.written.items() if self._modified(name) <= until}
        changed = {r[1] for r, node in seen.relied_on if not self._holds(seen, r, node, own)}
        # The rest is compared with how it was. Only a source file can be new without being known.
        for key in after.keys() - relied_on.keys():
            if (key in before or key not in self.known) and before.get(key) != after[key]:
                changed.add(key[1])
        return after, changed - own

    def _modified(self, name: str) -> float:
        try:
            return os.path.getmtime(self.probe.path(name))
        except OSError:
            return inf

    def _holds(self, seen: _Seen, read: Read, node: NodeSpec | None, own: set[str]) -> bool:
        kind, name, fingerprint, detail = read
        if kind == reads.DATABASE:
            return not (node and seen.report) or seen.report.run.databases.holds(node, read)
        without_own = kind in _LISTS and (kind, name, fingerprint, {*(detail or ()), *own})
        return self.probe.holds(read) or bool(without_own and self.probe.holds(without_own))


class _Seen:
    """What a run's steps read and wrote, now or when their results were made."""

    def __init__(self, report: Report | None) -> None:
        self.report = report
        self.relied_on: list[tuple[Read, NodeSpec | None]] = []  # These held during the run.
        self.others: list[Read] = []  # Of results that are stale or were not reached.
        self.written: dict[str, float] = {}  # When the last step to write each file ended.
        if not report:
            return
        sources = report.run.graph.sources.items()
        self._add([(reads.FILE, file, source[0], "") for file, source in sources], None, inf)
        self._add(report.run.planning_reads, None, inf)
        for node in report.nodes.values():
            self._add_node(report, node)

    def _add_node(self, report: Report, node: NodeRun) -> None:
        heads = report.run.journal.ledger.heads([node.spec.id]) if node.sealed else ()
        served, unused = {head.reads for head in heads}, set()
        for step in node.steps.values():
            if step.result and not step.stale:
                served.add(step.result.reads)
            elif step.head:
                unused.add(step.head.reads)
            if outcome := step.outcome:
                # A result has the reads in their final form, and a failure has only these.
                found = [r for r in outcome.reads if r[0] == reads.WROTE or not step.result]
                self._add(found, None, outcome.started + outcome.elapsed)
        for text in served - {""}:
            self._add(map(tuple, json.loads(text)), node.spec, 0)
        for text in unused - {""}:
            self.others += [tuple(r) for r in json.loads(text) if r[0] in reads.FILE_KINDS]

    def _add(self, found: Iterable[Any], node: NodeSpec | None, ended: float) -> None:
        for read in found:
            if read[0] == reads.WROTE:
                self.written[read[1]] = max(ended, self.written.get(read[1], 0))
            elif read[0] in reads.FILE_KINDS:
                self.relied_on.append((read, node))
