"""The one decision behind `get`, `run`, `status`, `--dry-run` and ticks: serve a step, or run it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from barca import keys
from barca.digests import digest
from barca.engine.plan import AS_IS, CHANGED, CURRENT, FORCE, PINNED
from barca.engine.state import (
    BLOCKED,
    CACHED,
    FAILED,
    PENDING,
    SEVERITY,
    SKIPPED,
    UNKNOWN,
    USABLE,
    NodeRun,
    Step,
)
from barca.model import ALIGNED, ENTRY
from barca.records import Result

if TYPE_CHECKING:
    from barca.engine.run import Run

BASIS = 8  # How many characters of each version are kept, to say later which one changed.
RUN = ""  # As a verdict: it has to run.


class Decider:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.validity = run.validity

    def decide(self, node: NodeRun, steps: Sequence[Step]) -> list[str]:
        """The status of each step, or `RUN`. Their inputs are settled and their `head`s loaded."""
        shared, trouble = self.shared_versions(node)
        verdicts = [self._decide(node, step, shared, trouble) for step in steps]
        # An earlier result may fit where the current one does not. These are looked up together.
        if node.mode == CURRENT and RUN in verdicts:
            misses = [s for s, v in zip(steps, verdicts, strict=True) if v == RUN and s.head]
            if misses and self._look_back(node, misses):
                verdicts = [CACHED if s.result else v for s, v in zip(steps, verdicts, strict=True)]
        return verdicts

    def shared_versions(self, node: NodeRun) -> tuple[list[str | None], Step | None]:
        """The versions that all keys have in common, with None for each that differs by key."""
        versions: list[str | None] = []
        if node.spec.env and node.kind.cached:
            versions += [self.run.probe.variable(name) or "unset---" for name in node.spec.env]
        trouble = None
        for parameter, upstream, mode in node.edges:
            version: str | None = None
            if mode != ALIGNED:
                if upstream.status not in USABLE:
                    trouble = _worse(trouble, upstream.worst)
                elif mode != ENTRY or not upstream.entries:
                    version = upstream.version
                elif upstream.entries[1] is None:  # A list counts only if it is passed.
                    version = upstream.version if parameter else "-" * BASIS
            if parameter is not None:
                versions.append(version)
        return versions, trouble

    def _versions(self, node: NodeRun, step: Step, shared: list[str | None]) -> list[str]:
        own = []
        sources = iter(step.sources)
        for parameter, upstream, mode in node.edges:
            if mode == ALIGNED:
                result = next(sources).result
                if parameter is not None and result:
                    own.append(upstream.version_of(result))
            elif mode == ENTRY and upstream.entries and upstream.entries[1] is not None:
                own.append(upstream.entries[1][entry_key(step, upstream)])
        rest = iter(own)
        return [version or next(rest) for version in shared]

    def _decide(
        self, node: NodeRun, step: Step, shared: list[str | None], trouble: Step | None
    ) -> str:
        mode, head = node.mode, step.head
        for source in step.sources:
            if source.status not in USABLE:
                trouble = _worse(trouble, source)
        if not (trouble or node.blind):
            versions: list[str] = self._versions(node, step, shared) if None in shared else shared  # type: ignore[assignment]
            step.run_hash = digest(node.spec.definition, step.key, *versions)
            step.basis = "".join([version[:BASIS] for version in versions])
        if mode == PINNED or (
            mode == AS_IS and (node.blind or (head and not self.validity.lost(head)))
        ):
            return self._pinned(node, step, trouble)
        if trouble:
            return self._held_up(node, step, trouble)
        if (earlier := self.run.done.get((node.spec.id, step.key))) and self._adopt(step, earlier):
            return earlier.status
        if mode == FORCE:
            return self._forced(node, step)
        if head is None:
            step.reason, step.detail = "not_materialized", "it has no result yet"
        elif head.run_hash != step.run_hash:
            step.reason = "changed"
        elif mode == CHANGED or not (verdict := self.validity.check(node.spec, head)):
            step.result = head
            return CACHED
        else:
            step.reason, step.detail = verdict
        return RUN

    def _forced(self, node: NodeRun, step: Step) -> str:
        head = step.head
        if head and (head.run_id, head.run_hash) == (self.run.id, step.run_hash):
            if not node.kind.polled and not self.validity.lost(head):
                step.result = head  # It ran before this run was interrupted and resumed.
                return CACHED
        if node.kind.cached:
            step.reason, step.detail = "refresh", "a refresh was asked for"
        else:
            step.reason, step.detail = node.spec.kind, f"a {node.spec.kind} always runs"
        if node.forecast and node.kind.polled and step.head:  # Assume that it sees the same again.
            step.result = step.head
            return CACHED
        return RUN

    def _adopt(self, step: Step, earlier: Step) -> bool:
        """After a lost result makes the run start over, what it has already run is not run again."""
        lost = earlier.result and self.validity.lost(earlier.result)
        if not step.node.kind.acts and (earlier.run_hash != step.run_hash or lost):
            return False
        for name in ("result", "reason", "detail", "outcome", "attempts", "elapsed", "is_recorded"):
            setattr(step, name, getattr(earlier, name))
        return True

    def _look_back(self, node: NodeRun, steps: list[Step]) -> bool:
        self.run.journal.announce()  # So that gc leaves the files of what is found here.
        found: dict[str, list[Result]] = {}
        for result in self.run.journal.ledger.results(node.spec.id, [s.run_hash for s in steps]):
            found.setdefault(result.run_hash, []).append(result)
        for step in steps:
            for result in found.get(step.run_hash, ()):
                verdict = self.validity.check(node.spec, result)
                if not verdict:
                    step.result, step.reason, step.detail = result, "", ""
                if not verdict or verdict[0] == "artifact_missing":  # Older ones were superseded.
                    break
        return bool(found)

    def _pinned(self, node: NodeRun, step: Step, trouble: Step | None) -> str:
        head = step.head
        if head is None or (problem := self.validity.lost(head)):
            step.reason = "artifact_missing" if head else "not_materialized"
            step.detail = f"its stored result {problem}" if head else "has never been computed"
            return BLOCKED
        step.result = head
        if trouble and trouble.status == PENDING:
            step.reason, step.detail = "upstream_stale", f"input {_name(trouble)} is stale"
        elif step.run_hash and step.run_hash != head.run_hash:
            step.reason = "changed"
        elif step.run_hash and (verdict := self.validity.check(node.spec, head)):
            step.reason, step.detail = verdict
        step.stale = bool(step.reason)
        return CACHED

    def _held_up(self, node: NodeRun, step: Step, trouble: Step) -> str:
        upstream = trouble.node
        if trouble.status in (FAILED, SKIPPED, BLOCKED):
            step.cause = trouble.cause or trouble
            blocked = trouble.status == BLOCKED
            step.reason = "blocked" if blocked else "upstream_failed"
            step.detail = f"{_name(step.cause)} {'has no result' if blocked else 'failed'}"
            return BLOCKED if blocked else SKIPPED
        if node.mode == FORCE:
            self._forced(node, step)
        elif step.head and step.head.definition != node.spec.definition:
            step.reason = "changed"
        elif not step.head:
            step.reason, step.detail = "not_materialized", "it has no result yet"
        elif trouble.status == UNKNOWN or upstream.spec.cutoff or upstream.kind.polled:
            step.reason, step.detail = (
                "upstream_unknown",
                f"it depends on what {_name(trouble)} returns",
            )
            return UNKNOWN
        else:
            step.reason, step.detail = "upstream_stale", f"input {_name(trouble)} is stale"
        return PENDING


def entry_key(step: Step, source: NodeRun) -> object:
    """The step's key in the dimension that `source` gives keys to."""
    dimensions = step.node.spec.dimensions
    return next(
        v for v, (_, _, s) in zip(step.values, dimensions, strict=True) if s == source.spec.id
    )


def _worse(one: Step | None, other: Step) -> Step:
    return one if one and SEVERITY[one.status] >= SEVERITY[other.status] else other


def _name(step: Step) -> str:
    return keys.step_name(step.node.spec.label, step.key)
