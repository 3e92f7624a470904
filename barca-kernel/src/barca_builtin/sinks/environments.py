"""Keeps an environment out of the sinks that another one wrote.

Each environment has its own ledger, so the record is beside them all: a file in `.barca/sinks/`
for each sink, which holds its writer's name. A dataset also says so itself, to other checkouts.
"""

from __future__ import annotations

import os
from contextlib import closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from barca.config import Config
from barca.digests import digest
from barca.errors import BarcaError
from barca_builtin.sinks import notes
from barca_builtin.sinks.dataset import MARKER, Dataset, another_environment
from barca_builtin.sinks.opening import open_place
from barca_builtin.sinks.paths import Sink, is_url
from barca_builtin.sinks.places import Place

if TYPE_CHECKING:
    from barca import Kernel


class Ownership:
    """Which environment one sink belongs to."""

    def __init__(self, kernel: Kernel, sink: Sink) -> None:
        self.kernel = kernel
        self.sink = sink
        self.location = sink.location
        path, suffixes = sink.identity
        # By its path from the root, so that it stays true when the project is moved.
        name = digest(path.removeprefix(os.path.join(sink.root, "")), *suffixes)
        self._record = os.path.join(kernel.config.home, "sinks", name)

    @cached_property
    def place(self) -> Place:
        return open_place(self.location, self.kernel.config.home, self.kernel.artifacts)

    def check(self, trusts_record: bool = False) -> None:
        """Refuse the sink if another environment wrote it, and what that wrote is still there.

        With `trusts_record`, a URL that is on record as this environment's is not asked.
        """
        env, writer = self.sink.env, self._recorded_writer()
        if self.sink.is_dataset and not (trusts_record and writer == env and is_url(self.location)):
            writer = self._marked_writer() or writer
        writer = writer or self._noted_writer()
        if writer and writer != env and (file := self._remaining()):
            refusal = another_environment(self.sink.path, writer, file)
            raise refusal.at(self.sink.node.file, self.sink.node.line)

    def take(self) -> None:
        """Put the sink on record as this environment's. Another may have written it since `check`."""
        if self._recorded_writer() != self.sink.env:
            self.check()
            os.makedirs(os.path.dirname(self._record), exist_ok=True)
            with open(self._record, "w", encoding="utf-8") as record:
                record.write(self.sink.env)

    def _recorded_writer(self) -> str:
        with suppress(OSError), open(self._record, encoding="utf-8", errors="replace") as record:
            return record.read()
        return ""

    def _marked_writer(self) -> str:
        # A folder that cannot be read cannot be written: that fails later, and keeps the result.
        with suppress(Exception):
            dataset = Dataset(self.place, self.location)
            if dataset.belongs_to(self.sink.env):
                return self.sink.env
            return next(iter(dataset.environments()), "")
        return ""

    def _noted_writer(self) -> str:
        """By the environments' own ledgers, for a sink that was written before it had a record."""
        own, folder = self.sink.env, os.path.dirname(self.kernel.config.state)
        others = sorted(set(os.listdir(folder)) - {own}) if os.path.isdir(folder) else []
        noted = {env: found for env in others if (found := self._notes_of(env))}
        if noted and (found := self._notes_of(own)):
            noted = {own: found, **noted}
        # Where several have written it, it is the one whose files are still there.
        for env, found in noted.items():
            if any(map(self._is_as_noted, found)):
                return env
        return next(iter(noted), "")

    def _notes_of(self, env: str) -> list[notes.Note]:
        config = self.kernel.config
        with suppress(BarcaError):  # It is no environment, or its ledger cannot be read.
            open_ledger = self.kernel.plugins.named("barca_ledgers", config.store)
            if ledger := open_ledger(Config(config.root, env), False):
                with closing(ledger):
                    stored = notes.table_of(self.sink.node.id, config.checkout()).read(ledger)
                return list(notes.by_key(self.sink, stored).values())
        return []

    def _is_as_noted(self, note: notes.Note) -> bool:
        with suppress(Exception):  # Each file system has errors of its own.
            start = self.sink.locate(note.target)
            return any(self.place.stamp(start + name) == then for name, then in note.files.items())
        return False

    def _remaining(self) -> str:
        """What is still there of the sink, and would have to be deleted, or "". In doubt, all is."""
        try:
            if self.sink.is_dataset:
                dataset = Dataset(self.place, self.location)
                # Without receipts, only the marker says that the files are Barca's.
                rest = self.location + MARKER if dataset.environments() else self.location
                return rest if dataset.is_marked() else ""
            if not self.sink.dimensions:
                return self.location if self.place.stamp(self.location) else ""
            folder = self.location.rpartition("/")[0] + "/"
            found = sorted(filter(self.sink.is_key_file, self.place.names(folder)))
        except Exception:
            return self.location
        return f"{folder}{found[0]}{' and the like' if found[1:] else ''}" if found else ""
