"""What is kept of a finished run beyond its record, and how any run is read back.

A run that did work keeps its outcome in a state table. An idle tick keeps only a digest of its list
of targets, and a run of the command line keeps nothing: theirs are made up from their steps.
"""

from __future__ import annotations

import json
from collections import OrderedDict
from collections.abc import Mapping
from threading import Lock
from typing import TypeVar

from barca import Kernel, keys
from barca.digests import digest
from barca.errors import BarcaError, NotFound, UsageError
from barca.model import NodeSpec
from barca.records import SERVED, Changes, Result, RunRecord, RunStatus, StepStatus
from barca.runs import SEVERITY, RunReport
from barca.tuples import NamedTuple
from barca_serve.schedules import needs
from barca_serve.state import BY_SCHEDULE, OUTCOMES, TARGET_LISTS, KeptOutcome
from barca_views import Document
from barca_views.endings import ending, ending_of_record
from barca_views.outcome import MANY_KEYS, Output, Printout, outcome

T = TypeVar("T")
POLL = "poll"  # The command that an idle tick is recorded under.
MANY_STEPS = 200  # Past this, the ledger keeps an outcome without its cached steps.
REMEMBERED = 10_000  # Steps of the latest whole outcomes, in memory.


class ResultId(NamedTuple):
    cache_key: str
    uid: int | None  # None stands for the result that the run itself made.


Outputs = Mapping[str, Mapping[str, ResultId]]  # By node id, and by key as people read it.


class RunSummary(NamedTuple):
    targets: list[Document]  # The id and the status of each.
    outcome: Document  # Empty while the run goes on, and for an idle tick with many steps.
    outputs: Outputs = {}
    record: RunRecord | None = None  # Of a dry run, which is in no ledger.
    ending: Document | None = None  # Of a run that `--server` asked for.


class _Remembered(NamedTuple):
    summary: RunSummary
    size: int


def is_idle(report: RunReport) -> bool:
    """Whether a schedule made the run, and it did no more than poll."""
    only_polled = report.steps_executed == report.polls
    return report.record.triggered_by == BY_SCHEDULE and not report.error and only_polled


def blocker_of(report: RunReport) -> NodeSpec | None:
    """The first node that the run needed, and could neither serve nor compute."""
    for id in report.targets:
        if (node := report.nodes[id]).status is StepStatus.BLOCKED:
            return report.nodes[(node.worst.held_by or node.worst.id).node].spec
    return None


def named_ids(record: RunRecord) -> list[str]:
    return record.job.split(",") if record.target else []


