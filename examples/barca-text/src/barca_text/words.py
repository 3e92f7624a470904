"""`barca words`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca.errors import UsageError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("asset")


def run(kernel: Kernel, arguments: Namespace) -> int:
    text = kernel.get(arguments.asset)
    if not isinstance(text, str):
        raise UsageError(f"{arguments.asset} is not text", "Name an asset that returns a string.")
    count = len(text.split())
    if arguments.json:
        console.print_json({"words": count})
    else:
        print(f"{count} words")
    return 0
