"""What `get` and `run` share: their options, and carrying out the request."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca.errors import BarcaError, Unloadable, UsageError
from barca.runs import Request, RunReport
from barca_cli import streams
from barca_cli.outcomes import print_outcome, printout_of
from barca_cli.parser import add_server, server_of, targets_and_paths
from barca_cli.progress import Progress
from barca_views import outcome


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
        help="only these keys: dim=a,b, dim=FIRST..LAST, dim=FIRST.. or dim=latest",
    )
    add("--failed", action="store_true", help="only the keys whose last attempt failed")
    add(
        "--batch",
        action="append",
        metavar="[NODE=]N",
        help="keys in each call of a batched function: none, all or a number",
    )
    add(
        "--param",
        action="append",
        metavar="NAME=VALUE",
        help="a trial with this value: lr=0.5 or model.lr=0.5",
    )
    add("--defer", metavar="ENV", help="use that environment's results where this one has none")
    add("--watch", action="store_true", help="run again on each save of code or of a file it read")
    parser.set_defaults(at=None)
    add_output(parser)


def add_output(parser: ArgumentParser) -> None:
    """The options that say how to carry out a request and to show it, and not what to ask for."""
    add = parser.add_argument
    add("--dry-run", action="store_true", help="say what would run and why, and run nothing")
    add(
        "-o",
        "--output",
        choices=("value", "path", "json", "pretty"),
        metavar="value|path",
        help="print only the value, or only its file's path",
    )
    add("--pdb", action="store_true", help="open the debugger at a failure or a breakpoint()")
    add("--agent", action="store_true", help="print a plain line on stderr for each step")
    console.add_fields(parser)
    add_server(parser)


def run(kernel: Kernel, command: str, arguments: Namespace) -> int:
    if arguments.no_cascade and not arguments.refresh:
        raise UsageError("--no-cascade needs --refresh", "Add `--refresh a,b`, or leave it out.")
    if arguments.refresh and arguments.refresh_all:
        raise UsageError("--refresh-all includes what --refresh names", "Give one of the two.")
    if arguments.defer == "":  # A shell variable that was not set, probably.
        raise UsageError("--defer is empty", "Name an environment, or leave it out.")
    if server := server_of(kernel, arguments):
        from barca_cli.remote.running import run_there

        return run_there(server, _request(kernel, command, arguments), arguments)
    allow_debugging(kernel, arguments)
    if arguments.watch:
        from barca_cli.watching import watch

        return watch(kernel, arguments, lambda current: _attempt(current, command, arguments))
    _attempt(kernel, command, arguments).check()
    return 0


def allow_debugging(kernel: Kernel, arguments: Namespace) -> None:
    if arguments.pdb:
        from barca_cli.debugging import debuggable_executor

        if not arguments.executor:  # `--watch` reads the arguments again when it opens a kernel.
            arguments.executor = kernel.config.executor = kernel.config.in_process_executor
        debuggable_executor(kernel)


def _attempt(kernel: Kernel, command: str, arguments: Namespace) -> RunReport:
    return carry_out(kernel, _request(kernel, command, arguments), arguments)


def _request(kernel: Kernel, command: str, arguments: Namespace) -> Request:
    targets, paths = targets_and_paths(kernel, arguments)
    return Request(
        command=command,
        targets=targets,
        paths=paths,
        refresh=arguments.refresh or (),
        refresh_all=arguments.refresh_all,
        cascade=not arguments.no_cascade,
        partition=arguments.partition,
        failed=arguments.failed,
        batch=arguments.batch,
        params=arguments.param or (),
        defer=arguments.defer or "",
        at=arguments.at,
    )


def carry_out(kernel: Kernel, asked: Request, arguments: Namespace) -> RunReport:
    """Run a request once, and print what came of it, but for its error."""
    progress = Progress(arguments.agent, arguments.pdb)
    request = asked._replace(
        dry_run=arguments.dry_run,
        every_key=False,
        most_keys_used=printout_of(arguments).most_keys_used,
        all_causes=arguments.dry_run,
        listener=progress,
        listens_to=progress.listens_to,
        cancelled=progress.draw,
    )
    report = _execute(kernel, request, arguments.pdb)
    try:
        _print(kernel, report, arguments)
    except Unloadable as error:
        if request.distrusted or request.command != "get" or request.at:
            raise
        lost = {error.details["digest"]: error.details["problem"]}
        # This makes the result again.
        return carry_out(kernel, asked._replace(distrusted=lost), arguments)
    sys.stdout.flush()
    for warning in report.warnings:
        console.note(f"note: {warning.message}")
    if report.error and _left_a_debugger(report.error) and not arguments.pdb:
        report.error.remediation = "A worker has no terminal. Add --pdb to stop at breakpoint()."
    return report


def _left_a_debugger(error: BarcaError) -> bool:
    """With no input, pdb raises BdbQuit, or since Python 3.14 exits from its `quit` command."""
    return error.error.endswith("BdbQuit") or "in do_quit\n" in (
        error.details.get("traceback") or ""
    )


def _execute(kernel: Kernel, request: Request, debug: bool) -> RunReport:
    # Asking the executor would load it, which a run with nothing to do is spared.
    if not debug and kernel.config.executor != kernel.config.in_process_executor:
        return kernel.execute(request)
    with streams.stdout_on_stderr():
        if not debug:
            return kernel.execute(request)
        from barca_cli.debugging import Session

        return Session(kernel).execute(request)


def _print(kernel: Kernel, report: RunReport, arguments: Namespace) -> None:
    printout = printout_of(arguments)
    if not printout.show:
        print_outcome(outcome.outcome(kernel, report, printout.output), arguments)
    if printout.show or printout.lists_cached:  # JSON alone imports none of this.
        from barca_cli import printing
        from barca_views.endings import ending

        printing.print_ending(ending(kernel, report, printout), printout, report.error)
