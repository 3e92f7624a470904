"""`barca pin`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca_cli import acting

EXAMPLES = {
    'model --at 6b3904625a8ff234 --reason "drift"': "serve what that run had, until `barca unpin`",
    "model": "hold it at the result that it has now",
}


def configure(parser: ArgumentParser) -> None:
    acting.configure(parser)
    parser.add_argument("--at", metavar="RUN", help="a run's id, as `barca compare` lists them")
    console.add_examples(parser, EXAMPLES)


def run(kernel: Kernel, arguments: Namespace) -> int:
    graph = kernel.graph(arguments.paths)
    done = kernel.control.pin(graph, arguments.node, arguments.at, **acting.options(arguments))
    where = f"at run {done['at']}" if done["at"] else "as it is now"
    return acting.report(done, arguments, "Pinned", f"{acting.subject(done)} {where}")
