"""Puts a result's outputs back from their copies, and loses nothing that was in their place."""

from __future__ import annotations

import os
import shutil
from collections.abc import Set
from contextlib import suppress
from math import inf
from typing import TYPE_CHECKING

from barca import reads
from barca.digests import digest_file
from barca.records import Result, StepId
from barca.writes import FOLDER, LINK_TO, FileWrite, Role, TablesWrite, file_writes
from barca_builtin.sinks.places import temporary_beside
from barca_builtin.tracking.marks import Marks
from barca_builtin.tracking.ordering import Ordering
from barca_builtin.tracking.outputs import Outputs
from barca_builtin.tracking.stamps import copy_name

if TYPE_CHECKING:
    from barca.protocols import RunContext


class NotPutBack(Exception):
    """Its text says why."""


class Restorer:
    def __init__(self, run: RunContext, marks: Marks, ordering: Ordering, outputs: Outputs) -> None:
        self._run, self._files = run, run.world.files
        self._marks, self._ordering, self._outputs = marks, ordering, outputs
        self._set_aside: dict[str, list[str]] = {}  # By node.

    def put_back(self, step: StepId, write: FileWrite, all_names: Set[str] = frozenset()) -> None:
        """Given the names of all that the step wrote, a folder also loses its strays."""
        try:
            self._make_folder(step, os.path.dirname(write.name))
            if write.fingerprint == FOLDER:
                self._make_folder(step, write.name)
                for name in list(self._outputs.strays(step, write, all_names) if all_names else ()):
                    self._remove_stray(step, name)
            else:
                self._replace(step, write)
        except OSError as error:
            raise NotPutBack(f"{write.name} cannot be put back: {error.strerror}") from error
        self._outputs.mark(step, write, self._marks.tick())

    def _make_folder(self, step: StepId, name: str) -> None:
        if name and not os.path.isdir(path := self._files.path(name)):
            self._make_folder(step, os.path.dirname(name))
            if os.path.lexists(path):
                self._move_aside(step, name, path)
            os.makedirs(path, exist_ok=True)

    def _remove_stray(self, step: StepId, name: str) -> None:
        if os.path.isdir(path := self._files.path(name)) and not os.path.islink(path):
            with suppress(OSError):  # It holds someone else's files.
                os.rmdir(path)
        elif self._can_be_lost(name):
            os.unlink(path)
        else:
            self._move_aside(step, name, path)

    def _replace(self, step: StepId, write: FileWrite) -> None:
        path = self._files.path(write.name)
        path = os.path.realpath(path) if write.is_through_link else path
        staged = temporary_beside(path)
        try:
            if write.is_plain_file:
                self._copy_out(write, staged)
            else:
                os.symlink(write.fingerprint.removeprefix(LINK_TO), staged)
            if os.path.lexists(path) and not self._can_be_lost(write.name):
                self._move_aside(step, write.name, path)
            os.replace(staged, path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(staged)

    def _copy_out(self, write: FileWrite, staged: str) -> None:
        artifacts = self._run.artifacts
        try:
            source = artifacts.fetch(write.artifact)
        except FileNotFoundError:
            raise NotPutBack(f"the copy of {write.name} is missing") from None
        os.close(os.open(staged, os.O_CREAT | os.O_EXCL, 0o600))  # It may be a private file.
        shutil.copyfile(source, staged)
        if digest_file(staged) != write.fingerprint:
            artifacts.discard(write.artifact)
            raise NotPutBack(f"the copy of {write.name} is damaged")
        os.chmod(staged, write.mode)

    def _can_be_lost(self, name: str) -> bool:
        """Whether an asset can make the file again, or the store has the same bytes."""
        status = self._files.status(name)
        if os.path.isdir(self._files.path(name)) and not os.path.islink(self._files.path(name)):
            return False
        if (last := self._outputs.as_left(name)) and self._ordering.is_asset(last.node):
            return True
        content = self._files.state(name, largest=inf).digest
        return bool(status and self._run.artifacts.has(copy_name(content), status.st_size))

    def _move_aside(self, step: StepId, name: str, path: str) -> None:
        shutil.move(path, self._place_aside(step, name))

    def copy_aside(self, step: StepId, name: str) -> None:
        """The step is about to run again because of this edit, and would overwrite it."""
        if os.path.isfile(path := self._files.path(name)) and not self._can_be_lost(name):
            shutil.copy2(path, self._place_aside(step, name))

    def _place_aside(self, step: StepId, name: str) -> str:
        config = self._run.config
        config.make_state()
        folder = os.path.join(config.home, "displaced", self._run.run_id)
        while os.path.lexists(place := os.path.join(folder, name.lstrip(os.sep))):
            folder += "+"
        os.makedirs(os.path.dirname(place), exist_ok=True)
        names = self._set_aside.setdefault(step.node, [])
        names.append(name)
        label = self._run.plan.graph.nodes[step.node].label
        others = f" and {len(names) - 1} more" if names[1:] else ""
        self._run.warn(
            "output_set_aside",
            step.node,
            f"{names[0]}{others} had changed since {label} wrote it; what was there is kept in "
            f"{self._files.name(place if not others else folder)}",
        )
        return place


def lacks_copies(result: Result) -> bool:
    """Whether it wrote a table, or an output of which no copy was kept."""
    writes = result.writes
    outputs = [write for write in file_writes(writes) if write.role is Role.OUTPUT]
    return any(output.is_plain_file and not output.artifact for output in outputs) or any(
        write.kind == reads.TABLES and TablesWrite.of(write).written for write in writes
    )
