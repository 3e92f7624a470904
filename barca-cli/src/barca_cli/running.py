"""What `get` and `run` share: their options, and printing what came of them."""

from __future__ import annotations

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from barca import console
from barca.engine.report import Report
from barca.engine.request import Request
from barca.errors import BarcaError, UsageError
from barca.kernel import Kernel
from barca.views import outcome
from barca_cli import streams
from barca_cli.progress import Progress

# Keys that `--fields` accepts although a step may not have them.
_STEP_FIELDS = (
    "status action reason detail attempts elapsed_seconds partitions error run_hash artifact "
    "changed warning env weight"
).split()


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
        metavar="value|path",
        help="print only the value, or only its file's path",
    )
    add("--watch", action="store_true", help="run again on each save of code or of a file it read")
    add("--pdb", action="store_true", help="open the debugger at a failure or a breakpoint()")
    add("--agent", action="store_true", help="print a plain line on stderr for each step")
    console.add_fields(parser)


def run(kernel: Kernel, command: str, arguments: Namespace) -> int:
    if arguments.no_cascade and not arguments.refresh:
        raise UsageError("--no-cascade needs --refresh", "Add `--refresh a,b`, or leave it out.")
    if arguments.refresh and arguments.refresh_all:
        raise UsageError("--refresh-all includes what --refresh names", "Give one of the two.")
    if arguments.pdb and arguments.executor not in (None, "inline"):
        raise UsageError("--pdb runs the steps in this process", "Leave out --executor.")
    if arguments.watch:
        from barca_cli.watching import watch

        return watch(kernel, arguments, lambda current: _attempt(current, command, arguments))
    _attempt(kernel, command, arguments).check()
    return 0


def _attempt(kernel: Kernel, command: str, arguments: Namespace, **more: Any) -> Report:
    """Run the command once, and print what came of it, but for its error."""
    targets, paths = console.targets_and_paths(arguments.words)
    progress = Progress(arguments.agent, arguments.pdb)
    request = Request(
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
        **more,
    )
    report = _execute(kernel, request, arguments.pdb)
    try:
        _print(report, arguments)
    except BarcaError as error:
        if "digest" not in error.details or more or command != "get":
            raise
        # The result could not be loaded: make it again.
        distrusted = {error.details["digest"]: error.details["problem"]}
        return _attempt(kernel, command, arguments, distrusted=distrusted)
    sys.stdout.flush()
    progress.sum_up(report)
    for warning in report.warnings:
        console.note(f"note: {warning['message']}")
    if report.error and _left_a_debugger(report.error) and not arguments.pdb:
        report.error.remediation = "A worker has no terminal. Add --pdb to stop at breakpoint()."
    return report


def _left_a_debugger(error: BarcaError) -> bool:
    """With no input, pdb raises BdbQuit, or since Python 3.14 exits from its `quit` command."""
    return error.error.endswith("BdbQuit") or "in do_quit\n" in (
        error.details.get("traceback") or ""
    )


def _execute(kernel: Kernel, request: Request, debug: bool) -> Report:
    if kernel.config.executor != "inline":
        return kernel.execute(request)
    with streams.stdout_on_stderr():
        if not debug:
            return kernel.execute(request)
        from barca_cli.debugging import Session

        return Session(kernel).execute(request)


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


def _shown(report: Report) -> dict[str, str]:
    named = {name: node.id for name, node in report.run.plan.named.items()}
    return named or {report.nodes[id].spec.label: id for id in report.targets[-1:]}


def _print_bare(report: Report, wanted: str) -> None:
    shown = _shown(report)
    if wanted == "path":
        for id in shown.values():
            for result in report.results(id).values():
                sys.stdout.buffer.write(os.fsencode(report.run.kernel.path_of(result)) + b"\n")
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


def _brief(value: Any) -> Any:
    """A pointer to a file, as its path and size."""
    pointer = value.get("_barca_artifact") if isinstance(value, dict) else None
    return f"{pointer['path']} ({console.size(pointer['size_bytes'])})" if pointer else value


def _preview(report: Report, id: str) -> str:
    node = report.nodes[id]
    if node.count > outcome.MANY_KEYS:
        return f"{node.count} keys (-o value prints them all)"
    value = outcome.final_output(report, id, None)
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


def _print_summary(report: Report) -> None:
    for name, id in _shown(report).items():
        if report.target_status(id) == "success":
            text = console.safe(_preview(report, id), lines=True)
            print(console.paint(console.safe(name), "bold"), "=", text)
    for step in report.failures[1:10]:
        console.note(report.failure(step).error)
    ran = report.steps_executed - sum(bool(step.attempts) for step in report.failures)
    counts = f"{ran} ran, {report.steps_cached} cached"
    failed = f", {len(report.failures)} failed" * bool(report.failures)
    status = console.paint(report.status, report.status)
    print(f"{status}: {counts}{failed} in {console.seconds(report.elapsed)} (run {report.run_id})")
