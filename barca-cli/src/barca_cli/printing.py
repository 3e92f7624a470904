"""What came of `get` or `run`, for people, or as bare values or paths."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from barca import Kernel, console
from barca.runs import RunReport, step_error
from barca_views import Document
from barca_views.outcome import MANY_KEYS, final_output


def _shown(report: RunReport) -> dict[str, str]:
    """The ids of the targets to show, by name. If none was named, that is the last one."""
    named = {name: node.id for name, node in report.plan.named.items()}
    return named or {report.nodes[id].spec.label: id for id in report.targets[-1:]}


def print_paths(kernel: Kernel, report: RunReport) -> None:
    for id in _shown(report).values():
        for result in report.results(id).values():
            sys.stdout.buffer.write(os.fsencode(kernel.path_of(result)) + b"\n")


def print_values(kernel: Kernel, report: RunReport) -> None:
    shown = _shown(report).items()
    values = {name: final_output(kernel, report, id, "value") for name, id in shown}
    console.print_json(values if len(values) > 1 else next(iter(values.values()), None))


def print_forecast(forecast: Document) -> None:
    def keys(step: Document) -> str:
        parts = step.get("partitions")
        return f"{parts['will_run']} of {parts['total']}" if parts else ""

    rows = [
        (step["action"], step["id"], keys(step), step.get("detail")) for step in forecast["steps"]
    ]
    console.print_table(("ACTION", "STEP", "KEYS TO RUN", "WHY"), rows, status=0)
    print("\n{will_run} will run, {cached} cached, {unknown} unknown".format(**forecast["summary"]))


def _brief(value: Any) -> Any:
    """A pointer to a file, as its path and size."""
    pointer = value.get("_barca_artifact") if isinstance(value, dict) else None
    return f"{pointer['path']} ({console.size(pointer['size_bytes'])})" if pointer else value


def _preview(kernel: Kernel, report: RunReport, id: str) -> str:
    node = report.nodes[id]
    if node.step_count > MANY_KEYS:
        return f"{node.step_count} keys (-o value prints them all)"
    value = final_output(kernel, report, id, None)
    if node.spec.dimensions:
        value = {key: _brief(part) for key, part in value.items()}
    elif _brief(value) is not value:
        return str(_brief(value))
    if len(text := json.dumps(value, ensure_ascii=False)) <= 72:
        return text
    lines = json.dumps(value, indent=2, ensure_ascii=False).split("\n")
    if len(lines) <= 30 and len(text) <= 2000:
        return "\n".join(lines)
    return "\n".join([*(line[:200] for line in lines[:20]), "… (-o value prints it all)"])


def print_summary(kernel: Kernel, report: RunReport) -> None:
    for name, id in _shown(report).items():
        if report.target_status(id) == "success":
            text = console.safe(_preview(kernel, report, id), lines=True)
            print(console.paint(console.safe(name), "bold"), "=", text)
    for step in report.failures[1:10]:
        console.note(step_error(step, report.run_id).error)
    ran = report.steps_executed - sum(bool(step.attempts) for step in report.failures)
    counts = f"{ran} ran, {report.record.steps_cached} cached"
    failed = f", {len(report.failures)} failed" * bool(report.failures)
    status = console.paint(report.status, report.status)
    if "params" in report.record.detail:
        failed += ", as a trial,"
    took = console.seconds(report.record.elapsed)
    print(f"{status}: {counts}{failed} in {took} (run {report.run_id})")
