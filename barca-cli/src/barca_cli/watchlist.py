"""The files and folders that a run depended on, and which of them someone else has changed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import inf

from barca import Kernel, reads
from barca.config import FILE as SETTINGS
from barca.config import shell_folder
from barca.digests import stamp
from barca.errors import BarcaError, UsageError
from barca.jobs import Outcome
from barca.records import FileState, Read, Result, expanded
from barca.runs import NodeReport, Reason, Request, RunReport
from barca.tuples import NamedTuple


class Watched(NamedTuple):
    """A read's kind and name."""

    kind: str
    name: str

    @classmethod
    def of(cls, read: Read) -> Watched:
        return cls(read.kind, read.name)


Snapshot = dict[Watched, object]  # Each value changes when its file or folder does.
_FOLDER = "current folder"  # A kind that no read has.


class Watchlist:
    def __init__(self, kernel: Kernel, paths: Sequence[str]) -> None:
        self.kernel = kernel
        self.paths = paths
        self.folder = shell_folder()  # A deploy may make it lead to another root.
        self.known: dict[Watched, Read | None] = {}
        self._suffixes = {".py"}  # Of the files that may hold nodes.
        self._world = kernel.world(salt="")

    @property
    def world(self) -> reads.World:
        """One for as long as the root stays, since it remembers the digests of files."""
        if self._world.root != self.kernel.config.root:
            self._world = self.kernel.world(salt="")
        return self._world

    def is_code(self, name: str) -> bool:
        return name == SETTINGS or name.endswith(tuple(self._suffixes))

    def blame(self, error: BarcaError) -> None:
        """A file that does not parse is in no graph, and may be outside the root."""
        if file := error.details.get("file"):
            self.known.setdefault(Watched(reads.FILE, file), None)

    def look(self) -> Snapshot:
        files = [SETTINGS]
        with suppress(UsageError):  # A file that was named is gone, as in the middle of a save.
            for suffix in self._suffixes:
                files += map(self.world.files.name, self.kernel.source_files(self.paths, suffix))
        everything = {*self.known, *(Watched(reads.FILE, file) for file in files)}
        snapshot = {watched: self._state(watched) for watched in everything}
        if (real := os.path.realpath(self.folder)) != self.folder:
            snapshot[Watched(_FOLDER, self.folder)] = real
        return snapshot

    def _state(self, watched: Watched) -> object:
        world, (kind, name) = self.world, watched
        if kind != reads.FILE:
            entries = world.kind(kind).entries(world, name)
            return world.kind(kind).fingerprint(world, name) if entries is None else sorted(entries)
        if (status := world.files.status(name)) is None:
            return None
        read = self.known.get(watched)  # Its detail is a stamp, which may spare reading the file.
        hint = FileState(str(read.detail), read.fingerprint) if read else None
        return stamp(status), world.files.state(name, hint).digest

    def _shown(self, watched: Watched) -> str:
        kind, name = watched
        return name if kind == _FOLDER else self.world.kind(kind).shown(name)

    def differences(self, old: Snapshot, new: Snapshot) -> set[str]:
        return {self._shown(w) for w in old.keys() | new.keys() if old.get(w) != new.get(w)}

    def folders(self, snapshot: Snapshot) -> list[str]:
        """Only these are watched, so a virtual environment in the root costs nothing."""
        names = {
            name if kind == reads.LISTING else os.path.dirname(name) for kind, name in snapshot
        }
        paths = map(self.world.files.path, names)
        return [path for path in paths if path.isprintable() and os.path.isdir(path)]

    def after_run(self, before: Snapshot, report: RunReport | None) -> tuple[Snapshot, set[str]]:
        """How things stand now, and what changed during the run other than by its own steps."""
        seen = _Seen(self.kernel, self.world, report)
        if report:
            self._suffixes.update(report.plan.graph.origin.suffixes)
            if not report.error:  # One that failed has not got to all that it needs.
                self.known = {}
        relied_on = {Watched.of(read): read for read in seen.relied_on}
        self.known |= {Watched.of(read): read for read in seen.others} | relied_on
        after = self.look()  # First, so that a save from here on shows against it.
        own = {name for name, until in seen.written.items() if self._modified(name) <= until}
        differing = {Watched.of(read) for read in seen.relied_on if not self.world.holds(read)}
        changed = self._counted(differing, seen, report) if differing and report else set()
        # The rest is compared with how it was. Only a source file can be new without being known.
        suffixes = tuple(self._suffixes)
        for watched in after.keys() - relied_on.keys():
            is_source = watched not in self.known and watched.name.endswith(suffixes)
            if (watched in before or is_source) and before.get(watched) != after[watched]:
                changed.add(watched)
        return after, set(map(self._shown, changed)) - own

    def _modified(self, name: str) -> float:
        status = self.world.files.status(name)
        return status.st_mtime if status else inf

    def _counted(self, differing: set[Watched], seen: _Seen, report: RunReport) -> set[Watched]:
        """Steps change what others have read too. Only the engine knows which changes count."""
        readers = sorted({id for watched in differing for id in seen.readers.get(watched, ())})
        request = Request("status", readers, graph=report.plan.graph, every_key=False)
        try:
            now = self.kernel.execute(request._replace(all_causes=True)).nodes if readers else {}
        except UsageError:  # The run has ended with the same error, and that was printed.
            return set()
        causes = {id: [c for found in now[id].causes.values() for c in found] for id in readers}
        return {
            watched
            for watched in differing
            if watched not in seen.readers
            or any(
                cause.reason is Reason.READ_CHANGED and self._shown(watched) in cause.detail
                for id in seen.readers[watched]
                for cause in causes[id]
            )
        }


