"""Settles an unchanged partitioned node as a whole, without a look at any of its keys."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from barca.digests import digest
from barca.records import SUMMARIES, Read, Summary
from barca.runs import USABLE, Treatment

if TYPE_CHECKING:
    from barca.engine.evidence import StoredEvidence
    from barca.engine.journal import Journal
    from barca.engine.progress import Node
    from barca.runs import Plan


class Summaries:
    def __init__(
        self,
        plan: Plan,
        journal: Journal,
        evidence: StoredEvidence,
        variable: Callable[[str], str],
        are_trusted: bool,
    ) -> None:
        self._plan, self._journal, self._evidence = plan, journal, evidence
        self._variable, self._are_trusted = variable, are_trusted

    def _applies(self, node: Node) -> bool:
        is_whole = (
            node.treatment == Treatment.SERVE_OR_RUN and node.spec.id not in self._plan.narrowed
        )
        others = (upstream for _, upstream in node.inputs if upstream is not node)
        return is_whole and not node.pins and all(other.status in USABLE for other in others)

    def _basis(self, node: Node) -> str:
        options = node.spec.options
        return digest(
            node.spec.definition,
            str(options.cutoff),
            repr(list(map(tuple, node.axes))),
            *map(self._variable, options.env),
            *[upstream.version for _, upstream in node.inputs if upstream is not node],
        )

    def settle(self, node: Node) -> bool:
        """Whether a summary shows that each of the node's keys has a valid current result."""
        spec = node.spec
        if not (self._are_trusted and self._applies(node)):
            return False
        if spec.options.sinks or self._evidence.expires(spec):  # Those are a matter of each key.
            return False
        summary = SUMMARIES.get(self._journal.ledger, spec.id)
        if not summary or summary.of != self._basis(node):
            return False
        reads = [Read(*fields) for fields in summary.reads]  # type: ignore[arg-type]
        if reads and not self._evidence.tracker.summary_holds(spec, reads):
            return False
        node.summarized_version = summary.version
        return True

    def keep(self, node: Node) -> None:
        """Summarize a node whose steps are all usable."""
        if node.summarized_version or node.is_forecast or not self._applies(node):
            return
        results = [step.result for step in node.steps.values() if step.result]
        if any(result.blob.data is None for result in results):  # Each one's file may be lost.
            return
        has_effects = any(result.reads_json or result.writes_json for result in results)
        reads = self._evidence.tracker.summarize(node.spec, results) if has_effects else ()
        if reads is not None:
            summary = Summary(self._basis(node), node.version, list(reads))
            self._journal.changes.summaries[node.spec.id] = summary
