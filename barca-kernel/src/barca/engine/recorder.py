"""Turns what a worker reports into a result on record."""

from __future__ import annotations

import json
import time
from sys import intern
from typing import TYPE_CHECKING

from barca import reads
from barca.digests import digest
from barca.engine.state import Step
from barca.jobs import OK, Outcome
from barca.records import Result

if TYPE_CHECKING:
    from barca.engine.run import Run


class Recorder:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.journal = run.journal
        self.validity = run.validity

    def record(self, step: Step, outcome: Outcome, overlapped: bool) -> None:
        spec, kind, head, found = step.node.spec, step.node.kind, step.head, outcome.reads
        self.validity.world_changed()
        uid = max(time.time_ns(), head.uid + 1 if head else 0)
        # What it left in a database is part of its result: that is how the graph orders readers.
        left = [read[3][0] for read in found if read[0] == reads.DATABASE and read[3][1]]
        if found:
            self.validity.note_files(spec, found)
            if any(read[0] == reads.DATABASE for read in found):
                found = self.run.databases.record(spec, found, overlapped)
            # Even a failed attempt may have overwritten the files of the last result.
            if kind.cached and any(read[0] == reads.WROTE for read in found):
                self.journal.put("latest", self.validity.latest_name(spec, step.key), uid)
        self._note_failure(step, outcome)
        if outcome.status != OK:
            self._point_at_kept_result(step, outcome)
            return
        blob, kept, files = outcome.blob, "", ""
        content = outcome.content or blob[1]
        if left and kind.cached:
            content = digest(content, *left)
        if kind.cached and (found or spec.packages):
            kept, files = self.validity.to_keep(spec, found)
        if kind.polled:
            version = content
        else:
            version = digest(step.run_hash, files, content, str(uid) if kind.acts else "")
        if self.validity.distrusted:
            self.validity.distrusted.pop(blob[1], None)
        if (
            head
            and kind.polled
            and (head.run_hash, head.version, head.blob) == (step.run_hash, version, blob)
        ):
            step.result = head  # An idle poll adds nothing to the store.
            return
        if head and step.reason == "refresh" and spec.deterministic and head.digest != blob[1]:
            self._warn_if_unrepeatable(step, head, kept)
        step.result = result = tuple.__new__(
            Result,
            (spec.id, step.key, step.run_hash, uid, spec.definition, step.basis, version, content,
             intern(blob[0]), *blob[1:], kept, self.run.kernel.clock(), self.run.id),
        )  # fmt: skip
        self.journal.changes.results.append(result)
        self.journal.changes.heads.append(result)

    def _note_failure(self, step: Step, outcome: Outcome) -> None:
        """Keep each step's last failure until it next succeeds, for `status` to show."""
        name = f"{step.node.spec.id}\n{step.key}"
        if outcome.status != OK:
            about = {
                "run_id": self.run.id,
                "run_hash": step.run_hash,
                "at": self.run.kernel.clock(),
            }
            self.journal.put("failed", name, {"error": outcome.error[:1000], **about})
        elif self.journal.notes("failed").get(name):
            self.journal.put("failed", name, None)

    def _warn_if_unrepeatable(self, step: Step, head: Result, kept: str) -> None:
        spec = step.node.spec
        if (head.run_hash, head.reads) == (step.run_hash, kept) and not self.run.kernel.policy(
            spec.freshness
        ).pinned:
            self.run.warn(
                "not_deterministic",
                spec.id,
                f"{spec.label} gave other bytes for the same code and inputs; "
                "set deterministic=False on it if that is expected",
            )

    def _point_at_kept_result(self, step: Step, outcome: Outcome) -> None:
        """If it failed for want of a file that it read last time, say that its result is safe."""
        if not step.head or not step.head.reads:
            return
        for kind, name, fingerprint, _ in json.loads(step.head.reads):
            if (
                kind == reads.FILE
                and fingerprint
                and not self.run.probe.fingerprint(reads.EXISTS, name)
            ):
                outcome.remediation = (
                    f"{name}, which it read, is gone. Its result from run {step.head.run_id} is kept "
                    f"(`barca show {step.node.spec.label}`) and is served again once "
                    "the file is back. If the file should not count, read it under `with barca.untracked():`."
                )
                return
