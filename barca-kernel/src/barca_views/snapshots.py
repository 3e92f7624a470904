"""What a node's results rest on that Barca cannot check: servers, the date and unseen programs."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from barca import reads
from barca.records import SUMMARIES, Result
from barca.runs import NodeReport, RunReport
from barca_views import Document
from barca_views.states import served
from barca_views.steps import simply_cached
from barca_views.times import timestamp

if TYPE_CHECKING:
    from barca import Kernel

_UNITS = ("day", 86400), ("hour", 3600), ("minute", 60)


class Snapshots:
    """Gives the fields of a status entry that say so."""

    def __init__(self, kernel: Kernel, report: RunReport) -> None:
        self._kernel, self._report = kernel, report

    def fields(self, node: NodeReport) -> Document:
        if (step := simply_cached(node)) and step.result and not step.result.reads_json:
            return {"snapshot_of": []}
        hosts, programs = self._names(node, reads.HOST), self._names(node, reads.UNSEEN)
        fields: Document = {"snapshot_of": []}
        if programs:
            fields["partly_observed"] = programs
        if hosts and not self._is_renewed(node):
            taken = min(r.created for r in self._all_results(node) if _named([r], reads.HOST))
            age = max(0, int(self._kernel.clock() - taken))
            fields.update(snapshot_of=hosts, snapshot_at=timestamp(taken), snapshot_age_seconds=age)
        return fields

    def _names(self, node: NodeReport, kind: str) -> list[str]:
        if node.spec.dimensions and len(node.steps) < node.step_count:
            # Its summary spares most nodes a look at each key.
            summary = SUMMARIES.get(self._kernel.reader, node.spec.id)
            if summary and all(fields[0] != kind for fields in summary.reads):
                return _named(filter(None, map(served, node.steps.values())), kind)
        return _named(self._all_results(node), kind)

    def _all_results(self, node: NodeReport) -> Iterable[Result]:
        if len(node.steps) < node.step_count:
            return self._kernel.reader.current([node.spec.id])
        return filter(None, map(served, node.steps.values()))

    def _is_renewed(self, node: NodeReport) -> bool:
        """Whether the project has said when to look again."""
        options = node.spec.options
        expires = self._kernel.plugins.policy(options.freshness.name).expires
        return options.max_age is not None or expires or node.spec.id in self._below_sensors

    @cached_property
    def _below_sensors(self) -> set[str]:
        sensors = [id for id, node in self._report.nodes.items() if node.kind.polled]
        return set(self._report.plan.graph.below(sensors))


def _named(results: Iterable[Result], kind: str) -> list[str]:
    """Reads of these kinds are never in a shared set, so a result's own text has them."""
    telling = {
        result.reads_json: result for result in results if f'["{kind}",' in result.reads_json
    }
    found = (read for result in telling.values() for read in result.reads)
    return sorted({read.name for read in found if read.kind == kind})


def remark(entry: Document) -> str:
    """Those fields of a status entry as a sentence, or ""."""
    parts = []
    if hosts := entry.get("snapshot_of"):
        parts.append(f"a snapshot of {', '.join(hosts)}, {_age(entry['snapshot_age_seconds'])} old")
    if programs := entry.get("partly_observed"):
        parts.append(f"partly observed: what {', '.join(programs)} read was not all seen")
    return "; ".join(parts)


def _age(seconds: int) -> str:
    unit, size = next((each for each in _UNITS if seconds >= each[1]), ("second", 1))
    return f"{seconds // size} {unit}" + "s" * (seconds // size != 1)
