"""`barca get`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca_cli import running

EXAMPLES = {
    "": "bring every asset and sensor up to date",
    "total -o value": "compute only what `total` needs, and print its value",
    "total --dry-run": "see what would run, and why",
    "sales --partition day=2026-03-01..2026-03-07": "compute only these keys",
    "score --param lr=0.5": "try another value, and change nothing that a plain `get` serves",
    "model --at 6b3904625a8ff234 -o value": "print the value that that run had",
    "total --watch": "run again on each save",
}


def configure(parser: ArgumentParser) -> None:
    running.configure(parser)
    parser.add_argument("--at", metavar="RUN", help="run nothing, and give what that run had")
    console.add_examples(parser, EXAMPLES)


def run(kernel: Kernel, arguments: Namespace) -> int:
    return running.run(kernel, "get", arguments)
