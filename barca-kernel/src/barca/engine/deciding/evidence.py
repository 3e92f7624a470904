"""Whether a stored result still stands: its bytes, its age, and all that its step read or wrote."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from barca.digests import digest_bytes
from barca.records import FILE_STATES, FileState
from barca.runs import Cause, Reason

if TYPE_CHECKING:
    from barca.engine.progress import Step
    from barca.model import NodeSpec
    from barca.protocols import RunContext, Tracker
    from barca.records import Result, StepId
    from barca.rules import Rules


class StoredEvidence:
    """The `Evidence` of one run."""

    def __init__(
        self,
        run: RunContext,
        rules: Rules,
        new_tracker: Callable[[], Tracker],
        distrusted: Mapping[str, str],
    ) -> None:
        self.run_id = run.run_id
        self.distrusted = dict(distrusted)  # By digest: why those bytes cannot be used.
        self._run, self._rules, self._new_tracker = run, rules, new_tracker
        self.recent: dict[str, Collection[str]] = {}  # By node: the keys within its `lookback`.
        self._remade: set[StepId] = set()
        self._recalled: dict[str, FileState | None] = {}
        run.world.files.recall = self._recall

    @cached_property
    def tracker(self) -> Tracker:
        """Made on first use: many projects read nothing."""
        return self._new_tracker()

    @property
    def has_tracker(self) -> bool:
        return "tracker" in vars(self)

    def world_changed(self) -> None:
        if self.has_tracker:
            self.tracker.world_changed()

    def commit(self) -> None:
        if self.has_tracker:
            self.tracker.commit()

    def lost(self, result: Result) -> str:
        """As far as is known without reading the bytes."""
        blob = result.blob
        if blob.digest in self.distrusted:
            return self.distrusted[blob.digest]
        is_there = blob.data is not None or self._run.artifacts.has(blob.artifact, blob.size)
        return "" if is_there else "is missing"

    def verify(self, result: Result) -> str:
        """The same, with the bytes read if they may have changed."""
        blob, files = result.blob, self._run.world.files
        if blob.data is not None:
            return "" if digest_bytes(blob.data) == blob.digest else "is damaged"
        try:
            name = files.name(self._run.artifacts.fetch(blob.artifact))
        except FileNotFoundError:
            return "is missing"
        if files.state(name, largest=float("inf")).digest == blob.digest:
            return ""
        self._run.artifacts.discard(blob.artifact)
        return "is damaged"

    def distrust(self, maker: Step, problem: str) -> bool:
        """Note that the bytes of a step's result are lost. False if making them again cannot help."""
        if not maker.result or maker.node.kind.acts:
            return False
        if maker.id in self._remade:  # Either it is about to be remade, or that did not help.
            return maker.result.blob.digest in self.distrusted
        self._remade.add(maker.id)
        self.distrusted[maker.result.blob.digest] = problem
        return True

    def expires(self, node: NodeSpec) -> bool:
        """Whether time alone can make its results stale."""
        options = node.options
        return options.max_age is not None or self._rules.policy(options.freshness.name).expires

    def expiring_keys(self, node: NodeSpec) -> int | None:
        """To how many of the newest keys that applies. None says to all."""
        return (
            None
            if self._rules.policy(node.options.freshness.name).expires
            else node.options.lookback
        )

    def problem(self, node: NodeSpec, result: Result) -> Cause | None:
        is_plain = result.blob.data is not None and not (result.reads_json or result.writes_json)
        if is_plain and not self.distrusted and not self.expires(node):
            return None
        return next(self.problems(node, result), None)

    def problems(self, node: NodeSpec, result: Result) -> Iterator[Cause]:
        if lost := self.lost(result):
            yield Cause(Reason.ARTIFACT_MISSING, f"its stored result {lost}")
        if self.expires(node):
            now, max_age, freshness = self._run.now(), node.options.max_age, node.options.freshness
            is_recent = not node.options.lookback or result.key in self.recent.get(node.id, ())
            if max_age is not None and is_recent and now - result.created > max_age:
                yield Cause(Reason.EXPIRED, f"its result is older than max_age ({max_age:g}s)")
            if why := self._rules.policy(freshness.name).why_stale(freshness.settings, result, now):
                yield Cause(Reason.EXPIRED, why)
        if result.reads_json or result.writes_json:
            yield from self.tracker.problems(node, result)

    def _recall(self, name: str) -> FileState | None:
        self._recalled[name] = FILE_STATES.get(self._run.state, ascii(name))
        return self._recalled[name]

    def remember_files(self) -> None:
        for name, recalled in self._recalled.items():
            now = self._run.world.files.known.get(name)
            if now and now.stamp and now != recalled:
                self._run.state.put(FILE_STATES, ascii(name), now)
