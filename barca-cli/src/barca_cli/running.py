"""What `get` and `run` share: their options, and printing what came of them."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from barca import console
from barca.engine.report import Report
from barca.engine.request import Request
from barca.errors import BarcaError
from barca.kernel import Kernel
from barca.views import outcome
from barca_cli.progress import Progress

_STEP_FIELDS = (
    "reason",
    "detail",
    "attempts",
    "elapsed_seconds",
    "partitions",
    "error",
    "run_hash",
)


def configure(parser: ArgumentParser) -> None:
    console.add_targets(parser)
    add = parser.add_argument
    add(
        "--refresh",
        type=console.names,
        action="extend",
        metavar="a,b",
        help="recompute these, and the assets below them",
    )
    add(
        "--refresh-all",
        action="store_true",
        help="recompute all that the targets need, Manual assets too",
    )
    add("--no-cascade", action="store_true", help="with --refresh: force only the assets named")
    add(
        "--partition",
        action="append",
        metavar="DIM=KEYS",
        help="only these keys: dim=a,b or dim=FIRST..LAST",
    )
    add("--dry-run", action="store_true", help="say what would run and why, and run nothing")
    add(
        "-o",
        "--output",
        choices=("value", "path", "json", "pretty"),
        help="print only the value, or only its file's path",
    )
    add("--agent", action="store_true", help="print a plain line on stderr for each step")
    console.add_fields(parser)


def request_for(command: str, arguments: Namespace) -> Request:
    targets, paths = console.targets_and_paths(arguments.words)
    progress = Progress(arguments.agent)
    return Request(
        command=command,
        targets=targets,
        paths=paths,
        refresh=arguments.refresh or (),
        refresh_all=arguments.refresh_all,
        cascade=not arguments.no_cascade,
        partition=arguments.partition,
        dry_run=arguments.dry_run,
        listener=progress,
        listens_to=progress.listens_to,
        cancelled=progress.draw,
    )


def carry_out(kernel: Kernel, request: Request, arguments: Namespace) -> Report:
    """Run the request and print what came of it. Raises the run's error, if it has one."""
    report = kernel.execute(request)
    try:
        _print(report, arguments)
    except BarcaError as error:
        if "digest" not in error.details or request.distrusted or request.command != "get":
            raise
        request.distrusted = {error.details["digest"]: error.details["problem"]}
        return carry_out(
            kernel, request, arguments
        )  # The result could not be loaded: make it again.
    for warning in report.warnings:
        console.note(f"note: {warning['message']}")
    return report.check()


def _print(report: Report, arguments: Namespace) -> None:
    wanted = arguments.output if arguments.output in ("value", "path") else None
    if wanted and not arguments.json_flag and not report.run.is_dry:
        if not report.error:
            _print_bare(report, wanted)
    elif arguments.json:
        document = outcome.outcome(report, wanted)
        console.shorten(document, "steps", arguments, _STEP_FIELDS)
        console.print_json(document)
    elif report.run.is_dry:
        _print_forecast(outcome.forecast(report))
    else:
        _print_summary(report)
    if arguments.agent and not report.run.is_dry:
        ending = "done" if not report.error else report.status
        console.note(
            f"{report.steps_executed}/{report.run.walk.known_steps} steps | {ending} in {report.elapsed:.1f}s"
        )


def _shown(report: Report) -> dict[str, str]:
    named = {name: node.id for name, node in report.run.plan.named.items()}
    return named or {id: id for id in report.targets[-1:]}


def _print_bare(report: Report, wanted: str) -> None:
    shown = _shown(report)
    if wanted == "path":
        for id in shown.values():
            for result in report.results(id).values():
                print(report.run.kernel.path_of(result))
        return
    values = {name: outcome.final_output(report, id, "value") for name, id in shown.items()}
    console.print_json(values if len(values) > 1 else next(iter(values.values()), None))


def _print_forecast(forecast: dict[str, Any]) -> None:
    def keys(step: dict[str, Any]) -> str:
        parts = step.get("partitions")
        return f"{parts['will_run']} of {parts['total']}" if parts else ""

    rows = [
        (step["action"], step["id"], keys(step), step.get("detail")) for step in forecast["steps"]
    ]
    console.print_table(("ACTION", "STEP", "KEYS TO RUN", "WHY"), rows, status=0)
    print("\n{will_run} will run, {cached} cached, {unknown} unknown".format(**forecast["summary"]))


def _print_summary(report: Report) -> None:
    for name, id in _shown(report).items():
        if report.target_status(id) == "success":
            value = outcome.final_output(report, id, None)
            pointer = value.get("_barca_artifact") if isinstance(value, dict) else None
            text = json.dumps(value, indent=2, ensure_ascii=False)
            if pointer:
                text = f"{pointer['path']} ({console.size(pointer['size_bytes'])})"
            elif len(lines := text.split("\n")) > 40:
                text = "\n".join([*lines[:30], "… (-o value prints it all)"])
            print(console.paint(console.safe(name), "bold"), "=", console.safe(text, lines=True))
    for step in report.failures[1:10]:
        console.note(report.failure(step).error)
    counts = f"{report.steps_executed} ran, {report.steps_cached} cached"
    failed = f", {len(report.failures)} failed" * bool(report.failures)
    status = console.paint(report.status, report.status)
    print(f"{status}: {counts}{failed} in {console.seconds(report.elapsed)} (run {report.run_id})")
    sys.stdout.flush()
