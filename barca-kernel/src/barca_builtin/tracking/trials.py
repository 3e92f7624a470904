"""Stops a trial as soon as it turns out to need, or to spoil, what belongs to plain runs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from barca import keys, reads
from barca.errors import UsageError
from barca.records import Read, StepId
from barca_builtin.tracking.ordering import Relation

if TYPE_CHECKING:
    from barca_builtin.tracking.parts import Parts

_ELSEWHERE = "Try it under an --env in which it writes to another path."


class Trial:
    """Each method is for a step that the trial reaches."""

    def __init__(self, parts: Parts) -> None:
        self._parts, self._run = parts, parts.run
        self._nodes = parts.run.plan.graph.nodes
        self._trials = parts.run.plan.request.steering.trials

    def _name(self, step: StepId) -> str:
        return keys.step_name(self._nodes[step.node].label, step.key)

    def refuse_reads_of_sinks(self, step: StepId, found: Iterable[Read]) -> None:
        """A trial writes no sink, so the step has read the defaults' data there."""
        parts, exporters = self._parts, [id for id in self._trials if self._nodes[id].options.sinks]
        above = [id for id in exporters if parts.ordering.relation(step.node, id) is Relation.ABOVE]
        for name in [read.name for read in found if read.kind == reads.FILE]:
            for id in above:
                if parts.file_reads.is_sink_of(id, name):
                    label = self._nodes[id].label
                    raise UsageError(
                        f"{self._name(step)} reads {name}, a sink of {label}, "
                        "and a trial writes no sink",
                        f"Have it use the value of {label}, or have {label} write the file itself.",
                    )

    def refuse_a_key_of_its_own(self, step: StepId) -> None:
        """The step has no current result. No plain run may have its key, to replace what it writes."""
        parts = self._parts
        if not self._has_keys_from_the_trial(step.node):
            return
        databases = {database.name for database in parts.databases.known()}
        for place in parts.marks.places(step.node, self._run.config.env):
            if place in databases or parts.outputs.has_readers(step.node, [place]):
                raise UsageError(
                    f"only the trial has {self._name(step)}, and what that writes to {place} "
                    "would stay there",
                    f"{_ELSEWHERE} If the key is simply new, run a plain `barca get` first.",
                )

    def _has_keys_from_the_trial(self, node: str) -> bool:
        sources = [each.source for each in self._nodes[node].dimensions if each.source]
        return any(
            self._has_keys_from_the_trial(id) if self._nodes[id].dimensions else id in self._trials
            for id in sources
        )

    def refuse_to_change(self, step: StepId, maker: StepId) -> None:
        raise UsageError(
            f"{self._name(step)} changes what {self._name(maker)} wrote, which is pinned or Manual "
            "and so cannot write it again after a trial",
            _ELSEWHERE,
        )