class Archive:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._recent: OrderedDict[str, _Remembered] = OrderedDict()
        self._size = 0
        self._lock = Lock()

    def summarize(self, report: RunReport, output: Output, printout: Printout | None) -> RunSummary:
        targets = [{"id": id, "status": report.target_status(id)} for id in report.targets]
        if len(report.nodes) > MANY_STEPS and is_idle(report):
            return RunSummary(targets, {})
        try:
            shown = outcome(self.kernel, report, output)
            last_words = printout and ending(self.kernel, report, printout)
        except BarcaError as error:  # The run stands, though a value cannot be shown.
            shown = {"status": str(report.status), "run_id": report.run_id, "error": error.error}
            last_words = printout and ending_of_record(report.record, error)
        if report.plan.request.is_dry:
            return RunSummary([], shown, ending=last_words or None)
        outputs = {
            id: {keys.label(r.key): ResultId(r.cache_key, r.uid) for r in self._results(report, id)}
            for id in [node.id for node in report.plan.named.values()] or report.targets[-1:]
            if report.target_status(id) == "success"
            and report.nodes[id].returned_count <= MANY_KEYS
        }
        return RunSummary(targets, shown, outputs, ending=last_words or None)

    def _results(self, report: RunReport, id: str) -> list[Result]:
        node = report.nodes[id]
        if node.asked is not None or len(node.steps) == node.step_count:
            return list(report.results(id).values())
        # A tick's report leaves out the steps whose current results stood.
        declared = keys.combine([dimension.name for dimension in node.spec.dimensions], node.axes)
        current = {result.key: result for result in self.kernel.reader.current([id], [*declared])}
        return [current[key] for key in declared if key in current]

    def remember(self, run_id: str, summary: RunSummary) -> None:
        size = 20 + len(summary.outcome.get("steps", ())) + sum(map(len, summary.outputs.values()))
        size += len(json.dumps([summary.outcome.get("final_output"), summary.ending])) // 200
        with self._lock:
            self._recent[run_id] = _Remembered(summary, size)
            self._size += size
            while self._size > REMEMBERED and len(self._recent) > 1:
                _, oldest = self._recent.popitem(last=False)
                self._size -= oldest.size

    def recent(self, run_id: str) -> RunSummary | None:
        remembered = self._recent.get(run_id)
        return remembered.summary if remembered else None

    def keep(
        self, record: RunRecord, report: RunReport, summary: RunSummary, changes: Changes
    ) -> None:
        shared = digest(json.dumps(summary.targets))
        changes.put(TARGET_LISTS, shared, summary.targets)
        detail = {**record.detail, "targets": shared}
        if blocker := blocker_of(report):
            detail["blocked"] = needs(self.kernel, report.plan.graph, blocker)
        if is_idle(report):  # There may be millions of these.
            detail.pop("files", None)
            changes.runs.append(record._replace(command=POLL, detail=detail))
            return
        kept = dict(summary.outcome)
        if len(kept.get("steps", ())) > MANY_STEPS:
            kept["steps"] = [step for step in kept["steps"] if step["status"] != StepStatus.CACHED]
            if report.plan.request.is_tick:
                del kept["targets"]
        changes.put(OUTCOMES, record.run_id, KeptOutcome(kept, summary.outputs, summary.ending))
        changes.runs.append(record._replace(detail=detail))

    def summary(self, record: RunRecord) -> RunSummary:
        """Of a finished run."""
        if recent := self.recent(record.run_id):
            return recent
        ledger = self.kernel.reader
        if kept := OUTCOMES.get(ledger, record.run_id):
            outputs = {
                id: {key: ResultId(*fields) for key, fields in by_key.items()}
                for id, by_key in kept.outputs.items()
            }
            summary = RunSummary([], kept.outcome, outputs, ending=kept.ending)
        else:
            summary = self._from_steps(record)
        if not (shared := record.detail.get("targets")):
            return summary
        targets, shown = TARGET_LISTS.get(ledger, str(shared)) or [], summary.outcome
        if record.command in ("tick", POLL) and "targets" not in shown:
            shown = {**shown, "targets": {t["id"]: {"status": t["status"]} for t in targets}}
        return summary._replace(targets=targets, outcome=shown)

    def _from_steps(self, record: RunRecord) -> RunSummary:
        ran = StepStatus.RAN
        statuses: dict[str, StepStatus] = {}
        outputs: dict[str, dict[str, ResultId]] = {}
        for step in self.kernel.reader.steps_of_run(record.run_id):
            node, made = step.node, ResultId(step.cache_key, None)
            statuses[node] = max(step.status, statuses.get(node, ran), key=SEVERITY.__getitem__)
            if step.status == ran:
                outputs.setdefault(node, {})[keys.label(step.key)] = made
        named = named_ids(record) or list(statuses)
        # A step with no record was served from cache, unless the run never came to it.
        rest = ran if record.status in (RunStatus.SUCCESS, RunStatus.FAILED) else "cancelled"
        found = {id: statuses.get(id, rest) for id in named}
        errors = {"error": record.error, "failed_node": record.failed_node}
        shown = {
            "status": record.status,
            "run_id": record.run_id,
            "elapsed_seconds": record.elapsed,
            "steps_executed": record.steps_executed or 0,
            "steps": [{"id": id, "status": status} for id, status in statuses.items()],
            "warnings": [],
            **{name: text for name, text in errors.items() if text},
        }
        targets = [{"id": id, "status": "success" if s == ran else s} for id, s in found.items()]
        return RunSummary(targets, shown, {id: outputs[id] for id in named if id in outputs})

    def output(self, record: RunRecord, target: str | None, partition: str) -> Result:
        """The result that a run gave for a target: by default, its last."""
        outputs = self.summary(record).outputs
        ids = [id for id in outputs if target in (None, id, id.rpartition(":")[2])]
        if not ids and (name := target or "".join(named_ids(record)[-1:])):
            return self._served(record, name, partition)
        if not ids:
            raise NotFound(
                f"run {record.run_id} kept no output" + (f" of '{target}'" if target else ""),
                "Request the node with POST /runs, and read that run's output.",
            )
        if partition not in outputs[id := ids[-1]] and SERVED.name in record.detail:
            return self._served(record, id, partition)  # The key may have been cached.
        cache_key, uid = _chosen(id, outputs[id], partition)
        for result in self.kernel.reader.results(id, [cache_key]):
            if result.uid == uid or (uid is None and result.run_id == record.run_id):
                return result
        raise NotFound(f"that result of {id} is not in the store", "Request the node again.")

    def _served(self, record: RunRecord, name: str, partition: str) -> Result:
        """Of any node that the run had, and with any number of keys."""
        known = self.kernel.reader.lineages()
        id = name if name in known else next((id for id in known if id.endswith(f":{name}")), name)
        try:
            results = self.kernel.control.results_at(id, record.run_id)
        except UsageError as error:
            raise NotFound(error.error, error.remediation) from None
        return _chosen(id, {keys.label(key): result for key, result in results.items()}, partition)


def _chosen(id: str, known: Mapping[str, T], partition: str) -> T:
    if not partition and len(known) == 1:
        [partition] = known
    if partition not in known:
        raise UsageError(
            f"choose one key of {id}",
            f"Add ?partition= and one of: {', '.join(list(known)[:20])}.",
        )
    return known[partition]
