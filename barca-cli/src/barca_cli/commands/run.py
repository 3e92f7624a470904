"""`barca run`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca_cli import running

EXAMPLES = {
    "publish": "run the task, after bringing its inputs up to date",
    "publish --refresh orders": "first recompute `orders` and the assets below it",
    "publish --pdb": "open the debugger if it fails",
}


def configure(parser: ArgumentParser) -> None:
    running.configure(parser)
    parser.usage = "%(prog)s TASK[,TASK...] [PATH ...] [options]"
    console.add_examples(parser, EXAMPLES)


def run(kernel: Kernel, arguments: Namespace) -> int:
    return running.run(kernel, "run", arguments)
