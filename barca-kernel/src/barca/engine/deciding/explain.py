"""Says what has changed since a step's last result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from barca.engine.deciding.inputs import shared_versions, version_names
from barca.model import Role
from barca.records import HELPER_PARTS
from barca.runs import BASIS, USABLE, Cause, Reason

if TYPE_CHECKING:
    from barca.engine.deciding.evidence import StoredEvidence
    from barca.engine.progress import Node, Step
    from barca.engine.recording.definitions import Sources
    from barca.engine.recording.journal import Journal
    from barca.model import NodeSpec
    from barca.records import Result


class Explainer:
    def __init__(
        self,
        journal: Journal,
        evidence: StoredEvidence,
        sources_of: Sources,
        variable: Callable[[str], str],
    ) -> None:
        self._journal, self._evidence = journal, evidence
        self._sources_of, self._variable = sources_of, variable
        self._code_changes: dict[tuple[str, str], str] = {}

    def explain(self, step: Step) -> None:
        """Put what it is that has changed in the step's decision."""
        spec, last = step.node.spec, step.node.pins.get(step.key) or step.current
        assert last
        if step.node.planned.params:
            detail = "it has no result for these parameter values"
        elif last.definition != spec.definition:
            if (question := (spec.id, last.definition)) not in self._code_changes:
                self._code_changes[question] = self._code_change(spec, last.definition)
            detail = self._code_changes[question]
        elif len(last.basis) != len(step.decision.basis):
            detail = "its env= list changed"
        elif changed := _changed(step.node, last, _pieces(step.decision.basis)):
            detail = _listed(changed)
        elif last.params_json:  # A trial that has been pinned.
            detail = "it was made with other parameter values than the defaults"
        else:  # Nothing else that is in a key's cache key can change.
            detail = "its period had not ended when it was computed"
        step.decision = step.decision._replace(cause=Cause(Reason.CHANGED, detail))

    def find_all_causes(self, node: Node) -> None:
        """Give the node the causes for each step that is not up to date."""
        if node.has_keys:
            steps = [step for step in node.steps.values() if step.decision.cause]
            node.causes = {
                step.key: self._all_causes(step, last)
                for step in steps
                if (last := node.pins.get(step.key) or step.current)
            }
        else:  # Its keys wait for a stale source, so any of its results may be concerned.
            results = self._journal.current([node.spec.id])
            node.causes = {last.key: self._all_causes(node.only, last) for last in results}

    def _all_causes(self, step: Step, last: Result) -> list[Cause]:
        """Each input and each read by which it differs from that result."""
        node = step.node
        if len(last.basis) != len(version_names(node)) * BASIS:
            details = ["it has other inputs or declared variables"]
        else:
            now = _pieces(step.decision.basis) or shared_versions(node, self._variable).versions
            details = [f"{name} changed" for name in _changed(node, last, now)]
        causes = [Cause(Reason.CHANGED, detail) for detail in details]
        # Of a partitioned input, only the keys that this step takes count.
        taken = {given.upstream: s for given, s in zip(node.mapped, step.sources, strict=False)}
        for edge, upstream in node.inputs:
            parts: Sequence[Step | Node] = taken.get(upstream, [upstream])
            if edge.role is not Role.GATES and any(part.status not in USABLE for part in parts):
                detail = f"input {upstream.spec.label} is not up to date"
                causes.append(Cause(Reason.UPSTREAM_STALE, detail))
        return [*causes, *self._evidence.problems(node.spec, last)]

    def _code_change(self, node: NodeSpec, definition: str) -> str:
        snapshots = self._journal.ledger.definitions(node.id)
        old = next((found for found in snapshots if found.definition == definition), None)
        if old is None or old.body != node.code.body:
            return "its code changed"
        if old.helpers == node.code.helpers:
            return "its inputs, dimensions, serializer or kind changed"
        before = HELPER_PARTS.get(self._journal, old.helpers) or {}
        if (after := HELPER_PARTS.get(self._journal, node.code.helpers)) is None:
            helpers = self._sources_of([node])[node.id].helpers()
            after = {label: part for label, (part, _) in helpers.items()}
        edited = [label for label in after if label in before and before[label] != after[label]]
        labels = edited or sorted(before.keys() ^ after.keys())
        return _listed([f"helper {label}" for label in labels] or ["the code that it uses"])


def _pieces(basis: str) -> list[str]:
    return [basis[start : start + BASIS] for start in range(0, len(basis), BASIS)]


def _changed(node: Node, last: Result, versions: Sequence[str]) -> list[str]:
    """The names of the versions that differ from that result's. An empty one is not known."""
    found = zip(version_names(node), _pieces(last.basis), versions, strict=False)
    return [name for name, old, new in found if new and new[:BASIS] != old]


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return f"{', '.join(names[:3])}{more} changed"
