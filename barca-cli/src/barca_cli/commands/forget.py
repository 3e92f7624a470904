"""`barca forget`."""

import sys
from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca.errors import Cancelled, UsageError
from barca_cli import acting
from barca_views import Document

EXAMPLES = {
    "sales --partition day=2026-03-01": "drop every result of that key, after asking",
    "model --yes": "drop all of its results, trials and pins too",
}


def configure(parser: ArgumentParser) -> None:
    acting.configure(parser)
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    console.add_examples(parser, EXAMPLES)


def _what(done: Document) -> str:
    pins = f", with {acting.counted(done['pins'], 'pin')}" if done["pins"] else ""
    return f"{acting.counted(done['results'], 'result')} of {acting.subject(done)}{pins}"


def _ask(what: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise UsageError(
            f"this would drop {what}", "Add --yes, since there is no terminal to ask on."
        )
    print(f"Drop {what}? That cannot be undone. [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Cancelled("nothing was dropped", "Answer y to go on.")


def run(kernel: Kernel, arguments: Namespace) -> int:
    graph, options = kernel.graph(arguments.paths), acting.options(arguments)
    if not (arguments.yes or arguments.dry_run):
        _ask(_what(kernel.control.forget(graph, arguments.node, **{**options, "dry_run": True})))
    done = kernel.control.forget(graph, arguments.node, **options)
    return acting.report(done, arguments, "Forgot", _what(done))
