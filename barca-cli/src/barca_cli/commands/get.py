"""`barca get`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca_cli import running

EXAMPLES = {
    "": "bring every asset and sensor up to date",
    "total -o value": "compute only what `total` needs, and print its value",
    "total --dry-run": "see what would run, and why",
    "sales --partition day=2026-03-01..2026-03-07": "compute only these keys",
    "total --watch": "run again on each save",
}


def configure(parser: ArgumentParser) -> None:
    running.configure(parser)
    console.add_examples(parser, EXAMPLES)


def run(kernel: Kernel, arguments: Namespace) -> int:
    return running.run(kernel, "get", arguments)