class _Seen:
    """The files that a run's steps read and wrote, now or when their results were made."""

    def __init__(self, kernel: Kernel, world: reads.World, report: RunReport | None) -> None:
        self.relied_on: list[Read] = []  # These held during the run.
        self.others: list[Read] = []  # Of results that are stale or were not reached.
        self.written: dict[str, float] = {}  # When the last step to write each file ended.
        self.readers: dict[Watched, set[str]] = {}  # The nodes whose results rely on each.
        self._world, self._ledger = world, kernel.reader
        if not report:
            return
        origin = report.plan.graph.origin
        indexed = {**origin.other_files, **{f: each.digest for f, each in origin.sources.items()}}
        self.relied_on += [Read(reads.FILE, file, digest, "") for file, digest in indexed.items()]
        self.relied_on += self._of_files(report.planning_reads)
        for id, node in report.nodes.items():
            # The report leaves out the steps of a node in which nothing has changed.
            self._add_node(node, [] if node.steps else kernel.reader.current([id]))

    def _of_files(self, found: Iterable[Read]) -> list[Read]:
        world = self._world
        installed = [read for read in found if world.plugins.has("barca_read_kinds", read.kind)]
        return [read for read in installed if world.kind(read.kind).is_file]

    def _add_node(self, node: NodeReport, served: list[Result]) -> None:
        unused = []
        for step in node.steps.values():
            if step.result and not step.is_stale:
                served.append(step.result)
            elif step.current:
                unused.append(step.current)
            if outcome := step.outcome:
                for write in outcome.writes:
                    ended = outcome.started + outcome.elapsed
                    self.written[write.name] = max(ended, self.written.get(write.name, 0))
                if (
                    not step.result and outcome.failure
                ):  # A result has the reads in their final form.
                    self.relied_on += self._of_failure(outcome)
        relied_on = self._of_files(self._distinct_reads(served))
        for read in relied_on:
            self.readers.setdefault(Watched.of(read), set()).add(node.spec.id)
        self.relied_on += relied_on
        self.others += self._of_files(self._distinct_reads(unused))

    def _of_failure(self, outcome: Outcome) -> list[Read]:
        """What other steps may have changed is only watched from now on."""
        found = self._of_files(outcome.reads)
        self.others += found
        return [read for read in found if read.kind == reads.FILE and read.fingerprint]

    def _distinct_reads(self, results: Iterable[Result]) -> list[Read]:
        """Many keys have the same reads, which are parsed once."""
        distinct = {result.reads_json: result for result in results}
        return expanded([read for r in distinct.values() for read in r.reads], self._ledger)
