"""What is kept of a finished run beyond its row, and how any run is read back.

A run that did work keeps its outcome in a note. An idle tick keeps only a digest of its list of
targets, and a run of the command line keeps nothing: theirs are made up from their steps.
"""

from __future__ import annotations

import json
from collections import OrderedDict
from threading import Lock
from typing import Any

from barca import keys
from barca.digests import digest
from barca.engine.report import Report
from barca.engine.state import CACHED, FAILED, RAN, SEVERITY
from barca.errors import BarcaError, NotFound, UsageError
from barca.kernel import Kernel
from barca.records import Changes, Result
from barca.views.outcome import MANY_KEYS, outcome

Json = dict[str, Any]
UNFINISHED = ("pending", "running")
MANY_STEPS = 200  # Past this, the ledger keeps an outcome without its cached steps.
REMEMBERED = 10_000  # Steps of the latest whole outcomes, in memory.


def is_idle(report: Report) -> bool:
    """Whether a schedule made the run, and it did no more than poll."""
    run = report.run
    only_polled = run.executed == run.polls
    return run.request.triggered_by == "schedule" and not report.error and only_polled


def summarize(report: Report, values: bool) -> Json:
    """`targets`, and `outcome` and `outputs` unless it is an idle tick with many steps to list."""
    targets = [{"id": id, "status": report.target_status(id)} for id in report.targets]
    if len(report.nodes) > MANY_STEPS and is_idle(report):
        return {"targets": targets}
    try:
        shown = outcome(report, "value" if values else None)
    except BarcaError as error:  # The run stands, though a value cannot be shown.
        shown = {"status": report.status, "run_id": report.run_id, "error": error.error}
    if report.run.is_dry:
        return {"targets": [], "outcome": shown}
    plan = report.run.plan
    outputs = {
        id: {keys.label(key): [r.run_hash, r.uid] for key, r in report.results(id).items()}
        for id in [node.id for node in plan.named.values()] or plan.targets[-1:]
        if report.target_status(id) == "success" and report.nodes[id].count <= MANY_KEYS
    }
    return {"targets": targets, "outcome": shown, "outputs": outputs}


class Archive:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._recent: OrderedDict[str, tuple[int, Json]] = OrderedDict()
        self._size = 0
        self._lock = Lock()

    def remember(self, run_id: str, summary: Json) -> None:
        size = 20 + len(summary["outcome"].get("steps", ()))
        size += sum(map(len, summary.get("outputs", {}).values()))
        size += len(json.dumps(summary["outcome"].get("final_output"))) // 200
        with self._lock:
            self._recent[run_id] = size, summary
            self._size += size
            while self._size > REMEMBERED and len(self._recent) > 1:
                self._size -= self._recent.popitem(last=False)[1][0]

    def recent(self, run_id: str) -> Json:
        return self._recent.get(run_id, (0, {}))[1]

    def keep(self, report: Report, summary: Json, changes: Changes) -> None:
        targets = summary["targets"]
        shared = digest(json.dumps(targets))  # Most ticks of a schedule have the same list.
        changes.notes["targets", shared] = targets
        detail = {"files": report.run.graph.files[:20], **report.run.request.detail}
        row = {"run_id": report.run_id, "detail": json.dumps({**detail, "targets": shared})}
        if is_idle(report):
            del detail["files"]
            row.update(command="poll", detail=json.dumps({**detail, "targets": shared}))
        else:
            kept = dict(summary["outcome"])
            if len(kept.get("steps", ())) > MANY_STEPS:
                kept["steps"] = [step for step in kept["steps"] if step["status"] != CACHED]
                if report.run.plan.is_tick:
                    del kept["targets"]
            changes.notes["outcome", report.run_id] = {
                "outcome": kept,
                "outputs": summary["outputs"],
            }
        changes.runs.append(row)

    def summary(self, row: Json) -> Json:
        """`targets`, `outcome` and `outputs` of a finished run."""
        if recent := self.recent(row["run_id"]):
            return recent
        ledger, id = self.kernel.reader, row["run_id"]
        summary: Json = ledger.notes("outcome", [id]).get(id) or self._from_steps(row)
        if shared := json.loads(row["detail"] or "{}").get("targets"):
            summary["targets"] = targets = ledger.notes("targets", [shared]).get(shared, [])
            if row["command"] in ("tick", "poll"):
                by_id = {target["id"]: {"status": target["status"]} for target in targets}
                summary["outcome"].setdefault("targets", by_id)
        return summary

    def _from_steps(self, row: Json) -> Json:
        statuses: dict[str, str] = {}
        outputs: dict[str, Json] = {}
        for step in self.kernel.reader.steps(run_id=row["run_id"]):
            node, status = step["node"], step["status"]
            statuses[node] = max(status, statuses.get(node, RAN), key=SEVERITY.__getitem__)
            if status == RAN:
                outputs.setdefault(node, {})[keys.label(step["key"])] = [step["run_hash"], None]
        named = list(statuses) if row["job"] in ("all", None) else row["job"].split(",")
        # A step with no row was served from cache, unless the run never came to it.
        rest = RAN if row["status"] in ("success", FAILED) else "cancelled"
        found = {id: statuses.get(id, rest) for id in named}
        shown = {
            "status": row["status"],
            "run_id": row["run_id"],
            "elapsed_seconds": row["elapsed"],
            "steps_executed": row["steps_executed"] or 0,
            "steps": [{"id": id, "status": status} for id, status in statuses.items()],
            "warnings": [],
            **{name: row[name] for name in ("error", "failed_node") if row[name]},
        }
        return {
            "targets": [
                {"id": id, "status": "success" if s == RAN else s} for id, s in found.items()
            ],
            "outcome": shown,
            "outputs": {id: outputs[id] for id in named if id in outputs},
        }

    def output(self, row: Json, target: str | None, partition: str) -> Result:
        """The result that a run gave for a target: by default, its last."""
        outputs: dict[str, Json] = self.summary(row).get("outputs", {})
        ids = [id for id in outputs if target in (None, id, id.rpartition(":")[2])]
        if not ids:
            raise NotFound(
                f"run {row['run_id']} kept no output" + (f" of '{target}'" if target else ""),
                "Request the node with POST /runs, and read that run's output.",
            )
        known = outputs[id := ids[-1]]
        if not partition and len(known) == 1:
            [partition] = known
        if partition not in known:
            raise UsageError(
                f"choose one key of {id}",
                f"Add ?partition= and one of: {', '.join(list(known)[:20])}.",
            )
        run_hash, uid = known[partition]
        for result in self.kernel.reader.results(id, [run_hash]):
            if result.uid == uid or (uid is None and result.run_id == row["run_id"]):
                return result
        raise NotFound(f"that result of {id} is not in the store", "Request the node again.")


def with_zones(entry: Json) -> Json:
    """A run as `barca history` lists it, but with RFC 3339 times, which say that they are UTC."""
    for name in ("started_at", "finished_at"):
        entry[name] = entry[name] and entry[name].replace(" ", "T") + "Z"
    return entry
